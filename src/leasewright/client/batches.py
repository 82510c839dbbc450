"""`client.batches`."""

from __future__ import annotations

import asyncio
import builtins
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from leasewright.client.connection import Connection, threaded
from leasewright.client.waiting.wait import wait, wait_async
from leasewright.client.waiting.watches import BatchWatch
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.gate import Mode
from leasewright.model.money import BudgetLike, check_budgets
from leasewright.model.record_marks import key_of, shows
from leasewright.model.records import BatchLike, BatchProblem, BatchRecord, JobRecord, State
from leasewright.model.values import check_integer, check_name, name_in, quoted
from leasewright.sheets.export import DEFAULT_PATTERN
from leasewright.store.jobs import batches
from leasewright.store.views import batch_views, job_views
from leasewright.store.views.job_views import Filter

if TYPE_CHECKING:
    from leasewright.model.quotes import Quote, RowQuote
    from leasewright.sheets.export.files import FetchedFile


@shows("name", "total", "counts", if_set=["paused", "trial", "spent"], counted=["problems"])
@dataclass(frozen=True, slots=True, kw_only=True)
class BatchReport(BatchRecord):
    """This is a `BatchRecord` that also has the batch's problems, grouped by cause."""

    problems: list[BatchProblem]
    """The largest first."""


def _name(batch: BatchLike) -> str:
    return check_name("batch", batch)


def _cause(cause: str | BatchProblem | None) -> str | None:
    return None if cause is None else name_in("cause", cause)


def _row(row: int) -> int:
    return check_integer("The row", row, 1, limits.BATCH_ROWS)


