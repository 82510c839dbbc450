"""Finds the due jobs at the head of each lane.

The queries hop from lane to lane through the index, so they cost the same whether a lane holds one
job or a million.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import CTE, Integer, Select, Subquery, bindparam, literal_column, select

from leasewright.model import routes
from leasewright.store import sql
from leasewright.store.schema import Name, jobs
from leasewright.store.transaction import Tx

# How long a poll waits in line behind a backlog. Submitting first starts the site's work sooner.
POLL_PATIENCE = 60.0

_ONE: Any = literal_column("1")


class Head(NamedTuple):
    id: int
    route: str
    lane: str
    priority: int
    due_at: float

    def order(self, now: float) -> tuple[int, bool, float, int]:
        """Higher priority first, then a poll that is overdue, then the longest due."""
        overdue = routes.is_submitted(self.route) and now - self.due_at >= POLL_PATIENCE
        return -self.priority, not overdue, self.due_at, self.id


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
        select(*(jobs.c[field] for field in Head._fields))
        .join_from(lanes, jobs, sql.one_of(jobs.c.id, first))
        .where(lanes.c.lane.is_not(None))
    )


_OF_ROUTES = _heads(sql.rows("wanted", route=Name))
_OF_ALL = _heads(_all_routes())


def heads(tx: Tx, wanted: Iterable[str], depth: int) -> list[Head]:
    """The first `depth` due jobs of each lane on these routes."""
    return [
        Head._make(row) for row in tx.all(_OF_ROUTES, wanted=sql.pack_each(wanted), depth=depth)
    ]


def all_heads(tx: Tx) -> list[Head]:
    return [Head._make(row) for row in tx.all(_OF_ALL, depth=1)]
