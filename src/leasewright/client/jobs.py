"""`client.jobs`."""

from __future__ import annotations

import asyncio
import builtins
import os
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from leasewright.blobs.disk import disk_errors
from leasewright.client import job_export
from leasewright.client.connection import Connection, threaded
from leasewright.errors import InvalidInput, TimedOut
from leasewright.model import limits
from leasewright.model.records import NEEDS_DECISION, Event, JobCount, JobRecord, State
from leasewright.model.values import check_integer, check_seconds, clip, quoted, to_json
from leasewright.store import decisions, events, files, job_views

_FIRST_LOOK = 0.02
_SLOWEST_LOOK = 1.0


def check_id(id: object) -> int:
    return check_integer("A job's id", id, 0, limits.JOB_ID)


def settled(job: JobRecord) -> bool:
    """Whether no worker will move the job further: it is final, or its doubt needs a person."""
    return job.final or job.reason == NEEDS_DECISION


class _Watch:
    """The looks and pauses of one wait, for both clients."""

    def __init__(self, connection: Connection, ids: Iterable[int], timeout: float | None) -> None:
        self._connection = connection
        self._ids = [check_id(id) for id in ids]
        self._timeout = None if timeout is None else check_seconds("timeout", timeout)
        self._started = time.monotonic()
        self._settled: dict[int, JobRecord] = {}

    @property
    def result(self) -> list[JobRecord]:
        return [self._settled[id] for id in self._ids]

    def look(self) -> float | None:
        """How long to pause, or None once every job has settled."""
        open_ids = [id for id in self._ids if id not in self._settled]
        jobs = self._connection.db.read_indexed(job_views.get, open_ids)
        self._settled |= {job.id: job for job in jobs if settled(job)}
        unsettled = next((job for job in jobs if not settled(job)), None)
        if unsettled is None:
            return None
        waited = time.monotonic() - self._started
        pause = min(max(waited / 10, _FIRST_LOOK), _SLOWEST_LOOK)
        if self._timeout is None:
            return pause
        if waited >= self._timeout:
            why = unsettled.detail or f"Job {unsettled.id} is in its {unsettled.phase} phase."
            raise TimedOut(f"Not finished after {self._timeout:g} s. {why}")
        return min(pause, self._timeout - waited)


