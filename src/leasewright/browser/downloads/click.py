"""Clicks, and tells the files of that click from any others that arrive meanwhile."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from playwright.async_api import Frame, Locator

from leasewright.browser.bounded import in_background, to_the_end
from leasewright.browser.downloads.arrivals import Arrival, Arrivals, DownloadFailed
from leasewright.browser.downloads.click_trace import ClickTrace, Work
from leasewright.browser.downloads.dead_ends import DeadEnds
from leasewright.browser.downloads.request_log import RequestLog
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import address
from leasewright.model.values import quoted

_LOOK_EVERY = 0.2
# How far ahead a click's timer may be due, and still be waited for in case it brings a file.
_HORIZON, _HORIZON_FOR_ALL = 5.0, 15.0
# How long a page's first click may go on working before a file that cannot be traced is its own.
_LONGEST_DOUBT = 30.0
_QUIET, _QUIET_IF_UNTRACED = 0.5, 3.0
_COUNT = "Give job.download_all the count of the click's files"


class Click:
    def __init__(
        self,
        arrivals: Arrivals,
        trace: ClickTrace,
        link: str | None,
        warn: Callable[[str], None],
        *,
        picture: bool,
    ) -> None:
        self._arrivals = arrivals
        self._trace = trace
        self._link = link and link.partition("#")[0]
        self._warn = warn
        self._whose: dict[Arrival, bool | None] = {}
        self._shown: set[str] = set()
        self._clicked_at = 0.0
        self._log = RequestLog(arrivals)
        self._dead_ends = DeadEnds(arrivals, self._log, picture=picture)

    @property
    def made(self) -> bool:
        return bool(self._clicked_at)

    def state(self) -> str:
        """What is being waited for."""
        if not self._clicked_at:
            return "Its element could not be clicked: it is hidden, covered or disabled."
        if self._files(None):
            return "A file came that may not be the click's, whose own work had not ended."
        if came := len(self._files(True)):
            return f"The page had yet to finish after file {came}. {_COUNT}."
        if self._arrivals.responses.page_shown.is_set():
            return "The click led to a web page."
        return "The page took the click, and gave no file."

    async def files(self, source: Locator, count: int | None, *, framed: bool) -> list[Arrival]:
        """That many of its files, or for None all of them."""
        files, given_up = list[Arrival](), False
        try:
            await self._trace.begin(source, framed=framed)
            self._arrivals.listen("framenavigated", self._on_navigated)
            self._arrivals.listen("popup", lambda tab: [*map(self._on_navigated, tab.frames)])
            await source.click(timeout=0)
            self._clicked_at = time.monotonic()
            files = await self._wait_for(count)
        except asyncio.CancelledError:
            given_up = True
            raise
        finally:
            took = max(files[-1].at - self._clicked_at, 0) if files else 0
            traced = all(map(self._whose.get, files))
            await to_the_end(
                self._trace.end(given_up=given_up, files=len(files), took=took, traced=traced)
            )
        for other in self._arrivals.files:
            if other not in files:
                name = quoted(other.download.suggested_filename)
                self._warn(
                    f"The page also gave {name}, which was not kept. "
                    "job.download_all keeps every file of a click."
                )
        return files

    def _on_navigated(self, frame: Frame) -> None:
        url = frame.url.partition("#")[0]
        # A viewer shows its file in a frame of its own too.
        if url not in self._shown:
            self._shown.add(url)
            saving = self._trace.save_if_file(frame, pages_too=self._arrivals.responses.pages_too)
            self._arrivals.listeners.callback(in_background(saving).cancel)

    async def _wait_for(self, count: int | None) -> list[Arrival]:
        arrivals, first = self._arrivals, True
        while True:
            arrivals.changed.clear()
            for file in arrivals.files:
                if file.asked == self._link:
                    self._whose[file] = True
            if count and len(own := self._files(True)) >= count:
                return own[:count]
            known = len(self._whose) == len(arrivals.files)
            if known and arrivals.failure:
                raise DownloadFailed(arrivals.failure)
            # Most files come at once, and need no question to the page before that.
            if not (first and known):
                if (work := await self._look(count)) is None:
                    continue
                if files := await self._decide(work, count):
                    return files
            first = False
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(arrivals.changed.wait(), _LOOK_EVERY)

    async def _look(self, count: int | None) -> Work | None:
        """None if something came meanwhile: a page that is busy or navigating does not answer."""
        arrivals = self._arrivals
        new = [file for file in arrivals.files if file not in self._whose]
        horizon = _HORIZON if count else _HORIZON_FOR_ALL
        looking = in_background(self._trace.look([f.asked for f in new], self._waited, horizon))
        change = in_background(arrivals.changed.wait())
        try:
            await asyncio.wait([looking, change], return_when=asyncio.FIRST_COMPLETED)
            if arrivals.changed.is_set():
                return None
            work = looking.result()
        finally:
            looking.cancel()
            change.cancel()
        for file, ours in zip(new, work.ours, strict=True):
            self._whose[file] = False if self._log.still_asks(file.asked) else ours
        return work

    def _may_be_redirected(self, file: Arrival) -> bool:
        """By an answer that we did not see, so that its address is not the one that was opened."""
        origin, home = origin_of(file.asked), origin_of(self._arrivals.tabs[0].url)
        return origin is not None and (file.answer is None or origin != home)

    def _files(self, *whose: bool | None) -> list[Arrival]:
        return [f for f in self._arrivals.files if f in self._whose and self._whose[f] in whose]

    @property
    def _waited(self) -> float:
        """Since the last file that may be this click's."""
        last = max([self._clicked_at, *(file.at for file in self._files(True, None))])
        return time.monotonic() - last

    async def _decide(self, work: Work, count: int | None) -> list[Arrival] | None:
        own, possible = self._files(True), self._files(True, None)
        if count and len(own) >= count:
            return own[:count]
        if self._arrivals.failure:
            raise DownloadFailed(self._arrivals.failure)
        if len(possible) < (count or 1):
            self._dead_ends.update(work)
            if not possible and (pdf := self._dead_ends.unsaved_pdf(work)):
                self._warn(f"The page fetched {address(pdf[0])} and did not save it. It is kept.")
                await self._trace.save_pdf(pdf[1])
            await self._dead_ends.check(work, self._context(len(possible), count))
            return None
        untraced = len(possible) > len(own)
        unseen = sum(map(self._may_be_redirected, self._files(None)))
        if work.busy or self._log.awaits_answer(work, unseen):
            alone = count and not work.earlier_clicks
            if not (alone and self._waited > _LONGEST_DOUBT):
                return None
        if count is None:
            quiet = _QUIET_IF_UNTRACED if untraced or work.handed_off else _QUIET
            if untraced:
                quiet = max(quiet, _with_margin(possible[0].at - self._clicked_at))
            if len(self._arrivals.responses.pages) > len(possible) - len(own):
                quiet = _HORIZON_FOR_ALL  # Such a page may count down to a file of its own.
            if self._waited < quiet:
                return None
            if refusal := self._log.refusal(work):
                raise DownloadFailed(f"{refusal}, so a file may be missing")
        if untraced and not self._beyond_doubt(work, possible, count):
            return None
        return possible[:count]

    def _beyond_doubt(self, work: Work, possible: list[Arrival], count: int | None) -> bool:
        """Whether files that came by a socket, a worker or the like can be no earlier click's."""
        if work.earlier_given_up:
            raise DownloadFailed(
                "a file came that may be the late answer to an earlier click. "
                "Open the page again before you try once more"
            )
        if work.earlier_took is None:
            return True
        if refusal := self._log.refusal(work):
            raise DownloadFailed(f"{refusal}, so the file that came may be an earlier click's")
        if count and len(possible) > count:
            raise DownloadFailed(
                f"{len(possible)} files came, and one may be an earlier click's. "
                f"{_COUNT}, or open the page again before each click"
            )
        # If one of these is an earlier click's, then this click's own is yet to come.
        return time.monotonic() > self._clicked_at + _with_margin(work.earlier_took)

    def _context(self, came: int, count: int | None) -> str:
        if came:
            return f"only {came} of {count} files came, and then "
        return "the only file that came was not this click's, and " if self._files(False) else ""


def _with_margin(seconds: float) -> float:
    return seconds * 1.25 + _QUIET
