"""What needs a person, read in one transaction."""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from sqlalchemy import select

from leasewright.model import gate, routes
from leasewright.model.questions import QuestionRecord
from leasewright.model.records import (
    NEEDS_DECISION,
    BlockReason,
    JobRecord,
    ProfileRecord,
    State,
    TaskRecord,
)
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import events, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import workers
from leasewright.store.profiles import backlogs
from leasewright.store.views import job_views, overview, questions, queue_scan, tally

SHOWN = 10
FAILED_DAYS = 7
MOST_COUNTED = 100

_EXAMPLES = 3
_UNPAID = (BlockReason.OVER_BUDGET, BlockReason.OUT_OF_CREDIT)
_LAST_REST = (
    select(events.c.data)
    .where(events.c.job == jobs.c.id, events.c.kind.in_(["waiting", "resolved", "retried"]))
    .order_by(events.c.id.desc())
    .limit(1)
    .scalar_subquery()
)
# A job keeps its latest failure until it succeeds. Only its last poll's event tells how that went.
_FAILING_POLLS = select(jobs.c.id).where(
    jobs.c.state.in_([State.WAITING.value, State.RUNNING.value]),
    jobs.c.receipt.is_not(None) & jobs.c.error.is_not(None),
    _LAST_REST.contains('"cause"'),
)


class Cause(NamedTuple):
    words: str
    profile: str
    """The one to mend, or else the route that has none."""
    account: str | None
    """Set when it is the account that must be resumed, or that cannot pay."""
    batch: str | None = None
    """Set when it is the batch."""
    task: str | None = None


class Blocked(NamedTuple):
    reason: BlockReason
    jobs: int
    causes: list[tuple[Cause, int]]
    """The few that block most jobs."""
    more_causes: int


class Attention(NamedTuple):
    profiles: int
    in_review: list[ProfileRecord]
    in_review_count: int
    in_doubt: list[JobRecord]
    in_doubt_count: int
    blocked: list[Blocked]
    unserved: list[tuple[str, int]]
    """Tasks that have jobs to run, and no live worker."""
    open_jobs: Counter[State]
    failed: list[JobRecord]
    failed_count: int
    """Of the last `FAILED_DAYS`, and at most `MOST_COUNTED`."""
    failing_polls: list[JobRecord]
    troubled: list[ProfileRecord]
    """Those that are backing off."""
    paused_tasks: list[tuple[TaskRecord, list[JobRecord]]]
    """Each with the first of the jobs whose failures paused it."""
    cannot_pay: list[tuple[BlockReason, Cause]]
    """The accounts that leave waiting jobs to others, and that `blocked` does not name."""
    expiring: list[tuple[QuestionRecord, int]]
    """The questions for which code waits in place, each with how many jobs it holds up."""
    questions: list[questions.Group]
    """The other open questions. `blocked` has no job that waits for one of either kind."""

    @property
    def more_failed(self) -> bool:
        return self.failed_count == MOST_COUNTED

    @property
    def all_clear(self) -> bool:
        jobs = self.in_doubt or self.blocked or self.unserved or self.failed or self.failing_polls
        others = self.in_review or self.troubled or self.paused_tasks or self.cannot_pay
        return not (jobs or others or self.expiring or self.questions)


