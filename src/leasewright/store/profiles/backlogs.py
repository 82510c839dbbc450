"""How many jobs wait for a profile, and what a change to it would do to them."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import func, select, union_all

from leasewright.model import gate, routes
from leasewright.model.records import State
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import HAS_UNMET, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import profile_states

_each = select(jobs.c.route, func.count()).group_by(jobs.c.route)
# Each kind through an index of its own. The due ones, which may be many, are counted in theirs.
_KINDS = (
    _each.where(jobs.c.due_at.is_not(None), sql.among(jobs.c.route, "routes")),
    _each.where(jobs.c.wake_at.is_not(None)),
    _each.where(HAS_UNMET, jobs.c.state == State.QUEUED.value),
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


class Impact(NamedTuple):
    blocked: int
    """Jobs that no other profile could take."""
    submitted: int
    """Those of them that the site has, or may have."""
    elsewhere: int
    """Jobs that are left to other profiles."""
    running: int


def of_losing(tx: Tx, names: Collection[str], keeping: Collection[str] = ()) -> Impact:
    """If these profiles left all their routes but `keeping`."""
    leaving = profile_states.named(tx, names).values()
    lost = {route for profile in leaving for route in profile.routes} - set(keeping)
    others = (each for each in profile_states.serving(tx, lost) if each.name not in names)
    served = gate.by_route(each for each in others if not gate.check(each, "", tx.now))
    resting, busy = by_route(tx, lost), running(tx)
    return Impact(
        sum(resting[route] for route in lost if route not in served),
        sum(resting[route] for route in lost if routes.is_submitted(route)),
        sum(resting[route] for route in lost if route in served),
        sum(busy[name] for name in names),
    )
