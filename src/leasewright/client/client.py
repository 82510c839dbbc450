"""`Client` and `AsyncClient`."""

import os
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from leasewright.audit import AuditReport, audit
from leasewright.client import batches, enqueueing
from leasewright.client.accounts import Accounts, AsyncAccounts
from leasewright.client.connection import Connection, threaded
from leasewright.client.jobs import AsyncJobs, Jobs
from leasewright.client.leasing import AsyncLeasing, Leasing
from leasewright.client.profiles import AsyncProfiles, Profiles
from leasewright.client.pruning import Pruned, prune
from leasewright.model import limits
from leasewright.model.records import Event, JobRecord, TaskRecord, WorkerRecord
from leasewright.model.values import check_integer, clip
from leasewright.model.work import new_job
from leasewright.settings import Settings
from leasewright.store import events, workers
from leasewright.tasks.app import App
from leasewright.tasks.spec import task_name


class Client(Leasing):
    """Does all that the command line does. Threads may share one.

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
        self._connection = Connection(Settings.load(db=db, home=home, blobs=blobs, key=key))
        self.jobs = Jobs(self._connection)
        self.profiles = Profiles(self._connection)
        self.accounts = Accounts(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def enqueue(
        self,
        task: Any,
        args: Mapping[str, Any] | None = None,
        *,
        profile: str | None = None,
        account: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        key: str | None = None,
        priority: int = 0,
        run_at: datetime | str | None = None,
        app: App | None = None,
    ) -> JobRecord:
        """Add a job for one of a profile, an account or a tag.

        `task` is a name, or the task itself. An argument that is a `Path`, or a list of them, is
        uploaded. The same `key` gives the same job. With `app`, arguments are checked at once.
        """
        job = new_job(
            task_name(task),
            args,
            profile=profile,
            account=account,
            tag=tag,
            region=region,
            key=key,
            priority=priority,
            run_at=run_at,
        )
        jobs = enqueueing.gather([job], app)
        ((id, _),) = enqueueing.send(self._connection.backend(), jobs)
        return self.jobs.get(id)

    def enqueue_many(
        self, task: Any, rows: Iterable[Mapping[str, Any]], *, app: App | None = None
    ) -> list[int]:
        """Add all the jobs or none, and return their ids in order.

        Each row has `args`, and any of the other arguments of `enqueue`.
        """
        name = task_name(task)
        each = (enqueueing.job_from_row(name, row, {}, f"Row {n}") for n, row in enumerate(rows, 1))
        jobs = enqueueing.gather(each, app)
        return [id for id, _ in enqueueing.send(self._connection.backend(), jobs)]

    def enqueue_file(
        self,
        task: Any,
        path: str | os.PathLike[str],
        *,
        args: Mapping[str, Any] | None = None,
        profile: str | None = None,
        account: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        priority: int = 0,
        run_at: datetime | str | None = None,
        file_columns: Collection[str] = (),
        encoding: str | None = None,
        sheet: str | None = None,
        app: App | None = None,
        skip_sent: bool = False,
        dry_run: bool = False,
    ) -> list[batches.BatchRow]:
        """Add a job for each row of a .jsonl, CSV, TSV or Excel file: all of them, or none.

        `args` to `run_at` apply to rows that do not give their own.
        """
        defaults = {
            "args": args,
            "profile": profile,
            "account": account,
            "tag": tag,
            "region": region,
            "priority": priority,
            "run_at": run_at,
        }
        return batches.enqueue_file(
            self._connection.backend(),
            task_name(task),
            Path(path),
            defaults,
            file_columns=file_columns,
            encoding=encoding,
            sheet=sheet,
            app=app,
            skip_sent=skip_sent,
            dry_run=dry_run,
        )

    def workers(self) -> list[WorkerRecord]:
        """The workers that are alive."""
        return self._connection.db.read(workers.listed)

    def tasks(self) -> list[TaskRecord]:
        """Every task that a worker has offered."""
        return self._connection.db.read(workers.described_tasks)

    def events(
        self, *, account: str | None = None, after: int | None = None, limit: int = 100
    ) -> list[Event]:
        """Oldest first: the first `limit` events after that id or, with no id, the last `limit`."""
        return self._connection.db.read(
            events.listed,
            account=account and clip(account),
            after=None if after is None else check_integer("after", after, 0, limits.JOB_ID),
            limit=check_integer("The limit", limit, 1, limits.PAGE_SIZE),
        )

    def audit(self) -> AuditReport:
        """Check the whole event history against the guarantees."""
        return audit(self._connection.db)

    def prune(self, older_than: float | timedelta | str) -> Pruned:
        """Delete final jobs and events older than this, and the blobs that nothing points to."""
        return prune(self._connection.backend(), older_than)


class AsyncClient(AsyncLeasing):
    """`Client` for async code: the same methods, awaited."""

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
        self.profiles = AsyncProfiles(self._blocking.profiles)
        self.accounts = AsyncAccounts(self._blocking.accounts)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = threaded(Client.close)
    enqueue = threaded(Client.enqueue)
    enqueue_many = threaded(Client.enqueue_many)
    enqueue_file = threaded(Client.enqueue_file)
    workers = threaded(Client.workers)
    tasks = threaded(Client.tasks)
    events = threaded(Client.events)
    audit = threaded(Client.audit)
    prune = threaded(Client.prune)
