"""What an action would do to jobs.

It has no rule of its own: it builds the profiles as they would be, and asks the gate about each
lane as it is now and as it would be then.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from sqlalchemy import func, select

from leasewright.model import funds, gate, routes
from leasewright.model.login_state import LoginState, login_of
from leasewright.model.profile_state import CLAIMED_FLOW, UNLIMITED, ProfileState
from leasewright.model.records import State
from leasewright.model.work import resting_state
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, logins, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import dependencies
from leasewright.store.money import balances, purses
from leasewright.store.profiles import accounts, consequences, profile_states
from leasewright.store.profiles import profiles as profile_store
from leasewright.store.profiles.logins import BLANK
from leasewright.store.runs import admission
from leasewright.store.views import queue_scan
from leasewright.store.views.queue_scan import OpenLane, OpenWork

_ON_ROUTES = sql.among(jobs.c.route, "routes")
_place = jobs.c["profile", "route", "lane"]
_RUNNING = select(*_place, func.count()).where(jobs.c.state == State.RUNNING.value)
_LOGINS = select(*profiles.c["name", "signed_in", "objection"], BLANK).outerjoin(logins)
_TO_RETRY = select(
    *jobs.c["id", "route", "target", "profile", "intent_at"],
    func.substr(jobs.c.receipt, 1, 1).label("receipt"),
).where(sql.among(jobs.c.id, "ids"))


class Doubt(Enum):
    """Why a profile that the gate lets through may still not get a job done."""

    NEVER_SIGNED_IN = auto()
    SIGNED_OUT = auto()
    WRONG_IDENTITY = auto()
    BACKING_OFF = auto()
    REGION_UNKNOWN = auto()


@dataclass
class Impact:
    """Each number counts jobs."""

    blocked: Counter[str | None] = field(default_factory=Counter)
    """Those that are not blocked yet, by cause, or under None where no profile stays on a route."""
    standby: bool = False
    """Another profile could take some of them, once nothing holds it back."""
    unrecovered: int = 0
    """They are in doubt, and their recovery becomes blocked."""
    elsewhere: int = 0
    """Another profile can take them."""
    unsure: int = 0
    """Only profiles that have `doubts` can."""
    doubts: dict[str, Doubt] = field(default_factory=dict)
    """By profile, for those that the caller may see."""
    freed: int = 0
    still_blocked: int = 0
    stranded: int = 0
    """They are blocked already, and lose the last profile that could ever take them."""
    submitted: int = 0
    """The site has them, or may have, so no other profile can finish them."""
    running: int = 0
    """They run, and would not be let submit."""


class ChangeImpact(NamedTuple):
    at_once: Impact
    if_unfit: Impact
    """What follows if the changed profile then fails a check."""
    before: ProfileState
    after: ProfileState
    checks_egress: bool
    """Its proxy or its exit's region is to be checked anew."""


def of_pause(tx: Tx, name: str) -> Impact:
    """A review holds back the same jobs."""
    profile = profile_states.one(tx, name)
    return _weigh(tx, [profile], [profile._replace(paused=True)])


def of_removal(tx: Tx, name: str) -> Impact:
    return _weigh(tx, [profile_states.one(tx, name)], [])


def of_account_pause(tx: Tx, name: str) -> Impact:
    members = profile_states.serving(tx, [routes.route(routes.ACCOUNT, name)])
    return _weigh(tx, members, [each._replace(account_paused=True) for each in members])


def of_account_resume(tx: Tx, name: str) -> Impact:
    members = profile_states.serving(tx, [routes.route(routes.ACCOUNT, name)])
    resumed = [_with(each, accounts.NO_RESTS | {"account_paused": False}) for each in members]
    return _weigh(tx, members, resumed, forgotten=funds.of_account(name))


