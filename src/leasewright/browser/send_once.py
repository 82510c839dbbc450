"""Send a submitting request from Playwright's driver, which never repeats one.

Chromium sends a POST again when a reused connection drops before the answer.
"""

import asyncio
import re
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import APIResponse, CDPSession, Error, Page, Request, Route

from leasewright.browser._bounded import first_line, in_background, succeeds
from leasewright.browser._uploads import CannotSend, ChosenFiles
from leasewright.browser.login import origin_of

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MAX_REDIRECTS = 10
# The phase's own timeout comes first. This only frees the connection in the end.
_ANSWER_TIMEOUT_MS = 30 * 60 * 1000


class SendOnce:
    """`sent` counts the requests that may have reached the site. `error` is the last failure."""

    def __init__(self, page: Page) -> None:
        self.sent = 0
        self.error: str | None = None
        self._page = page
        self._family = {page}
        self._windows_opening = 0
        self._hidden_bodies: set[str] = set()
        self._files = ChosenFiles()

    async def _install(self, pattern: str | re.Pattern[str]) -> None:
        page, context = self._page, self._page.context
        session = await context.new_cdp_session(page)
        session.on("Page.windowOpen", self._on_window_open)
        session.on("Fetch.requestPaused", lambda event: self._note_body(session, event))
        page.on("popup", self._on_popup)
        await asyncio.gather(
            session.send("Page.enable"),
            session.send("Fetch.enable", {"patterns": [{"resourceType": "XHR"}]}),
            session.send("Network.enable", {"maxPostDataSize": 1}),
            # A service worker would send the request itself, out of our sight.
            session.send("Network.setBypassServiceWorker", {"bypass": True}),
            self._files.watch(page),
        )

        async def handle(route: Route) -> None:
            await succeeds(self._handle(route), _ANSWER_TIMEOUT_MS / 1000 + 60)

        def remove(_page: Page) -> None:
            in_background(context.unroute(pattern, handle))

        # On the context, since a pop-up's first request comes before the pop-up does.
        page.on("close", remove)
        await context.route(pattern, handle)

    def _on_window_open(self, _event: object) -> None:
        self._windows_opening += 1

    def _on_popup(self, popup: Page) -> None:
        self._windows_opening = max(0, self._windows_opening - 1)
        self._family.add(popup)
        popup.on("popup", self._on_popup)

    def _note_body(self, session: CDPSession, event: dict[str, Any]) -> None:
        """Playwright shows a streamed body as no body. Our session sees each request first."""
        request = event["request"]
        in_background(session.send("Fetch.continueRequest", {"requestId": event["requestId"]}))
        if request.get("hasPostData") and not any(request.get("postDataEntries", ())):
            self._hidden_bodies.add(request["url"])
        else:
            self._hidden_bodies.discard(request["url"])

    async def _handle(self, route: Route) -> None:
        request = route.request
        page = _page_of(request)
        in_new_window = self._windows_opening > 0 and request.is_navigation_request()
        if request.method in _SAFE_METHODS or not (page in self._family if page else in_new_window):
            await route.fallback()
            return
        try:
            # A new window may be another job's, which must never get this tab's files.
            body = await self._body_of(
                request, self._files if page is self._page else ChosenFiles()
            )
            self.sent += 1
            await self._send(route, body)
        except CannotSend as error:
            self.error = (
                f"send_once sent nothing, because {error}. Run this flow without send_once."
            )
            await route.abort()
        except Exception as error:
            self.error = f"The request was sent once and got no answer: {first_line(error)}"
            await route.abort()

    async def _body_of(self, request: Request, files: ChosenFiles) -> bytes | None:
        if body := request.post_data_buffer:
            return await files.complete(request.headers.get("content-type", ""), body)
        if request.url in self._hidden_bodies:
            raise CannotSend("Chromium does not show the request's body")
        return None

    async def _send(self, route: Route, body: bytes | None) -> None:
        url = route.request.url
        for _ in range(_MAX_REDIRECTS):
            response = await route.fetch(
                url=url, post_data=body, max_redirects=0, max_retries=0, timeout=_ANSWER_TIMEOUT_MS
            )
            try:
                location = _location_of(response)
                # These two ask for the same request again, which Chromium could then repeat.
                if response.status in (307, 308) and origin_of(location) == origin_of(url):
                    url = location
                    continue
                headers = {**response.headers, **({"location": location} if location else {})}
                moved = url != route.request.url
                await route.fulfill(response=response, headers=headers if moved else None)
                return
            finally:
                await succeeds(response.dispose(), 5)
        raise Error("too many redirects")


async def send_once(page: Page, pattern: str | re.Pattern[str]) -> SendOnce:
    """Cover the page's and its pop-ups' matching requests, other than GET, until it closes.

    Call it once for a page, before any file is chosen. A form's files may be of up to 32 MiB each.
    A request that would not arrive intact is aborted before anything is sent.
    """
    sender = SendOnce(page)
    await sender._install(pattern)
    return sender


def _page_of(request: Request) -> Page | None:
    try:
        return request.frame.page
    except Error:
        return None


def _location_of(response: APIResponse) -> str:
    location = response.headers.get("location")
    return urljoin(response.url, location) if location else ""
