"""The worker's side of `Job`."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import secrets
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Generator, Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from leasewright.blobs.disk import disk_errors
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.records import Artifact, Phase
from leasewright.model.values import check_name, clip, quoted, safe_file_name
from leasewright.model.work import new_job
from leasewright.store import runs
from leasewright.tasks.job import Job, JobLog, Profile
from leasewright.tasks.spec import task_name
from leasewright.worker.run import Run

if TYPE_CHECKING:
    from playwright.async_api import Locator

_log = logging.getLogger("leasewright.job")

_PROGRESS_EVERY = 0.25
_FOLLOWUPS = 10_000


class _Done:
    """For calls that act at once. Awaiting one is harmless, and forgetting to loses nothing."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class _TimelineLog(JobLog):
    def __init__(self, job: RunningJob) -> None:
        super().__init__(_log, {"job": job.id})
        self._job = job

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
        if options.get("exc_info"):
            text += f"\n{traceback.format_exc()}"
        self._job.write_log(level, text)


class RunningJob(Job):
    def __init__(self, run: Run) -> None:
        self.id = run.id
        self.attempt = max(run.claimed.attempts, 1)
        self.workspace = run.claimed.workspace
        self.slot = run.slot
        self._run = run
        self._writer = run.held.writer
        self._loop = asyncio.get_running_loop()
        self._downloaded: set[str] = set()
        self._lines = 0
        self._progress: tuple[float | None, str | None] | None = None
        self._progress_at = 0.0

    @property
    def profile(self) -> Profile:
        return self._run.account.readiness.profile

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
        self._writer.trust.ensure()
        if fraction is not None and not (isinstance(fraction, int | float) and 0 <= fraction <= 1):
            raise InvalidInput(f"Progress is a fraction from 0 to 1, not {quoted(fraction)}.")
        shown = None if text is None else clip(self._run.held.redact(str(text)[:1000]), 200)
        waiting, self._progress = self._progress, (fraction and float(fraction), shown)
        if waiting is None:
            pause = max(self._progress_at + _PROGRESS_EVERY - time.monotonic(), 0)
            self._on_loop(lambda: self._loop.call_later(pause, self.flush))
        return _Done()

    def flush(self) -> None:
        latest, self._progress = self._progress, None
        if latest is not None:
            self._progress_at = time.monotonic()
            self._writer.post(runs.set_progress, self.id, *latest, job=self.id)

    def enqueue(
        self, task: Any, args: Mapping[str, Any] | None = None, **options: Any
    ) -> Awaitable[None]:
        run = self._run
        if run.phase not in (Phase.RUN, Phase.COLLECT):
            raise InvalidInput(
                "Call job.enqueue from collect: follow-ups are stored with the job's success, "
                f"and {run.phase} may run long before it, on another machine."
            )
        if len(run.followups) >= _FOLLOWUPS:
            raise InvalidInput(f"One job may enqueue up to {_FOLLOWUPS:,} follow-ups.")
        if all(options.get(kind) is None for kind in ("profile", "account", "tag")):
            options["profile"] = run.held.lease.profile
        run.followups.append(new_job(task_name(task), args, source="A follow-up", **options))
        return _Done()

    async def download(self, source: Locator | str, /, name: str | None = None) -> Artifact:
        from leasewright.browser.downloads import download

        run = self._run
        if run.account.locks.held_by(self.id):
            raise InvalidInput(
                "job.download was called inside a lock, where it would hold up every other job. "
                "Download after the lock: in a flow, from collect."
            )
        if not run.spec.traits.browser:
            raise InvalidInput("job.download needs a browser: add a `page` or `request` parameter.")
        browser = await run.need_browser()
        self._writer.note("download", self.id)
        path, suggested = await download(browser, run.page, source, run.options.timeout)
        try:
            return await self._keep(path, name or self._unused(safe_file_name(suggested)))
        finally:
            path.unlink(missing_ok=True)

    async def save(self, name: str, data: bytes | str | Path, /) -> Artifact:
        if isinstance(data, Path):
            if not data.is_file():
                raise InvalidInput(f"job.save was given {data}, which is not a file.")
            return await self._keep(data, name)
        if not isinstance(data, bytes | bytearray | memoryview | str):
            raise InvalidInput(f"job.save takes bytes, text or a Path, not {type(data).__name__}.")
        content = data.encode() if isinstance(data, str) else data
        path = self._run.folder / f"saved-{secrets.token_hex(4)}"
        try:
            with disk_errors(f"save {quoted(name)}"):
                path.parent.mkdir(exist_ok=True)
                await asyncio.to_thread(path.write_bytes, content)
            return await self._keep(path, name)
        finally:
            path.unlink(missing_ok=True)

    @contextlib.asynccontextmanager
    async def lock(self, name: str = "create") -> AsyncIterator[None]:
        run = self._run
        if run.spec.traits.flow:
            raise InvalidInput(
                "job.lock is for plain tasks. A flow's lock covers enter and submit: "
                "move this step into enter."
            )
        check_name("lock", name)
        # Time spent queueing counts against no timeout.
        ticking = run.deadline and run.deadline.when() and not run.deadline.expired()
        deadline = run.deadline if ticking else None
        left = (deadline.when() or 0) - self._loop.time() if deadline else 0
        async with contextlib.AsyncExitStack() as stack:
            if deadline:
                deadline.reschedule(None)
            try:
                await stack.enter_async_context(run.account.locks.hold(name, self.id))
            finally:
                if deadline:
                    deadline.reschedule(self._loop.time() + left)
            self._writer.trust.ensure()
            async with run.lock_timeout():
                try:
                    yield
                except asyncio.CancelledError:
                    # A click that was cut off can still fire, so the tab goes before the lock.
                    await run.abandon_page()
                    raise

    async def _keep(self, path: Path, name: str) -> Artifact:
        backend = self._run.held.bench.backend
        stored = await asyncio.to_thread(backend.store_file, path, safe_file_name(str(name)))
        await self._writer.write(runs.add_artifact, self.id, stored, job=self.id)
        return Artifact(name=stored.name, size=stored.size, sha256=stored.sha256)

    def _unused(self, name: str) -> str:
        """Sites often give every result one name."""
        path, copy = PurePosixPath(name), 1
        while name.casefold() in self._downloaded:
            copy += 1
            name = f"{path.stem[:40]} ({copy}){path.suffix}"
        self._downloaded.add(name.casefold())
        return name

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
