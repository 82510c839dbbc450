"""`Client` and `AsyncClient`. A method imports what only it needs, for a quick start."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from leasewright.client.accounts import Accounts, AsyncAccounts
from leasewright.client.batches import AsyncBatches, Batches
from leasewright.client.connection import Connection, threaded
from leasewright.client.jobs import AsyncJobs, Jobs
from leasewright.client.leasing import AsyncLeasing, Leasing
from leasewright.client.profiles import AsyncProfiles, Profiles
from leasewright.client.questions import AsyncQuestions, Questions
from leasewright.client.running import AsyncRunning, Running
from leasewright.client.tokens import AsyncTokens, Tokens
from leasewright.client.user import user_name
from leasewright.errors import Conflict, InvalidInput, NotFound
from leasewright.model import declared, limits
from leasewright.model.job_options import FileOptions, JobOptions, TaskLike, task_name
from leasewright.model.money import BudgetLike
from leasewright.model.record_marks import key_of
from leasewright.model.records import AccountLike, Event, JobRecord, TaskRecord, WorkerRecord
from leasewright.model.references import JobLike, job_id
from leasewright.model.values import check_integer, check_name, clip, name_in
from leasewright.model.work import new_job
from leasewright.settings import Settings
from leasewright.store.db.database import sqlite_file
from leasewright.store.jobs import task_pauses
from leasewright.store.leases import continuity, deaths, workers
from leasewright.store.views import events

if TYPE_CHECKING:
    from leasewright.authoring.task_check import TaskCheck
    from leasewright.backend import Backend
    from leasewright.client.schedule_list import ScheduleRecord
    from leasewright.model.quotes import Quote
    from leasewright.model.status import Status
    from leasewright.sheets.sending.batch_rows import BatchRow
    from leasewright.store.changes.decisions import Resolved
    from leasewright.store.upkeep.after_restore import RestoreSummary
    from leasewright.tasks.app import App
    from leasewright.upkeep.audit import AuditReport
    from leasewright.upkeep.backing_up import Backup
    from leasewright.upkeep.pruning import Pruned
    from leasewright.upkeep.restoring import Restored


class Client(Leasing, Running):
    """A client does all that the command line does. Threads may share one.

    The arguments override `LEASEWRIGHT_DB`, `_HOME`, `_BLOBS` and `_KEY`. It connects on first use.
    """

    def __init__(
        self,
        db: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        blobs: str | os.PathLike[str] | None = None,
        key: str | None = None,
    ) -> None:
        self._use(Connection(Settings.load(db=db, home=home, blobs=blobs, key=key)))

    def _use(self, connection: Connection) -> None:
        self._connection = connection
        self.jobs = Jobs(self._connection)
        self.batches = Batches(self._connection)
        self.profiles = Profiles(self._connection)
        self.accounts = Accounts(self._connection)
        self.questions = Questions(self._connection)
        self.tokens = Tokens(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the store's connections. The next call opens them again."""
        self._connection.close()

    def enqueue(
        self,
        task: TaskLike,
        args: Mapping[str, Any] | None = None,
        *,
        app: App | None = None,
        budget: BudgetLike | None = None,
        **options: Unpack[JobOptions],
    ) -> JobRecord:
        """Add a job for one of a profile, an account or a tag.

        `task` is a name, or the task itself. An argument that is a `Path`, or a list of them, is
        uploaded. The same `key` gives the same job. With `app`, arguments are checked at once.

        The job starts once those in `after` (ids or records) have succeeded, as have those that
        its `file_of` and `result_of` name, and once every job of `after_batch` is final.

        `budget` is the most that its `batch` may spend in all.
        """
        from leasewright.sheets.sending import sending

        jobs = sending.gather([new_job(task_name(task), args, **options)], app)
        cap = sending.check_cap(budget, jobs[0].batch)
        ((id, new),) = sending.send(self._connection.backend(), jobs, cap)
        try:
            return self.jobs.get(id)
        except NotFound:
            if new:
                raise
            raise Conflict(
                "This work was sent before, and its key belongs to a job that this token cannot "
                "see. Nothing was sent. Under a new key, the work would be done a second time."
            ) from None

    def enqueue_many(
        self,
        task: TaskLike,
        rows: Iterable[Mapping[str, Any]],
        *,
        args: Mapping[str, Any] | None = None,
        trial: int | None = None,
        budget: BudgetLike | None = None,
        resubmit: bool = False,
        app: App | None = None,
        **options: Unpack[JobOptions],
    ) -> list[int]:
        """Add all the jobs or none, and return their ids in order.

        Each row has `args`, and any of the `JobOptions` that `enqueue` takes. What is given here is
        for all rows, and a row's own value wins. A row that names a profile, an account or a tag
        takes none of the three from here. Only a row can have a `key`.

        With `trial`, that many run, and the rest of `batch` waits until it is resumed. A row that
        its batch has already gets no second job.

        `budget` is the most that `batch` may spend in all. With `resubmit`, a changed row whose
        job failed after its receipt is submitted and paid for again.
        """
        from leasewright.sheets.sending import sending

        if declared.checked(JobOptions, options).get("key"):
            raise InvalidInput("A key names one job, so rows cannot share it. Give each its own.")
        name = task_name(task)
        shared = sending.for_all_rows(name, args, options)
        sending.check_trial(trial, batch := shared.get("batch"))
        cap = sending.check_cap(budget, batch)
        jobs = sending.gather(sending.from_rows(name, rows, shared), app)
        if trial is not None and any(job.batch != batch for job in jobs):
            raise InvalidInput("A trial is of one batch, so its rows cannot name another.")
        sending.check_resubmit(resubmit, not jobs or any(job.batch for job in jobs))
        return sending.send_many(self._connection.backend(), jobs, trial, cap, resubmit)

    def enqueue_file(
        self,
        task: TaskLike,
        path: str | os.PathLike[str],
        *,
        args: Mapping[str, Any] | None = None,
        app: App | None = None,
        **options: Unpack[FileOptions],
    ) -> list[BatchRow]:
        """Add a job for each row of a .jsonl, CSV, TSV or Excel file: all of them, or none.

        `args` apply to rows that do not give their own. The options are the flags of
        `leasewright enqueue --from`, and `map` goes from a column to its argument.
        """
        from leasewright.sheets.sending import from_file

        backend, sender = self._connection.backend(), from_file.Sender(app)
        sent = from_file.enqueue_file(backend, task_name(task), Path(path), args, options, sender)
        from_file.warn(sent, options.get("batch"))
        return sent.rows

    def quote_file(
        self,
        task: TaskLike,
        path: str | os.PathLike[str],
        *,
        args: Mapping[str, Any] | None = None,
        app: App | None = None,
        **options: Unpack[FileOptions],
    ) -> Quote:
        """Say what the same call of `enqueue_file` would cost. Nothing is stored.

        A cost that depends on a row's arguments is known only with `app`.
        """
        from leasewright.sheets.sending import from_file

        backend, sender = self._connection.backend(), from_file.Sender(app)
        dry: FileOptions = {**options, "dry_run": True}
        return from_file.enqueue_file(backend, task_name(task), Path(path), args, dry, sender).quote

    def workers(self) -> list[WorkerRecord]:
        """Return the workers that are alive."""
        return self._connection.db.read(workers.listed)

    def status(self) -> Status:
        """Say what needs a person, as the control room does, and which workers live or died."""
        from leasewright.store.views import attention

        return self._connection.db.read(attention.status)

    def dismiss_worker(self, worker: str | WorkerRecord) -> None:
        """Take a dead worker off the list, by its name, its id or its record."""
        self._connection.db.write(deaths.dismiss, clip(name_in("worker", worker)), user_name())

    def tasks(self) -> list[TaskRecord]:
        """Return every task that a worker has offered."""
        return self._connection.db.read(workers.described_tasks)

    def pause_task(self, task: TaskLike, why: str = "an operator asked for it") -> TaskRecord:
        """Start none of its jobs, and let none begin to submit. Receipts are kept."""

        name = check_name("task", task_name(task))
        self._connection.db.write(task_pauses.pause_by_hand, name, clip(why))
        return self._connection.db.read(workers.described_task, name)

    def resume_task(self, task: TaskLike, *, all: bool = False) -> TaskRecord:
        """End the task's pause, and run the jobs again whose failures caused it.

        One job runs first, to try the task out. With `all`, the others do not wait for it.
        """
        from leasewright.store.changes import decisions

        name = check_name("task", task_name(task))
        self._connection.db.write(decisions.resume_task, name, all)
        return self._connection.db.read(workers.described_task, name)

    def check_tasks(self, app: App) -> TaskCheck:
        """Find the unfinished jobs that a worker with this app would refuse. Nothing changes."""
        from leasewright.authoring import task_check

        return task_check.check(self._connection.db, app)

    def schedules(self, app: App | None = None, *, runs: int = 3) -> list[ScheduleRecord]:
        """Return the schedules that workers have offered, or the app's, with their next `runs`."""
        from leasewright.client import schedule_list

        check_integer("The number of runs", runs, 1, 1_000)
        if app is None:
            return schedule_list.stored(self._connection.db, runs)
        return schedule_list.of_app(app, runs)

    def dismiss_schedules(self, task: TaskLike) -> None:
        """Forget the task's schedules that no live worker has, until one offers them again."""
        from leasewright.client import schedule_list

        schedule_list.dismiss(self._connection.db, check_name("task", task_name(task)))

    def events(
        self,
        *,
        account: AccountLike | None = None,
        after: int | Event | None = None,
        limit: int = 100,
    ) -> list[Event]:
        """Return the first `limit` events after the id `after`, or else the last, oldest first."""
        after = key_of("event", after)
        return self._connection.db.read(
            events.listed,
            account=None if account is None else clip(name_in("account", account)),
            after=None if after is None else check_integer("after", after, 0, limits.JOB_ID),
            limit=check_integer("The limit", limit, 1, limits.PAGE_SIZE),
        )

    def audit(self) -> AuditReport:
        """Check the whole event history against the guarantees."""
        from leasewright.upkeep import audit

        return audit.audit(self._connection.db)

    def prune(self, older_than: float | timedelta | str) -> Pruned:
        """Delete final jobs and events older than this, and the blobs that nothing points to."""
        from leasewright.upkeep import pruning

        return pruning.prune(self._connection.backend(), older_than)

    def backup(self, folder: str | os.PathLike[str], *, skip_damaged: bool = False) -> Backup:
        """Copy the database and the blobs, but not the key, to a new folder. Workers may run."""
        from leasewright.upkeep import backing_up

        return backing_up.back_up(self._connection.backend(), Path(folder).absolute(), skip_damaged)

    def check_backup(self, folder: str | os.PathLike[str]) -> Backup:
        """Read a whole backup, and raise unless it is sound and fits the key. It uses no store."""
        from leasewright.upkeep import restoring

        return restoring.check(self._connection.settings, Path(folder).absolute())

    def restore(
        self, folder: str | os.PathLike[str], *, settle: float | timedelta | str = 60
    ) -> Restored:
        """Fill this empty store from a backup, and mark it as `mark_restored` does."""
        from leasewright.upkeep import restoring

        connection = self._connection
        return restoring.restore(
            connection.settings, connection.backend, Path(folder).absolute(), settle
        )

    def mark_restored(self, *, settle: float | timedelta | str = 60) -> RestoreSummary:
        """End every lease and put the unfinished flows in doubt, since commits were lost.

        No account is leased for `settle`, which must outlast a lease and the slowest request.
        """
        from leasewright.upkeep import restoring

        return restoring.mark(self._connection.db, settle)

    def mark_nothing_lost(self) -> None:
        """Let workers use a store that was taken for a copy, or for one that went back in time."""
        self._connection.db.write(continuity.start_anew)

    def resolve_restored(
        self,
        *,
        not_submitted: bool = False,
        cancel: bool = False,
        all: bool = False,
        task: TaskLike | None = None,
        after: JobLike = 0,
    ) -> Resolved:
        """Queue or cancel the jobs that a restore left to a person or, with `all`, put in doubt.

        `task` and `after` keep it to one task's jobs, and to those with a larger id.
        """
        from leasewright.store.changes import decisions

        if not_submitted == cancel:
            raise InvalidInput("Say either that the jobs were not submitted, or to cancel them.")
        scope = decisions.Scope(
            all,
            None if task is None else check_name("task", task_name(task)),
            job_id(after),
        )
        return self._connection.db.write(decisions.resolve_restored, scope, not_submitted)


