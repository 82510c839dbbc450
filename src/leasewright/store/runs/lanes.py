"""Finds the due jobs at the head of each lane.

The queries hop from lane to lane through the index, so they cost the same whether a lane holds one
job or a million.
"""

from collections.abc import Collection, Container, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import CTE, Integer, Select, Subquery, bindparam, literal_column, select

from leasewright.model import gate, routes
from leasewright.store.db import sql
from leasewright.store.db.schema import Name, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, task_pauses
from leasewright.store.runs import admission

# How long a poll waits in line behind a backlog. Submitting first starts the site's work sooner.
POLL_PATIENCE = 60.0

_ONE: Any = literal_column("1")


class LaneHead(NamedTuple):
    id: int
    route: str
    lane: str
    priority: int
    interruptions: int
    due_at: float
    restored: bool
    trace_next: bool

    def order(self, now: float, polls_first: Container[str]) -> tuple[int, bool, float, int]:
        """Higher priority first, then a poll that is overdue, then the longest due."""
        overdue = routes.is_submitted(self.route) and (
            now - self.due_at >= POLL_PATIENCE or routes.split_lane(self.lane)[0] in polls_first
        )
        return -self.priority, not overdue, self.due_at, self.id


class Heads(NamedTuple):
    admitted: list[LaneHead]
    pauses: dict[str, gate.TaskState]
    trial_passed: bool = False
    """The store has yet to note it."""


_COLUMNS = [jobs.c[field] for field in LaneHead._fields]


def _first_route(after: Any = None) -> Any:
    due = jobs.alias()
    query = select(due.c.route).where(due.c.due_at.is_not(None))
    if after is not None:
        query = query.where(due.c.route > after)
    return query.order_by(due.c.route).limit(_ONE).correlate_except(due).scalar_subquery()


def _first_lane(route: Any, after: Any = None) -> Any:
    due = jobs.alias()
    query = select(due.c.lane).where(due.c.due_at.is_not(None), due.c.route == route)
    if after is not None:
        query = query.where(due.c.lane > after)
    return query.order_by(due.c.lane).limit(_ONE).correlate_except(due).scalar_subquery()


def _all_routes() -> CTE:
    found = select(_first_route().label("route")).cte("routes", recursive=True)
    return found.union_all(select(_first_route(found.c.route)).where(found.c.route.is_not(None)))


def _heads(source: CTE | Subquery) -> Select[Any]:
    route = source.c.route
    lanes = select(route, _first_lane(route).label("lane")).cte("lanes", recursive=True)
    lanes = lanes.union_all(
        select(lanes.c.route, _first_lane(lanes.c.route, lanes.c.lane)).where(
            lanes.c.lane.is_not(None)
        )
    )
    due = jobs.alias()
    first = (
        select(due.c.id)
        .where(due.c.due_at.is_not(None), due.c.route == lanes.c.route, due.c.lane == lanes.c.lane)
        .order_by(due.c.priority.desc(), due.c.due_at, due.c.id)
        .limit(bindparam("depth", type_=Integer))
        .correlate(lanes)
    )
    return (
        select(*_COLUMNS, task_pauses.ANY_PAUSED)
        .join_from(lanes, jobs, sql.one_of(jobs.c.id, first))
        .where(lanes.c.lane.is_not(None))
    )


# Built on first use, since only a worker needs them.
_of_routes = cache(lambda: _heads(sql.rows("wanted", route=Name)))
_of_all = cache(lambda: _heads(_all_routes()))


def heads(
    tx: Tx, wanted: Iterable[str], depth: int, skip: Collection[tuple[str, str]] = ()
) -> Heads:
    """The first `depth` due jobs of each lane on these routes. `skip` has routes with lanes."""
    rows = tx.direct(_of_routes(), wanted=sql.pack_each(wanted), depth=depth)
    return _admitted(tx, [row for row in rows if (row[1], row[2]) not in skip] if skip else rows)


def all_heads(tx: Tx) -> list[LaneHead]:
    return _admitted(tx, tx.direct(_of_all(), depth=1)).admitted


def forget_prices(tx: Tx, tasks: Container[str]) -> None:
    """Have these tasks' jobs priced again, since their code may have changed."""
    for head in (LaneHead._make(row[:-1]) for row in tx.direct(_of_all(), depth=1)):
        if routes.terms_of(head.lane).price and routes.split_lane(head.lane)[0] in tasks:
            move(tx, head.route, head.lane, routes.priced(head.lane, None))


def move(tx: Tx, route: str, lane: str, to: str) -> None:
    """Its due jobs, but for any that another holder is claiming."""
    due = jobs.alias()
    free = select(due.c.id).where(
        due.c.due_at.is_not(None), due.c.route == route, due.c.lane == lane
    )
    theirs = sql.one_of(jobs.c.id, free.with_for_update(key_share=True, skip_locked=True))
    tx.run(jobs.update().where(theirs).values(lane=to))


def _admitted(tx: Tx, rows: Sequence[Any]) -> Heads:
    """Without the lanes of a paused batch or task, and those that wait for a batch to finish."""
    found = [LaneHead._make(row[:-1]) for row in rows]
    states = batches.states(tx, {head.lane for head in found})
    any_paused = bool(rows and rows[0][-1])
    pauses = task_pauses.states(tx) if any_paused else {}
    if states or pauses:
        found = [h for h in found if not admission.of_lane(h.route, h.lane, states, pauses)]
    return Heads(found, pauses, trial_passed=any_paused and not pauses)
