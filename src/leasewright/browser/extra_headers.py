"""Adds a profile's headers to the requests for their origin, and to no others.

Playwright's own option sends them to every origin, and its routes keep them across a redirect.
"""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from playwright.async_api import BrowserContext, Error

from leasewright.browser import playwright_internals
from leasewright.browser.bounded import in_background
from leasewright.browser.site_access import SiteAccess
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import REDIRECTS

if TYPE_CHECKING:
    from playwright import async_api, sync_api

_MOST_REDIRECTS = 20
_NO_BODY = dict.fromkeys(("data", "form", "multipart"))


async def add_to_browser(context: BrowserContext, access: SiteAccess) -> None:
    """Interception is on the browser, so that it covers pop-ups, workers and downloads."""
    if not access.extra_headers:
        return
    assert context.browser
    session = await context.browser.new_browser_cdp_session()

    def on_paused(event: dict[str, Any]) -> None:
        request = event["request"]
        headers = _with(request["headers"], access.headers_for(request["url"]))
        # Chromium drops this change at a redirect, and pauses the next request anew.
        listed = [{"name": name, "value": value} for name, value in headers.items()]
        change = {"requestId": event["requestId"], "headers": listed}
        in_background(session.send("Fetch.continueRequest", change))

    session.on("Fetch.requestPaused", on_paused)
    origins = {each["origin"] for each in access.extra_headers}
    await session.send("Fetch.enable", {"patterns": [{"urlPattern": f"{o}/*"} for o in origins]})
    add_to_requests(context.request, access)


def add_to_requests(
    requests: async_api.APIRequestContext | sync_api.APIRequestContext, access: SiteAccess
) -> None:
    if access.extra_headers:
        playwright_internals.wrap_fetch(requests, partial(_fetch, access))


def _with(headers: dict[str, str], extra: dict[str, str]) -> dict[str, str]:
    """A header that the request has already stays as it is."""
    present = {name.lower() for name in headers}
    return headers | {name: value for name, value in extra.items() if name not in present}


def _without(headers: dict[str, str], *prefixes: str) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not name.lower().startswith(prefixes)}


async def _fetch(access: SiteAccess, send: playwright_internals.Fetch, call: dict[str, Any]) -> Any:
    """Follow redirects as the driver does, but with each origin's own headers."""
    request, url, headers = call["request"], call["url"], call["headers"]
    url = request.url if url is None and request else url
    headers = dict(request.headers if headers is None and request else headers or {})
    method = (call["method"] or (request.method if request else "GET")).upper()
    most = _MOST_REDIRECTS if call["max_redirects"] is None else call["max_redirects"]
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
        await response.dispose()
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
            call |= _NO_BODY | {"request": None}
    raise Error("Max redirect count exceeded")
