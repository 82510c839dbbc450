"""What is worth telling someone of. A backlog is read by its lanes' heads, and never counted."""

import hashlib
import json
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from sqlalchemy import Row, exists, func, select

from leasewright.model import causes, funds, gate, routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import AGENT_TAB, NEEDS_DECISION, BlockReason, State
from leasewright.model.values import spell_time
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import events, jobs, profiles, purses
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, task_pauses
from leasewright.store.jobs.questions import is_open
from leasewright.store.leases import workers
from leasewright.store.profiles import profile_states
from leasewright.store.runs import lanes
from leasewright.store.views import job_views, questions, queue_scan, worker_views

_EVENTS_AT_A_TIME = 20_000
_HELD_QUESTIONS = 1_000
_OVERDUE_JOBS = 1_000
_IN_TROUBLE = profile_states.PROFILE_STATES.where(
    profiles.c.review.is_not(None)
    | profiles.c.route_error.is_not(None)
    | (func.lower(profiles.c.region) != func.lower(profiles.c.seen_region))
)


class Kind(StrEnum):
    SECRET_QUESTION = "secret_question"
    HELD_QUESTIONS = "held_questions"
    QUESTIONS = "questions"
    REVIEW = "review"
    DECISIONS = "decisions"
    PAUSED_TASK = "paused_task"
    PROXY = "proxy"
    REGION = "region"
    NO_PROFILE = "no_profile"
    NOT_READY = "not_ready"
    NO_WORKER = "no_worker"
    DEAD_WORKER = "dead_worker"
    SCHEDULE = "schedule"
    BATCH_BUDGET = "batch_budget"
    ACCOUNT_BUDGET = "account_budget"
    AGENT_BUDGET = "agent_budget"
    CREDIT = "credit"
    BATCH_END = "batch_end"
    FAILURES = "failures"


EXPIRING = (Kind.SECRET_QUESTION, Kind.HELD_QUESTIONS)
WORKER_KINDS = (Kind.NO_WORKER, Kind.DEAD_WORKER, Kind.SCHEDULE)
"""A worker that is on its way mends these."""
QUESTION_KINDS = (*EXPIRING, Kind.QUESTIONS)


@dataclass(frozen=True)
class Concern:
    """One cause, however many jobs it has."""

    kind: Kind
    name: str
    """The profile, account, batch, task or worker that it is about."""
    detail: str = ""
    """What tells it from others with that name: a unit, a batch or a digest."""
    why: str = ""
    hint: str = ""
    batch: str | None = None
    task: str | None = None
    price: int = 0
    """The least that cannot be paid."""
    count: int = 1
    ids: tuple[int, ...] = ()
    """A few of its jobs or questions."""
    first: float = 0
    last: float = 0
    """These two place its oldest and its newest part in an order that only grows."""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name} {self.detail}"


def events_after(
    tx: Tx, kinds: Collection[str], after: int, settled: int, limit: int
) -> tuple[Sequence[Row[Any]], int]:
    """The next such events, each with some columns of its job, and the id to go on from."""
    later = select(events.c.id).where(events.c.id > after).order_by(events.c.id)
    until = min(tx.scalar(later.offset(_EVENTS_AT_A_TIME).limit(1)) or settled, settled)
    began = func.coalesce(jobs.c.intent_at, jobs.c.started_at).label("began_at")
    of_job = *jobs.c["batch", "task", "unit", "price", "awaited", "foreground"], began
    query = select(events, *of_job).outerjoin_from(events, jobs, jobs.c.id == events.c.job)
    query = query.where(events.c.id > after, events.c.id <= until, events.c.kind.in_(kinds))
    found = tx.all(query.order_by(events.c.id).limit(limit))
    return found, found[-1].id if len(found) == limit else until


def failures(tx: Tx, ids: Collection[int]) -> dict[int, Concern]:
    """Of those among these jobs that are still failed, and not dismissed."""
    query = select(*jobs.c["id", "state", "batch", "task", "args", "error", "dismissed"])
    query = query.where(sql.among(jobs.c.id, "ids")).execution_options(yield_per=50)
    found = {}
    with tx.run(query, ids=sql.pack_each(ids)) as rows:
        for job in rows:
            unseen = job.state == State.FAILED and not job.dismissed
            if unseen and (error := job_views.failure(job.error)):
                why = causes.summary(error.message)
                cause = error.cause, error.phase, causes.pattern(why, json.loads(job.args))
                digest = hashlib.sha256(json.dumps(cause).encode()).hexdigest()[:12]
                own = Concern(Kind.FAILURES, job.task, f"{job.batch or ''} {digest}", why)
                found[job.id] = replace(own, batch=job.batch, task=job.task, ids=(job.id,))
    return found


def batches_behind(tx: Tx, ids: Collection[int]) -> set[str]:
    """Those with jobs that wait, by any path, for one of these."""
    link, found, seen = schema.dependencies.c, set(), set(ids)
    query = select(jobs.c.id, jobs.c.batch).where(
        sql.among(link.upstream, "ids"), jobs.c.id == link.job, jobs.c.finished_at.is_(None)
    )
    while ids:
        rows = tx.all(query, ids=sql.pack_each(ids))
        found |= {row.batch for row in rows if row.batch}
        ids = {row.id for row in rows} - seen
        seen |= ids
    return found


def batch_end(tx: Tx, name: str) -> Concern | None:
    """If each of its jobs has ended, or stays as it is until a person retries or resolves one."""
    own = jobs.c.batch == name
    unfinished = own, jobs.c.finished_at.is_(None)
    moving = *unfinished, jobs.c.reason.is_distinct_from(NEEDS_DECISION)
    # The first test ends at the first job of a backlog, and spares the second.
    if tx.first(select(jobs.c.id).where(*moving, func.coalesce(jobs.c.unmet, 0) == 0).limit(1)):
        return None
    times = func.coalesce(jobs.c.finished_at, jobs.c.intent_at, jobs.c.created_at)
    latest = select(func.max(times)).where(own).scalar_subquery()
    query = select(latest, exists().where(*moving, ~dependencies.IS_BLOCKED))
    last, goes_on = tx.first(query, blocked=dependencies.blocked(tx))
    if last is None or goes_on:
        return None
    return Concern(Kind.BATCH_END, name, batch=name, first=last, last=last)


def expiring_questions(tx: Tx) -> Iterator[Concern]:
    """Apart from the others, so that none is hidden by an old one that keeps."""
    held: dict[tuple[str | None, str | None], list[int]] = {}
    for each in questions.listed(tx, expiring=True, limit=_HELD_QUESTIONS):
        if each.secret or each.job is None:
            yield Concern(Kind.SECRET_QUESTION, each.profile, str(each.id), ids=(each.id,))
        else:
            held.setdefault((each.batch, each.task), []).append(each.id)
    for (batch, task), ids in held.items():
        yield _group(Kind.HELD_QUESTIONS, batch, task, len(ids), ids[0], ids[-1], ids[0])


def kept_questions(tx: Tx) -> Iterator[Concern]:
    own = schema.questions.c
    kept = select(jobs.c.batch, jobs.c.task, func.count(), func.min(own.id), func.max(own.id))
    kept = kept.where(own.job == jobs.c.id, own.until.is_(None), own.ending.is_(None), is_open(tx))
    for batch, task, number, first, last in tx.all(kept.group_by(jobs.c.batch, jobs.c.task)):
        yield _group(Kind.QUESTIONS, batch, task, number, first, last, first)


def _group(
    kind: Kind, batch: str | None, task: Any, number: int, first: float, last: float, id: int
) -> Concern:
    own = Concern(kind, task, batch or "", batch=batch, task=task)
    return replace(own, count=number, ids=(id,), first=first, last=last)


def standing(tx: Tx) -> Iterator[Concern]:
    """All but questions, failures and batches' ends. One concern may come more than once."""
    for profile in map(ProfileState._make, tx.all(_IN_TROUBLE)):
        if profile.review is not None:
            hint = gate.in_review(profile.name, profile.review, profile.review_hint).hint
            yield Concern(Kind.REVIEW, profile.name, why=profile.review, hint=hint)
        elif not (profile.paused or profile.account_paused):
            yield from _egress(profile, "")
    for task, state in task_pauses.states(tx).items():
        if state.mode is gate.Mode.PAUSED and state.phase:
            yield Concern(Kind.PAUSED_TASK, task, why=state.cause, ids=tuple(state.failed_jobs))
    where = jobs.c.batch, jobs.c.task
    times = func.min(jobs.c.intent_at), func.max(jobs.c.intent_at)
    undecided = select(*where, func.count(), *times, func.min(jobs.c.id)).where(
        jobs.c.state == State.IN_DOUBT.value, jobs.c.reason == NEEDS_DECISION
    )
    for row in tx.all(undecided.group_by(*where)):
        yield _group(Kind.DECISIONS, *row)
    yield from _unmatched_budgets(tx)
    yield from _of_lanes(tx)
    yield from _of_workers(tx)


def _of_workers(tx: Tx) -> Iterator[Concern]:
    for worker in worker_views.dead(tx):
        if worker.unserved:
            heard = f"It was last heard from at {spell_time(worker.seen_at.timestamp())}"
            why = f"{heard}, and no live worker has its tasks: {', '.join(worker.unserved)}."
            yield Concern(Kind.DEAD_WORKER, worker.name, worker.id, why)
    for each in worker_views.stalled_schedules(tx):
        yield Concern(Kind.SCHEDULE, each.task, why=each.detail)
    known = workers.known_tasks(tx)
    for task in {*worker_views.stranded(tx), *_overslept(tx, known)}:
        if task not in known and not task.startswith(AGENT_TAB):
            yield Concern(Kind.NO_WORKER, task)


def _overslept(tx: Tx, known: Container[str]) -> Iterator[str]:
    """The tasks of jobs whose time has come. Only a worker wakes them, and puts them in a lane."""
    first = select(*jobs.c["state", "reason", "route", "lane"]).where(jobs.c.wake_at <= tx.now)
    rows = set(tx.all(first.order_by(jobs.c.wake_at).limit(_OVERDUE_JOBS)))
    found = [
        queue_scan.OpenLane._make([*row, False, 0])
        for row in rows
        if routes.split_lane(row.lane)[0] not in known
    ]
    if found:
        work = queue_scan.at_the_gate(tx, found, "[]")
        yield from (routes.split_lane(lane.lane)[0] for lane in found if not work.block(lane))


def _egress(profile: ProfileState, region: str) -> Iterator[Concern]:
    if block := gate.check_egress(profile, region):
        kind = Kind.REGION if block.reason is BlockReason.REGION_MISMATCH else Kind.PROXY
        yield Concern(kind, profile.name, why=_of_a_job(block.cause), hint=block.hint)


def _of_a_job(cause: str) -> str:
    return f"a job{cause[2:]}" if cause.startswith("it ") else cause


def _unmatched_budgets(tx: Tx) -> Iterator[Concern]:
    """No lane of such a batch has a head."""
    for owner, unit in tx.all(select(purses.c.owner, purses.c.unit).where(purses.c.unmatched)):
        name = owner.removeprefix(funds.of_batch(""))
        lane = routes.lane("", None, routes.Terms(batch=name, after_batch=name))
        states = batches.states(tx, [lane])
        block = gate.check_batch("", lane, states) if states[name].unfinished else None
        if block and block.batch:
            yield Concern(Kind.BATCH_BUDGET, name, unit, block.cause, block.hint, name)


def _of_lanes(tx: Tx) -> Iterator[Concern]:
    found = [
        queue_scan.OpenLane(State.QUEUED, None, head.route, head.lane, False, 0)
        for head in lanes.all_heads(tx)
    ]
    work, known = queue_scan.at_the_gate(tx, found, "[]"), workers.known_tasks(tx)
    money = work.funds.settled()
    asked = set()
    for lane in found:
        task, region = routes.split_lane(lane.lane)
        if task.startswith(AGENT_TAB):
            continue
        need, on_route = money.need(lane.route, lane.lane), work.profiles.get(lane.route, [])
        if need and (block := money.check_lane(lane.route, lane.lane)):
            kind, name = Kind.BATCH_BUDGET if block.batch else Kind.AGENT_BUDGET, block.agent or ""
            why = block.common_cause
            yield Concern(kind, block.batch or name, need.unit, why, block.hint, block.batch)
            continue
        # One lane stands for all that differ only in their batch.
        if (same := (lane.route, task, region, need)) in asked:
            continue
        asked.add(same)
        unpaid = money.on(lane.route, lane.lane, tx.now)
        shut = gate.check_any(lane.route, lane.lane, on_route, tx.now, unpaid)
        if shut is None and task not in known:
            yield Concern(Kind.NO_WORKER, task)
        elif shut and shut.reason is BlockReason.NO_PROFILE:
            name = routes.split_route(lane.route)[1]
            yield Concern(Kind.NO_PROFILE, name, why=shut.cause, hint=shut.hint)
        elif shut and shut.reason is BlockReason.REGION_MISMATCH:
            yield from _egress(on_route[0], region)
        for profile in on_route:
            if gate.check(profile, region, tx.now):
                continue
            if block := unpaid(profile):
                yield _cannot_pay(profile, block, task, need)
            elif profile.trouble and profile.setbacks >= gate.SETBACKS_TO_GIVE_UP:
                yield Concern(Kind.NOT_READY, profile.name, why=profile.trouble)


def _cannot_pay(
    profile: ProfileState, block: gate.Block, task: str, need: funds.Need | None
) -> Concern:
    kind = Kind.CREDIT if block.reason is BlockReason.OUT_OF_CREDIT else Kind.ACCOUNT_BUDGET
    dry = (unit for unit, each in funds.dry_units(profile.dry).items() if task in each.tasks)
    unit, price = need[:2] if need else (next(dry), 0)
    why = block.common_cause
    return Concern(kind, profile.account, unit, why, block.hint, task=task, price=price)