def of_change(tx: Tx, name: str, settings: Mapping[str, Any]) -> ChangeImpact:
    """`settings` have been checked, and are in the form of their columns."""
    before, columns = profile_states.one(tx, name), dict(settings)
    if account := columns.get("account"):
        columns["account"] = profile_store.account_spellings(tx).get(account.casefold(), account)
    after = _with(before, columns | consequences.other_columns(before, columns))
    if consequences.ends_review(tx, before, columns):
        after = after._replace(review=None)
    if after.account != before.account:
        profile_store.refuse_move_in_scope(tx)
        after = _with(after, profile_states.account_fields(tx, after.account))
    new_egress = bool(consequences.EGRESS_SETTINGS & columns.keys())
    checks_egress = new_egress and gate.egress_check_at(after) is not None
    checked = checks_egress or after.identity != before.identity
    if_unfit = _weigh(tx, [after], [after._replace(review="")]) if checked else Impact()
    return ChangeImpact(_weigh(tx, [before], [after]), if_unfit, before, after, checks_egress)


def of_retry(tx: Tx, ids: Iterable[int]) -> Counter[State]:
    """By the state that a retry gives them. It passes over the rest."""
    found: Counter[State] = Counter()
    for part in sql.pack_in_parts((id,) for id in ids):
        retried = scope.restartable(tx, tx.all(_TO_RETRY, ids=part), strict=False)
        found.update(resting_state(job.intent_at, job.receipt) for job in retried)
    return found


def _with(profile: ProfileState, columns: Mapping[str, Any]) -> ProfileState:
    return profile._replace(**{name: columns[name] for name in columns.keys() & profile._fields})


def _weigh(
    tx: Tx, before: Sequence[ProfileState], after: Sequence[ProfileState], forgotten: str = ""
) -> Impact:
    """If the profiles `before` became those `after`, and the `forgotten` purse lost its balance."""
    names = {each.name for each in before}
    now, then = _both_ways(tx, before, after, forgotten)
    impact, left = Impact(running=_stopped(tx, before, after)), []
    for lane in now.lanes:
        if lane.state == State.RUNNING:
            continue
        impact.submitted += lane.jobs * routes.is_submitted(lane.route)
        if lane.state == State.IN_DOUBT:
            # One that has a reason waits for a person, whatever its profile does.
            if (
                lane.reason is None
                and then.block_of_recovery(lane)
                and not now.block_of_recovery(lane)
            ):
                impact.unrecovered += lane.jobs
        elif now.block(lane):
            _count_blocked(impact, lane, now, then, names)
        elif then.block(lane):
            own = [each for each in then.profiles.get(lane.route, ()) if each.name in names]
            block = own and gate.check_any(*_asked(then, lane, own))
            impact.blocked[block.common_cause if block else None] += lane.jobs
            impact.standby |= bool(_fitting(then, lane) - names)
        elif _able(now, lane).keys() & names and not (able := _able(then, lane)).keys() & names:
            left.append((lane, able.values()))
    _count_left(tx, impact, left)
    return impact


def _both_ways(
    tx: Tx, before: Sequence[ProfileState], after: Sequence[ProfileState], forgotten: str
) -> tuple[OpenWork, OpenWork]:
    """The unfinished jobs on these profiles' routes, with each set of them among the others."""
    wanted = sql.pack_each({route for each in (*before, *after) for route in each.routes})
    blocked, query = dependencies.blocked(tx), queue_scan.open_lanes(scope.jobs(tx), _ON_ROUTES)
    lanes = [*map(OpenLane._make, tx.all(query, now=tx.now, blocked=blocked, routes=wanted))]
    stored = queue_scan.at_the_gate(tx, lanes, blocked)
    queued = [(lane.route, lane.lane) for lane in lanes if lane.state == State.QUEUED]
    others = {each.name: each for served in stored.profiles.values() for each in served}
    for each in before:
        others.pop(each.name, None)

    def with_profiles(own: Sequence[ProfileState], forgotten: str = "") -> OpenWork:
        every = [*others.values(), *scope.as_told(tx, [*own])]
        money = purses.for_lanes(tx, queued, every)
        known = {
            key: purse._replace(**balances.UNREAD) if purse.owner == forgotten else purse
            for key, purse in money.purses.items()
        }
        return stored._replace(profiles=gate.by_route(every), funds=money._replace(purses=known))

    return with_profiles(before), with_profiles(after, forgotten)


