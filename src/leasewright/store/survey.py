"""A worker's look at the whole queue, and the upkeep that any worker does for all."""

from typing import Any, NamedTuple

from sqlalchemy import (
    CompoundSelect,
    bindparam,
    false,
    func,
    literal_column,
    null,
    select,
    union_all,
    update,
)

from leasewright.model import gate, routes
from leasewright.model.records import OPEN_STATES, State
from leasewright.model.standing import Room, Standing
from leasewright.store import lanes, leases, sql, standings
from leasewright.store.lanes import Head
from leasewright.store.schema import accounts, jobs
from leasewright.store.transaction import CHUNK, Tx

_TIMES = select(
    # Not min(), which PostgreSQL plans as a scan while it believes that few jobs sleep.
    select(jobs.c.wake_at)
    .where(jobs.c.wake_at.is_not(None))
    .order_by(jobs.c.wake_at)
    .limit(literal_column("1"))
    .scalar_subquery(),
    select(func.min(accounts.c.expires_at)).where(accounts.c.holder.is_not(None)).scalar_subquery(),
)
_CANCELLED = select(jobs.c.id).where(sql.among(jobs.c.id, "ids"), jobs.c.cancel_requested)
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
    .values(due_at=jobs.c.wake_at, wake_at=None)
)


class Survey(NamedTuple):
    now: float
    heads: list[Head]
    profiles: dict[str, Standing]
    """Those on a route with due work, and those that the asker holds."""
    rooms: dict[str, Room]
    cancelled: list[int]
    upkeep_at: float | None
    """When a sleeping job next wakes or a lease next expires."""


def survey(tx: Tx, held: list[str], running: list[int]) -> Survey:
    heads = lanes.all_heads(tx)
    wanted = {head.route for head in heads} | {routes.route(routes.PROFILE, name) for name in held}
    profiles = standings.serving(tx, wanted)
    cancelled = tx.all(_CANCELLED, ids=sql.pack_each(running)) if running else []
    times = [time for time in tx.all(_TIMES)[0] if time is not None]
    return Survey(
        tx.now,
        heads,
        {profile.name: profile for profile in profiles},
        standings.rooms(tx, profiles),
        [id for (id,) in cancelled],
        min(times, default=None),
    )


def upkeep(tx: Tx) -> None:
    leases.expire_all(tx)
    if tx.run(_WAKE, now=tx.now).rowcount:
        tx.notify()


class OpenLane(NamedTuple):
    state: str
    reason: str | None
    route: str
    lane: str
    postponed: bool
    """Scheduled for later by the sender, and not for a retry or a poll."""
    jobs: int


class Outlook(NamedTuple):
    now: float
    lanes: list[OpenLane]
    profiles: dict[str, list[Standing]]
    """By route."""
    rooms: dict[str, Room]

    def block(self, lane: OpenLane) -> gate.Block | None:
        if lane.state not in (State.QUEUED, State.WAITING):
            return None
        return gate.check_any(lane.route, lane.lane, self.profiles.get(lane.route, []), self.now)


def _open_lanes() -> CompoundSelect[Any]:
    # A job on any other route than a submitted one is queued, if it is due or asleep.
    unsubmitted = ~jobs.c.route.startswith(routes.SUBMITTED)
    where = jobs.c.route, jobs.c.lane
    queued: Any = literal_column(f"'{State.QUEUED}'").label("state"), null().label("reason")
    # A backlog is counted in the index of due jobs alone.
    due = select(*queued, *where, false(), func.count()).where(jobs.c.due_at.is_not(None))
    asleep = select(*where, (func.coalesce(jobs.c.run_at, 0) > bindparam("now")).label("postponed"))
    later = asleep.where(jobs.c.wake_at.is_not(None), unsubmitted).subquery()
    begun = jobs.c.state, jobs.c.reason, *where
    states = [state.value for state in OPEN_STATES if state is not State.QUEUED]
    return union_all(
        select(*begun, false(), func.count()).where(jobs.c.state.in_(states)).group_by(*begun),
        due.where(unsubmitted).group_by(*where),
        select(*queued, *later.c, func.count()).group_by(*later.c),
    )


_OPEN_LANES = _open_lanes()


def outlook(tx: Tx) -> Outlook:
    """Every unfinished job, grouped. One statement, so no job slips between two states."""
    found = [OpenLane._make(row) for row in tx.all(_OPEN_LANES, now=tx.now)]
    profiles = standings.serving(tx, {lane.route for lane in found})
    return Outlook(tx.now, found, gate.by_route(profiles), standings.rooms(tx, profiles))
