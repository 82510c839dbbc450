"""Counts unfinished jobs, and says which are blocked, without reading every profile.

Most profiles hold nothing back, and all of those get the same answer from the gate. So the
database adds up their lanes, and the gate is asked only about the others.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

from sqlalchemy import (
    CompoundSelect,
    Integer,
    Select,
    bindparam,
    case,
    cast,
    exists,
    func,
    literal_column,
    select,
)

from leasewright.model import funds, gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import BlockReason, State
from leasewright.store import scope
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import Name, accounts, jobs, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, task_pauses
from leasewright.store.money import purses
from leasewright.store.profiles import profile_states
from leasewright.store.views import queue_scan
from leasewright.store.views.queue_scan import OpenLane, OpenWork


def _text(value: str) -> Any:
    return literal_column(f"'{value}'", Name)


def _name_in(route: Any, kind: str) -> Any:
    start = routes.route(kind, "")
    name = func.substr(route, literal_column(str(len(start) + 1)))
    return case((route.startswith(_text(start)), name))


_now, _purse = bindparam("at", type_=accounts.c.expires_at.type), schema.purses.c
_limited = _purse.budget.is_not(None) | _purse.balance.is_not(None) | _purse.trouble.is_not(None)
# It may leave out a profile that holds nothing back, but must never let in one that does.
_OPEN = (
    ~(profiles.c.paused | accounts.c.paused)
    & profiles.c.review.is_(None)
    & profiles.c.question.is_(None)
    & profiles.c.route_error.is_(None)
    & (func.lower(profiles.c.region) == func.lower(profiles.c.seen_region)).is_not(False)
    & (accounts.c.cooldown_until <= _now)
    & (accounts.c.silent_until <= _now)
    & accounts.c.dry.is_(None)
    & ~exists()
    .where(_purse.owner == _text(funds.of_account("")) + accounts.c.name, _limited)
    .correlate(accounts)
)
_TAG_LISTS = select(profiles.c.tags).distinct()


@cache
def _one_of_each_kind() -> Any:
    # Such a profile keeps no job waiting either.
    idle = (
        _OPEN
        & profiles.c.trouble.is_(None)
        & (accounts.c.holder.is_(None) | (accounts.c.expires_at <= _now))
        & (accounts.c.busy_until <= _now)
        & accounts.c.rate_count.is_(None)
        & accounts.c.gap.is_(None)
        & accounts.c.max_pending_by_task.is_(None)
        & (
            accounts.c.max_pending.is_(None)
            | ~exists().where(jobs.c.pending.is_(True), jobs.c.account == accounts.c.name)
        )
    )
    each = (
        select(
            *profiles.c["name", "tags", "region", "seen_region"],
            profiles.c.region_url.is_(None).label("unasked"),
            case((idle, _text("")), else_=profiles.c.name).label("own"),
        )
        .join_from(profiles, accounts)
        .where(profiles.c.tags.in_(select(sql.rows("lists", tags=profiles.c.tags.type))))
        .subquery()
    )
    return profile_states.PROFILE_STATES.where(
        sql.one_of(profiles.c.name, select(func.min(each.c.name)).group_by(*[*each.c][1:]))
    ).order_by(profiles.c.name)


def deciding(tx: Tx, lanes: Iterable[tuple[str, str]]) -> list[ProfileState]:
    """The profiles that decide what these lanes' jobs wait for. Each lane comes with its route.

    Of a tag's idle profiles, one stands for all that have the same tags and region.
    """
    wanted, tags = set(), set()
    for route, lane in lanes:
        kind, name = routes.split_route(route)
        if kind == routes.TAG:
            tags.add(name)
            route = routes.route(routes.PROFILE, name := routes.terms_of(lane).begun_on)
        if name:
            wanted.add(route)
    found = {each.name: each for each in profile_states.serving(tx, wanted)}
    if tags:
        lists = (has for (has,) in tx.all(_TAG_LISTS) if not tags.isdisjoint(has.split()))
        for row in tx.all(_one_of_each_kind(), lists=sql.pack_each(lists), at=tx.now):
            found[row.name] = ProfileState._make(row)
    return scope.as_told(tx, [*found.values()])


def common_route(route: str) -> str:
    """The route under which the lanes of this one are counted, if its profile is open to them."""
    return routes.route(routes.SUBMITTED if routes.is_submitted(route) else routes.PROFILE, "")


class Tally(OpenWork):
    """Its `profiles` are those that `deciding` gives, and it has no `quotas`."""

    def block(self, lane: OpenLane) -> gate.Block | None:
        found = super().block(lane)
        # The gate asks for a profile last, and a common route stands for open ones.
        if found and found.reason is BlockReason.NO_PROFILE:
            return None if lane.route == common_route(lane.route) else found
        return found


def summed(query: Select[Any] | CompoundSelect[Any]) -> Select[Any]:
    """Add up the `OpenLane`s of open profiles under a common route. The time is given as `at`."""
    lanes = query.cte("lanes")
    state, reason, route, lane, postponed, number = lanes.c
    region = func.lower(func.coalesce(profiles.c.seen_region, profiles.c.region))
    ending = func.substr(lane, func.length(lane) - func.length(region))
    in_region = ~lane.like("% _%") | ((ending == _text(" ") + region) & ~lane.like("% % %"))
    # What a job is taken to cost depends on the lanes with a price that are on its own route.
    priced = select(route).where(lane.like("%/%/%/%/%/%/%/%")).correlate(None)
    # Jobs in doubt are looked up by their route.
    apart = (state == State.IN_DOUBT.value) | route.in_(priced)
    common = case(
        (route.startswith(routes.SUBMITTED), common_route(routes.SUBMITTED)),
        else_=common_route(routes.PROFILE),
    )
    shown = case((profiles.c.name.is_not(None) & _OPEN & in_region & ~apart, common), else_=route)
    member = profiles.alias().c
    one = select(member.name).where(member.account == _name_in(route, routes.ACCOUNT))
    named = func.coalesce(
        _name_in(route, routes.PROFILE),
        _name_in(route, routes.SUBMITTED),
        one.limit(literal_column("1")).correlate(lanes).scalar_subquery(),
    )
    joined = lanes.outerjoin(profiles, profiles.c.name == named).outerjoin(
        accounts, accounts.c.name == profiles.c.account
    )
    each = select(state, reason, shown.label("route"), lane, postponed, number).select_from(joined)
    *kind, part = each.subquery().c
    return select(*kind, cast(func.sum(part), Integer)).group_by(*kind)


# Built on first use, so that no command's start pays for it.
_of_store = cache(lambda: summed(queue_scan.open_lanes()))


def of_store(tx: Tx) -> Tally:
    """Every unfinished job that the caller may see, as `queue_scan.open_work` counts them."""
    blocked = dependencies.blocked(tx)
    query = summed(queue_scan.open_lanes(scope.jobs(tx))) if tx.scope else _of_store()
    found = tx.all(query, now=tx.now, at=tx.now, blocked=blocked)
    return judged(tx, [*map(OpenLane._make, found)], blocked)


def judged(tx: Tx, lanes: list[OpenLane], blocked: str) -> Tally:
    """The lanes, with what is needed to say which of them are blocked."""
    found = deciding(tx, {(lane.route, lane.lane) for lane in lanes})
    states = batches.states(tx, {lane.lane for lane in lanes})
    queued = ((lane.route, lane.lane) for lane in lanes if lane.state == State.QUEUED)
    money, pauses = purses.for_lanes(tx, queued, found), task_pauses.states(tx)
    return Tally(tx.now, lanes, gate.by_route(found), {}, states, blocked, pauses, money)