class Jobs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, id: int) -> JobRecord:
        return self._connection.db.read_indexed(job_views.get, [check_id(id)])[0]

    def list(
        self,
        *,
        state: str | None = None,
        reason: str | None = None,
        task: str | None = None,
        profile: str | None = None,
        account: str | None = None,
        search: str | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> builtins.list[JobRecord]:
        """Newest first. For the next page, give the last id as `before`.

        `search` looks in the id, task, key, workspace, arguments and receipt.
        """
        if state is not None and state not in tuple(State):
            raise InvalidInput(f"{quoted(state)} is not a state. Use one of: {', '.join(State)}.")
        texts = (text and clip(text) for text in (reason, task, profile, account, search))
        wanted = job_views.Filter._make(
            [state and State(state), *texts, None if before is None else check_id(before)]
        )
        limit = check_integer("The limit", limit, 1, limits.PAGE_SIZE)
        return self._connection.db.read(job_views.listed, wanted, limit)

    def counts(self, *, final: bool = True) -> builtins.list[JobCount]:
        """How many jobs have each state and reason. Leaving out final jobs is quicker."""
        return self._connection.db.read(job_views.counts, final)

    def events(self, id: int) -> builtins.list[Event]:
        """The job's history, oldest first."""
        self.get(id)
        return self._connection.db.read(events.listed, job=id, limit=limits.PAGE_SIZE)

    def wait(self, id: int, timeout: float | None = None) -> JobRecord:
        """Return the job once it is final, or in doubt and left to a person."""
        return self.wait_all([id], timeout)[0]

    def wait_all(
        self, ids: Iterable[int], timeout: float | None = None
    ) -> builtins.list[JobRecord]:
        """As `wait`, for several. Raises `TimedOut`, which says what a job is waiting for."""
        watch = _Watch(self._connection, ids, timeout)
        while (pause := watch.look()) is not None:
            time.sleep(pause)
        return watch.result

    def cancel(self, id: int) -> JobRecord:
        """A running job stops within about a second, after any submit that has started."""
        self._connection.db.write(decisions.cancel, [check_id(id)])
        return self.get(id)

    def retry(self, id: int) -> JobRecord:
        """Run a failed, cancelled or doubtful job again. One that was submitted is only polled."""
        self._connection.db.write(decisions.retry, [check_id(id)])
        return self.get(id)

    def resolve(self, id: int, *, receipt: Any = None, not_submitted: bool = False) -> JobRecord:
        """Settle a doubt. With its receipt the job is polled; if not submitted, it restarts."""
        if (receipt is not None) == not_submitted or receipt == "":
            raise InvalidInput("Give either the receipt, or say that the job was not submitted.")
        text = None if not_submitted else to_json("The receipt", receipt, limits.RECEIPT_BYTES)
        self._connection.db.write(decisions.resolve, check_id(id), text)
        return self.get(id)

    def fetch(self, id: int, to: str | os.PathLike[str] = ".") -> builtins.list[Path]:
        """Write the job's artifacts to `to/ID/NAME`, each whole or not at all."""
        self.get(id)
        backend, folder = self._connection.backend(), Path(to, str(id))
        written = []
        for file in backend.db.read(files.of_jobs, [id], files.ARTIFACT).get(id, []):
            with disk_errors(f"make the folder {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
            backend.blobs.get(file.blob, folder / file.name)
            written.append(folder / file.name)
        return written

    def export(
        self,
        to: str | os.PathLike[str] | TextIO,
        ids: Iterable[int] | None = None,
        *,
        state: str | None = None,
        reason: str | None = None,
        task: str | None = None,
        profile: str | None = None,
        account: str | None = None,
        search: str | None = None,
    ) -> int:
        """Write the jobs with these ids, or all that fit, as CSV. Returns how many."""
        wanted: dict[str, Any] = {
            "state": state,
            "reason": reason,
            "task": task,
            "profile": profile,
            "account": account,
            "search": search,
        }
        if ids is None:
            jobs = self.list(**wanted, limit=limits.PAGE_SIZE)
            while jobs and (
                older := self.list(**wanted, before=jobs[-1].id, limit=limits.PAGE_SIZE)
            ):
                jobs += older
        elif any(wanted.values()):
            raise InvalidInput("Choose the jobs either by their ids or by filters, not both.")
        else:
            jobs = self._connection.db.read_indexed(job_views.get, [*{*map(check_id, ids)}])
        return job_export.export(jobs, to)

    def stream(self, id: int, name: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """An artifact's bytes, from `start` up to and not including `end`."""
        backend = self._connection.backend()
        file = backend.db.read(files.find, check_id(id), files.ARTIFACT, name)
        return backend.blobs.stream(file.blob, start, end)

    def screenshot(self, id: int) -> bytes:
        """The PNG of the tab at the job's latest failure."""
        backend = self._connection.backend()
        file = backend.db.read(files.find, check_id(id), files.SCREENSHOT, files.SCREENSHOT_NAME)
        return b"".join(backend.blobs.stream(file.blob))


class AsyncJobs:
    def __init__(self, blocking: Jobs) -> None:
        self._blocking = blocking

    get = threaded(Jobs.get)
    list = threaded(Jobs.list)
    counts = threaded(Jobs.counts)
    events = threaded(Jobs.events)
    cancel = threaded(Jobs.cancel)
    retry = threaded(Jobs.retry)
    resolve = threaded(Jobs.resolve)
    fetch = threaded(Jobs.fetch)
    export = threaded(Jobs.export)
    screenshot = threaded(Jobs.screenshot)

    async def wait(self, id: int, timeout: float | None = None) -> JobRecord:
        return (await self.wait_all([id], timeout))[0]

    async def wait_all(
        self, ids: Iterable[int], timeout: float | None = None
    ) -> builtins.list[JobRecord]:
        watch = _Watch(self._blocking._connection, ids, timeout)
        while (pause := await asyncio.to_thread(watch.look)) is not None:  # noqa: ASYNC110
            await asyncio.sleep(pause)
        return watch.result

    async def stream(
        self, id: int, name: str, start: int = 0, end: int | None = None
    ) -> AsyncIterator[bytes]:
        chunks = await asyncio.to_thread(self._blocking.stream, id, name, start, end)
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk
