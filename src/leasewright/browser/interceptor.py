"""Pause a browser's requests just before the network, and find which tab each is from.

Interception is on the browser, since a tab's routes miss the request after a redirect and every
request of a shared worker. It comes after those routes, so a flow's own still work.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar, Protocol, Self

from playwright.async_api import BrowserContext, CDPSession, Error

from leasewright.browser.bounded import in_background, succeeds
from leasewright.errors import BrowserError
from leasewright.model.url_patterns import READS

PATTERNS = [{"resourceType": kind} for kind in ("Document", "XHR", "Fetch", "Ping", "Other")]
_DISARM_TIMEOUT = 20.0


class Paused:
    def __init__(self, session: CDPSession, event: dict[str, Any]) -> None:
        self.id: str = event["requestId"]
        self.redirected_from: str | None = event.get("redirectedRequestId")
        self.frame: str = event.get("frameId", "")
        self.from_script = event["resourceType"] in ("XHR", "Fetch")
        self.sender = {"frameId": self.frame, "navigates": event["resourceType"] == "Document"}
        """What the driver needs to know to choose the partition of its cookies."""
        self.request: dict[str, Any] = event["request"]
        self.method: str = self.request["method"]
        self.url: str = self.request["url"]
        self._session = session

    async def disarm(self) -> None:
        """Make it a request that has failed, which can still be given an answer.

        Chromium sends whatever is paused when our connection to it ends, as it does if the worker
        is killed. A blob URL keeps the request's origin, and leads to no network.
        """
        failed = asyncio.Event()

        def on_paused(event: dict[str, Any]) -> None:
            if event["requestId"] == self.id:
                failed.set()

        self._session.on("Fetch.requestPaused", on_paused)
        try:
            change = {"requestId": self.id, "url": f"blob:{self.url}", "interceptResponse": True}
            async with asyncio.timeout(_DISARM_TIMEOUT):
                await self._session.send("Fetch.continueRequest", change)
                await failed.wait()
        finally:
            self._session.remove_listener("Fetch.requestPaused", on_paused)

    async def cookie_header(self, shown: str) -> str:
        """The whole of it, with a character for each byte. Chromium has `shown` only a part."""
        asked = self.sender | {"url": self.url, "shown": shown}
        return str((await self._session.send("Leasewright.getCookieHeader", asked))["header"])

    async def store_cookies(self, lines: list[str], date: str) -> None:
        """Chromium takes none from the answer to a request that was disarmed."""
        if lines:
            answer = self.sender | {"url": self.url, "lines": lines, "date": date}
            await self._session.send("Leasewright.storeCookies", answer)

    async def answer(self, command: str, **details: object) -> bool:
        """False if Chromium refuses, as when the tab has closed or dropped the request."""
        with contextlib.suppress(Error):
            await self._session.send(f"Fetch.{command}", {"requestId": self.id, **details})
            return True
        return False


class Tab(Protocol):
    frames: set[str]

    async def find_frames(self) -> None:
        """Add those inside another site's frame, of which the tab's own process knows nothing."""

    def claim(self, paused: Paused, *, own: bool) -> Callable[[], Awaitable[None]] | None:
        """Hear of a request, and return what takes it over, if anything does.

        One that is not the tab's `own` is from a worker or a frame that may be any tab's.
        """


class Interceptor:
    """One for each browser, for as long as any of its tabs has joined."""

    _of_context: ClassVar[dict[BrowserContext, Any]] = {}

    def __init__(self, context: BrowserContext) -> None:
        self._context = context
        self._tabs: list[Tab] = []
        self._busy: set[asyncio.Task[None]] = set()
        self._session = in_background(self._start())

    @classmethod
    def join(cls, context: BrowserContext, tab: Tab) -> Self:
        self: Self = cls._of_context.get(context) or cls(context)
        cls._of_context[context] = self
        self._tabs.insert(0, tab)  # What holds back a lingering tab goes before what would send.
        return self

    async def ready(self) -> None:
        await asyncio.shield(self._session)

    def leave(self, tab: Tab) -> None:
        self._tabs.remove(tab)
        if not self._tabs:
            del self._of_context[self._context]
            in_background(self._stop())

    async def _start(self) -> CDPSession:
        if self._context.browser is None:
            raise BrowserError(
                "This browser does not let Leasewright watch a submission. Set send_once=False."
            )
        session = await self._context.browser.new_browser_cdp_session()

        def on_paused(event: dict[str, Any]) -> None:
            if "responseErrorReason" in event:
                return  # It has been disarmed.
            task = in_background(self._decide(session, Paused(session, event)))
            self._busy.add(task)
            task.add_done_callback(self._busy.discard)

        session.on("Fetch.requestPaused", on_paused)
        await session.send("Fetch.enable", {"patterns": PATTERNS})
        return session

    async def _stop(self) -> None:
        session = await self._session
        # Detaching would fail the requests whose answers we have yet to give.
        while self._busy:
            await asyncio.wait(self._busy)
        await succeeds(session.detach(), 5)

    async def _decide(self, session: CDPSession, paused: Paused) -> None:
        tabs = list(self._tabs)
        frames = [paused.frame] if paused.method in READS else await _lineage(session, paused.frame)
        if frames[0] and not frames[-1] and all(tab.frames.isdisjoint(frames) for tab in tabs):
            await asyncio.gather(*(tab.find_frames() for tab in tabs))
        owners = [tab for tab in tabs if not tab.frames.isdisjoint(frames)]
        if owners or frames[-1]:
            claims = [tab.claim(paused, own=True) for tab in owners]
        else:
            claims = [tab.claim(paused, own=False) for tab in tabs]
        if take_over := next(filter(None, claims), None):
            await take_over()
        else:
            await paused.answer("continueRequest")


async def _lineage(session: CDPSession, frame: str) -> list[str]:
    """The frame, then those that hold or opened it. It ends in "" unless it ends in a tab."""
    lineage = [frame]
    # Asking fails for a frame inside a page, which is no target.
    with contextlib.suppress(Error):
        while lineage[-1]:
            answer = await session.send("Target.getTargetInfo", {"targetId": lineage[-1]})
            target = answer["targetInfo"]
            above = target.get("parentFrameId") or target.get("openerId") or ""
            if target["type"] == "page" and (not above or above in lineage):
                return lineage
            lineage.append(above)
    return [*lineage, ""]
