"""Says in words what a job is waiting for, and what to do about it."""

import json
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from leasewright.model import gate, routes
from leasewright.model.funds import NO_FUNDS, Funds
from leasewright.model.profile_state import UNLIMITED, AccountQuota, ProfileState, TaskFlags
from leasewright.model.records import NEEDS_DECISION, BlockReason, Boundary, Cause, Failure, State
from leasewright.model.values import count, spell_time
from leasewright.store.jobs.dependencies import Awaited
from leasewright.store.runs import admission
from leasewright.store.views import queue_scan

START_A_WORKER = "Start one with: leasewright worker FILE"

_WHERE = {
    Boundary.TASK: "",
    Boundary.CONFIGURATION: " (configuration: nothing was submitted)",
    Boundary.SHARED_WINDOW: " (the shared window: nothing was submitted)",
    Boundary.AFTER_RECEIPT: " (after the receipt: a retry will not submit again)",
}


_ENDED_BY_THE_SITE = (Cause.NO_RESULT, Cause.GAVE_UP)
_ANY_TASK = TaskFlags(flow=True, paced=True, browser=True)


class JobSituation(NamedTuple):
    now: float
    profiles: Mapping[str, list[ProfileState]]
    """By route."""
    quotas: Mapping[str, AccountQuota]
    tasks: Mapping[str, TaskFlags]
    """Those that a live worker knows."""
    batches: Mapping[str, gate.BatchState]
    awaited: Mapping[int, Awaited]
    """For each job with upstream jobs that have yet to succeed."""
    pauses: Mapping[str, gate.TaskState]
    funds: Funds = NO_FUNDS
    questions: Mapping[int, int] = {}
    """By job, its open question."""
    hooks_asking: Mapping[str, int] = {}
    """The same by profile."""


class StoredJob(Protocol):
    id: int
    task: str
    state: str
    reason: str | None
    route: str
    lane: str
    profile: str | None
    pruned: bool
    restored: bool
    edit_lost: bool
    cancel_requested: bool
    intent_at: float | None
    receipt: str | None
    run_at: float | None
    wake_at: float | None
    warnings: str | None
    replaced_by: int | None


class Detail(NamedTuple):
    message: str | None
    hint: str | None = None


def describe(
    job: StoredJob, error: Failure | None, scene: JobSituation
) -> tuple[State, str | None, Detail]:
    """The state, reason and detail to show."""
    state = State(job.state)
    if state in (State.QUEUED, State.WAITING):
        if block := _block(job, scene):
            return (
                State.BLOCKED,
                block.reason.value,
                Detail(f"Job {job.id} is blocked: {block.cause}.", block.hint),
            )
        last = f" Its last try failed in {error.phase}: {error.summary}" if error else ""
        waiting, hint = _waiting(job, scene)
        hint = hint or (error.hint if error else None)
        return state, None, Detail(f"Job {job.id} is {waiting}{last}", hint)
    return state, job.reason, _detail(job, state, error, scene)


def _block(job: StoredJob, scene: JobSituation) -> gate.Block | None:
    if (awaited := scene.awaited.get(job.id)) and awaited.failed:
        id, state = awaited.failed
        return gate.Block(
            BlockReason.UPSTREAM_FAILED,
            f"it needs job {id}, which {'failed' if state == State.FAILED else 'was cancelled'}",
            f"Run that again with: leasewright job retry {id}",
        )
    if job.reason == BlockReason.NEEDS_ANSWER:
        # On PostgreSQL the answer may have come since the job was read.
        id = scene.questions.get(job.id, 0)
        return gate.needs_answer("it", id) if id else queue_scan.HAS_ASKED
    on_route = scene.profiles.get(job.route, [])
    return admission.block(
        job.route, job.lane, on_route, scene.batches, scene.pauses, scene.funds, scene.now
    )


