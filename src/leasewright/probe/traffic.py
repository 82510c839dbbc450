"""One tab's network traffic: when it is quiet, and which markers the server sent it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from playwright.async_api import Error, Page, Request, WebSocket

from leasewright.probe.markers import holds

QUIET_SECONDS = 0.1
# A read that outlasts this is taken for a stream or a long poll, which never ends.
STREAM_SECONDS = 5.0
MAX_BODY_BYTES = 10_000_000

_DATA_REQUESTS = {"document", "fetch", "xhr"}


class Traffic:
    def __init__(self, page: Page, markers: Sequence[str]) -> None:
        self.status = 200
        self.refused: str | None = None
        self.writes = 0
        self._page = page
        self._markers = markers
        self._received: list[tuple[str, str]] = []
        self._open: set[Request] = set()
        self._reading: set[asyncio.Task[None]] = set()
        self._started = 0

    async def listen(self) -> None:
        page = self._page
        page.on("request", self._on_request)
        page.on("requestfinished", self._on_finished)
        page.on("requestfailed", lambda request: self._open.discard(request))
        page.on("websocket", self._on_websocket)
        page.on("response", lambda response: self._on_status(response.request, response.status))
        # Playwright has no event for the messages of an event stream.
        devtools = await page.context.new_cdp_session(page)
        devtools.on(
            "Network.eventSourceMessageReceived",
            lambda message: self._note(message["data"], "an event stream"),
        )
        await devtools.send("Network.enable")

    def take_received(self) -> list[tuple[str, str]]:
        """Each marker that came from the server since the last call, and in answer to what."""
        received, self._received = self._received, []
        return received

    async def quiet(self, timeout: float) -> bool:
        """Wait for a pause in the traffic. False if a write is still unanswered at the timeout."""
        clock = asyncio.get_running_loop().time
        start = clock()
        while (waited := clock() - start) < timeout:
            was_idle, started = not self._open, self._started
            await asyncio.sleep(QUIET_SECONDS)
            if waited > STREAM_SECONDS:
                self._open = {request for request in self._open if request.method != "GET"}
            paused = (was_idle and started == self._started) or waited > STREAM_SECONDS
            if paused and not self._open and not self._reading:
                return True
        return all(request.method == "GET" for request in self._open)

    def forget_frame_loads(self) -> None:
        """Wait no longer for the frames that have not come yet."""
        reads = {request for request in self._open if request.method == "GET"}
        self._open -= {request for request in reads if request.is_navigation_request()}

    async def close(self) -> None:
        for task in self._reading:
            task.cancel()
        await asyncio.gather(*self._reading, return_exceptions=True)

    def _is_page_load(self, request: Request) -> bool:
        return request.is_navigation_request() and request.frame is self._page.main_frame

    def _on_request(self, request: Request) -> None:
        if self._is_page_load(request):
            # The old document's requests end with it, some without an event.
            self._open.clear()
        if request.resource_type not in ("eventsource", "media", "ping"):
            self._open.add(request)
            self._started += 1
        self.writes += request.method not in ("GET", "HEAD", "OPTIONS")

    def _on_status(self, request: Request, status: int) -> None:
        if request.method != "GET":
            # A save has landed once it is answered. It never finishes if the page ignores the body.
            self._open.discard(request)
        if self._is_page_load(request):
            self.status = status
        elif status >= 400 and request.resource_type in _DATA_REQUESTS:
            sent = (request.post_data_buffer or b"").decode("latin-1")
            is_autosave = any(holds(sent, marker) for marker in self._markers)
            same_site = urlsplit(request.url).hostname == urlsplit(self._page.url).hostname
            if is_autosave or (same_site and (status in (401, 403, 429) or status >= 500)):
                self.refused = f"{_describe(request)!r} got HTTP {status}"

    def _on_finished(self, request: Request) -> None:
        self._open.discard(request)
        if request.resource_type in _DATA_REQUESTS:
            task = asyncio.create_task(self._read(request))
            self._reading.add(task)
            task.add_done_callback(self._reading.discard)

    def _on_websocket(self, socket: WebSocket) -> None:
        def on_frame(payload: str | bytes) -> None:
            text = payload if isinstance(payload, str) else payload.decode("latin-1")
            self._note(text, f"WebSocket {urlsplit(socket.url).path}")

        socket.on("framereceived", on_frame)

    async def _read(self, request: Request) -> None:
        # Redirects have no body, and a page that has moved on has lost its own.
        with suppress(Error):
            response = await request.response()
            if response is None or response.from_service_worker:
                return
            if (await request.sizes())["responseBodySize"] > MAX_BODY_BYTES:
                return
            body = (await response.body()).decode("latin-1")
            headers = await request.all_headers()
            posted = (request.post_data_buffer or b"").decode("latin-1")
            self._note(body, _describe(request), " ".join([request.url, posted, *headers.values()]))

    def _note(self, answer: str, source: str, sent: str = "") -> None:
        # What the request carried, in a cookie for one, is the browser's state echoed back.
        for marker in self._markers:
            if holds(answer, marker) and not holds(sent, marker):
                self._received.append((marker, source))


def _describe(request: Request) -> str:
    return f"{request.method} {urlsplit(request.url).path.partition(';')[0]}"
