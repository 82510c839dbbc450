"""How many jobs wait for a profile, and what a change to it would do to them."""

from collections import Counter
from collections.abc import Collection

from sqlalchemy import func, select, union_all

from leasewright.model.records import State
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import HAS_UNMET, NEEDS_ANSWER, jobs
from leasewright.store.db.transaction import Tx

_each = select(jobs.c.route, func.count()).group_by(jobs.c.route)
# Each kind through an index of its own. The due ones, which may be many, are counted in theirs.
_KINDS = (
    _each.where(jobs.c.due_at.is_not(None), sql.among(jobs.c.route, "routes")),
    _each.where(jobs.c.wake_at.is_not(None)),
    _each.where(HAS_UNMET, jobs.c.state == State.QUEUED.value),
    _each.where(NEEDS_ANSWER, jobs.c.state != State.IN_DOUBT.value),
    _each.where(jobs.c.state == State.IN_DOUBT.value, jobs.c.reason.is_not(None)),
)
_RESTING = union_all(*_KINDS)
_RUNNING = (
    select(jobs.c.profile, func.count())
    .where(jobs.c.state == State.RUNNING.value)
    .group_by(jobs.c.profile)
)


def by_route(tx: Tx, wanted: Collection[str]) -> Counter[str]:
    """The unfinished jobs that do not run."""
    found: Counter[str] = Counter()
    query = union_all(*(kind.where(scope.jobs(tx)) for kind in _KINDS)) if tx.scope else _RESTING
    for route, number in tx.all(query, routes=sql.pack_each(wanted)):
        found[route] += number
    return found


def running(tx: Tx) -> Counter[str]:
    return Counter(dict(tx.all(_RUNNING)))
