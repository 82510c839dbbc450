"""`client.jobs`. What only some of its methods need is imported by them."""

from __future__ import annotations

import asyncio
import builtins
import json
import os
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, Unpack

from leasewright.blobs.disk import disk_errors, local_names, staged, write_private
from leasewright.client.connection import Connection, threaded
from leasewright.client.jobs.filters import job_filter, pages, pages_of, refuse_unknown
from leasewright.client.notebook import Png
from leasewright.client.user import user_name
from leasewright.client.waiting.wait import wait, wait_async
from leasewright.client.waiting.watches import JobsWatch
from leasewright.client.waiting.watches import settled as settled
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.job_options import JobFilter
from leasewright.model.records import (
    Artifact,
    Event,
    Evidence,
    JobCount,
    JobRecord,
    ProfileLike,
)
from leasewright.model.references import JobLike, job_id, job_ids
from leasewright.model.values import check_integer, is_receipt, name_in, quoted, to_json
from leasewright.store import files
from leasewright.store.views import events, job_views

if TYPE_CHECKING:
    from leasewright.model.quotes import Quote
    from leasewright.store.changes.edits import Edited
    from leasewright.tasks.app import App

_IDS_OR_FILTERS = "Choose the jobs either by their ids or by filters, not both."


def _checked(ids: Iterable[JobLike]) -> list[int]:
    return list(dict.fromkeys(job_ids(ids)))


