"""Holds back the new requests of a tab that no job looks after any more."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from playwright.async_api import CDPSession, Error, Frame, Page, Worker

from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.interceptor import PATTERNS, Interceptor, Paused
from leasewright.browser.tabs import own_session

_TIMEOUT = 5.0
# Interception sees no message on a socket, and a new pop-up would surprise the next job.
_MUTE = """() => {
    WebSocket.prototype.send = () => {};
    if (self.open) self.open = () => null;
}"""


class RequestFilter:
    """What is already on its way goes on, through its redirects too."""

    def __init__(self, pages: list[Page], lets_pass: Callable[[str, str], bool]) -> None:
        """`lets_pass` is asked with the method and the URL of each new request."""
        self.frames: set[str] = set()
        self._pages = pages
        self._lets_pass = lets_pass
        self._sessions: list[CDPSession] = []
        self._interceptor = Interceptor.join(pages[0].context, self)

    async def install(self) -> None:
        await self._interceptor.ready()
        frames = [frame for page in self._pages for frame in page.frames]
        scripted: list[Frame | Worker] = [*frames, *(w for p in self._pages for w in p.workers)]
        # Not awaited, since a page answers nothing while its form waits for the site.
        for each in scripted:
            in_background(succeeds(each.evaluate(_MUTE), _TIMEOUT))
        await asyncio.gather(*map(self._cover, frames))

    def remove(self) -> None:
        self._interceptor.leave(self)
        for session in self._sessions:
            in_background(succeeds(session.detach(), _TIMEOUT))

    async def find_frames(self) -> None:
        """Its own sessions tell of each frame, in `_note_frame`."""

    def claim(self, paused: Paused, *, own: bool) -> Callable[[], Awaitable[None]] | None:
        goes_on = paused.redirected_from or paused.method == "OPTIONS"
        if not own or goes_on or self._lets_pass(paused.method, paused.url):
            return None
        # A script is left waiting, since one that hears of a failure may drop its login.
        if paused.from_script:
            return paused.disarm
        return partial(_abort, paused)

    async def _cover(self, frame: Frame) -> None:
        try:
            session = await own_session(frame if frame.parent_frame else frame.page)
        except Error:
            if frame.parent_frame:
                return  # Only a frame in a process of its own has a session.
            raise
        self._sessions.append(session)
        self.frames.add((await session.send("Target.getTargetInfo"))["targetInfo"]["targetId"])
        in_background(succeeds(_bypass_service_worker(session), _TIMEOUT))
        # A page that has loaded takes up the browser's interception only when its own changes.
        session.on("Fetch.requestPaused", partial(self._note_frame, session))
        await session.send("Fetch.enable", {"patterns": PATTERNS})

    def _note_frame(self, session: CDPSession, event: dict[str, Any]) -> None:
        """A request stops here first, which tells of a frame without asking the page."""
        paused = Paused(session, event)
        self.frames.update(filter(None, [paused.frame]))
        in_background(paused.answer("continueRequest"))


async def _bypass_service_worker(session: CDPSession) -> None:
    """It would send the request itself, as if it were no tab's."""
    await asyncio.gather(
        session.send("Network.enable", {"maxPostDataSize": 1}),
        session.send("Network.setBypassServiceWorker", {"bypass": True}),
    )


async def _abort(paused: Paused) -> None:
    """Of all the errors, only this one leaves the present page where it is."""
    await paused.answer("failRequest", errorReason="Aborted")
