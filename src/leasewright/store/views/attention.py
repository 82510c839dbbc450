"""What needs a person, read in one transaction."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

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
from leasewright.model.status import AgentBudget, DeadWorker, StalledSchedule, Status
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import UNDISMISSED_FAILURE, accounts, events, jobs, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import workers
from leasewright.store.profiles import backlogs
from leasewright.store.profiles import profiles as profile_store
from leasewright.store.views import (
    job_views,
    money_views,
    overview,
    paused_tasks,
    questions,
    queue_scan,
    tally,
    worker_views,
)

T = TypeVar("T")

SHOWN = 10
FAILED_DAYS = 7
MOST_COUNTED = 1_000
"""Of failed jobs, of failing polls, and of profiles that are backing off."""

_MOST_EXPIRING = 100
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
_FAILED = (
    select(jobs.c.id, jobs.c.finished_at)
    .where(UNDISMISSED_FAILURE, jobs.c.state + "" == State.FAILED.value, ~jobs.c.pruned)
    .order_by(jobs.c.finished_at.desc(), jobs.c.id.desc())
)
# Only its record tells whether a profile is backing off.
_SET_BACK = (
    select(profiles.c.name)
    .join_from(profiles, accounts)
    .where(profiles.c.trouble.is_not(None), profiles.c.review.is_(None))
    .where(profiles.c.route_error.is_(None), ~(profiles.c.paused | accounts.c.paused))
    .order_by(profiles.c.name)
)


@dataclass
class Lists:
    """Cuts each list of the overview to its first few, or else the one named `only` to a page."""

    only: str | None = None
    skip: int = 0
    page: int = 0
    lengths: dict[str, int] = field(default_factory=dict)
    """By name, before the cut."""

    @property
    def most_read(self) -> int:
        """A list of this length may have more."""
        return max(MOST_COUNTED, self.skip + self.page + 1)

    def cut(self, name: str, whole: Sequence[T], first: int | None = None) -> list[T]:
        self.lengths[name] = len(whole)
        if self.only is None:
            return [*whole[: first or SHOWN]]
        return [*whole[self.skip : self.skip + self.page]] if name == self.only else []


class Cause(NamedTuple):
    words: str
    profile: str
    """The one to mend, or else the route that has none."""
    account: str | None
    """Set when it is the account that must be resumed, or that cannot pay."""
    batch: str | None = None
    """Set when it is the batch."""
    task: str | None = None
    agent: bool = False
    """It is an agent's budget, which no page can change."""


class Blocked(NamedTuple):
    reason: BlockReason
    jobs: int
    causes: list[tuple[Cause, int]]
    """Those that block most jobs come first."""


class Attention(NamedTuple):
    needs: dict[str, int]
    """How many things of each kind need a person. The lists below have the first of them."""
    profiles: int
    in_review: list[ProfileRecord]
    in_doubt: list[JobRecord]
    blocked: list[Blocked]
    unserved: list[tuple[str, int]]
    """Tasks that have jobs to run, and no live worker."""
    open_jobs: Counter[State]
    failed: list[JobRecord]
    failed_between: tuple[float, float]
    """Those that are counted failed after the first of these times, and by the second."""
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
    dead_workers: list[DeadWorker]
    """Those with a task that no live worker has."""
    stalled_schedules: list[StalledSchedule]
    agent_budgets: list[AgentBudget]

    @property
    def all_clear(self) -> bool:
        return not any(self.needs.values())


def status(tx: Tx) -> Status:
    return Status(
        needs_person=read(tx).needs,
        workers=workers.listed(tx),
        dead_workers=worker_views.dead(tx),
        stalled_schedules=worker_views.stalled_schedules(tx),
        agent_budgets=money_views.of_agents(tx),
    )


