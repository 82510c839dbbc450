"""Finds the due jobs at the head of each lane.

The queries hop from lane to lane through the index, so they cost the same whether a lane holds one
job or a million. They jump over the lanes that `lines` has marked: one that is parked is not read,
and those that share a line are read as one.
"""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import CTE, Integer, Select, Subquery, bindparam, case, literal_column, select

from leasewright.model import gate, routes
from leasewright.model.funds import Funds
from leasewright.model.money import Price
from leasewright.store.db import sql
from leasewright.store.db.schema import Name, has_mark, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, task_pauses
from leasewright.store.money import purses
from leasewright.store.runs import admission

# How long a poll waits in line behind a backlog. Submitting first starts the site's work sooner.
POLL_PATIENCE = 60.0

_ONE: Any = literal_column("1")
_AFTER_MARKS: Any = literal_column(f"'{routes.AFTER_MARKS}'")


class LaneHead(NamedTuple):
    id: int
    route: str
    lane: str
    priority: int
    interruptions: int
    due_at: float
    restored: bool
    trace_next: bool
    profile: str | None
    account: str | None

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
    batches: int = 0
    """How many batches had lanes that were read one by one."""
    marked: bool = False
    """Some lanes are shared or parked."""


_COLUMNS = [jobs.c[field] for field in LaneHead._fields]


def _first_route(after: Any = None) -> Any:
    due = jobs.alias()
    query = select(due.c.route).where(due.c.due_at.is_not(None))
    if after is not None:
        query = query.where(due.c.route > after)
    return query.order_by(due.c.route).limit(_ONE).correlate_except(due).scalar_subquery()


def _due_on(route: Any, key: str) -> tuple[Any, Select[Any]]:
    """The due jobs in the index whose `key` is `lane` or `line`."""
    due = jobs.alias()
    query = select(due.c.id).where(due.c.due_at.is_not(None), due.c.route == route)
    shared = [has_mark(due.c.lane, routes.SHARED)] if key == "line" else []
    return due, query.where(*shared).correlate_except(due)


def _first(key: str, route: Any, after: Any = None) -> Any:
    due, query = _due_on(route, key)
    if after is not None:
        query = query.where(due.c[key] > after)
    return query.with_only_columns(due.c[key]).order_by(due.c[key]).limit(_ONE).scalar_subquery()


def _all_routes() -> CTE:
    found = select(_first_route().label("route")).cte("routes", recursive=True)
    return found.union_all(select(_first_route(found.c.route)).where(found.c.route.is_not(None)))


def _heads(source: CTE | Subquery, key: str, also: Any, *, jump: bool = False) -> Select[Any]:
    """With `jump`, a route's first marked lane stands for all of them."""
    route = source.c.route
    lanes = select(route, _first(key, route).label("lane")).cte("lanes", recursive=True)
    last: Any = lanes.c.lane
    after = case((last < _AFTER_MARKS, _AFTER_MARKS), else_=last) if jump else last
    lanes = lanes.union_all(
        select(lanes.c.route, _first(key, lanes.c.route, after)).where(last.is_not(None))
    )
    due, first = _due_on(lanes.c.route, key)
    first = (
        first.where(due.c[key] == lanes.c.lane)
        .order_by(due.c.priority.desc(), due.c.due_at, due.c.id)
        .limit(bindparam("depth", type_=Integer))
    )
    return (
        select(*_COLUMNS, also)
        .join_from(lanes, jobs, sql.one_of(jobs.c.id, first))
        .where(lanes.c.lane.is_not(None))
    )


# Built on first use, since only a worker needs them.
_wanted = sql.rows("wanted", route=Name)
_of_routes = cache(lambda: _heads(_wanted, "lane", task_pauses.ANY_PAUSED, jump=True))
_of_all_routes = cache(lambda: _heads(_all_routes(), "lane", task_pauses.ANY_PAUSED, jump=True))
_of_lines = cache(lambda: _heads(_wanted, "line", jobs.c.line))
_of_every_lane = cache(lambda: _heads(_all_routes(), "lane", jobs.c.line))