def _asked(
    work: OpenWork, lane: OpenLane, among: Sequence[ProfileState]
) -> tuple[str, str, Sequence[ProfileState], float, gate.Unpaid]:
    return lane.route, lane.lane, among, work.now, work.funds.on(lane.route, lane.lane, work.now)


def _able(work: OpenWork, lane: OpenLane) -> dict[str, ProfileState]:
    """The profiles whose holders may claim the lane's jobs."""
    takers = gate.takers(*_asked(work, lane, work.profiles.get(lane.route, ())))
    return {each.name: each for each in takers if not gate.check_any(*_asked(work, lane, [each]))}


def _fitting(work: OpenWork, lane: OpenLane) -> set[str]:
    region = routes.split_lane(lane.lane)[1]
    return {each.name for each in work.profiles.get(lane.route, ()) if gate.may_be_in(each, region)}


def _count_blocked(
    impact: Impact, lane: OpenLane, now: OpenWork, then: OpenWork, names: Collection[str]
) -> None:
    if not then.block(lane):
        impact.freed += lane.jobs
    elif not _fitting(now, lane).isdisjoint(names):
        impact.still_blocked += lane.jobs
        impact.stranded += 0 if _fitting(then, lane) else lane.jobs


def _count_left(
    tx: Tx, impact: Impact, left: Sequence[tuple[OpenLane, Collection[ProfileState]]]
) -> None:
    """Each lane comes with the other profiles that may claim its jobs."""
    names = sql.pack_each({each.name for _, able in left for each in able})
    rows = tx.all(_LOGINS.where(sql.among(profiles.c.name, "names")), names=names)
    facts = {name: login_of(*known) for name, *known in rows}
    for lane, able in left:
        doubts = {each.name: _doubt(each, lane, facts.get(each.name)) for each in able}
        if None in doubts.values():
            impact.elsewhere += lane.jobs
            continue
        impact.unsure += lane.jobs
        for name, doubt in doubts.items():
            if doubt and (tx.scope is None or name in tx.scope.profiles):
                impact.doubts[name] = doubt


def _doubt(profile: ProfileState, lane: OpenLane, login: LoginState | None) -> Doubt | None:
    if login is LoginState.SIGNED_OUT:
        return Doubt.SIGNED_OUT
    if login in (LoginState.WRONG_IDENTITY, LoginState.UNPROVEN_IDENTITY):
        return Doubt.WRONG_IDENTITY
    if login in (LoginState.NEVER_SIGNED_IN, None):
        return Doubt.NEVER_SIGNED_IN
    if profile.trouble:
        return Doubt.BACKING_OFF
    if routes.split_lane(lane.lane)[1] and not (profile.region or profile.seen_region):
        return Doubt.REGION_UNKNOWN
    return None


def _stopped(tx: Tx, before: Sequence[ProfileState], after: Sequence[ProfileState]) -> int:
    """The running jobs that would meet a new obstacle before a submit."""
    old, new, stopped = {p.name: p for p in before}, {p.name: p for p in after}, 0
    for name, route, lane, number in tx.all(_RUNNING.where(scope.jobs(tx)).group_by(*_place)):
        # A move waits for the lease, and so for the end of these jobs' attempts.
        if name in new and new[name].account == old[name].account:
            at = admission.Situation(tx.now, old[name], old[name].revision, UNLIMITED, {}, {})
            now, then = (
                admission.obstacle(each, route, lane, CLAIMED_FLOW, running=0)
                for each in (at, at._replace(profile=new[name]))
            )
            stopped += number * (then not in (None, now))
    return stopped
