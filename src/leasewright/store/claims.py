"""Hands due jobs to the holders of their profiles, through the gate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Boolean, Text, bindparam, case, func, select, update

from leasewright.model import gate, routes
from leasewright.model.records import Phase, State
from leasewright.model.standing import UNLIMITED, Room, Standing, Traits
from leasewright.model.work import Claimed
from leasewright.store import lanes, sql, standings
from leasewright.store.fence import Fenced, Together
from leasewright.store.lanes import Head
from leasewright.store.schema import Id, Name, jobs
from leasewright.store.transaction import Tx

_chosen = sql.rows(
    "chosen",
    id=Id,
    route=Name,
    profile=Name,
    account=Name,
    token=Id,
    worker=Text,
    flow=Boolean,
    paced=Boolean,
)
_free = jobs.alias()
# Holders of other accounts may want the same job of a tag. The loser moves on and does not wait.
_unlocked = (
    select(_free.c.id)
    .where(_free.c.id == _chosen.c.id)
    .with_for_update(key_share=True, skip_locked=True)
    .correlate(_chosen)
    .scalar_subquery()
)
_CLAIM = (
    update(jobs)
    # Spelled so that only the primary key can serve it: is the job still due on that route?
    .where(
        jobs.c.id == _unlocked,
        case((jobs.c.due_at.is_not(None), jobs.c.route)) == _chosen.c.route,
    )
    .values(
        state=State.RUNNING.value,
        due_at=None,
        profile=_chosen.c.profile,
        account=_chosen.c.account,
        token=_chosen.c.token,
        worker=_chosen.c.worker,
        pending=_chosen.c.flow,
        paced=_chosen.c.paced,
        attempts=jobs.c.attempts + case((jobs.c.intent_at.is_(None), 1), else_=0),
        started_at=func.coalesce(jobs.c.started_at, bindparam("now")),
        phase=case(
            (jobs.c.receipt.is_not(None), Phase.POLL.value),
            (jobs.c.intent_at.is_not(None), Phase.RECOVER.value),
            (_chosen.c.flow, Phase.CONFIGURE.value),
            else_=Phase.RUN.value,
        ),
    )
    .returning(*(jobs.c[field] for field in Claimed._fields))
)


class Want(NamedTuple):
    jobs: int
    tasks: Mapping[str, Traits]
    revision: int
    """Of the settings that the holder launches its browser with."""


class Offer(NamedTuple):
    jobs: list[Claimed]
    profile: Standing | None
    contended: bool
    """Another holder took a job first, so it is worth asking again."""


def _claim(tx: Tx, calls: Sequence[tuple[Fenced, Want]]) -> list[Offer]:
    profiles = standings.named(tx, (fenced.lease.profile for fenced, _ in calls))
    asking = {
        call: (fenced, want, profile)
        for call, (fenced, want) in enumerate(calls)
        if (profile := profiles.get(fenced.lease.profile)) and _may_claim(profile, want, tx.now)
    }
    demand: Counter[str] = Counter()
    for _, want, profile in asking.values():
        for route in profile.routes:
            demand[route] += want.jobs
    heads: dict[str, list[Head]] = {}
    if demand:
        for head in lanes.heads(tx, demand, max(demand.values())):
            heads.setdefault(head.route, []).append(head)
    rooms = standings.rooms(tx, (profile for _, _, profile in asking.values()))

    taken: set[int] = set()
    picks: dict[int, list[int]] = {}
    rows = []
    for call, (fenced, want, profile) in asking.items():
        lease = fenced.lease
        due = [head for route in profile.routes for head in heads.get(route, ())]
        room = rooms.get(lease.account, UNLIMITED)
        for head, traits in _pick(due, taken, profile, want, room, tx.now):
            picks.setdefault(call, []).append(head.id)
            if not routes.is_submitted(head.route):
                rooms[lease.account] = room = room.less(traits)
            holder = lease.profile, lease.account, lease.token, lease.worker
            paced = traits.paced and profile.paced and not routes.is_submitted(head.route)
            rows.append((head.id, head.route, *holder, traits.flow, paced))
    claimed = tx.all(_CLAIM, chosen=sql.pack(rows), now=tx.now) if rows else []
    won = {row[0]: Claimed._make(row) for row in claimed}

    offers = []
    for call, (fenced, want) in enumerate(calls):
        lease = fenced.lease
        picked = picks.get(call, [])
        given = [won[id] for id in picked if id in won]
        for job in given:
            data = {"attempt": job.attempts, "phase": job.first_phase(want.tasks[job.task].flow)}
            tx.emit_under(lease, lease.now(), "claimed", job.id, data)
        offers.append(Offer(given, profiles.get(lease.profile), len(given) < len(picked)))
    return offers


claim = Together(_claim, "claim", order=1)


def _may_claim(profile: Standing, want: Want, now: float) -> bool:
    check_at = gate.route_check_at(profile)
    return (
        want.jobs > 0
        and profile.revision == want.revision
        and profile.retry_at <= now
        and not profile.wanted_by_other(profile.holder, now)
        and (check_at is None or check_at > now)
    )


def _pick(
    due: list[Head], taken: set[int], profile: Standing, want: Want, room: Room, now: float
) -> list[tuple[Head, Traits]]:
    picked: list[tuple[Head, Traits]] = []
    for head in sorted(due, key=lambda head: head.order(now)):
        task, region = routes.split_lane(head.lane)
        traits = want.tasks.get(task)
        if traits is None or head.id in taken or gate.check(profile, region, now):
            continue
        if not routes.is_submitted(head.route):
            if not room.admits(traits):
                continue
            room = room.less(traits)
        taken.add(head.id)
        picked.append((head, traits))
        if len(picked) == want.jobs:
            break
    return picked