def heads(
    tx: Tx,
    wanted: Iterable[str] | None,
    depth: int,
    prices: Mapping[str, Price] | None,
    skip: Collection[tuple[str, str]] = (),
) -> Heads:
    """The first `depth` due jobs of each lane and line on these routes, or on all.

    It leaves out those of a paused batch or task, those that wait for a batch to finish, and the
    routes with lanes in `skip`.
    """
    if wanted is None:
        rows = tx.direct(_of_all_routes(), depth=depth)
    else:
        rows = tx.direct(_of_routes(), wanted=sql.pack_each(wanted), depth=depth)
    marked = {(row[1], row[2][0]) for row in rows if row[2] < routes.AFTER_MARKS}
    found = [LaneHead._make(row[:-1]) for row in rows if row[2] > routes.AFTER_MARKS]
    if skip:
        found = [head for head in found if (head.route, head.lane) not in skip]
    states = batches.states(tx, {head.lane for head in found})
    any_paused = bool(rows and rows[0][-1])
    pauses = task_pauses.states(tx) if any_paused else {}
    if states or pauses:
        found = _admitted(found, states, pauses)
    if shared := {route for route, mark in marked if mark == routes.SHARED}:
        found += _admitted(_fronts(tx, shared, depth, prices), {}, pauses)
    return Heads(found, pauses, any_paused and not pauses, len(states), bool(marked))


def _fronts(
    tx: Tx, wanted: set[str], depth: int, prices: Mapping[str, Price] | None
) -> list[LaneHead]:
    """The first jobs of each shared line. It reads past any that their batches now hold."""
    found: list[LaneHead] = []
    reach = depth
    while wanted:
        rows = tx.direct(_of_lines(), wanted=sql.pack_each(wanted), depth=reach)
        read = [LaneHead._make(row[:-1]) for row in rows]
        funds = purses.for_lanes(tx, {(head.route, head.lane) for head in read}, (), prices)
        held = holders(tx, read, funds)
        sizes = Counter((row[1], row[-1]) for row in rows)
        free = Counter((row[1], row[-1]) for row in rows if row[0] not in held)
        wanted = {line[0] for line, size in sizes.items() if size == reach and free[line] < depth}
        found += [head for head in read if head.id not in held and head.route not in wanted]
        reach *= 8
    return found


def holders(tx: Tx, found: Sequence[LaneHead], funds: Funds) -> dict[int, str]:
    """By job, the batch that holds it back on every profile: its own, or one that it waits for."""
    states, held = batches.states(tx, {head.lane for head in found}), {}
    for head in found:
        place = head.route, head.lane
        if awaited := gate.awaited_batch(*place, states):
            held[head.id] = awaited
        elif gate.check_batch(*place, states) or (not head.restored and funds.check_lane(*place)):
            held[head.id] = routes.terms_of(head.lane).batch
    return held


def every_head(tx: Tx) -> dict[LaneHead, str | None]:
    """The first due job of every lane, marked or not, with its `line`."""
    return {LaneHead._make(row[:-1]): row[-1] for row in tx.direct(_of_every_lane(), depth=1)}


def all_heads(tx: Tx) -> list[LaneHead]:
    """Of every lane that no batch or task holds back."""
    found = every_head(tx)
    states = batches.states(tx, {head.lane for head in found})
    return _admitted(found, states, task_pauses.states(tx))


def forget_prices(tx: Tx, tasks: Container[str]) -> None:
    """Have these tasks' jobs priced again, since their code may have changed."""
    for head in every_head(tx):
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


def _admitted(
    found: Iterable[LaneHead],
    states: Mapping[str, gate.BatchState],
    pauses: Mapping[str, gate.TaskState],
) -> list[LaneHead]:
    return [head for head in found if not admission.of_lane(head.route, head.lane, states, pauses)]