def read(tx: Tx, lists: Lists | None = None) -> Attention:
    lists = lists or Lists()
    open_work = tally.of_store(tx)
    known = workers.known_tasks(tx)
    open_jobs: Counter[State] = Counter()
    unserved = Counter(task for task in worker_views.stranded(tx) if task not in known)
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
    since = tx.now - FAILED_DAYS * 86_400
    lately = _FAILED.where(jobs.c.finished_at > since, scope.jobs(tx))
    failed = tx.all(lately.limit(lists.most_read))
    # Sorted here, or the database may walk every job in the order of their ids.
    polls = sorted(tx.run(_FAILING_POLLS.where(scope.jobs(tx)).limit(lists.most_read)).scalars())
    troubled = _backing_off(tx, lists.most_read)
    tasks = workers.described_tasks(tx) if open_work.pauses else ()
    paused = [task for task in tasks if task.paused]
    named = {cause.account for reason in _UNPAID for cause in causes.get(reason, ())}
    cannot_pay = _cannot_pay(open_work, named)
    groups = questions.groups(tx, besides=[each.id for each in expiring])
    dead = [each for each in worker_views.dead(tx) if each.unserved]
    stalled = worker_views.stalled_schedules(tx)
    # Each of the other lists has a page of its own.
    first = lists.only is None
    return Attention(
        needs={
            "questions": len(expiring) + sum(group.questions for group in groups),
            "dead_workers": len(dead),
            "stalled_schedules": len(stalled),
            "paused_tasks": len(paused),
            "profiles_in_review": overview.count_profiles(tx, "review"),
            "jobs_in_doubt": sum(lane.jobs for lane in stuck),
            "profiles_backing_off": len(troubled),
            "failing_polls": len(polls),
            "failed_jobs": len(failed),
            "blocked_jobs": sum(found.total() for found in causes.values()),
            "accounts_that_cannot_pay": len(cannot_pay),
            "jobs_with_no_worker": unserved.total(),
        },
        profiles=overview.count_profiles(tx),
        in_review=overview.profile_page(tx, show="review", limit=SHOWN) if first else [],
        in_doubt=_first_of(tx, stuck) if first else [],
        failed=job_views.get(tx, [job.id for job in lists.cut("failed", failed, SHOWN // 2)]),
        failed_between=(since, failed[0].finished_at if failed else since),
        failing_polls=job_views.get(tx, lists.cut("failing-polls", polls)),
        troubled=lists.cut("troubled", troubled),
        paused_tasks=paused_tasks.with_examples(tx, lists.cut("paused-tasks", paused)),
        blocked=[
            Blocked(reason, found.total(), shown)
            for reason in BlockReason
            if (found := causes.get(reason))
            and (shown := lists.cut(f"blocked-{reason}", _largest_first(found)))
        ],
        unserved=lists.cut("unserved", _largest_first(unserved)),
        open_jobs=open_jobs,
        cannot_pay=lists.cut("cannot-pay", cannot_pay),
        expiring=[(each, 0 if each.job else held_up[each.profile]) for each in expiring if first],
        questions=groups if first else [],
        dead_workers=lists.cut("dead-workers", dead),
        stalled_schedules=lists.cut("stalled-schedules", stalled),
        agent_budgets=lists.cut("agent-budgets", money_views.of_agents(tx)),
    )


def _largest_first(counts: Counter[T]) -> list[tuple[T, int]]:
    """Ties have an order too, so that each page of a list goes on from the last."""
    return sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))


def _backing_off(tx: Tx, most: int) -> list[ProfileRecord]:
    names = tx.run(_SET_BACK.where(scope.profiles(tx)).limit(most)).scalars().all()
    found = profile_store.listed(tx, names=names) if names else []
    return [each for each in found if each.reason is BlockReason.BACKING_OFF]


def most_urgent(tx: Tx) -> list[QuestionRecord]:
    """Of the questions that expire. A profile's come first, since all its jobs wait for them."""
    found = questions.listed(tx, expiring=True, limit=_MOST_EXPIRING)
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
    return sorted(found, key=lambda each: each[1].account or "")


def _needs_person(
    open_work: queue_scan.OpenWork, lane: queue_scan.OpenLane, known: Container[str]
) -> bool:
    """Whether no `recover` is going to look at these jobs in doubt as things stand."""
    if lane.reason == BlockReason.NEEDS_ANSWER:
        return False  # Its question is what the person is shown.
    blocked = open_work.block_of_recovery(lane)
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
    if block.agent:
        return Cause(words, "", None, agent=True)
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
