"""Watches the requests of a tab's `submit`, where the tunnel alone will not do.

With a pattern, a second request that matches is stopped. Where no tunnel stands, the submitting
requests are taken away from Chromium, and sent from a client that never repeats one.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from functools import partial
from http.client import responses
from typing import Any
from urllib.parse import urljoin

from playwright.async_api import Page, WebSocket

from leasewright.browser import plain_cookies
from leasewright.browser.bounded import first_line, in_background
from leasewright.browser.frames import ask_frames
from leasewright.browser.interceptor import Interceptor, Paused
from leasewright.browser.playwright_internals import COOKIE_RULES, Unsupported
from leasewright.browser.send_once import streams
from leasewright.browser.send_once.senders import (
    ANSWER_TIMEOUT,
    Answer,
    Outgoing,
    Relay,
    send_from_driver,
)
from leasewright.browser.send_once.uploads import CannotSend, ChosenFiles
from leasewright.browser.tabs import frame_ids
from leasewright.model.url_patterns import READS, Pattern, address, matches

# An answer of unknown length that goes on for longer than this is a stream.
_WHOLE_WITHIN = 0.05
_FRAMES_WITHIN = 5.0
_LEFT_OUT = ("content-encoding", "content-length", "transfer-encoding", "set-cookie")


class SendOnce:
    """`sent` counts the requests that may have reached the site. `error` is the last failure."""

    def __init__(
        self, page: Page, pattern: Pattern | None, relay: Relay | None, takes_over: bool
    ) -> None:
        self.error: str | None = None
        self.frames: set[str] = set()
        self.takes_over = takes_over
        self.begin()
        self.active = False
        self._page = page
        self._pattern = pattern
        self._relay = relay
        self._files = ChosenFiles()
        self._first_urls: dict[str, str] = {}
        self._covered: set[str] = set()

    def begin(self) -> None:
        """A `submit` begins. Requests pass untouched until then, and once `active` is cleared."""
        self.active = True
        self.sent = 0
        self.stopped: set[str] = set()
        """The matches after the first."""
        self._has_matched = False
        self.matched = asyncio.Event()
        self.seen: dict[tuple[str, str], None] = {}
        """The method and address of each request, in order."""
        self.missed: dict[str, str] = {}
        """Requests that matched and were left to Chromium, and why."""
        self.held_back: set[str] = set()
        """The addresses of event streams that the page gets only at their end."""

    async def _install(self) -> None:
        page = self._page
        page.on("websocket", self._on_socket)
        session = await page.context.new_cdp_session(page)
        session.on("Page.frameAttached", lambda event: self.frames.add(event["frameId"]))
        interceptor = Interceptor.join(page.context, self)
        page.once("close", lambda _: interceptor.leave(self))
        await asyncio.gather(
            session.send("Page.enable"),
            session.send("Network.enable", {"maxPostDataSize": 1}),
            # A service worker would send the request itself, as if it were no tab's.
            session.send("Network.setBypassServiceWorker", {"bypass": True}),
            *([self._files.watch(page), streams.watch_fetch(page)] if self.takes_over else ()),
            interceptor.ready(),
        )
        self._note_frames((await session.send("Page.getFrameTree"))["frameTree"])
        # A page that has loaded takes up the browser's interception only when its own changes.
        await session.send("Fetch.enable", {"patterns": [{"urlPattern": "nothing:"}]})

    async def find_frames(self) -> None:
        if self.active:
            holders = [f for f in self._page.frames if f.parent_frame and f.child_frames]
            self.frames.update(*(await ask_frames(holders, frame_ids, _FRAMES_WITHIN)).values())

    def _note_frames(self, tree: dict[str, Any]) -> None:
        self.frames.add(tree["frame"]["id"])
        for child in tree.get("childFrames", ()):
            self._note_frames(child)

    def _on_socket(self, socket: WebSocket) -> None:
        message = ("a message to", address(socket.url))
        socket.on("framesent", lambda _: self.seen.setdefault(message))

    def claim(self, paused: Paused, *, own: bool) -> Callable[[], Awaitable[None]] | None:
        if not self.active:
            return None
        self.seen[paused.method, address(paused.url)] = None
        if paused.method in READS:
            return None
        earlier = paused.redirected_from or ""
        self._first_urls[paused.id] = self._first_urls.get(earlier, paused.url)
        # A 307 or 308 asks for the same request again, wherever it leads.
        if earlier not in self._covered:
            if not (matches(self._pattern, paused.url) if self._pattern else own):
                return None
            # One that is not the tab's own may be the first of another job.
            if self._pattern and own and self._has_matched:
                self.stopped.add(f"{paused.method} {address(paused.url)}")
                return partial(_stop, paused)
            self._has_matched |= own
        self.matched.set()
        self._covered.add(paused.id)
        return partial(self._take_over, paused, own) if self.takes_over else None

    async def _take_over(self, paused: Paused, own: bool) -> None:
        try:
            # Another tab's request must never get this tab's files.
            files = self._files if paused.frame in self.frames else ChosenFiles()
            request = await _as_the_page_made_it(paused, files)
            if not (cookie_rules := await COOKIE_RULES.works(self._page.context)):
                request = await self._with_whole_cookie_header(request)
            await paused.disarm()
            self.sent += paused.redirected_from not in self._covered
            async with asyncio.timeout(ANSWER_TIMEOUT):
                if await self._send(paused, request, cookie_rules):
                    return
        except CannotSend as error:
            if not own:
                # It may be the request of a job that never asked for send_once.
                self.missed[f"{paused.method} {address(paused.url)}"] = str(error)
                await paused.answer("continueRequest")
                return
            self.error = (
                f"The request was not sent, because {error}. Use a browser that Leasewright "
                "starts, or set send_once=False to let Chromium send it and perhaps repeat it."
            )
        except Exception as error:
            self.error = f"The request was sent once and got no answer: {first_line(error)}"
        await paused.answer("failRequest", errorReason="Failed")

    async def _with_whole_cookie_header(self, request: Outgoing) -> Outgoing:
        page, shown = self._page, request.headers.get("cookie", "")
        try:
            cookie = await plain_cookies.header_for(page.context, request.url, shown, page.url)
        except Unsupported:
            raise CannotSend("this release of Playwright would garble one of its cookies") from None
        # Even an empty one, or Playwright would add the cookies that Chromium has held back.
        return request._replace(headers=request.headers | {"cookie": cookie})

    async def _send(self, paused: Paused, request: Outgoing, cookie_rules: bool) -> bool:
        if self._relay:
            # The password goes unasked, since to answer a 401 would be to send the request twice.
            access, url = self._relay.access, request.url
            added = access.basic_login_for(url) | access.headers_for(url)
            request = request._replace(headers=added | request.headers)
        # The relay has the driver choose and store its cookies.
        relay = self._relay if paused.from_script and cookie_rules else None
        answer = await relay.send(request, paused) if relay else None
        answer = answer or await send_from_driver(self._page.context, request, paused)
        body, grown = bytearray(), asyncio.Event()

        async def read() -> None:
            try:
                async for chunk in answer.chunks:
                    body.extend(chunk)
                    grown.set()
            finally:
                grown.set()

        reading, moved = in_background(read()), 300 <= answer.status < 400
        try:
            is_whole = answer.header("content-length") or moved
            await asyncio.wait([reading], timeout=None if is_whole else _WHOLE_WITHIN)
            if not reading.done():
                await self._stream(paused, answer, body, grown, reading)
            # Also if the page has gone: a site may drop the work of a client that hangs up.
            await reading
        finally:
            reading.cancel()
        headers = [
            {"name": k, "value": urljoin(paused.url, v) if k.lower() == "location" and moved else v}
            for k, v in answer.headers
            if k.lower() not in _LEFT_OUT
        ]
        return await paused.answer(
            "fulfillRequest",
            responseCode=answer.status,
            responsePhrase=responses.get(answer.status, "Unknown"),
            responseHeaders=[*headers, {"name": "content-length", "value": str(len(body))}],
            body=base64.b64encode(body).decode(),
        )

    async def _stream(
        self,
        paused: Paused,
        answer: Answer,
        body: bytearray,
        grown: asyncio.Event,
        reading: asyncio.Task[None],
    ) -> None:
        asked = self._first_urls[paused.id]
        stream = await streams.open_stream(self._page, paused.method, asked, paused.url, answer)
        if stream is None:
            if answer.header("content-type").startswith("text/event-stream"):
                self.held_back.add(address(paused.url))
            return
        fed = 0
        while fed < len(body) or not reading.done():
            await grown.wait()
            grown.clear()
            piece, fed = bytes(body[fed:]), len(body)
            if piece and not await streams.feed(stream, piece):
                return


async def _stop(paused: Paused) -> None:
    await paused.answer("failRequest", errorReason="BlockedByClient")


async def send_once(
    page: Page, pattern: Pattern | None, relay: Relay | None = None, *, takes_over: bool = True
) -> SendOnce:
    """Get ready to cover the writes of the page and its pop-ups, or those that match.

    Call it before any file is chosen. Of a request that it `takes_over`, each file may be of up to
    32 MiB, and one that would not arrive intact is aborted before anything is sent. Without a
    `relay`, the page gets a streamed answer only at its end.
    """
    sender = SendOnce(page, pattern, relay, takes_over)
    await sender._install()
    return sender


async def _as_the_page_made_it(paused: Paused, files: ChosenFiles) -> Outgoing:
    headers = {name.lower(): value for name, value in paused.request["headers"].items()}
    entries = paused.request.get("postDataEntries", ())
    if paused.request.get("hasPostData") and not any(entries):
        raise CannotSend("Chromium does not show the request's body")
    body = b"".join(base64.b64decode(entry.get("bytes", "")) for entry in entries)
    body = await files.complete(headers.get("content-type", ""), body)
    return Outgoing(paused.method, paused.url, headers, body)
