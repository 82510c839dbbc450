"""A worker's look at the whole queue, and the maintenance that any worker does for all."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import (
    CompoundSelect,
    bindparam,
    case,
    false,
    func,
    literal_column,
    null,
    select,
    true,
    union_all,
    update,
)

from leasewright.model import gate, routes
from leasewright.model.funds import Funds
from leasewright.model.money import Price
from leasewright.model.profile_state import AccountQuota, ProfileState
from leasewright.model.records import OPEN_STATES, BlockReason, State
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import HAS_UNMET, NEEDS_ANSWER, accounts, jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import batches, dependencies, task_pauses
from leasewright.store.money import purses
from leasewright.store.profiles import profile_states
from leasewright.store.runs import admission, lanes, lines
from leasewright.store.runs.lanes import LaneHead

_TIMES = select(
    # Not min(), which PostgreSQL plans as a scan while it believes that few jobs sleep.
    select(jobs.c.wake_at)
    .where(jobs.c.wake_at.is_not(None))
    .order_by(jobs.c.wake_at)
    .limit(literal_column("1"))
    .scalar_subquery(),
    select(func.min(accounts.c.expires_at)).where(accounts.c.holder.is_not(None)).scalar_subquery(),
    dependencies.OVERDUE.with_only_columns(jobs.c.finished_at)
    .limit(literal_column("1"))
    .scalar_subquery(),
)
_CANCELLED = select(jobs.c.id).where(
    sql.among(jobs.c.id, "ids"), jobs.c.cancel_requested | jobs.c.overruled
)
_sleeping = jobs.alias()
_WAKE = (
    update(jobs)
    .where(
        sql.one_of(
            jobs.c.id,
            select(_sleeping.c.id)
            .where(_sleeping.c.wake_at <= bindparam("now"))
            .order_by(_sleeping.c.wake_at)
            .limit(literal_column(str(CHUNK)))
            .with_for_update(key_share=True, skip_locked=True),
        )
    )
    # A job that a crash left in doubt keeps its place in line.
    .values(
        due_at=case(
            (jobs.c.state == State.IN_DOUBT.value, jobs.c.created_at), else_=jobs.c.wake_at
        ),
        wake_at=None,
    )
)


class QueueScan(NamedTuple):
    now: float
    heads: list[LaneHead]
    profiles: dict[str, ProfileState]
    """Those on a route with due work, and those that the asker holds."""
    quotas: dict[str, AccountQuota]
    cancelled: list[int]
    maintenance_at: float | None
    """When a sleeping job next wakes, a lease next expires, or dependencies are to be met."""
    funds: Funds
    crowded: bool = False
    """There are so many batches, or have been, that their lanes are to be arranged."""


def scan(
    tx: Tx,
    held: list[str],
    running: list[int],
    prices: Mapping[str, Price] | None = None,
    ahead: bool = False,
) -> QueueScan:
    found = lanes.heads(tx, None, 1, prices)
    heads = found.admitted
    wanted = {head.route for head in heads} | {routes.route(routes.PROFILE, name) for name in held}
    profiles = profile_states.serving(tx, wanted)
    cancelled = tx.direct(_CANCELLED, ids=sql.pack_each(running)) if running else []
    times = [time for time in tx.direct(_TIMES)[0] if time is not None]
    return QueueScan(
        tx.now,
        heads,
        {profile.name: profile for profile in profiles},
        profile_states.quotas(tx, profiles, ahead=ahead),
        [id for (id,) in cancelled],
        min(times, default=None),
        purses.for_lanes(tx, ((head.route, head.lane) for head in heads), profiles, prices),
        found.marked or found.batches > lines.FEW,
    )


def has_expired_lease(tx: Tx) -> bool:
    expires_at = tx.direct(_TIMES)[0][1]
    return expires_at is not None and expires_at <= tx.now


def maintain(tx: Tx) -> None:
    from leasewright.store.leases import leases

    leases.expire_all(tx)
    dependencies.release_overdue(tx)
    if tx.run(_WAKE, now=tx.now).rowcount:
        tx.notify()


class OpenLane(NamedTuple):
    state: str
    reason: str | None
    route: str
    lane: str
    postponed: bool
    """It waits for the sender's start time or for other jobs, and not for a retry or a poll."""
    jobs: int


