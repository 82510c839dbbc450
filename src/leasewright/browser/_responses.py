"""Look at the responses that may become a tab's download, before Chromium acts on them.

Playwright shows neither a download's status nor its length, and Chromium displays an image or
an error page where a file was wanted. Interception is on the browser, not the tab, because a
pop-up's first request is over before anyone can attach to the pop-up.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urldefrag

from playwright.async_api import CDPSession, Page

from leasewright.browser._bounded import in_background, succeeds, to_the_end
from leasewright.browser._tabs import target_id
from leasewright.errors import BrowserError

_PATTERNS = [{"resourceType": kind, "requestStage": "Response"} for kind in ("Document", "Other")]
_PAGES = ("text/html", "application/xhtml+xml")
_REDIRECTS = (301, 302, 303, 307, 308)


class Responses:
    def __init__(self, session: CDPSession, tab: str, link: str | None, pages_too: bool) -> None:
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._session = session
        self._tab = tab
        self._link = urldefrag(link).url if link else None
        self._pages_too = pages_too
        self._from_link: set[str] = set()
        self._headers: dict[str, dict[str, str]] = {}
        self._statuses: dict[str, int] = {}

    def saw(self, url: str) -> bool:
        return urldefrag(url).url in self._statuses

    def promised_bytes(self, url: str) -> int | None:
        headers = self._headers.get(urldefrag(url).url, {})
        length = headers.get("content-length", "")
        encoded = headers.get("content-encoding", "identity") != "identity"
        if encoded or "transfer-encoding" in headers or not length.isdecimal():
            return None
        return int(length)

    async def decide(self, event: dict[str, Any]) -> None:
        method, extra = "Fetch.continueRequest", dict[str, Any]()
        try:
            if await self._is_ours(event):
                method, extra = self._verdict(event)
            self._note(event)
        finally:
            await self._session.send(method, {"requestId": event["requestId"], **extra})

    def _note(self, event: dict[str, Any]) -> None:
        self._statuses[event["request"]["url"]] = event.get("responseStatusCode", 0)
        self._headers[event["request"]["url"]] = _headers_of(event)

    async def _is_ours(self, event: dict[str, Any]) -> bool:
        if event.get("redirectedRequestId") in self._from_link:
            self._from_link.add(event["requestId"])
            return True
        target: dict[str, Any] = {}
        if event["frameId"] != self._tab:
            # This fails for a frame inside a page, which is no target.
            with contextlib.suppress(Exception):
                answer = await self._session.send(
                    "Target.getTargetInfo", {"targetId": event["frameId"]}
                )
                target = answer["targetInfo"]
        in_our_tab = self._tab in (event["frameId"], target.get("openerId"))
        if event["request"]["url"] == self._link and (in_our_tab or target.get("type") != "page"):
            self._from_link.add(event["requestId"])
            return True
        return in_our_tab and event["resourceType"] == "Document"

    def _verdict(self, event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        status, headers = event.get("responseStatusCode"), _headers_of(event)
        if status is None:
            if event.get("responseErrorReason") == "Aborted":
                return "Fetch.continueRequest", {}
            return self._refuse(f"the request failed ({event.get('responseErrorReason')})")
        if status in _REDIRECTS and "location" in headers:
            return "Fetch.continueRequest", {}
        if status >= 300 or status in (204, 205):
            return self._refuse(f"the site answered HTTP {status}")
        kind, _, parameters = headers.get("content-disposition", "").partition(";")
        is_page = headers.get("content-type", "").lower().startswith(_PAGES)
        # After a click, a page may be the site's "your download will begin shortly".
        if kind.strip().lower() == "attachment" or (is_page and not self._pages_too):
            return "Fetch.continueRequest", {}
        disposition = f"attachment;{kind if '=' in kind else parameters}"
        kept = [h for h in event["responseHeaders"] if h["name"].lower() != "content-disposition"]
        return "Fetch.continueResponse", {
            "responseCode": status,
            "responsePhrase": event.get("responseStatusText") or "OK",
            "responseHeaders": [*kept, {"name": "Content-Disposition", "value": disposition}],
        }

    def _refuse(self, why: str) -> tuple[str, dict[str, Any]]:
        if not self.failure.done():
            self.failure.set_result(why)
        # An aborted navigation leaves the page as it was.
        return "Fetch.failRequest", {"errorReason": "Aborted"}


def _headers_of(event: dict[str, Any]) -> dict[str, str]:
    return {h["name"].lower(): h["value"] for h in event.get("responseHeaders", ())}


@contextlib.asynccontextmanager
async def watch_responses(
    page: Page, link: str | None, *, pages_too: bool
) -> AsyncIterator[Responses]:
    """`link` is the address that is expected, if known. `pages_too` downloads HTML as well."""
    if page.context.browser is None:
        raise BrowserError("This browser does not let us watch its downloads.")
    tab = await target_id(page)
    session = await page.context.browser.new_browser_cdp_session()
    try:
        responses = Responses(session, tab, link, pages_too)

        def on_paused(event: dict[str, Any]) -> None:
            in_background(responses.decide(event))

        session.on("Fetch.requestPaused", on_paused)
        await session.send("Fetch.enable", {"patterns": _PATTERNS})
        yield responses
    finally:
        await to_the_end(succeeds(session.detach(), 5))