def read(tx: Tx) -> Attention:
    open_work = tally.of_store(tx)
    known = workers.known_tasks(tx)
    open_jobs: Counter[State] = Counter()
    unserved: Counter[str] = Counter()
    causes: dict[BlockReason, Counter[Cause]] = {}
    expiring = most_urgent(tx)
    # A job that has been claimed waits for the hook too.
    running = backlogs.running(tx) if expiring else Counter()
    held_up = {each.profile: running[each.profile] for each in expiring if not each.job}
    for lane in open_work.lanes:
        block = open_work.block(lane)
        open_jobs[State.BLOCKED if block else State(lane.state)] += lane.jobs
        task = routes.split_lane(lane.lane)[0]
        if lane.reason == BlockReason.NEEDS_ANSWER:
            continue
        if block:
            cause = _cause(open_work, lane, block)
            if block.reason is BlockReason.NEEDS_ANSWER and cause.profile in held_up:
                held_up[cause.profile] += lane.jobs
            else:
                causes.setdefault(block.reason, Counter())[cause] += lane.jobs
        elif task not in known and lane.state != State.RUNNING and lane.reason is None:
            unserved[task] += lane.jobs
    doubts = [lane for lane in open_work.lanes if lane.state == State.IN_DOUBT]
    stuck = [lane for lane in doubts if _needs_person(open_work, lane, known)]
    failed = job_views.failed_since(tx, tx.now - FAILED_DAYS * 86_400, MOST_COUNTED)
    polls = tx.run(_FAILING_POLLS.where(scope.jobs(tx)).limit(SHOWN)).scalars().all()
    in_trouble = overview.profile_page(tx, show="trouble", limit=MOST_COUNTED)
    return Attention(
        profiles=overview.count_profiles(tx),
        in_review=overview.profile_page(tx, show="review", limit=SHOWN),
        in_review_count=overview.count_profiles(tx, "review"),
        in_doubt=_first_of(tx, stuck),
        in_doubt_count=sum(lane.jobs for lane in stuck),
        failed=job_views.get(tx, failed[: SHOWN // 2]),
        failed_count=len(failed),
        failing_polls=job_views.get(tx, polls),
        troubled=[each for each in in_trouble if each.reason is BlockReason.BACKING_OFF][:SHOWN],
        paused_tasks=[
            (task, job_views.listed(tx, job_views.Filter(ids=task.failed_jobs), _EXAMPLES))
            for task in (workers.described_tasks(tx) if open_work.pauses else ())
            if task.paused
        ][:SHOWN],
        blocked=[
            Blocked(reason, found.total(), found.most_common(SHOWN), max(len(found) - SHOWN, 0))
            for reason in BlockReason
            if (found := causes.get(reason))
        ],
        unserved=unserved.most_common(SHOWN),
        open_jobs=open_jobs,
        cannot_pay=_cannot_pay(
            open_work, {cause.account for reason in _UNPAID for cause in causes.get(reason, ())}
        ),
        expiring=[(each, 0 if each.job else held_up[each.profile]) for each in expiring],
        questions=questions.groups(tx, besides=[each.id for each in expiring]),
    )


def most_urgent(tx: Tx) -> list[QuestionRecord]:
    """Of the questions that expire. A profile's come first, since all its jobs wait for them."""
    found = questions.listed(tx, expiring=True, limit=MOST_COUNTED)
    return sorted(found, key=lambda each: not each.secret)[:SHOWN]


def unpaid_in(tx: Tx, batch: str) -> list[tuple[Cause, int]]:
    """What keeps a batch's jobs from being paid for, with how many it holds back."""
    work = tally.of_store(tx)
    found: Counter[Cause] = Counter()
    for lane in (each for each in work.lanes if routes.terms_of(each.lane).batch == batch):
        if (block := work.block(lane)) and block.reason in _UNPAID:
            found[_cause(work, lane, block)] += lane.jobs
    return found.most_common(SHOWN)


def _cannot_pay(
    work: queue_scan.OpenWork, named: set[str | None]
) -> list[tuple[BlockReason, Cause]]:
    # One lane stands for all that cost the same, however many batches they are in.
    kinds = {
        (lane.route, routes.split_lane(lane.lane)[0], work.funds.need(lane.route, lane.lane)): lane
        for lane in work.lanes
        if lane.state == State.QUEUED and not lane.postponed
    }
    seen, found = named | work.funds.withheld, []
    for lane in kinds.values():
        unpaid = work.funds.on(lane.route, lane.lane, work.now)
        for profile in work.profiles.get(lane.route, ()):
            if profile.account not in seen and (block := unpaid(profile)):
                seen.add(profile.account)
                found.append((block.reason, _cause(work, lane, block)))
    return found[:SHOWN]


def _needs_person(
    open_work: queue_scan.OpenWork, lane: queue_scan.OpenLane, known: Container[str]
) -> bool:
    """Whether no `recover` is going to look at these jobs in doubt as things stand."""
    if lane.reason == BlockReason.NEEDS_ANSWER:
        return False  # Its question is what the person is shown.
    blocked = open_work.block(lane._replace(state=State.WAITING))
    return bool(
        lane.reason == NEEDS_DECISION or blocked or routes.split_lane(lane.lane)[0] not in known
    )


def _first_of(tx: Tx, doubts: list[queue_scan.OpenLane]) -> list[JobRecord]:
    if not doubts:
        return []
    theirs = sql.within(
        queue_scan.PLACE, {f"{lane.route} {lane.lane} {lane.reason or ''}" for lane in doubts}
    )
    query = select(jobs.c.id).where(jobs.c.state == State.IN_DOUBT.value, theirs, scope.jobs(tx))
    return job_views.get(tx, tx.run(query.order_by(jobs.c.id).limit(SHOWN)).scalars().all())


def _cause(open_work: queue_scan.OpenWork, lane: queue_scan.OpenLane, block: gate.Block) -> Cause:
    words = block.common_cause
    if block.reason is BlockReason.UPSTREAM_FAILED:
        return Cause(words, "", None)
    if block.batch or block.account:
        account = None if block.account in open_work.funds.withheld else block.account
        return Cause(words, "", account, block.batch)
    if block.reason is BlockReason.BATCH_PAUSED:
        return Cause(words, "", None, routes.terms_of(lane.lane).batch)
    task, region = routes.split_lane(lane.lane)
    if block.reason is BlockReason.TASK_PAUSED:
        return Cause(words, "", None, task=task)
    for profile in open_work.profiles.get(lane.route, []):
        if gate.check(profile, region, open_work.now, routes.is_submitted(lane.route)) == block:
            whole_account = profile.account_paused or block.reason is BlockReason.COOLDOWN
            return Cause(words, profile.name, profile.account if whole_account else None)
    return Cause(words, lane.route, None)