class OpenWork(NamedTuple):
    now: float
    lanes: list[OpenLane]
    profiles: dict[str, list[ProfileState]]
    """By route."""
    quotas: dict[str, AccountQuota]
    batches: dict[str, gate.BatchState]
    blocked: str
    """The parameter of `dependencies.IS_BLOCKED`."""
    pauses: dict[str, gate.TaskState]
    funds: Funds

    def block(self, lane: OpenLane) -> gate.Block | None:
        if lane.state not in (State.QUEUED, State.WAITING):
            return None
        if lane.reason == BlockReason.UPSTREAM_FAILED:
            return _UPSTREAM_FAILED
        if lane.reason == BlockReason.NEEDS_ANSWER:
            return HAS_ASKED
        on_route = self.profiles.get(lane.route, [])
        return admission.block(
            lane.route, lane.lane, on_route, self.batches, self.pauses, self.funds, self.now
        )

    def block_of_recovery(self, lane: OpenLane) -> gate.Block | None:
        """For jobs in doubt. The gate holds back a recovery as it does a poll."""
        return self.block(lane._replace(state=State.WAITING))

    def shown(self, lane: OpenLane) -> tuple[State, str | None]:
        block = self.block(lane)
        return (State.BLOCKED, block.reason.value) if block else (State(lane.state), lane.reason)


_UPSTREAM_FAILED = gate.Block(
    BlockReason.UPSTREAM_FAILED,
    "a job that it needs has failed or was cancelled",
    "See which with: leasewright job list --reason upstream_failed",
)
HAS_ASKED = gate.Block(
    BlockReason.NEEDS_ANSWER,
    "it has asked a person a question",
    "See which with: leasewright question list",
)
REASON = case(
    (
        dependencies.IS_BLOCKED & (jobs.c.state == State.QUEUED.value),
        BlockReason.UPSTREAM_FAILED.value,
    ),
    else_=jobs.c.reason,
).label("reason")
"""A job's `reason`, as an `OpenLane` has it."""


PLACE = jobs.c.route + " " + jobs.c.lane + " " + func.coalesce(jobs.c.reason, "")
"""A job's route, lane and stored reason, as one text."""


def open_lanes(*seen: Any) -> CompoundSelect[Any]:
    # A job on any other route than a submitted one is queued, if it is due or asleep.
    unsubmitted = ~jobs.c.route.startswith(routes.SUBMITTED)
    where = jobs.c.route, jobs.c.lane
    queued: Any = literal_column(f"'{State.QUEUED}'").label("state"), null().label("reason")
    # A backlog is counted in the index of due jobs alone.
    due = select(*queued, *where, false(), func.count()).where(jobs.c.due_at.is_not(None), *seen)
    asleep = select(*where, (func.coalesce(jobs.c.run_at, 0) > bindparam("now")).label("postponed"))
    later = asleep.where(jobs.c.wake_at.is_not(None), unsubmitted, *seen).subquery()
    begun = jobs.c.state, jobs.c.reason, *where
    states = [state.value for state in OPEN_STATES if state is not State.QUEUED]
    started = jobs.c.state.in_(states), *seen
    asking = NEEDS_ANSWER, jobs.c.state + "" == State.QUEUED.value, *seen
    dependent = select(jobs.c.state, REASON, *where).where(HAS_UNMET, *seen)
    held = dependent.where(jobs.c.state == State.QUEUED.value).subquery()
    return union_all(
        select(*held.c, true(), func.count()).group_by(*held.c),
        select(*begun, false(), func.count()).where(*started).group_by(*begun),
        select(*begun, false(), func.count()).where(*asking).group_by(*begun),
        due.where(unsubmitted).group_by(*where),
        select(*queued, *later.c, func.count()).group_by(*later.c),
    )


_OPEN_LANES = open_lanes()


def open_work(tx: Tx) -> OpenWork:
    """Every unfinished job, grouped. One statement, so no job slips between two states."""
    blocked = dependencies.blocked(tx)
    query = open_lanes(scope.jobs(tx)) if tx.scope else _OPEN_LANES
    found = [*map(OpenLane._make, tx.all(query, now=tx.now, blocked=blocked))]
    return at_the_gate(tx, found, blocked)


def at_the_gate(tx: Tx, found: list[OpenLane], blocked: str) -> OpenWork:
    """The lanes, with what is needed to say which of them are blocked."""
    profiles = scope.as_told(tx, profile_states.serving(tx, {lane.route for lane in found}))
    quotas = profile_states.quotas(tx, profiles)
    states = batches.states(tx, {lane.lane for lane in found})
    served, pauses = gate.by_route(profiles), task_pauses.states(tx)
    queued = ((lane.route, lane.lane) for lane in found if lane.state == State.QUEUED)
    funds = purses.for_lanes(tx, queued, profiles)
    return OpenWork(tx.now, found, served, quotas, states, blocked, pauses, funds)
