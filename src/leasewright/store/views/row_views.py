"""Finds a batch's rows for its page, at a cost that does not grow with the batch."""

from collections.abc import Collection
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from sqlalchemy import case, func, literal_column, select

from leasewright.model import limits
from leasewright.model.records import State
from leasewright.model.values import moment
from leasewright.store import files
from leasewright.store.changes import mending
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import Id, batch_rows, events, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, job_rows
from leasewright.store.views import batch_views

LOOK_AHEAD = 10_000
"""A filter looks at this many rows at a time."""
END = limits.BATCH_ROWS + 1
"""It is after every row's position."""
_FILES_SAMPLED = 200


class RowState(StrEnum):
    """A row has the first of these that any of its jobs has."""

    FAILED = "failed"
    CANCELLED = "cancelled"
    UNFINISHED = "unfinished"
    SUCCEEDED = "succeeded"


_RANKS = {state: literal_column(str(rank), Id) for rank, state in enumerate(RowState)}
_rank = case(
    *((jobs.c.state == state.value, _RANKS[state]) for state in RowState if state in [*State]),
    else_=_RANKS[RowState.UNFINISHED],
)
_row = batch_rows.c
_worst = select(func.min(_rank)).where(jobs.c.replaced_by.is_(None)).group_by(jobs.c.row)
_ROW_RANK = func.coalesce(
    job_rows.of_row(_worst, _row.batch, _row.row).scalar_subquery(),
    select(_rank).where(jobs.c.id == _row.job, ~jobs.c.pruned).scalar_subquery(),
)


class Place(NamedTuple):
    row: int
    position: int


class Stretch(NamedTuple):
    places: list[Place]
    stopped_at: int | None
    """The last position that a filter looked at, if the batch goes on beyond it."""


def place_of(tx: Tx, batch: str, row: int) -> Place:
    position = tx.scalar(select(_row.position).where(_row.batch == batch, _row.row == row))
    if position is None:
        raise batches.no_row(batch, row)
    return Place(row, position)


def walk(
    tx: Tx, batch: str, state: RowState | None, start: int, limit: int, *, backwards: bool = False
) -> Stretch:
    """The rows that come after that position, or before it, with the nearest first."""
    position, start = _row.position, min(start, END)
    query = select(_row.row, position).where(
        _row.batch == batch, position < start if backwards else position > start
    )
    query, edge = query.order_by(position.desc() if backwards else position), None
    if state is not None:
        if len(beyond := tx.all(query.offset(LOOK_AHEAD - 1).limit(2))) == 2:
            edge = beyond[0].position
            query = query.where(position >= edge if backwards else position <= edge)
        query = query.where(_RANKS[state] == _ROW_RANK)
    return Stretch([*map(Place._make, tx.all(query.limit(limit)))], edge)


class Files(NamedTuple):
    names: list[str]
    """Those of the first artifacts of jobs that have succeeded, replaced ones included."""
    fetchable: bool
    """Whether a fetch of the batch would give a file."""


def files_of(tx: Tx, batch: str, all_shared: bool) -> Files:
    """With `all_shared`, every row is asked for a job outside the batch, and not only the first."""
    file = schema.files.c

    def of_job(*where: Any) -> Any:
        state = select(jobs.c.state).where(jobs.c.id == file.job, *where).scalar_subquery()
        return select(file.name).where(file.role == files.ARTIFACT, state == State.SUCCEEDED.value)

    # From the side of the files, so that the jobs which have none cost nothing.
    ids = select(jobs.c.id).where(jobs.c.batch == batch).limit(1)
    first, last = (tx.scalar(ids.order_by(way)) or 0 for way in (jobs.c.id, jobs.c.id.desc()))
    own = of_job(jobs.c.batch + "" == batch).where(file.job.between(first, last)).order_by(file.job)
    names = tx.run(own.limit(_FILES_SAMPLED)).scalars().all()
    current = own.where(file.job.not_in(select(sql.rows("gone", id=Id)))).limit(1)
    if names and tx.first(current, gone=batch_views.gone(tx, batch)):
        return Files([*names], True)
    rows = select(_row.job).where(_row.batch == batch).order_by(_row.position)
    shared = of_job().where(sql.one_of(file.job, rows.limit(END if all_shared else _FILES_SAMPLED)))
    theirs = tx.run(shared.limit(_FILES_SAMPLED)).scalars().all()
    return Files([*names, *theirs], bool(theirs))


class Asked(NamedTuple):
    by: str | None
    at: datetime


def sent_again(tx: Tx, ids: Collection[int]) -> dict[int, Asked]:
    """For each of these jobs, who last had it sent again."""
    query = select(*events.c["job", "actor", "at"]).where(
        sql.among(events.c.job, "ids"), events.c.kind == mending.EVENT
    )
    found = sorted(tx.all(query, ids=sql.pack_each(ids)), key=lambda event: event.at)
    return {job: Asked(actor, moment(at)) for job, actor, at in found}
