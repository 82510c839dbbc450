"""`client.batches`."""

from __future__ import annotations

import asyncio
import builtins
import os
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from leasewright.client.connection import Connection, Patience, threaded
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.gate import Mode
from leasewright.model.money import BudgetLike, check_budgets
from leasewright.model.records import BatchProblem, BatchRecord, JobRecord, State
from leasewright.model.values import check_integer, check_name
from leasewright.sheets.export import DEFAULT_PATTERN
from leasewright.store.jobs import batches
from leasewright.store.views import batch_views, job_views
from leasewright.store.views.job_views import Filter

if TYPE_CHECKING:
    from leasewright.model.quotes import Quote, RowQuote
    from leasewright.sheets.export.files import FetchedFile


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchReport(BatchRecord):
    """This is a `BatchRecord` that also has the batch's problems, grouped by cause."""

    problems: list[BatchProblem]
    """The largest first."""


def _name(batch: str) -> str:
    return check_name("batch", batch)


def _row(row: int) -> int:
    return check_integer("The row", row, 1, limits.BATCH_ROWS)


def _not_finished(batch: BatchRecord) -> str:
    counts = ", ".join(f"{number:,} {state}" for state, number in batch.counts.items())
    return f"Batch {batch.name} {'is paused, and ' * batch.paused}has {counts}."


class Batches:
    """Follows batches, acts on their jobs, and gets their sheets and files back."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, batch: str) -> BatchRecord:
        """Return the batch with its counts as they are now, or raise `NotFound`."""
        return self._connection.db.read(batch_views.get, _name(batch))

    def list(self, *, limit: int = 100, before: str | None = None) -> builtins.list[BatchRecord]:
        """Return batches, newest first. For the next page, give the last name as `before`."""
        limit = check_integer("The limit", limit, 1, limits.PAGE_SIZE)
        return self._connection.db.read(batch_views.listed, limit, before and _name(before))

    def show(self, batch: str) -> BatchReport:
        """Return the batch with its failed, blocked and doubtful jobs, grouped by cause."""
        record = self.get(batch)
        facts = {field.name: getattr(record, field.name) for field in fields(record)}
        return BatchReport(**facts, problems=self._connection.db.read(batch_views.problems, batch))

    def wait(self, batch: str, timeout: float | None = None) -> BatchRecord:
        """Return once each job is final or needs a person. In a trial, only its rows count."""
        patience = Patience(timeout)
        while (found := self.get(batch)).pending:
            time.sleep(patience.pause(_not_finished(found)))
        return found

    def set(self, batch: str, *, budget: BudgetLike | None) -> BatchRecord:
        """Change its budget in the units that are given, or with None lift it in all.

        A budget is for all that the batch spends, what it has spent already included.
        """
        given = None if budget is None else check_budgets(budget, periodic=False)
        self._connection.db.write(batches.set_budget, _name(batch), given)
        return self.get(batch)

    def pause(self, batch: str) -> None:
        """Let no further job start or submit. Those that are submitted still poll and collect."""
        self._connection.db.write(batches.set_mode, _name(batch), Mode.PAUSED)

    def resume(self, batch: str) -> None:
        """End a pause or a trial."""
        self._connection.db.write(batches.set_mode, _name(batch), Mode.OPEN)

    def cancel(self, batch: str) -> int:
        """Cancel its unfinished jobs, and return how many."""
        from leasewright.client.jobs import actions

        return actions.cancel(self._connection.db, Filter(batch=_name(batch)))

    def retry(
        self,
        batch: str,
        *,
        cancelled: bool = False,
        cause: str | None = None,
        resubmit: bool | Quote = False,
    ) -> int:
        """Run its failed jobs again, with `cancelled` those too, and return how many.

        With the `cause` of one of its problems, it retries only the jobs that failed of that.

        With `resubmit`, those that failed after their receipt are submitted and paid for again. In
        place of True, give what `quote` returned, and no job that is not in it is paid for again.
        """
        from leasewright.client.jobs import actions

        db, failed = self._connection.db, Filter(state=State.FAILED, batch=_name(batch))
        done = actions.retry(db, failed, cause=cause, resubmit=resubmit)
        return done + (cancelled and actions.retry(db, failed | {"state": State.CANCELLED}))

    def quote(self, batch: str, *, cause: str | None = None) -> Quote:
        """Say which of its jobs `retry` with `resubmit` would pay for again, and how much."""
        from leasewright.client.jobs import actions

        failed = Filter(state=State.FAILED, batch=_name(batch))
        return actions.quote(self._connection.db, failed, cause)

    def quote_row(self, batch: str, row: int) -> RowQuote:
        """Say what `make_again` would cost. It raises `Conflict` unless the row has ended."""
        from leasewright.store.sheets import remaking

        return self._connection.db.read_indexed(remaking.quote, _name(batch), _row(row))

    def make_again(self, batch: str, row: int, *, quote: RowQuote | str) -> JobRecord:
        """Pay for a row again, and return the job that will give it its new answer and files.

        `quote` is what `quote_row` returned, or its `id`. If the row or its price has changed
        since, this raises `Conflict`. With a quote that has been used, it returns the same job.
        """
        from leasewright.store.sheets import remaking

        if not isinstance(id := getattr(quote, "id", quote), str):
            raise InvalidInput("The quote must be what quote_row returned, or its id.")
        db = self._connection.db
        new = db.write(remaking.make_again, _name(batch), _row(row), id)
        return db.read_indexed(job_views.get, [new])[0]

    def export(self, batch: str, to: str | os.PathLike[str] | TextIO) -> int:
        """Write its rows with their answers, and return how many.

        The path's ending chooses .csv, .tsv, .xlsx or .jsonl. A stream gets CSV. An .xlsx file is
        the workbook that was last sent, if that has all the rows, and .xlsm keeps its macros too.
        """
        from leasewright.sheets.export import sheet

        target = Path(to) if isinstance(to, str | os.PathLike) else to
        return sheet.export(self._connection.backend(), _name(batch), target)

    def fetch(
        self, batch: str, to: str | os.PathLike[str] = ".", *, name: str = DEFAULT_PATTERN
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

    async def wait(self, batch: str, timeout: float | None = None) -> BatchRecord:
        patience = Patience(timeout)
        while (found := await self.get(batch)).pending:  # noqa: ASYNC110
            await asyncio.sleep(patience.pause(_not_finished(found)))
        return found
