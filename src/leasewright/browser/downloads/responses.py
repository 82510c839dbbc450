"""Look at the responses that may become a tab's download, before Chromium acts on them.

Playwright shows neither a download's status nor its length, and Chromium displays an image or
an error page where a file was wanted. Interception is on the browser, not the tab, because a
pop-up's first request is over before anyone can attach to the pop-up. Of the links with a
`download` attribute, Chromium shows us only one at a time, so an answer may go unseen.
"""

import asyncio
import contextlib
import re
import weakref
from collections.abc import AsyncIterator
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin

from playwright.async_api import BrowserContext, CDPSession, Frame, Page

from leasewright.browser.bounded import in_background, succeeds, to_the_end
from leasewright.browser.frames import first_answer
from leasewright.browser.tabs import frame_ids, target_id
from leasewright.errors import BrowserError
from leasewright.model.url_patterns import REDIRECTS

PAGE_TYPES = ("text/html", "application/xhtml+xml")
PDF_TYPE = "application/pdf"

_PATTERNS = [{"resourceType": kind, "requestStage": "Response"} for kind in ("Document", "Other")]
_FRAME_TIMEOUT = 5.0

_idle_sessions: weakref.WeakKeyDictionary[BrowserContext, list[CDPSession]] = (
    weakref.WeakKeyDictionary()
)


class Answer(NamedTuple):
    """What a response said of its body."""

    type: str = ""
    length: int | None = None
    attached: bool = False
    redirected: bool = False
    asked: str = ""
    """The address before any redirect."""