def _detail(job: StoredJob, state: State, error: Failure | None, scene: JobSituation) -> Detail:
    decide = (
        f"Look at the site, then run: leasewright job resolve {job.id} --receipt VALUE "
        "(or --not-submitted)"
    )
    if job.pruned:
        return Detail(f"Job {job.id} was pruned. Only its key and its final state remain.")
    if job.replaced_by is not None:
        return Detail(
            f"Job {job.id} was replaced by job {job.replaced_by}, and will not run again."
        )
    if state is State.IN_DOUBT:
        doubt = f"Job {job.id} may have been submitted"
        if job.restored:
            doubt += " before the store was restored"
        if job.edit_lost and error:
            lost = f"Job {job.id} was submitted before the store was restored. {error.message}"
            return Detail(lost, error.hint)
        if job.reason == NEEDS_DECISION:
            failed = f" It failed in {error.phase}: {error.summary.rstrip('.')}." if error else ""
            return Detail(f"{doubt}, and only a person can tell.{failed}", decide)
        if block := _block(job, scene):
            return Detail(f"{doubt}. Its recovery is blocked: {block.cause}.", block.hint)
        waiting, hint = _waiting(job, scene)
        return Detail(f"{doubt}. Its recovery is {waiting}", hint)
    if state is State.FAILED and error and error.cause is Cause.REFUSED:
        retry = f"Run it, and not its parent, with: leasewright job retry {job.id}"
        return Detail(f"Job {job.id} has not run. {error.message}", retry)
    if state is State.FAILED and error:
        where = f"{error.phase}{_WHERE[error.boundary]}"
        ended = job.receipt is not None and error.cause in _ENDED_BY_THE_SITE
        again = f"To pay for it again: leasewright job retry {job.id} --resubmit" if ended else None
        return Detail(f"Job {job.id} failed in {where}: {error.summary}", error.hint or again)
    if state is State.CANCELLED and job.receipt is not None:
        return Detail(
            f"Job {job.id} was cancelled after the site took it. A retry polls for its result."
        )
    if state is State.CANCELLED and job.intent_at is not None:
        return Detail(f"Job {job.id} was cancelled, and may have been submitted.", decide)
    if job.cancel_requested:
        return Detail(f"Job {job.id} is being cancelled. A submit that has started finishes first.")
    if question := scene.questions.get(job.id):
        block = gate.needs_answer(f"Job {job.id}", question)
        return Detail(f"{block.cause}.", block.hint)
    if state is State.RUNNING and (question := scene.hooks_asking.get(job.profile or "")):
        block = gate.needs_answer(f"Its profile, {job.profile},", question)
        return Detail(f"{block.cause}.", block.hint)
    if state is State.SUCCEEDED and job.warnings:
        first, *more = json.loads(job.warnings)
        return Detail(f"Job {job.id} succeeded, with {count(len(more) + 1, 'warning')}. {first}")
    return Detail(None)


def _waiting(job: StoredJob, scene: JobSituation) -> Detail:
    if found := _awaited(job, scene):
        return Detail(f"waiting for {found.message}", found.hint)
    flags = scene.tasks.get(job.task)
    unpaid = scene.funds.on(job.route, job.lane, scene.now)
    fitting = [
        each
        for each in gate.takers(job.route, job.lane, scene.profiles[job.route], scene.now, unpaid)
        if not gate.check_any(job.route, job.lane, [each], scene.now, unpaid)
    ]
    obstacles = [_obstacle(job, profile, flags or _ANY_TASK, scene) for profile in fitting]
    obstacle = obstacles[0] if all(obstacles) else None
    if flags is None:
        # Only a worker can say whether the task is a flow, and whether it is paced.
        also = f" After that it may have to wait for {obstacle}" if obstacle else ""
        return Detail(f"waiting for a worker that knows the task {job.task}.{also}", START_A_WORKER)
    if obstacle:
        return Detail(f"waiting for {obstacle}")
    # How full the workers are is not stored, and so is never given as a cause.
    if not job.route.startswith(routes.TAG) and (first := fitting[0]).leased(scene.now):
        return Detail(f"waiting. Account {first.account} is held by {first.holder_name}.")
    return Detail("waiting.")


def _awaited(job: StoredJob, scene: JobSituation) -> Detail | None:
    """What it waits for on every profile."""
    if upstream := scene.awaited.get(job.id):
        more = upstream.total - len(upstream.jobs)
        names = ", ".join(map(str, upstream.jobs)) + (f" and {more:,} more" if more else "")
        return Detail(f"{'job' if upstream.total == 1 else 'jobs'} {names} to succeed.")
    if batch := gate.awaited_batch(job.route, job.lane, scene.batches):
        see = f"See how far it is with: leasewright batch show {batch}"
        return Detail(f"batch {batch} to finish.", see)
    if job.wake_at is not None and job.wake_at > scene.now:
        if job.receipt is not None:
            what = "its next poll"
        elif job.intent_at is not None:
            what = "any request on the wire to land"
        else:
            what = "its start time" if job.run_at == job.wake_at else "its next attempt"
        return Detail(f"{what}, at {spell_time(job.wake_at)}.")
    if not gate.task_admits(job.route, job.lane, scene.pauses):
        return Detail(
            f"another job of task {job.task} to show that it works again.",
            f"To go on without that: leasewright task resume {job.task} --all",
        )
    return None


def _obstacle(
    job: StoredJob, profile: ProfileState, flags: TaskFlags, scene: JobSituation
) -> str | None:
    if profile.trouble:
        return f"another try, since profile {profile.name} is backing off: {profile.trouble}"
    quota = scene.quotas.get(profile.account, UNLIMITED)
    found = admission.of_account(job.route, job.lane, flags, profile, quota, scene.now)
    return found.awaited if found else None
