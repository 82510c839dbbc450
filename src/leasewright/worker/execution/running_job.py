"""The worker's side of `Job`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from leasewright import system
from leasewright.blobs.disk import disk_errors
from leasewright.browser.bounded import in_background
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.artifact_names import ArtifactNames, hidden_tag, plain_name
from leasewright.model.job_options import JobOptions, TaskLike, task_name
from leasewright.model.money import Cost
from leasewright.model.records import Artifact
from leasewright.model.references import Followup, StoredFile
from leasewright.model.values import check_name, clip, moment_or_none, quoted
from leasewright.store.db import stalls
from leasewright.store.runs import artifacts, runs
from leasewright.tasks.job import JobFile, JobLog, T, job_file
from leasewright.worker.containment.scope import GRACE
from leasewright.worker.evidence import LockTimeout
from leasewright.worker.execution import followups
from leasewright.worker.execution.base_job import NO_LOCK_IN_A_FLOW, BaseJob, Done
from leasewright.worker.execution.job_questions import JobQuestions
from leasewright.worker.execution.run import JobRun

if TYPE_CHECKING:
    from playwright.async_api import Locator

    from leasewright.browser.downloads.download import Progress

_log = logging.getLogger("leasewright.job")

_PROGRESS_EVERY = 0.25


class _TimelineLog(JobLog):
    def __init__(self, job: RunningJob) -> None:
        super().__init__(_log, {"job": job.id})
        self._job = job

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
        if options.get("exc_info"):
            text += f"\n{traceback.format_exc()}"
        self._job.write_log(level, text)


class RunningJob(BaseJob):
    def __init__(self, run: JobRun) -> None:
        super().__init__(run)
        self.id = run.id
        self.attempt = max(run.claimed.attempts, 1)
        self._workspace = run.claimed.workspace
        self.slot = run.slot
        self.batch, self.row = run.claimed.batch, run.claimed.row
        self.intent_at = moment_or_none(run.claimed.intent_at)
        self._run = run
        self._writer = run.held.writer
        self._loop = asyncio.get_running_loop()
        self._names: ArtifactNames | None = None
        self._names_deadline: asyncio.Timeout | None = None
        self._lines = 0
        self._progress: tuple[float | None, str | None] | None = None
        self._progress_at = 0.0

    @property
    def workspace(self) -> str:
        self._run.note_workspace_read()
        return self._workspace

    @workspace.setter
    def workspace(self, value: str) -> None:
        self._workspace = value

    @cached_property
    def log(self) -> JobLog:
        return _TimelineLog(self)

    def write_log(self, level: int, text: str) -> None:
        text = clip(self._run.held.redact(text[: limits.TRACEBACK_LENGTH]))
        _log.log(level, "Job %d: %s", self.id, text, extra={"job": self.id})
        if level < logging.INFO or self._lines > limits.LOG_LINES_PER_RUN:
            return
        self._lines += 1
        if self._lines > limits.LOG_LINES_PER_RUN:
            text = f"Lines after the first {limits.LOG_LINES_PER_RUN:,} are in the worker's log."
        name = logging.getLevelName(level).lower()
        self._on_loop(lambda: self._writer.note("log", self.id, level=name, text=text))

    def progress(self, fraction: float | None, text: str | None = None) -> Awaitable[None]:
        self._writer.validity.ensure()
        if fraction is not None and not (isinstance(fraction, int | float) and 0 <= fraction <= 1):
            raise InvalidInput(f"Progress is a fraction from 0 to 1, not {quoted(fraction)}.")
        redact = self._run.held.redact
        shown = None if text is None else clip(redact(str(text)[: limits.TRACEBACK_LENGTH]), 200)
        waiting, self._progress = self._progress, (fraction and float(fraction), shown)
        if waiting is None:
            pause = max(self._progress_at + _PROGRESS_EVERY - time.monotonic(), 0)
            self._on_loop(lambda: self._loop.call_later(pause, self.flush))
        return Done()

    def flush(self) -> None:
        latest, self._progress = self._progress, None
        if latest is not None:
            self._progress_at = time.monotonic()
            self._writer.post(runs.set_progress, self.id, *latest, job=self.id)

    def _set_cost(self, cost: Cost) -> None:
        self._writer.validity.ensure()
        self._run.payment.correct(cost)
        if self._run.has_intent:
            self._on_loop(self._run.payment.store_cost)

    async def unheld(self, receipts: Iterable[T]) -> list[T]:
        run = self._run
        if run.options.lock and not run.locks.held_by(self.id):
            # One of them may be that of a job which is submitting, and has yet to store it.
            with run.scope.untimed():
                await run.locks.wait_out(run.options.lock, self.id)
        return await super().unheld(receipts)

    @cached_property
    def questions(self) -> JobQuestions:
        return JobQuestions(self._run, self._run.locks)

    def enqueue(
        self, task: TaskLike, args: Mapping[str, Any] | None = None, **options: Unpack[JobOptions]
    ) -> Followup:
        return followups.ask_for(self._run, task_name(task), args, options, self.questions.given)

    async def _download(
        self,
        source: Locator | str,
        name: str | None,
        count: int | None,
        progress: Progress | None = None,
    ) -> list[JobFile]:
        if self._run.locks.held_by(self.id):
            raise InvalidInput(
                "job.download was called inside a lock, where it would hold up every other job. "
                "Download after the lock: in a flow, from collect."
            )
        if self._names is None:
            in_background(self._artifact_names())  # It shares a commit with the note.
        self._writer.note("download", self.id)
        return await super()._download(source, name, count, progress)

    def lock(self, name: str = "create") -> contextlib.AbstractAsyncContextManager[None]:
        return self.lock_for(name, self._run.options.lock_timeout)

    @contextlib.asynccontextmanager
    async def lock_for(self, name: str, limit: float) -> AsyncIterator[None]:
        run = self._run
        if run.spec.flags.flow:
            raise InvalidInput(NO_LOCK_IN_A_FLOW)
        check_name("lock", name)
        # Time spent queueing counts against no timeout.
        ticking = run.deadline and run.deadline.when() and not run.deadline.expired()
        deadline = run.deadline if ticking else None
        left = (deadline.when() or 0) - self._loop.time() if deadline else 0

        def fail_after(seconds: float, excused: float) -> None:
            stack.callback(self._loop.call_later(seconds, overstay, excused).cancel)

        def overstay(excused: float) -> None:
            if (stalled := stalls.total() + run.scope.waited) > excused:
                fail_after(stalled - excused, stalled)
            else:
                run.scope.fail(LockTimeout(limit))

        async with contextlib.AsyncExitStack() as stack:
            if deadline:
                deadline.reschedule(None)
            try:
                await stack.enter_async_context(run.locks.hold(name, self.id))
            finally:
                if deadline:
                    deadline.reschedule(self._loop.time() + left)
            self._writer.validity.ensure()
            # The block may catch the cancellation that its limit sends.
            fail_after(limit + GRACE, stalls.total() + run.scope.waited)
            async with run.lock_timeout(limit):
                try:
                    yield
                except asyncio.CancelledError:
                    await run.leave_own_lock()
                    raise

    async def _keep(self, path: Path, wanted: str, *, given: bool, replace: bool) -> JobFile:
        if self._run.mask:
            tag = hidden_tag(self._run.held.resources.backend.cipher, wanted)
            wanted = self._run.mask.name(wanted, tag)
        run, plain = self._run, plain_name(wanted)
        stored = await asyncio.to_thread(run.held.resources.backend.store_file, path, plain)
        names = await self._artifact_names()
        name = names.take(wanted, stored.sha256, run.phase, given=given, replace=replace)
        if given and name != plain:
            run.warn(
                f"{quoted(wanted)} is kept as {quoted(name)}, since another file has its name."
            )
        spelling = wanted if wanted == name else clip(run.held.redact(wanted))
        stored = stored._replace(name=name)
        await self._writer.write(
            artifacts.add, self.id, stored, run.phase, spelling if given else None, job=self.id
        )
        artifact = Artifact(name=name, size=stored.size, sha256=stored.sha256)
        return job_file(artifact, cache(partial(self._fetch, stored)), stored)

    def _fetch(self, file: StoredFile) -> Path:
        path = self._run.folder / f"kept-{secrets.token_hex(4)}"
        path /= system.files.local_name(file.name)
        with disk_errors(f"read {quoted(file.name)}"):
            path.parent.mkdir(parents=True)
        self._run.held.resources.backend.blobs.get(file.blob, path)
        return path

    async def _artifact_names(self) -> ArtifactNames:
        if self._names is None:
            stored = await self._writer.write(artifacts.stored, self.id, job=self.id)
            self._names = self._names or ArtifactNames(stored)
        # With keep_page, one run calls a phase many times, and each call has its own deadline.
        if self._names_deadline is not self._run.deadline:
            self._names_deadline = self._run.deadline
            self._names.fresh.clear()
        return self._names

    def _on_loop(self, action: Any) -> None:
        """Tasks also log and report progress from threads."""
        try:
            on_loop = asyncio.get_running_loop() is self._loop
        except RuntimeError:
            on_loop = False
        if on_loop:
            action()
        else:
            self._loop.call_soon_threadsafe(action)
