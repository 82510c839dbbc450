"""The jobs that wait for a profile: those on its routes that it could ever take."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, select, union_all

from leasewright.model import gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import State
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import HAS_UNMET, NEEDS_ANSWER, jobs
from leasewright.store.db.transaction import Tx

_STATES = [state.value for state in (State.QUEUED, State.WAITING, State.IN_DOUBT)]
_each = select(jobs.c.route, jobs.c.lane, func.count()).group_by(jobs.c.route, jobs.c.lane)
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


def sizes(tx: Tx, profiles: Collection[ProfileState]) -> dict[str, int]:
    by_region: dict[str, Counter[str]] = {}
    for route, lane, number in _lanes(tx, {route for each in profiles for route in each.routes}):
        by_region.setdefault(route, Counter())[routes.split_lane(lane)[1]] += number
    return {
        profile.name: sum(
            number
            for route in profile.routes
            for region, number in by_region.get(route, {}).items()
            if gate.may_be_in(profile, region)
        )
        for profile in profiles
    }


def has_job(tx: Tx, profile: ProfileState) -> ColumnElement[bool]:
    """The condition for the jobs that `sizes` counts."""
    lanes = {lane for _, lane, _ in _lanes(tx, profile.routes)}
    foreign = [lane for lane in lanes if not gate.may_be_in(profile, routes.split_lane(lane)[1])]
    found = jobs.c.route.in_(profile.routes) & jobs.c.state.in_(_STATES)
    return found & ~sql.within(jobs.c.lane, foreign) if foreign else found


def _lanes(tx: Tx, wanted: Collection[str]) -> Sequence[Any]:
    """The unfinished jobs that do not run, counted by route and lane. It may give other routes."""
    query = union_all(*(kind.where(scope.jobs(tx)) for kind in _KINDS)) if tx.scope else _RESTING
    return tx.all(query, routes=sql.pack_each(wanted))


def running(tx: Tx) -> Counter[str]:
    return Counter(dict(tx.all(_RUNNING)))