class Batches:
    """Follows batches, acts on their jobs, and gets their sheets and files back."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, batch: BatchLike) -> BatchRecord:
        """Return the batch with its counts as they are now, or raise `NotFound`."""
        return self._connection.db.read(batch_views.get, _name(batch))

    def list(
        self, *, limit: int = 100, before: BatchLike | None = None
    ) -> builtins.list[BatchRecord]:
        """Return batches, newest first. For the next page, give the last name as `before`."""
        limit = check_integer("The limit", limit, 1, limits.PAGE_SIZE)
        return self._connection.db.read(
            batch_views.listed, limit, _name(before) if before else None
        )

    def show(self, batch: BatchLike) -> BatchReport:
        """Return the batch with its failed, blocked and doubtful jobs, grouped by cause."""
        record = self.get(batch)
        facts = {field.name: getattr(record, field.name) for field in fields(record)}
        return BatchReport(
            **facts, problems=self._connection.db.read(batch_views.problems, record.name)
        )

    def wait(self, batch: BatchLike, timeout: float | None = None) -> BatchRecord:
        """Return once each job is final or needs a person. In a trial, only its rows count.

        It shows progress and warns of what holds it up, as `jobs.wait` does.
        """
        wait(watch := self._watch(batch), timeout)
        return watch.result

    def _watch(self, batch: BatchLike) -> BatchWatch:
        return BatchWatch(self._connection.db, _name(batch))

    def set(self, batch: BatchLike, *, budget: BudgetLike | None) -> BatchRecord:
        """Change its budget in the units that are given, or with None lift it in all.

        A budget is for all that the batch spends, what it has spent already included.
        """
        given = None if budget is None else check_budgets(budget, periodic=False)
        self._connection.db.write(batches.set_budget, _name(batch), given)
        return self.get(batch)

    def pause(self, batch: BatchLike) -> None:
        """Let no further job start or submit. Those that are submitted still poll and collect."""
        self._connection.db.write(batches.set_mode, _name(batch), Mode.PAUSED)

    def resume(self, batch: BatchLike) -> None:
        """End a pause or a trial."""
        self._connection.db.write(batches.set_mode, _name(batch), Mode.OPEN)

    def cancel(self, batch: BatchLike) -> int:
        """Cancel its unfinished jobs, and return how many."""
        from leasewright.client.jobs import actions

        return actions.cancel(self._connection.db, Filter(batch=_name(batch)))

    def retry(
        self,
        batch: BatchLike,
        *,
        cancelled: bool = False,
        cause: str | BatchProblem | None = None,
        resubmit: bool | Quote = False,
    ) -> int:
        """Run its failed jobs again, with `cancelled` those too, and return how many.

        With one of its problems as `cause`, it retries only the jobs that failed of that.

        With `resubmit`, those that failed after their receipt are submitted and paid for again. In
        place of True, give what `quote` returned, and no job that is not in it is paid for again.
        """
        from leasewright.client.jobs import actions

        db, failed = self._connection.db, Filter(state=State.FAILED, batch=_name(batch))
        done = actions.retry(db, failed, cause=_cause(cause), resubmit=resubmit)
        return done + (cancelled and actions.retry(db, failed | {"state": State.CANCELLED}))

    def quote(self, batch: BatchLike, *, cause: str | BatchProblem | None = None) -> Quote:
        """Say which of its jobs `retry` with `resubmit` would pay for again, and how much."""
        from leasewright.client.jobs import actions

        failed = Filter(state=State.FAILED, batch=_name(batch))
        return actions.quote(self._connection.db, failed, _cause(cause))

    def quote_row(self, batch: BatchLike, row: int) -> RowQuote:
        """Say what `make_again` would cost. It raises `Conflict` unless the row has ended."""
        from leasewright.store.sheets import remaking

        return self._connection.db.read_indexed(remaking.quote, _name(batch), _row(row))

    def make_again(self, batch: BatchLike, row: int, *, quote: RowQuote | str) -> JobRecord:
        """Pay for a row again, and return the job that will give it its new answer and files.

        `quote` is what `quote_row` returned, or its `id`. If the row or its price has changed
        since, this raises `Conflict`. With a quote that has been used, it returns the same job.
        """
        from leasewright.store.sheets import remaking

        if not isinstance(id := key_of("quote", quote), str):
            raise InvalidInput(
                f"The quote must be what quote_row returned, or its id, not {quoted(quote)}."
            )
        db = self._connection.db
        new = db.write(remaking.make_again, _name(batch), _row(row), id)
        return db.read_indexed(job_views.get, [new])[0]

    def export(self, batch: BatchLike, to: str | os.PathLike[str] | TextIO) -> int:
        """Write its rows with their answers, and return how many.

        The path's ending chooses .csv, .tsv, .xlsx or .jsonl. A stream gets CSV. An .xlsx file is
        the workbook that was last sent, if that has all the rows, and .xlsm keeps its macros too.
        """
        from leasewright.sheets.export import sheet

        target = Path(to) if isinstance(to, str | os.PathLike) else to
        return sheet.export(self._connection.backend(), _name(batch), target)

    def fetch(
        self, batch: BatchLike, to: str | os.PathLike[str] = ".", *, name: str = DEFAULT_PATTERN
    ) -> builtins.list[FetchedFile]:
        """Write the files of its jobs that succeeded, but for those that the folder has.

        `name` is a pattern over the row's columns, {id}, {row}, {name}, {stem} and {suffix}.
        """
        from leasewright.sheets.export import files

        return files.fetch(self._connection.backend(), _name(batch), Path(to), name)


class AsyncBatches:
    def __init__(self, blocking: Batches) -> None:
        self._blocking = blocking

    get = threaded(Batches.get)
    list = threaded(Batches.list)
    show = threaded(Batches.show)
    set = threaded(Batches.set)
    pause = threaded(Batches.pause)
    resume = threaded(Batches.resume)
    cancel = threaded(Batches.cancel)
    retry = threaded(Batches.retry)
    quote = threaded(Batches.quote)
    quote_row = threaded(Batches.quote_row)
    make_again = threaded(Batches.make_again)
    export = threaded(Batches.export)
    fetch = threaded(Batches.fetch)

    async def wait(self, batch: BatchLike, timeout: float | None = None) -> BatchRecord:
        watch = await asyncio.to_thread(self._blocking._watch, batch)
        await wait_async(watch, timeout)
        return watch.result