class Jobs:
    """Finds jobs, waits for them, changes them and fetches their files.

    Wherever a job's id is taken, so is its record.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, id: JobLike) -> JobRecord:
        """Return the job as it is now, or raise `NotFound`."""
        return self.get_many([id])[0]

    def get_many(self, ids: Iterable[JobLike]) -> builtins.list[JobRecord]:
        """Return these jobs in the order given, and each once."""
        return self._connection.db.read_indexed(job_views.get, _checked(ids))

    def list(
        self, *, before: JobLike | None = None, limit: int = 100, **filters: Unpack[JobFilter]
    ) -> builtins.list[JobRecord]:
        """Return the jobs that fit, newest first.

        For the next page, give the last id as `before`. `search` looks in the id, task, key,
        workspace, arguments, input files' names, receipt, failure, batch's name and row's cells.
        All `limit` jobs are in memory at once, so use `iterate` for many large ones.
        """
        wanted = job_filter(filters, before)
        limit = check_integer("The limit", limit, 1, limits.PAGE_SIZE)
        return self._connection.db.read(job_views.listed, wanted, limit)

    def iterate(
        self,
        *,
        before: JobLike | None = None,
        limit: int | None = None,
        **filters: Unpack[JobFilter],
    ) -> Iterator[JobRecord]:
        """Yield any number of jobs, newest first. A filter that names nothing known is an error."""
        return chain.from_iterable(self._pages(before, limit, filters))

    def _pages(
        self, before: JobLike | None, limit: int | None, filters: JobFilter
    ) -> Iterator[builtins.list[JobRecord]]:
        wanted = job_filter(filters, before)
        limit = None if limit is None else check_integer("The limit", limit, 1, limits.JOB_ID)
        self._connection.db.read(refuse_unknown, wanted)
        return pages(self._connection.db, wanted, limit)

    def counts(self, *, final: bool = True) -> builtins.list[JobCount]:
        """Count the jobs of each state and reason. It is quicker with `final=False`."""
        return self._connection.db.read(job_views.counts, final)

    def events(self, id: JobLike) -> builtins.list[Event]:
        """Return the job's history, oldest first."""
        return self._connection.db.read(events.listed, job=self.get(id).id, limit=limits.PAGE_SIZE)

    def wait(self, id: JobLike, timeout: float | None = None) -> JobRecord:
        """Return the job once it is final, or waits for a person to resolve it or retry another.

        It shows progress at a terminal and in a notebook. If no worker has the task, or the job is
        blocked or has asked a question, it logs a warning and goes on waiting.
        """
        return self.wait_all([id], timeout)[0]

    def wait_all(
        self, ids: Iterable[JobLike], timeout: float | None = None
    ) -> builtins.list[JobRecord]:
        """Wait for several jobs as `wait` does. `TimedOut` says what one is still waiting for."""
        wait(watch := self._watch(ids), timeout)
        return watch.result

    def _watch(self, ids: Iterable[JobLike]) -> JobsWatch:
        return JobsWatch(self._connection.db, job_ids(ids))

    def cancel(self, id: JobLike) -> JobRecord:
        """Cancel a job. If it is running, it stops in about a second, or once its submit ends."""
        return self.cancel_many([id])[0]

    def cancel_many(self, ids: Iterable[JobLike]) -> builtins.list[JobRecord]:
        """Cancel all of these jobs or, if one of them is refused, none."""
        from leasewright.store.changes import decisions

        self._connection.db.write(decisions.cancel, ids := _checked(ids))
        return self.get_many(ids)

    def retry(
        self, id: JobLike, *, trace: bool = False, resubmit: bool | Quote = False
    ) -> JobRecord:
        """Run a failed, cancelled or doubtful job again. One that was submitted is only polled.

        With `trace`, its next attempt runs alone in its browser, and keeps a Playwright trace.

        With `resubmit`, one that failed after its receipt is submitted and paid for again. In place
        of True, give what `quote` returned, and no job that is not in it is paid for again.
        """
        return self.retry_many([id], trace=trace, resubmit=resubmit)[0]

    def retry_many(
        self, ids: Iterable[JobLike], *, trace: bool = False, resubmit: bool | Quote = False
    ) -> builtins.list[JobRecord]:
        """Retry all of these jobs or, if one of them is refused, none."""
        from leasewright.client.jobs import actions
        from leasewright.store.changes import decisions

        db, ids = self._connection.db, _checked(ids)
        db.write(decisions.retry, ids, trace=trace, resubmit=actions.check_resubmit(resubmit))
        return self.get_many(ids)

    def quote(self, ids: Iterable[JobLike] | None = None, **filters: Unpack[JobFilter]) -> Quote:
        """Say which of these jobs, or of all that fit, `resubmit` would pay for, and how much."""
        from leasewright.client.jobs import actions
        from leasewright.store.changes import resubmitting

        db, wanted = self._connection.db, job_filter(filters)
        if ids is None:
            return actions.quote(db, wanted)
        if any(wanted.values()):
            raise InvalidInput(_IDS_OR_FILTERS)
        return db.read_indexed(resubmitting.quote, [job.id for job in self.get_many(ids)])

    def cancel_all(self, **filters: Unpack[JobFilter]) -> int:
        """Cancel the unfinished jobs that fit the filters, and return how many."""
        from leasewright.client.jobs import actions

        return actions.cancel(self._connection.db, job_filter(filters))

    def retry_all(
        self, *, trace: bool = False, resubmit: bool | Quote = False, **filters: Unpack[JobFilter]
    ) -> int:
        """Retry the jobs that fit, and return how many. `state` is `failed` unless given."""
        from leasewright.client.jobs import actions

        return actions.retry(
            self._connection.db, job_filter(filters), trace=trace, resubmit=resubmit
        )

    def dismiss(self, id: JobLike, *, failed_by: datetime | str | None = None) -> JobRecord:
        """Say that a failed job needs no person. It stays failed, and can still be retried.

        Give its `finished_at` as `failed_by`, and it is refused if it has failed anew since.
        """
        return self.dismiss_many([id], failed_by=failed_by)[0]

    def dismiss_many(
        self, ids: Iterable[JobLike], *, failed_by: datetime | str | None = None
    ) -> builtins.list[JobRecord]:
        """Dismiss all of these jobs or, if one of them is refused, none."""
        from leasewright.client.jobs import actions
        from leasewright.store.changes import dismissing

        by = actions.time_or_none("failed_by", failed_by)
        self._connection.db.write(dismissing.dismiss, ids := _checked(ids), user_name(), by)
        return self.get_many(ids)

    def dismiss_all(
        self,
        *,
        failed_after: datetime | str | None = None,
        failed_by: datetime | str | None = None,
        **filters: Unpack[JobFilter],
    ) -> int:
        """Dismiss the jobs that fit and failed between these two times, and return how many."""
        from leasewright.client.jobs import actions

        return actions.dismiss(self._connection.db, job_filter(filters), failed_after, failed_by)

    def edit(
        self,
        id: JobLike,
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
    ) -> JobRecord:
        """Set these arguments and remove those in `unset`. With `app`, they are checked at once.

        The job must not be running, have succeeded or possibly be submitted. Its state stays as it
        is, so one that failed or was cancelled still needs `retry`.
        """
        self.edit_many([id], args, unset=unset, app=app)
        return self._connection.db.read_indexed(job_views.get, [job_id(id)])[0]

    def edit_many(
        self,
        ids: Iterable[JobLike],
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
    ) -> Edited:
        """Edit all of these jobs or, if one of them is refused, none."""
        from leasewright.client.jobs.edits import Edit, by_ids

        checked, edit = _checked(ids), Edit(args, unset)
        return by_ids(self._connection.backend(), checked, edit, app)

    def edit_all(
        self,
        args: Mapping[str, Any] | None = None,
        *,
        unset: Collection[str] = (),
        app: App | None = None,
        if_refused: bool = False,
        **filters: Unpack[JobFilter],
    ) -> Edited:
        """Edit the jobs that fit, and pass over those that are running or submitted.

        With no `state`, it takes the queued, blocked and failed ones. With `if_refused`, it takes
        only those that `app` refuses as they are, and accepts once edited.
        """
        from leasewright.client.jobs.edits import Edit, by_filter

        wanted = job_filter(filters)
        return by_filter(self._connection.backend(), wanted, Edit(args, unset), app, if_refused)

    def resolve(
        self,
        id: JobLike,
        *,
        receipt: Any = None,
        not_submitted: bool = False,
        profile: ProfileLike | None = None,
        replace: bool = False,
    ) -> JobRecord:
        """Settle a doubt. With its receipt the job is polled; if not submitted, it restarts.

        After a restore, `profile` says which one submitted it, if several could have. With
        `replace`, either answer corrects a receipt that was given here before, even while a worker
        polls with it, and whatever that receipt led to is undone.
        """
        from leasewright.store.changes import decisions, wrong_receipts

        if (receipt is not None) == not_submitted or receipt == "":
            raise InvalidInput("Give either the receipt, or say that the job was not submitted.")
        typed = receipt.strip() if isinstance(receipt, str) else receipt
        if not not_submitted and not is_receipt(typed):
            raise InvalidInput(
                f"{quoted(receipt)} is no receipt. Give what identifies the submission on the site."
            )
        text = None if not_submitted else to_json("The receipt", receipt, limits.RECEIPT_BYTES)
        profile = None if profile is None else name_in("profile", profile)
        if replace:
            self._connection.db.write(wrong_receipts.replace, job_id(id), text)
        else:
            self._connection.db.write(decisions.resolve, job_id(id), text, profile)
        return self.get(id)

    def fetch(self, id: JobLike, to: str | os.PathLike[str] = ".") -> builtins.list[Path]:
        """Write the job's artifacts to `to/ID/NAME`, each whole or not at all."""
        id = self.get(id).id
        backend, folder = self._connection.backend(), Path(to, str(id))
        written = []
        stored = backend.db.read(files.of_jobs, [id], files.ARTIFACT).get(id, [])
        for file, name in zip(stored, local_names([file.name for file in stored]), strict=True):
            with disk_errors(f"make the folder {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
            backend.blobs.get(file.blob, folder / name)
            written.append(folder / name)
        return written

    def export(
        self,
        to: str | os.PathLike[str] | TextIO,
        ids: Iterable[JobLike] | None = None,
        **filters: Unpack[JobFilter],
    ) -> int:
        """Write the jobs with these ids, or all that fit, and return how many.

        The path's ending chooses .csv, .tsv, .xlsx or .jsonl. A stream gets CSV.
        """
        from leasewright.sheets.export import jobs as job_export

        wanted = job_filter(filters)
        if ids is None:
            return job_export.export(pages(self._connection.db, wanted, None), to)
        if any(wanted.values()):
            raise InvalidInput(_IDS_OR_FILTERS)
        chosen = sorted({*job_ids(ids)}, reverse=True)
        return job_export.export(pages_of(self._connection.db, chosen), to)

    def stream(
        self, id: JobLike, name: str | Artifact, start: int = 0, end: int | None = None
    ) -> Iterator[bytes]:
        """Yield an artifact's bytes, from `start` up to and not including `end`."""
        backend = self._connection.backend()
        file = backend.db.read(files.find, job_id(id), files.ARTIFACT, name_in("artifact", name))
        return backend.blobs.stream(file.blob, start, end)

    def screenshot(self, id: JobLike) -> bytes:
        """Return the PNG of the tab at the job's latest failure. A notebook shows it."""
        return Png(b"".join(self._only(id, files.SCREENSHOT)))

    def evidence(self, id: JobLike) -> Evidence:
        """Return its last failure's accessibility tree, console errors and failed requests."""
        return Evidence(**json.loads(b"".join(self._only(id, files.EVIDENCE))))

    def trace(self, id: JobLike, to: str | os.PathLike[str]) -> None:
        """Write its latest Playwright trace, unencrypted. It has the profile's cookies."""
        backend, sealed = self._connection.backend(), self._only(id, files.TRACE)
        backend.settings.make_home()
        with disk_errors(f"write {to}"), staged(backend.settings.home, sealed) as copy:
            write_private(Path(to), backend.cipher.unsealed_chunks(copy, files.TRACE))

    def _only(self, id: JobLike, role: str) -> Iterator[bytes]:
        backend = self._connection.backend()
        return backend.blobs.stream(backend.db.read(files.find, self.get(id).id, role).blob)


class AsyncJobs:
    """`Jobs` for async code. It has the same methods, which are awaited."""

    def __init__(self, blocking: Jobs) -> None:
        self._blocking = blocking

    get = threaded(Jobs.get)
    get_many = threaded(Jobs.get_many)
    list = threaded(Jobs.list)
    counts = threaded(Jobs.counts)
    events = threaded(Jobs.events)
    cancel = threaded(Jobs.cancel)
    cancel_many = threaded(Jobs.cancel_many)
    retry = threaded(Jobs.retry)
    retry_many = threaded(Jobs.retry_many)
    cancel_all = threaded(Jobs.cancel_all)
    retry_all = threaded(Jobs.retry_all)
    dismiss = threaded(Jobs.dismiss)
    dismiss_many = threaded(Jobs.dismiss_many)
    dismiss_all = threaded(Jobs.dismiss_all)
    quote = threaded(Jobs.quote)
    edit = threaded(Jobs.edit)
    edit_many = threaded(Jobs.edit_many)
    edit_all = threaded(Jobs.edit_all)
    resolve = threaded(Jobs.resolve)
    fetch = threaded(Jobs.fetch)
    export = threaded(Jobs.export)
    screenshot = threaded(Jobs.screenshot)
    evidence = threaded(Jobs.evidence)
    trace = threaded(Jobs.trace)

    async def wait(self, id: JobLike, timeout: float | None = None) -> JobRecord:
        return (await self.wait_all([id], timeout))[0]

    async def wait_all(
        self, ids: Iterable[JobLike], timeout: float | None = None
    ) -> builtins.list[JobRecord]:
        watch = await asyncio.to_thread(self._blocking._watch, job_ids(ids))
        await wait_async(watch, timeout)
        return watch.result

    async def iterate(
        self,
        *,
        before: JobLike | None = None,
        limit: int | None = None,
        **filters: Unpack[JobFilter],
    ) -> AsyncIterator[JobRecord]:
        """Yield any number of jobs, newest first. A filter that names nothing known is an error."""
        found = await asyncio.to_thread(self._blocking._pages, before, limit, filters)
        while page := await asyncio.to_thread(next, found, None):
            for job in page:
                yield job

    async def stream(
        self, id: JobLike, name: str | Artifact, start: int = 0, end: int | None = None
    ) -> AsyncIterator[bytes]:
        chunks = await asyncio.to_thread(self._blocking.stream, id, name, start, end)
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk
