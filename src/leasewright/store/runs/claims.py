"""Hands due jobs to the holders of their profiles, through the gate."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Boolean, Text, bindparam, case, func, literal_column, select, update

from leasewright.model import access, gate, limits, routes
from leasewright.model.funds import NO_FUNDS, Funds
from leasewright.model.money import Price
from leasewright.model.profile_state import UNLIMITED, ProfileState, TaskFlags
from leasewright.model.records import Phase, State
from leasewright.model.work import Claimed
from leasewright.store.db import sql
from leasewright.store.db.schema import Id, Name, has_mark, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import BatchedWrite, FencedTx
from leasewright.store.jobs import batches, restored, task_pauses
from leasewright.store.money import purses
from leasewright.store.profiles import profile_states
from leasewright.store.runs import admission, lanes
from leasewright.store.runs.admission import Obstacle, Situation
from leasewright.store.runs.lanes import LaneHead

_chosen = sql.rows(
    "chosen",
    id=Id,
    route=Name,
    profile=Name,
    account=Name,
    token=Id,
    worker=Text,
    flow=Boolean,
    pending=Boolean,
    paced=Boolean,
    run=Text,
)
# A poll or a `recover` is part of the run that submitted, whatever tags its profile has by now.
# Only after a restore can another profile turn out to have made the submission.
_ran = jobs.c.ran_tags
_RAN_TAGS = case(
    (_ran.is_(None), _chosen.c.run),
    (jobs.c.intent_at.is_not(None) & ~jobs.c.restored, _ran),
    else_=func.replace(_ran, _chosen.c.run, literal_column("''"), type_=Text) + _chosen.c.run,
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
_CLAIM_IN_PLACE = (
    update(jobs)
    # Spelled so that only the primary key can serve it: is the job still due on that route?
    .where(
        jobs.c.id == _unlocked,
        case((jobs.c.due_at.is_not(None), jobs.c.route)) == _chosen.c.route,
    )
    .values(
        state=State.RUNNING.value,
        due_at=None,
        token=_chosen.c.token,
        worker=_chosen.c.worker,
        pending=_chosen.c.pending,
        paced=_chosen.c.paced,
        ran_tags=_RAN_TAGS,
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
# SQLite rewrites the index entries of each column that is set, even to the value that it has.
_CLAIM = _CLAIM_IN_PLACE.values(profile=_chosen.c.profile, account=_chosen.c.account)
_UNPARK_ONE = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), has_mark(jobs.c.lane, routes.PARKED))
    .values(lane=func.substr(jobs.c.lane, 2))
)
_WAKE_ONE = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"), jobs.c.wake_at <= bindparam("now"))
    .values(due_at=bindparam("now"), wake_at=None)
)
_when = func.coalesce(jobs.c.due_at, jobs.c.wake_at)
_ONE = select(*(_when if field == "due_at" else jobs.c[field] for field in LaneHead._fields)).where(
    jobs.c.id == bindparam("job"), _when.is_not(None)
)


class ClaimRequest(NamedTuple):
    jobs: int
    tasks: Mapping[str, TaskFlags]
    revision: int
    """Of the settings that the holder launches its browser with."""
    alone: bool = False
    """The worker runs nothing else, so it may take a job that is suspected of killing workers."""
    idle: bool = False
    """The profile runs nothing else, so it may take a job that is to be traced."""
    only: int | None = None
    """The one job that a person runs by hand, with a holder that has no other lease."""
    browser: bool = True
    """The holder may start a browser. If not, it wants only the polls of tasks that use one."""
    polls_first: Container[str] = ()
    """The tasks whose submitted jobs go ahead of new work."""
    prices: Mapping[str, Price] = {}
    """Of all the worker's tasks that have a cost."""
    unpaid: frozenset[tuple[str, str]] = frozenset()
    """The routes with lanes that nobody could pay for at the last scan, which will look again."""
    ahead: bool = False
    """It may take flows whose places under `max_pending` are soon free."""
    takes: Callable[[str, str], bool] | None = None
    """Whether it wants the jobs of a route and lane, if it does not want all of its tasks'."""


class ClaimResult(NamedTuple):
    jobs: list[Claimed]
    profile: ProfileState | None
    contended: bool
    """Another holder took a job first, so it is worth asking again."""
    suspect_next: bool = False
    """The next job must run alone."""
    traced_next: bool = False
    """The next job must have the profile's browser to itself."""
    obstacle: Obstacle | None = None
    """What holds back the `only` job, if it is unfinished and for this profile."""


def _claim(tx: Tx, calls: Sequence[tuple[FencedTx, ClaimRequest]]) -> list[ClaimResult]:
    profiles = profile_states.named(tx, (fenced.lease.profile for fenced, _ in calls))
    asking = {
        call: (fenced, want, profile)
        for call, (fenced, want) in enumerate(calls)
        if (profile := profiles.get(fenced.lease.profile)) and _may_claim(profile, want, tx.now)
    }
    found, batch_states = _due(tx, [(want, profile) for _, want, profile in asking.values()])
    begun_on = {routes.terms_of(head.lane).begun_on for head in found.admitted} - {""}
    keepers = profile_states.named(tx, begun_on) if begun_on else {}
    heads: dict[str, list[LaneHead]] = {}
    for head in found.admitted:
        heads.setdefault(head.route, []).append(head)
    holders = [profile for _, _, profile in asking.values()]
    quotas = profile_states.quotas(tx, holders, ahead=calls[0][1].ahead)
    funds = purses.for_lanes(
        tx,
        ((head.route, head.lane) for head in found.admitted),
        [*holders, *keepers.values()],
        calls[0][1].prices,
    )

    taken: set[int] = set()
    held_back: set[int] = set()
    to_trace: set[int] = set()
    tried: set[str] = set()
    picks: dict[int, list[int]] = {}
    obstacles: dict[int, Obstacle | None] = {}
    paced_ids: set[int] = set()
    rows, doubted = [], []
    # Only on SQLite is a job sure to stay as it was read.
    in_place = not tx.postgresql
    for call, (fenced, want, profile) in asking.items():
        lease = fenced.lease
        due = [head for route in profile.routes for head in heads.get(route, ())]
        if keepers and want.only is None:
            due = [head for head in due if _keeper(head, keepers, funds, tx.now) in (None, profile)]
        quota = quotas.get(lease.account, UNLIMITED)
        at = Situation(tx.now, profile, want.revision, quota, batch_states, found.pauses, funds)
        chosen, obstacles[call] = _pick(due, taken, at, want)
        for head, flags in chosen:
            if head.interruptions >= limits.INTERRUPTIONS_IN_COMPANY and not want.alone:
                held_back.add(call)
                break
            if head.trace_next and (call in picks or not want.idle):
                to_trace.add(call)
                break
            task = routes.split_lane(head.lane)[0]
            if trial := gate.on_trial(head.route, head.lane, found.pauses):
                if task in tried or not task_pauses.take_turn(tx, task, trial, head.id):
                    continue
                tried.add(task)
            picks.setdefault(call, []).append(head.id)
            if head.restored and (flags.flow or flags.once) and not routes.is_submitted(head.route):
                doubted.append(head.id)
                continue
            if quota is not UNLIMITED and not routes.is_submitted(head.route):
                quotas[lease.account] = quota = quota.less(task, flags)
            holder = lease.profile, lease.account, lease.token, lease.worker
            in_place = in_place and (head.profile, head.account) == holder[:2]
            paced = flags.paced and profile.paced and not routes.is_submitted(head.route)
            if paced:
                paced_ids.add(head.id)
            pending = flags.flow and (not quota.ahead or routes.is_submitted(head.route))
            run = access.run_on(profile.tags)
            rows.append((head.id, head.route, *holder, flags.flow, pending, paced, run))
            if head.trace_next:
                break
    restored.intercept(tx, doubted)
    statement = _CLAIM_IN_PLACE if in_place else _CLAIM
    claimed = tx.direct(statement, chosen=sql.pack(rows), now=tx.now) if rows else []
    won = {row[0]: Claimed._make(row) for row in claimed}

    offers = []
    for call, (fenced, want) in enumerate(calls):
        lease = fenced.lease
        picked = picks.get(call, [])
        given = [won[id] for id in picked if id in won]
        for job in given:
            data = {"attempt": job.attempts, "phase": job.first_phase(want.tasks[job.task].flow)}
            data |= {"paced": True} if job.id in paced_ids else {}
            tx.emit_under(lease, lease.now(), "claimed", job.id, data)
        contended = len(given) < len(picked)
        waits = call in held_back, call in to_trace, obstacles.get(call)
        offers.append(ClaimResult(given, profiles.get(lease.profile), contended, *waits))
    return offers


