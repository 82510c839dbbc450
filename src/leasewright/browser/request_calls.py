"""Passes the calls of a request context through our code, by wrapping its public methods.

That code is written once, as async. For Playwright's sync API it never has to wait, so it is run
to its end at once.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from typing import Any

from playwright import async_api, sync_api

from leasewright.browser.outages import REQUEST_METHODS

Call = dict[str, Any]
"""The arguments of `fetch` by name, with its `url`, and any page's `request` that it stands for."""
Send = Callable[[Call], Awaitable[Any]]
Around = Callable[[Send, Call], Awaitable[Any]]

BODY = ("data", "form", "multipart")
_FETCH = "_leasewright_fetch"


async def done(result: Any) -> Any:
    """The result of a call of either API."""
    return await result if inspect.isawaitable(result) else result


def wrap_requests(requests: Any, around: Around) -> None:
    """`around` gets the function that sends, and the call."""
    methods = {name: getattr(requests, name) for name in REQUEST_METHODS}

    def wrapped(name: str) -> Any:
        signature = inspect.signature(methods[name])
        method = None if name == "fetch" else name.upper()

        async def send(call: Call) -> Any:
            options = _options(call)
            if method is None or options["method"] != method:
                return await done(methods["fetch"](call["url"], **options))
            del options["method"]  # So that an error names the method that was called.
            return await done(methods[name](call["url"], **options))

        async def call(*args: Any, **options: Any) -> Any:
            options = dict(signature.bind(*args, **options).arguments)
            target = options.pop("url" if method else "url_or_request")
            return await around(send, _call(target, {"method": method} | options))

        return _like(methods[name], call, isinstance(requests, sync_api.APIRequestContext))

    vars(requests).update({name: wrapped(name) for name in methods})


def wrap_routes(context: Any, around: Around) -> None:
    """The same for `route.fetch`, which passes by the methods of the context's `request`."""
    fetch = functools.partial(type(context.request).fetch, context.request)

    async def send(call: Call) -> Any:
        return await done(fetch(call["url"], **_options(call)))

    def note(request: Any) -> None:
        vars(request)[_FETCH] = functools.partial(around, send)

    # A route does not know its context, and nor does the request of a worker or a new pop-up.
    context.on("request", note)
    _teach(sync_api.Route if isinstance(context, sync_api.BrowserContext) else async_api.Route)


@functools.cache
def _teach(kind: Any) -> None:
    """The routes of other contexts see no change."""
    original = kind.fetch

    async def fetch(route: Any, **options: Any) -> Any:
        if (ours := vars(route.request).get(_FETCH)) is None:
            return await done(original(route, **options))
        options["data"] = options.pop("post_data", None)
        return await ours(_call(route.request, options))

    kind.fetch = _like(original, fetch, kind is sync_api.Route)


def _call(target: Any, options: Call) -> Call:
    call = {"url": target, "request": None, "method": None, "headers": None, "timeout": None}
    if isinstance(target, async_api.Request | sync_api.Request):
        call.update(url=target.url, request=target, method=target.method, headers=target.headers)
        if all(options.get(name) is None for name in BODY):
            call["data"] = target.post_data_buffer
    call |= {name: value for name, value in options.items() if value is not None}
    if isinstance(call["timeout"], timedelta):
        call["timeout"] = call["timeout"].total_seconds() * 1000
    return call


def _options(call: Call) -> Call:
    return {name: value for name, value in call.items() if name not in ("url", "request")}


def _like(original: Any, function: Callable[..., Coroutine[Any, Any, Any]], sync: bool) -> Any:
    """With the name and signature of the original."""

    def blocking(*args: Any, **options: Any) -> Any:
        try:
            function(*args, **options).send(None)
        except StopIteration as end:
            return end.value

    return functools.wraps(original)(blocking if sync else function)
