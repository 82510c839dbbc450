"""Says in words what a job is waiting for, and what to do about it."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from leasewright.model import gate, routes
from leasewright.model.records import NEEDS_DECISION, Boundary, Failure, State
from leasewright.model.standing import UNLIMITED, Room, Standing, Traits
from leasewright.model.values import spell_time

_WHERE = {
    Boundary.TASK: "",
    Boundary.CONFIGURATION: " (configuration: nothing was submitted)",
    Boundary.SHARED_WINDOW: " (the shared window: nothing was submitted)",
    Boundary.AFTER_RECEIPT: " (after the receipt: a retry will not submit again)",
}


class Scene(NamedTuple):
    now: float
    profiles: Mapping[str, list[Standing]]
    """By route."""
    rooms: Mapping[str, Room]
    tasks: Mapping[str, Traits]
    """Those that a live worker knows."""


class StoredJob(Protocol):
    id: int
    task: str
    state: str
    reason: str | None
    route: str
    lane: str
    pruned: bool
    cancel_requested: bool
    intent_at: float | None
    receipt: str | None
    run_at: float | None
    wake_at: float | None


def describe(
    job: StoredJob, error: Failure | None, scene: Scene
) -> tuple[State, str | None, str | None]:
    """The state, reason and detail to show."""
    state = State(job.state)
    if state in (State.QUEUED, State.WAITING):
        if block := _block(job, scene):
            return State.BLOCKED, block.reason.value, f"Job {job.id} is blocked: {block}"
        return state, None, f"Job {job.id} is waiting for {_awaited(job, scene)}"
    return state, job.reason, _detail(job, state, error, scene)


def _block(job: StoredJob, scene: Scene) -> gate.Block | None:
    return gate.check_any(job.route, job.lane, scene.profiles.get(job.route, []), scene.now)


def _detail(job: StoredJob, state: State, error: Failure | None, scene: Scene) -> str | None:
    decide = (
        f"Look at the site, then run: leasewright job resolve {job.id} --receipt VALUE "
        "(or --not-submitted)"
    )
    if job.pruned:
        return f"Job {job.id} was pruned. Only its key and its final state remain."
    if state is State.IN_DOUBT:
        doubt = f"Job {job.id} may have been submitted"
        if job.reason == NEEDS_DECISION:
            return f"{doubt}, and only a person can tell. {decide}"
        if block := _block(job, scene):
            return f"{doubt}. Its recovery is blocked: {block}"
        return f"{doubt}. Its recovery is waiting for {_awaited(job, scene)}"
    if state is State.FAILED and error:
        summary = error.message.partition("\n")[0]
        return f"Job {job.id} failed in {error.phase}{_WHERE[error.boundary]}: {summary}"
    if state is State.CANCELLED and job.receipt is not None:
        return f"Job {job.id} was cancelled after the site took it. A retry polls for its result."
    if state is State.CANCELLED and job.intent_at is not None:
        return f"Job {job.id} was cancelled, and may have been submitted. {decide}"
    if job.cancel_requested:
        return f"Job {job.id} is being cancelled. A submit that has started finishes first."
    return None


def _awaited(job: StoredJob, scene: Scene) -> str:
    if job.wake_at is not None and job.wake_at > scene.now:
        if job.receipt is not None:
            what = "its next poll"
        elif job.intent_at is not None:
            what = "any request on the wire to land"
        else:
            what = "its start time" if job.run_at == job.wake_at else "its next attempt"
        return f"{what}, at {spell_time(job.wake_at)}."
    traits = scene.tasks.get(job.task)
    region = routes.split_lane(job.lane)[1]
    fitting = [p for p in scene.profiles[job.route] if not gate.check(p, region, scene.now)]
    obstacles = [_obstacle(job, profile, traits, scene) for profile in fitting]
    if all(obstacles):
        return str(obstacles[0])
    if traits is None:
        return f"a worker that knows the task {job.task}. Start one with: leasewright worker FILE"
    return "a worker with a free place."


def _obstacle(job: StoredJob, profile: Standing, traits: Traits | None, scene: Scene) -> str | None:
    account = f"account {profile.account}"
    room = scene.rooms.get(profile.account, UNLIMITED)
    if profile.trouble:
        return f"the browser of profile {profile.name}. {profile.trouble}"
    if job.intent_at is None:
        if room.flows <= 0 and (traits is None or traits.flow):
            return f"room in {account}, which is at its max_pending of {profile.max_pending}."
        if room.paced <= 0 and (traits is None or traits.paced):
            until = f" until {spell_time(room.paced_at)}" if room.paced_at else ""
            return f"the pace of {account}, whose rate limit or gap allows no start{until}."
    if traits and profile.leased(scene.now):
        return f"its turn on {account}, which {profile.holder_name} holds."
    return None