class AsyncClient(AsyncLeasing, AsyncRunning):
    """`Client` for async code. It has the same methods, which are awaited."""

    def __init__(
        self,
        db: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        blobs: str | os.PathLike[str] | None = None,
        key: str | None = None,
    ) -> None:
        self._blocking = Client(db, home=home, blobs=blobs, key=key)
        self._connection = self._blocking._connection
        self.jobs = AsyncJobs(self._blocking.jobs)
        self.batches = AsyncBatches(self._blocking.batches)
        self.profiles = AsyncProfiles(self._blocking.profiles)
        self.accounts = AsyncAccounts(self._blocking.accounts)
        self.questions = AsyncQuestions(self._blocking.questions)
        self.tokens = AsyncTokens(self._blocking.tokens)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = threaded(Client.close)
    enqueue = threaded(Client.enqueue)
    enqueue_many = threaded(Client.enqueue_many)
    enqueue_file = threaded(Client.enqueue_file)
    quote_file = threaded(Client.quote_file)
    workers = threaded(Client.workers)
    status = threaded(Client.status)
    dismiss_worker = threaded(Client.dismiss_worker)
    tasks = threaded(Client.tasks)
    pause_task = threaded(Client.pause_task)
    resume_task = threaded(Client.resume_task)
    check_tasks = threaded(Client.check_tasks)
    schedules = threaded(Client.schedules)
    dismiss_schedules = threaded(Client.dismiss_schedules)
    events = threaded(Client.events)
    audit = threaded(Client.audit)
    prune = threaded(Client.prune)
    backup = threaded(Client.backup)
    check_backup = threaded(Client.check_backup)
    restore = threaded(Client.restore)
    mark_restored = threaded(Client.mark_restored)
    mark_nothing_lost = threaded(Client.mark_nothing_lost)
    resolve_restored = threaded(Client.resolve_restored)


def backend_of(client: Client | AsyncClient, *, create: bool = False) -> Backend:
    """The faces' one way to a client's store. It acts as the client's caller, within its tags."""
    return client._connection.backend(create=create)


def settings_of(client: Client | AsyncClient) -> Settings:
    """This opens no store."""
    return client._connection.settings


def database_file_of(client: Client) -> Path | None:
    """None on PostgreSQL. This opens no store."""
    return sqlite_file(settings_of(client).db_url)
