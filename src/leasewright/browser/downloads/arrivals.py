"""The downloads that begin in a tab and its pop-ups while one of ours is awaited."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import NamedTuple

from playwright.async_api import Download, Page

from leasewright.browser.downloads.responses import Answer, Responses, watch_responses
from leasewright.browser.listeners import Listeners
from leasewright.errors import LeasewrightError

# Chromium silently drops a page's downloads beyond ten a second.
_CLICK_SPACING = 0.12


class DownloadFailed(LeasewrightError):
    def __init__(self, why: str, status: int | None = None) -> None:
        super().__init__(f"The download failed, and no file was kept: {why}.")
        self.status = status


@dataclass
class _Turns:
    """A page begins one download at a time, so that its responses are that download's."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_began: float = 0
    abandoned: bool = False


_turns: weakref.WeakKeyDictionary[Page, _Turns] = weakref.WeakKeyDictionary()


def gave_up_on_one(page: Page) -> bool:
    """Whether a download that nobody waits for may yet begin in this tab."""
    return page in _turns and _turns[page].abandoned


async def between_turns(page: Page) -> bool:
    """Wait until the download that is awaited in this tab has been chosen. False if none was."""
    if page not in _turns or not _turns[page].lock.locked():
        return False
    async with _turns[page].lock:
        return True


class Arrival(NamedTuple):
    download: Download
    answer: Answer | None
    """None for a file that the page made, or whose answer we did not see."""
    at: float

    @property
    def asked(self) -> str:
        """Its address before any redirect."""
        return self.answer.asked if self.answer else self.download.url.partition("#")[0]


class Arrivals:
    def __init__(self, page: Page, responses: Responses) -> None:
        self.responses = responses
        self.files: list[Arrival] = []
        self.failure: str | None = None
        self.changed = asyncio.Event()
        self.listeners = Listeners(page)
        self.listen, self.tabs = self.listeners.listen, self.listeners.tabs
        self.listen("download", self._on_download)
        self.listeners.listen_to(page, "close", lambda _: self._fail("its tab was closed"))
        responses.failure.add_done_callback(lambda failure: self._fail(failure.result()))

    async def first(self, url: str | None = None) -> Arrival:
        """The first from that address, or from any."""
        while True:
            self.changed.clear()
            if found := [each for each in self.files if url in (None, each.asked)]:
                return found[0]
            if self.failure:
                raise DownloadFailed(self.failure, self.responses.refused_status)
            await self.changed.wait()

    def _on_download(self, found: Download) -> None:
        # A blob that is shown may be saved both by us and by a browser that has no viewer.
        again = found.url.startswith("blob:") and any(a.asked == found.url for a in self.files)
        # Chromium announces a download that we have refused, too.
        if not (again or self.responses.failure.done()):
            self.files.append(Arrival(found, self.responses.answer(found.url), time.monotonic()))
            self.changed.set()

    def _fail(self, why: str) -> None:
        self.failure = self.failure or why
        self.changed.set()


@contextlib.asynccontextmanager
async def watch_arrivals(
    page: Page, link: str | None = None, *, pages_too: bool = False, spaced: bool = True
) -> AsyncIterator[Arrivals]:
    """`link` is the address that is expected, if known. `pages_too` downloads HTML as well.

    Only a download that the page itself begins has to be `spaced` from its last.
    """
    turns = _turns.setdefault(page, _Turns())
    async with turns.lock, watch_responses(page, link, pages_too=pages_too) as responses:
        if spaced:
            await asyncio.sleep(turns.last_began + _CLICK_SPACING - time.monotonic())
        arrivals = Arrivals(page, responses)
        try:
            with arrivals.listeners:
                yield arrivals
        except BaseException:
            turns.abandoned = True
            raise
        finally:
            turns.last_began = time.monotonic()
