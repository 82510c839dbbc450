"""Keeps every file that an agent's tab downloads, whether the agent asked for it or not."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.folder import hand_over
from leasewright.agents.in_worker.terms import IN_PROGRESS, NOT_BEGUN
from leasewright.agents.permissions import Permissions
from leasewright.blobs.disk import remove
from leasewright.browser.bounded import in_background
from leasewright.browser.listeners import Listeners
from leasewright.errors import InvalidInput, LeasewrightError
from leasewright.model.values import clip
from leasewright.tasks.job import JobFile
from leasewright.worker import evidence
from leasewright.worker.execution.running_job import RunningJob

if TYPE_CHECKING:
    from playwright.async_api import Download, Locator

    from leasewright.browser.downloads.download import Progress

MOST_FILES = 1_000
_TO_BEGIN, _TO_FINISH = 900.0, 4 * 3600.0
_CUT_OFF = "The tab ended before the download did, so no file was kept."
_MAY_COME = (
    "The click was delivered, and no file has begun. One that comes is kept, and named in a later "
    "answer. download does not click this again, but click does."
)
_UNTRACED = "It began after other actions, so check that it is the file of this click."


def _failure(why: str) -> dict[str, str]:
    return {"state": "failed", "error": why}


@dataclass(eq=False)
class Transfer:
    number: int
    source: str | None
    """What the call that began it named."""
    progress: Progress | None = None
    name: str | None = None
    """Known once it has begun."""
    task: asyncio.Task[None] | None = None
    failed: bool = False
    if_stopped: dict[str, str] = field(default_factory=lambda: _failure(_CUT_OFF))

    @property
    def needs_page(self) -> bool:
        going = self.task is not None and not self.task.done()
        return going and self.progress is not None and self.progress.needs_page


class Downloads:
    def __init__(
        self,
        job: RunningJob,
        listeners: Listeners,
        send: Callable[[dict[str, Any]], None],
        permissions: Permissions | None,
    ) -> None:
        self.cause: str | None = None
        """What the action that is under way names."""
        self.seen = 0
        self._job, self._run, self._send, self._permissions = job, job._run, send, permissions
        self._tabs = listeners.tabs
        self._numbers = itertools.count(1)
        self._going: set[Transfer] = set()
        self._sorting: set[asyncio.Task[None]] = set()
        self._asked_for: set[Download] = set()
        self._last_click: Transfer | None = None
        self._unanswered_click: Transfer | None = None
        listeners.listen("download", self._on_download)

    @property
    def busy(self) -> bool:
        return bool(self._going or self._sorting)

    @property
    def yet_to_begin(self) -> bool:
        return any(each.name is None for each in self._going)

    @property
    def awaits_click(self) -> bool:
        return self._last_click is not None and self._last_click.needs_page

    def fetch(self, target: Locator | str) -> Transfer:
        """Begin what the `download` tool asks for. It goes on by itself."""
        from leasewright.browser.downloads.download import Progress

        if self._run.locks.held_by(self._job.id):
            raise InvalidInput("A download would hold up all who wait for the lock. Call unlock.")
        transfer = Transfer(next(self._numbers), self.cause)
        transfer.progress = Progress(partial(self._on_begin, transfer))
        if not isinstance(target, str):
            self._last_click, self._unanswered_click = transfer, None
        self._start(transfer, self._asked(transfer, target))
        return transfer

    async def let_go_of_click(self, failure: str | None = None) -> None:
        """Its wait would take the answers to other actions for its own, and refuse some."""
        transfer = self._last_click
        if transfer and transfer.task and transfer.progress and transfer.progress.give_up():
            unsure = {"state": NOT_BEGUN, "note": _MAY_COME}
            transfer.if_stopped = _failure(failure) if failure else unsure
            self._unanswered_click = None if failure else transfer
            await asyncio.wait([transfer.task])

    async def stop(self) -> None:
        if tasks := [*self._sorting, *(each.task for each in self._going if each.task)]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _on_begin(self, transfer: Transfer, download: Download) -> None:
        self._asked_for.add(download)
        transfer.name = self._name_of(download)
        self._report(transfer, state=IN_PROGRESS)

    def _on_download(self, download: Download) -> None:
        self.seen += 1
        if self.seen > MOST_FILES:
            in_background(download.cancel())
            self._send({"event": f"A download was refused: a tab takes {MOST_FILES:,} at most."})
            return
        self._sorting.add(task := in_background(self._sort(download, self.cause)))
        task.add_done_callback(self._sorting.discard)

    async def _sort(self, download: Download, cause: str | None) -> None:
        from leasewright.browser.downloads.arrivals import between_turns

        click = self._last_click
        awaited = any([await between_turns(tab) for tab in [*self._tabs]])
        if download in self._asked_for:
            return
        if awaited and click and click.name is None and click.task:
            await asyncio.wait([click.task])
            # Chromium announces a download that the wait has refused, too.
            ending = in_background(download.failure())
            if click.failed and (await asyncio.wait([ending], timeout=1))[0] and ending.result():
                return
        transfer = Transfer(next(self._numbers), None if awaited else cause)
        doubt = None
        if cause is None and (waiting := self._unanswered_click):
            transfer, doubt = Transfer(waiting.number, waiting.source), _UNTRACED
            self._unanswered_click = None
        transfer.name = self._name_of(download)
        self._start(transfer, self._unasked(download, doubt))

    def _start(self, transfer: Transfer, work: Coroutine[Any, Any, dict[str, Any]]) -> None:
        self._going.add(transfer)
        self._report(transfer, state=IN_PROGRESS)
        transfer.task = in_background(self._see_through(transfer, work))
        transfer.task.add_done_callback(lambda _: self._going.discard(transfer))

    async def _see_through(
        self, transfer: Transfer, work: Coroutine[Any, Any, dict[str, Any]]
    ) -> None:
        began = time.monotonic()
        try:
            async with asyncio.timeout(_TO_FINISH):
                self._report(transfer, **await work)
        except asyncio.CancelledError:
            self._report(transfer, **transfer.if_stopped)
            raise
        except Exception as error:
            why, transfer.failed = self._words(error), True
            if type(error) is TimeoutError:
                why = f"The download was given up after {time.monotonic() - began:.0f} s."
            if transfer.progress and transfer.progress.click and transfer.progress.click.made:
                why += " The click was delivered."
            self._report(transfer, **_failure(why))

    async def _asked(self, transfer: Transfer, target: Locator | str) -> dict[str, Any]:
        def unless_begun() -> None:
            if transfer.name is None:
                limit.reschedule(loop.time())

        loop = asyncio.get_running_loop()
        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(_TO_BEGIN, unless_begun)
            try:
                (file,) = await self._job._download(target, None, 1, transfer.progress)
            finally:
                timer.cancel()
        return await self._handed_over(file)

    async def _unasked(self, download: Download, doubt: str | None) -> dict[str, Any]:
        from leasewright.browser.downloads.download import unasked
        from leasewright.browser.downloads.file_check import CUT_SHORT

        got, finding = await unasked(await self._run.need_browser(), download)
        try:
            file = await self._job._keep(got.file, got.name, given=False, replace=False)
        finally:
            remove(got.file)
        if finding.fault == CUT_SHORT:
            why = f"The download was cut off: {CUT_SHORT}. What came is kept with the tab's job."
            return {"name": file.name} | _failure(why)
        if amiss := finding.fault or (finding.warning and f"it {finding.warning}"):
            doubt = self._shown(f"Check the file: {amiss}. {doubt or ''}".strip())
        return await self._handed_over(file) | ({"warning": doubt} if doubt else {})

    async def _handed_over(self, file: JobFile) -> dict[str, Any]:
        """Without a `path`, the server tries too: the worker may run as another user."""
        facts = {"name": file.name, "size": file.size, "state": "saved"}
        if self._permissions:
            with contextlib.suppress(LeasewrightError):
                facts["path"] = await asyncio.to_thread(self._copy, self._permissions, file)
        return facts

    def _copy(self, permissions: Permissions, file: JobFile) -> str:
        chunks = self._run.held.resources.backend.blobs.stream(file._stored.blob)
        return str(hand_over(permissions, self._job.id, file.name, chunks))

    def _report(self, transfer: Transfer, **facts: Any) -> None:
        facts = ({"name": transfer.name} if transfer.name else {}) | facts
        self._send({"download": transfer.number, "source": transfer.source, "facts": facts})

    def _name_of(self, download: Download) -> str:
        return self._shown(download.suggested_filename) or "download"

    def _words(self, error: Exception) -> str:
        return self._shown(evidence.summary(error))

    def _shown(self, text: str) -> str:
        return clip(self._run.held.redact(text), 500)
