"""Holds back the new requests of a tab that no job looks after any more."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from playwright.async_api import CDPSession, Error, Frame, Page

from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.send_once.interceptor import Interceptor, Paused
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
        # Not awaited, since a page answers nothing while its form waits for the site.
        for scripted in (*frames, *(worker for page in self._pages for worker in page.workers)):
            in_background(succeeds(scripted.evaluate(_MUTE), _TIMEOUT))
        await asyncio.gather(*map(self._cover, frames))

    def remove(self) -> None:
        self._interceptor.leave(self)
        for session in self._sessions:
            in_background(succeeds(session.detach(), _TIMEOUT))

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
        in_background(self._cover_inside(session))
        # A page that has loaded takes up the browser's interception only when its own changes.
        await session.send("Fetch.enable", {"patterns": [{"urlPattern": "nothing:"}]})

    async def _cover_inside(self, session: CDPSession) -> None:
        session.on("Page.frameAttached", lambda event: self.frames.add(event["frameId"]))
        with contextlib.suppress(Error):
            tree, *_ = await asyncio.gather(
                session.send("Page.getFrameTree"),
                session.send("Page.enable"),
                session.send("Network.enable", {"maxPostDataSize": 1}),
                # A service worker would send the request itself, as if it were no tab's.
                session.send("Network.setBypassServiceWorker", {"bypass": True}),
            )
            self._note_frames(tree["frameTree"])

    def _note_frames(self, tree: dict[str, Any]) -> None:
        self.frames.add(tree["frame"]["id"])
        for child in tree.get("childFrames", ()):
            self._note_frames(child)


async def _abort(paused: Paused) -> None:
    """Of all the errors, only this one leaves the present page where it is."""
    await paused.answer("failRequest", errorReason="Aborted")
