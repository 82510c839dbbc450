"""Two HTTP clients that never repeat a request: Playwright's driver, and a relay that can stream.

The relay is a process of its own that carries the browser's guard, so the watchdog kills it with
the browser. A client inside a frozen worker would wake and send after the lease was lost.
"""

import asyncio
import base64
import itertools
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakKeyDictionary

from playwright.async_api import BrowserContext

from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.chromium.launch import Browser
from leasewright.browser.chromium.watchdog_process import guard_flag
from leasewright.browser.extra_headers import FRAME_HEADER
from leasewright.browser.interceptor import Paused
from leasewright.browser.playwright_internals import COOKIE_RULES
from leasewright.system import processes

# The phase's own timeout comes first. This only frees the connection in the end.
ANSWER_TIMEOUT = 30 * 60.0
_LONGEST_LINE = 1 << 28


class Outgoing(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes


class Answer(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    chunks: AsyncIterator[bytes]
    """The body, with its content encoding undone."""

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")


async def send_from_driver(context: BrowserContext, request: Outgoing, paused: Paused) -> Answer:
    headers = request.headers
    if await COOKIE_RULES.works(context):
        # The driver takes this header off, and treats cookies as that frame would.
        headers = headers | {FRAME_HEADER: json.dumps(paused.sender)}
    response = await context.request.fetch(
        request.url,
        method=request.method,
        headers=headers,
        data=request.body or None,
        max_redirects=0,
        max_retries=0,
        timeout=ANSWER_TIMEOUT * 1000,
    )
    try:
        body = await response.body()
    finally:
        await succeeds(response.dispose(), 5)

    async def whole() -> AsyncIterator[bytes]:
        yield body

    return Answer(
        response.status, [(h["name"], h["value"]) for h in response.headers_array], whole()
    )


class Relay:
    """One for each browser, from the first tab that needs it to its end."""

    _of_browser: ClassVar[WeakKeyDictionary[Browser, Any]] = WeakKeyDictionary()

    def __init__(self, browser: Browser, guard: str) -> None:
        self._direct = not (browser._options.proxy or browser.access.driver_connects)
        self.access = browser.access
        self._ids = itertools.count()
        self._inboxes: dict[int, asyncio.Queue[tuple[str, Any]]] = {}
        self._started = asyncio.Event()
        self._input: asyncio.StreamWriter | None = None
        self._running = in_background(self._run(guard, browser.dead))

    @classmethod
    async def of(cls, browser: Browser, guard: str) -> Self:
        relay: Self | None = cls._of_browser.get(browser)
        if relay is None or relay._running.done():
            relay = cls._of_browser[browser] = cls(browser, guard)
        await relay._started.wait()
        return relay

    async def send(self, request: Outgoing, paused: Paused) -> Answer | None:
        """None if nothing was sent, as when it takes a proxy or a certificate of the profile."""
        if not self._direct:
            return None
        headers = request.headers | {"accept-encoding": "gzip, deflate"}
        cookie = await paused.cookie_header(headers.pop("cookie", ""))
        if self._input is None:
            return None
        number = next(self._ids)
        inbox = self._inboxes[number] = asyncio.Queue()
        order = request._asdict() | {
            "id": number,
            "headers": headers,
            "cookie": cookie,
            "body": base64.b64encode(request.body).decode(),
            "timeout": ANSWER_TIMEOUT,
        }
        self._input.write(json.dumps(order).encode() + b"\n")

        async def hear() -> tuple[str, Any]:
            kind, value = await inbox.get()
            if kind == "error":
                raise ConnectionError(f"the connection failed ({value})")
            return kind, value

        async def chunks() -> AsyncIterator[bytes]:
            while (message := await hear())[0] == "data":
                yield base64.b64decode(message[1])

        kind, head = await hear()
        if kind == "unsent":
            return None
        status, listed, set_cookies = head
        answer = Answer(status, list(map(tuple, listed)), chunks())
        await paused.store_cookies(set_cookies, answer.header("date"))
        return answer

    async def _run(self, guard: str, browser_dead: asyncio.Event) -> None:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", Path(__file__).with_name("relay_process.py")),
                guard_flag(guard),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=_LONGEST_LINE,
                **processes.APART,
            )
            self._input = process.stdin
        finally:
            self._started.set()
        assert process.stdout
        ends = [in_background(self._deliver(process.stdout)), in_background(browser_dead.wait())]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._input = None
            for end in ends:
                end.cancel()
            for inbox in self._inboxes.values():
                inbox.put_nowait(("error", "its sender ended"))
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def _deliver(self, output: asyncio.StreamReader) -> None:
        async for line in output:
            number, kind, value = json.loads(line)
            self._inboxes[number].put_nowait((kind, value))
            if kind not in ("head", "data"):
                del self._inboxes[number]
