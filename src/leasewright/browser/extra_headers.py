"""Adds a profile's headers to the requests for their origin, and to no others.

Playwright's own option sends them to every origin, and its routes keep them across a redirect.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from playwright.async_api import BrowserContext, CDPSession, Error

from leasewright.browser import lookout, plain_cookies
from leasewright.browser.bounded import in_background
from leasewright.browser.logins.authorizations import UNAUTHORIZED
from leasewright.browser.playwright_internals import COOKIE_RULES
from leasewright.browser.request_calls import BODY, Call, Send, done, wrap_requests, wrap_routes
from leasewright.browser.site_access import SiteAccess
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import READS, REDIRECTS, address

if TYPE_CHECKING:
    from playwright import async_api, sync_api

# Marks a page's own request, which the driver sends in its place and takes this header off.
FRAME_HEADER = "leasewright-frame"
_MOST_REDIRECTS = 20
# All that `fail_on_status_code` leaves of an answer.
_RAISED_UNAUTHORIZED = re.compile(rf"(?:\S+: )?{UNAUTHORIZED}\b")


async def add_to_browser(context: BrowserContext, access: SiteAccess) -> None:
    """Interception is on the browser, so that it covers pop-ups, workers and downloads."""
    if access.extra_headers:
        assert context.browser
        session = await context.browser.new_browser_cdp_session()
        await _add(session, {each["origin"] for each in access.extra_headers}, access.headers_for)
    add_to_context(context, access, cookie_rules=await COOKIE_RULES.works(context))


def add_to_context(
    context: BrowserContext | sync_api.BrowserContext, access: SiteAccess, *, cookie_rules: bool
) -> None:
    """To what its `request` and its routes send. `cookie_rules` is whether the driver has ours."""

    def around_route(send: Send, call: Call) -> Any:
        send = send if cookie_rules else partial(plain_cookies.around_call, context, send)
        return _fetch(access, send, call) if access.extra_headers else send(call)

    if access.extra_headers or not cookie_rules:
        wrap_routes(context, around_route)
    if not cookie_rules:
        wrap_requests(context.request, partial(plain_cookies.around_call, context))
    add_to_requests(context.request, access)


async def authorize_tab(session: CDPSession, url: str, header: str) -> None:
    """Have a tab send that `Authorization` to the origin of the URL."""
    origin = str(origin_of(url))
    await _add(
        session, [origin], lambda to: {"authorization": header} if origin_of(to) == origin else {}
    )


async def _add(
    session: CDPSession, origins: Iterable[str], headers_for: Callable[[str], dict[str, str]]
) -> None:
    def on_paused(event: dict[str, Any]) -> None:
        request = event["request"]
        headers = _with(request["headers"], headers_for(request["url"]))
        # Chromium drops this change at a redirect, and pauses the next request anew.
        listed = [{"name": name, "value": value} for name, value in headers.items()]
        change = {"requestId": event["requestId"], "headers": listed}
        in_background(session.send("Fetch.continueRequest", change))

    session.on("Fetch.requestPaused", on_paused)
    await session.send("Fetch.enable", {"patterns": [{"urlPattern": f"{o}/*"} for o in origins]})


def add_to_requests(
    requests: async_api.APIRequestContext | sync_api.APIRequestContext,
    access: SiteAccess,
    *,
    browser: bool = True,
) -> None:
    def around(send: Send, call: Call) -> Any:
        send = partial(_fetch, access, send) if access.extra_headers else send
        return _authorized(access, browser, send, call)

    wrap_requests(requests, around)


async def _authorized(access: SiteAccess, browser: bool, send: Send, call: Call) -> Any:
    """Add the pages' `Authorization`, which whoever follows a redirect drops at another origin.

    A site that takes its cookies too must not be lost to a token that has run out. So a read that
    is refused is tried without it. A write is never repeated, but the next one goes without it.
    """
    url, given = call["url"], call["headers"] or {}
    # A page's own request, as in `route.fetch`, goes as the page made it.
    header = access.authorization_for(url) if isinstance(url, str) and not call["request"] else None
    if header is None or {"authorization", FRAME_HEADER} & {name.lower() for name in given}:
        return await send(call)
    refusal: Any
    try:
        refusal = await send(call | {"headers": {**given, "authorization": header}})
    except Error as error:
        if not (call.get("fail_on_status_code") and _RAISED_UNAUTHORIZED.match(error.message)):
            raise
        refusal, challenge = error, ""
    else:
        if refusal.status != UNAUTHORIZED or origin_of(refusal.url) != origin_of(url):
            return refusal
        challenge = refusal.headers.get("www-authenticate", "")
    if (call["method"] or "GET").upper() not in READS:
        if browser:
            access.authorizations.forget(header)
    elif challenge.startswith("Basic") and access.basic_login_for(url):
        return await send(call)  # The driver gives the password only if the call has no header.
    # What a stranger is shown must not pass for the account's history. And without a browser,
    # the refusal is what has the check run and the token renewed.
    elif browser and lookout.current.get() is None:
        answer = await send(call | {"fail_on_status_code": False})
        if answer.ok and address(answer.url) == address(str(getattr(refusal, "url", url))):
            access.authorizations.forget(header)
            return answer
        await done(answer.dispose())
    if isinstance(refusal, Error):
        raise refusal
    return refusal


def _with(headers: dict[str, str], extra: dict[str, str]) -> dict[str, str]:
    """A header that the request has already stays as it is."""
    present = {name.lower() for name in headers}
    return headers | {name: value for name, value in extra.items() if name not in present}


def _without(headers: dict[str, str], *prefixes: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not name.lower().startswith(prefixes)}


async def _fetch(access: SiteAccess, send: Send, call: Call) -> Any:
    """Follow redirects as the driver does, but with each origin's own headers."""
    url, headers = call["url"], dict(call["headers"] or {})
    method = (call["method"] or "GET").upper()
    most = call.get("max_redirects", _MOST_REDIRECTS)
    deadline = call["timeout"] and time.monotonic() + call["timeout"] / 1000
    if most < 0 or not isinstance(url, str):
        return await send(call)  # For Playwright to refuse.
    for _ in range(most + 1):
        extra = access.headers_for(url)
        hop = {"url": url, "method": method, "headers": _with(headers, extra), "max_redirects": 0}
        response = await send(call | hop)
        location = response.headers.get("location")
        if not (most and location and response.status in REDIRECTS):
            return response
        await done(response.dispose())
        # The driver reads a header as Latin-1, and a browser reads this one as UTF-8.
        location = location.encode("latin-1", "replace").decode(errors="replace")
        url, headers = urljoin(response.url, location), _without(headers, "cookie", "host")
        if origin_of(url) != origin_of(response.url):
            headers = _without(headers, "authorization")
        call = call | {"params": None}
        if deadline:
            call["timeout"] = max((deadline - time.monotonic()) * 1000, 1)
        see_other = response.status == 303 and method != "HEAD"
        if see_other or (response.status in (301, 302) and method == "POST"):
            method, headers = "GET", _without(headers, "content-")
            call |= dict.fromkeys(BODY)
    raise Error("Max redirect count exceeded")