class Responses:
    def __init__(
        self,
        session: CDPSession,
        page: Page,
        tab: str,
        link: str | None,
        pages_too: bool,
    ) -> None:
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.page_shown = asyncio.Event()
        self.refused_status: int | None = None
        self.refreshes = False
        """The page that is shown will go on to another by itself."""
        self.pages: set[str] = set()
        """The addresses that led the tab or a pop-up to a web page."""
        self._session = session
        self._page = page
        self._tab = tab
        self._others: set[str] = set()
        self._link = urldefrag(link).url if link else None
        self.pages_too = pages_too
        self._from_link: set[str] = set()
        self._answers: dict[str, Answer] = {}
        self._asked: dict[str, str] = {}

    def answer(self, url: str) -> Answer | None:
        return self._answers.get(urldefrag(url).url)

    async def decide(self, event: dict[str, Any]) -> None:
        method, extra = "Fetch.continueRequest", dict[str, Any]()
        try:
            # A neighbour may ask for the same address, and be given another file.
            if (target := await self._unless_a_neighbours(event["frameId"])) is not None:
                self._note(event)
                if await self._is_ours(event, target):
                    method, extra = self._verdict(event)
        finally:
            await self._session.send(method, {"requestId": event["requestId"], **extra})

    async def _unless_a_neighbours(self, frame: str) -> dict[str, Any] | None:
        """What Chromium says of the frame, or None if it is another job's tab or pop-up."""
        if frame in self._others:
            return None
        target = {} if frame == self._tab else await self._target(frame)
        if target.get("type") == "page" and not await self._may_be_our_popup(target):
            self._others.add(frame)
            return None
        return target

    async def _may_be_our_popup(self, target: dict[str, Any]) -> bool:
        passed = set()
        while (opener := target.get("openerId")) and opener not in passed:
            passed.add(opener)
            if opener == self._tab or not (target := await self._target(opener)):
                return True
        return False

    def _note(self, event: dict[str, Any]) -> None:
        url, answer = event["request"]["url"], _answer_of(event)
        asked = self._asked.pop(url, url)
        redirected = answer.redirected or asked != url
        self._answers[url] = answer._replace(asked=asked, redirected=redirected)
        location = _headers_of(event).get("location")
        if location and event.get("responseStatusCode") in REDIRECTS:
            # By address, since a download that goes to another origin begins anew there.
            self._asked[urldefrag(urljoin(url, location)).url] = asked

    async def _is_ours(self, event: dict[str, Any], target: dict[str, Any]) -> bool:
        if event.get("redirectedRequestId") in self._from_link:
            self._from_link.add(event["requestId"])
            return True
        in_our_tab = self._tab in (event["frameId"], target.get("openerId"))
        if event["request"]["url"] == self._link and (in_our_tab or target.get("type") != "page"):
            self._from_link.add(event["requestId"])
            return True
        if event["resourceType"] != "Document":
            return False
        if in_our_tab or target.get("type") == "page":
            return in_our_tab
        # Frames load all sorts of things unasked, so only a PDF is taken for the click's answer.
        is_pdf = event.get("responseStatusCode") == 200 and _answer_of(event).type == PDF_TYPE
        return is_pdf and await self._has_frame(target.get("parentFrameId", event["frameId"]))

    async def _target(self, frame: str) -> dict[str, Any]:
        # This fails for a frame that shares its parent's process, which is no target.
        with contextlib.suppress(Exception):
            found = await self._session.send("Target.getTargetInfo", {"targetId": frame})
            return dict(found["targetInfo"])
        return {}

    async def _has_frame(self, frame: str) -> bool:
        """Whether it is in our tab or in one of its pop-ups."""
        pages = [page for page in self._page.context.pages if await page.opener() is self._page]
        parts = [part for page in (self._page, *pages) for part in page.frames]

        async def holds_it(part: Frame) -> bool | None:
            return frame in await frame_ids(part) or None

        # One that is in the middle of a navigation does not answer until we let its response go.
        return bool(await first_answer(parts, holds_it, _FRAME_TIMEOUT))

    def _verdict(self, event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        status, headers = event.get("responseStatusCode"), _headers_of(event)
        if status is None:
            if event.get("responseErrorReason") == "Aborted":
                return "Fetch.continueRequest", {}
            return self._refuse(f"the request failed ({event.get('responseErrorReason')})")
        if status in REDIRECTS and "location" in headers:
            return "Fetch.continueRequest", {}
        if status >= 300 or status in (204, 205):
            self.refused_status = status
            return self._refuse(f"the site answered HTTP {status}")
        answer = _answer_of(event)
        if answer.type in PAGE_TYPES and not (answer.attached or self.pages_too):
            # After a click, a page may be the site's "your download will begin shortly".
            self.page_shown.set()
            self.pages.add(self._answers[event["request"]["url"]].asked)
            self.refreshes = "refresh" in headers
            return "Fetch.continueRequest", {}
        if status == 206 and not _is_whole(headers.get("content-range", "")):
            return self._refuse("the site sent only a part of the file (HTTP 206)")
        if answer.attached:
            return "Fetch.continueRequest", {}
        if status == 202:
            return self._refuse("the site has not made the file yet (HTTP 202)")
        kind, _, parameters = headers.get("content-disposition", "").partition(";")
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


def _answer_of(event: dict[str, Any]) -> Answer:
    headers = _headers_of(event)
    length = headers.get("content-length", "")
    encoded = headers.get("content-encoding", "identity") != "identity"
    counted = length.isdecimal() and not encoded and "transfer-encoding" not in headers
    kind, disposition = (
        headers.get(name, "").partition(";")[0].strip().lower()
        for name in ("content-type", "content-disposition")
    )
    redirected = "redirectedRequestId" in event
    return Answer(kind, int(length) if counted else None, disposition == "attachment", redirected)


def _is_whole(content_range: str) -> bool:
    match = re.fullmatch(r"bytes 0-(\d{1,18})/(\d{1,18})", content_range.strip())
    return match is not None and int(match[1]) + 1 == int(match[2])


@contextlib.asynccontextmanager
async def watch_responses(
    page: Page, link: str | None, *, pages_too: bool
) -> AsyncIterator[Responses]:
    """`link` is the address that is expected, if known. `pages_too` downloads HTML as well."""
    async with _browser_session(page.context) as session:
        responses = Responses(session, page, await target_id(page), link, pages_too)

        def on_paused(event: dict[str, Any]) -> None:
            in_background(responses.decide(event))

        session.on("Fetch.requestPaused", on_paused)
        try:
            await session.send("Fetch.enable", {"patterns": _PATTERNS})
            yield responses
        finally:
            session.remove_listener("Fetch.requestPaused", on_paused)


@contextlib.asynccontextmanager
async def _browser_session(context: BrowserContext) -> AsyncIterator[CDPSession]:
    """One that intercepts nothing yet, and so will hear of no request that began earlier."""
    if context.browser is None:
        raise BrowserError("This browser does not let us watch its downloads.")
    if context not in _idle_sessions:
        _idle_sessions[context] = []
        context.once("close", _forget_sessions)
    idle = _idle_sessions[context]
    session = idle.pop() if idle else await context.browser.new_browser_cdp_session()
    try:
        yield session
    finally:
        if await to_the_end(succeeds(session.send("Fetch.disable"), 5)):
            idle.append(session)


def _forget_sessions(context: BrowserContext) -> None:
    _idle_sessions.pop(context, None)