claim = BatchedWrite(_claim, "claim", order=1)


def _due(
    tx: Tx, asking: Sequence[tuple[ClaimRequest, ProfileState]]
) -> tuple[lanes.Heads, Mapping[str, gate.BatchState]]:
    """The jobs to choose from, and the batches that `lanes` has not already weighed for them."""
    demand: Counter[str] = Counter()
    for want, profile in asking:
        if want.only is not None:
            # No worker may be there to wake it.
            tx.run(_WAKE_ONE, job=want.only, now=tx.now)
            tx.run(_UNPARK_ONE, job=want.only)
            one = [*map(LaneHead._make, tx.all(_ONE, job=want.only))]
            return lanes.Heads(one, {}), batches.states(tx, [head.lane for head in one])
        for route in profile.routes:
            demand[route] += want.jobs
    if not demand:
        return lanes.Heads([], {}), {}
    first = asking[0][0]
    found = lanes.heads(tx, demand, max(demand.values()), first.prices, first.unpaid)
    if found.trial_passed:
        task_pauses.close_trials(tx)
    return found, {}


def _keeper(
    head: LaneHead, keepers: Mapping[str, ProfileState], funds: Funds, now: float
) -> ProfileState | None:
    place = head.route, head.lane
    return gate.keeper(*place, keepers.values(), now, funds.on(*place, now))


def _may_claim(profile: ProfileState, want: ClaimRequest, now: float) -> bool:
    """Whether the queue is worth reading for this holder."""
    return want.only is not None or (
        want.jobs > 0
        and not profile.wanted_by_other(profile.holder, now)
        and admission.of_holder(profile, want.revision, now) is None
    )


def _pick(
    due: list[LaneHead], taken: set[int], at: Situation, want: ClaimRequest
) -> tuple[list[tuple[LaneHead, TaskFlags]], Obstacle | None]:
    picked: list[tuple[LaneHead, TaskFlags]] = []
    by_hand = want.only is not None
    # New work may have to wait for a place that only a poll can free.
    polls_first = want.tasks if at.quota.ahead else want.polls_first
    for head in sorted(due, key=lambda head: head.order(at.now, polls_first)):
        flags = want.tasks.get(task := routes.split_lane(head.lane)[0])
        if flags is None or head.id in taken:
            continue
        if want.takes and not want.takes(head.route, head.lane):
            continue
        if by_hand and head.due_at > at.now:
            return [], Obstacle("", until=head.due_at)
        # A restored job's claim only puts it in doubt, which is how its cost comes to be counted.
        here = at._replace(funds=NO_FUNDS) if head.restored else at
        if obstacle := admission.obstacle(here, head.route, head.lane, flags, by_hand=by_hand):
            if by_hand:
                return [], obstacle
            continue
        if not routes.is_submitted(head.route):
            if flags.browser and not want.browser:
                continue
            if at.quota is not UNLIMITED:
                at = at._replace(quota=at.quota.less(task, flags))
        taken.add(head.id)
        picked.append((head, flags))
        if len(picked) == want.jobs:
            break
    return picked, None
