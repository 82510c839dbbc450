"""How long each task's latest renders took, as far as their polls tell.

A render is whatever the site does between a job's receipt and its result.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import (
    Double,
    Text,
    bindparam,
    case,
    delete,
    func,
    literal_column,
    select,
    tuple_,
    update,
)

from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, renders
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.runs import runs, transitions

REMEMBERED = 40
# A result among so many of the latest may be the sign of a change in the site's times.
RECENT = 4
# No usual poll comes later than this after the one before it.
_MOST_GROWTH, _MOST_SECONDS = 1.5, 91
# To count fewer waiting jobs than there are costs only a few polls.
_MOST_COUNTED = 200

_name, _took = bindparam("name", type_=Text), bindparam("took", type_=Double)
_LATEST = (
    select(*renders.c["not_before", "not_after", "ended_at"])
    .where(renders.c.task == _name)
    .order_by(renders.c.ended_at.desc())
    .limit(literal_column(str(REMEMBERED)))
)
_old = renders.alias()
_FORGET = delete(renders).where(
    renders.c.task == _name,
    tuple_(*renders.c["ended_at", "job"]).in_(
        select(*_old.c["ended_at", "job"])
        .where(_old.c.task == _name, _old.c.ended_at < bindparam("before"))
        .with_for_update(skip_locked=True)
    ),
)

_other = jobs.alias()
_is_pending = _other.c.pending.is_(True), _other.c.account.is_not(None)
_some = select(*_other.c["task", "not_ready_for"]).where(*_is_pending)
_counted = _some.limit(literal_column(str(_MOST_COUNTED))).subquery()
_WAITING = select(func.count(_counted.c.not_ready_for)).where(_counted.c.task == _name)
_asked, _asks = _other.c.not_ready_for, _other.c.wake_at - _other.c.polling_since
_oversleeping = select(_other.c.id).where(
    # Spelled so that the small index of pending jobs serves it, and no other.
    *_is_pending,
    _other.c.task + "" == _name,
    _asks > bindparam("latest", type_=Double),
    (_asked < _took) | (_asks > _asked * _MOST_GROWTH) | (_asks > _asked + _MOST_SECONDS),
)
_HASTEN = (
    update(jobs)
    .where(sql.one_of(jobs.c.id, _oversleeping.with_for_update(key_share=True, skip_locked=True)))
    .values(wake_at=jobs.c.polling_since + _took)
)
_NOT_READY = runs.CHANGE.values(
    not_ready_for=case((jobs.c.not_ready_for.is_not(None), bindparam("waited", type_=Double)))
)


class History(NamedTuple):
    spans: list[tuple[float, float]]
    """For each render, the latest first: the seconds after its receipt between which it ended."""
    last_end: float
    waiting: int
    """How many of the task's jobs await a result."""


def history(tx: Tx, task: str) -> History:
    rows, waiting = tx.all(_LATEST, name=task), tx.scalar(_WAITING, name=task)
    return History([row[:2] for row in rows], rows[0].ended_at if rows else 0, max(waiting, 1))


def go_on(fenced: FencedTx, job: int, waited: float, due_soon_at: float | None) -> None:
    """The job had no result `waited` seconds after its receipt."""
    runs.change(fenced, job, _NOT_READY, waited=waited, due_soon_at=due_soon_at)


def end(fenced: FencedTx, job: int, took: float | None, frees_place: bool) -> None:
    """A poll has found that the site is done with the job, `took` seconds after its receipt."""
    tx, row = fenced.tx, transitions.running(fenced, job)
    if row is None:
        return
    pending = row.pending and not frees_place
    runs.change(fenced, job, pending=pending, not_ready_for=None, due_soon_at=None)
    # After a retry, a question or a restore, its polls no longer count from its receipt.
    if took is None or row.not_ready_for is None or row.polling_since != row.submitted_at:
        return
    known = tx.all(_LATEST, name=row.task)
    span = {"not_before": min(row.not_ready_for, took), "not_after": took}
    new = tx.upsert(renders).on_conflict_do_nothing()
    tx.run(new, task=row.task, ended_at=tx.now, job=job, **span)
    if len(known) == REMEMBERED:
        tx.run(_FORGET, name=row.task, before=known[-1].ended_at)
    if latest := too_late(took, [each.not_after for each in known]):
        tx.run(_HASTEN, name=row.task, took=took, latest=latest)


def too_late(took: float, known: Sequence[float]) -> float | None:
    """After a result that came early, the jobs that mean to sleep past this age are woken."""
    if all(took < each for each in known):
        return took + 1
    latest = min(took * _MOST_GROWTH, took + _MOST_SECONDS)
    return latest if latest < min(known[:RECENT]) else None
