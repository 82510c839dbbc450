"""The readiness gate. `blocked` is never stored: it is derived from profile, batch and task."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from leasewright.model import routes
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import BlockReason, Phase
from leasewright.model.values import spell_time

_HEALTHY_RECHECK = 60.0
_FIRST_RECHECK = 2.0
# About a quarter of a minute. A profile that has backed off so often cannot run its jobs.
SETBACKS_TO_GIVE_UP = 4


class Block(NamedTuple):
    reason: BlockReason
    cause: str
    hint: str
    batch: str | None = None
    account: str | None = None
    """This or `batch` is the one that cannot pay."""
    of_job: str = ""
    """The end of `cause`, if that differs between jobs that the same thing holds back."""
    agent: str | None = None
    """Words for the agent whose budget does not allow it."""

    @property
    def common_cause(self) -> str:
        return (
            self.cause.replace(self.of_job, ", which is too little") if self.of_job else self.cause
        )

    def __str__(self) -> str:
        return f"{self.cause}. {self.hint}"


Unpaid = Callable[[ProfileState], Block | None]
"""Why a profile's account cannot pay for a lane's jobs. See `Funds.on`."""


def free(_: ProfileState) -> None:
    return None


def check(profile: ProfileState, region: str, now: float, submitted: bool = False) -> Block | None:
    """Why a job that needs `region` (lower case, or empty) may not run on this profile now."""
    name = profile.name
    if region and not may_be_in(profile, region):
        # First, since the end of a pause or a review would not help this job.
        return check_egress(profile, region)
    if profile.account_paused:
        return Block(
            BlockReason.PAUSED,
            f"account {profile.account} is paused",
            f"Resume it with: leasewright account resume {profile.account}",
        )
    if profile.paused:
        return Block(
            BlockReason.PAUSED,
            f"profile {name} is paused",
            f"Resume it with: leasewright profile resume {name}",
        )
    if profile.review is not None:
        return in_review(name, profile.review, profile.review_hint)
    if profile.question is not None and profile.leased(now):
        return needs_answer(f"profile {name}", profile.question)
    if block := check_egress(profile, region):
        return block
    if (until := profile.silent_until if submitted else profile.cooldown_until) > now:
        return Block(
            BlockReason.COOLDOWN,
            f"account {profile.account} rests until {spell_time(until)}",
            f"End the rest early with: leasewright account resume {profile.account}",
        )
    return None


def needs_answer(who: str, question: int) -> Block:
    return Block(
        BlockReason.NEEDS_ANSWER,
        f"{who} waits for the answer to question {question}",
        f"Give it with: leasewright question answer {question}",
    )


def in_review(name: str, why: str, hint: str) -> Block:
    # A review with a hint of its own is not mended by a sign-in alone.
    sign_in = f"{hint}. Then, if need be, sign in" if hint else "Sign in"
    return Block(
        BlockReason.NEEDS_REVIEW,
        f"profile {name} needs review: {why.rstrip('.')}",
        f"{sign_in} with: leasewright profile login {name}, "
        f"or clear it with: leasewright profile approve {name}",
    )


def check_egress(profile: ProfileState, region: str) -> Block | None:
    name = profile.name
    if cause := _region_mismatch(profile, region):
        return Block(
            BlockReason.REGION_MISMATCH,
            cause,
            f"Change it with: leasewright profile set {name} --proxy URL "
            f"--region {region.upper() or profile.region}",
        )
    if profile.route_error is not None:
        return Block(
            BlockReason.PROXY_UNREACHABLE,
            f"profile {name} cannot reach the network: {profile.route_error.rstrip('.')}. "
            "Workers keep checking",
            f"To change it: leasewright profile set {name} --proxy URL",
        )
    return None


def _region_mismatch(profile: ProfileState, needed: str) -> str | None:
    declared, seen = profile.region, profile.seen_region
    if declared and seen and declared.casefold() != seen.casefold():
        return f"profile {profile.name} is set to region {declared}, and its exit is in {seen}"
    actual = seen or declared
    if not needed or (actual or "").casefold() == needed:
        return None
    if actual is None and profile.region_url:
        return None  # Not known yet. The holder asks the URL before it claims anything.
    where = f"is in {actual}" if actual else "has no region"
    return f"it needs region {needed.upper()}, and profile {profile.name} {where}"


def may_be_in(profile: ProfileState, region: str) -> bool:
    """Whether it could ever take a job that needs `region`. A wrong exit is a fault that passes."""
    return _region_mismatch(unchecked(profile) if profile.region else profile, region) is None


def check_any(
    route: str, lane: str, profiles: Sequence[ProfileState], now: float, unpaid: Unpaid = free
) -> Block | None:
    """Why none of the profiles on a route can take a lane's jobs, or None if one can."""
    if not profiles:
        kind, name = routes.split_route(route)
        if kind in (routes.TAG, routes.ACCOUNT):
            cause, options = f"no profile has the {kind} {name}", f"NAME --{kind} {name}"
        else:
            cause, options = f"profile {name} was removed", name
        return Block(
            BlockReason.NO_PROFILE, cause, f"Add one with: leasewright profile add {options}"
        )
    region = routes.split_lane(lane)[1]
    blocks = []
    for profile in profiles:
        block = check(profile, region, now, routes.is_submitted(route)) or unpaid(profile)
        if block is None:
            return None
        blocks.append((_region_mismatch(profile, region) is not None, profile.name, block))
    # A profile in the right region is the one worth mending. By name, so that every page agrees.
    return min(blocks)[-1]


def keeper(
    route: str, lane: str, profiles: Iterable[ProfileState], now: float, unpaid: Unpaid = free
) -> ProfileState | None:
    """The profile on which a lane's jobs have begun, for as long as it can run them.

    They may have left a draft or a lock of the site's there, which another account would meet.
    """
    name = routes.terms_of(lane).begun_on
    found = next((each for each in profiles if each.name == name), None) if name else None
    if found is None or route not in found.routes:
        return None
    gave_up = found.trouble and found.setbacks >= SETBACKS_TO_GIVE_UP
    refused = found.busy_until > now or unpaid(found)
    return None if gave_up or refused or check(found, routes.split_lane(lane)[1], now) else found


def takers(
    route: str, lane: str, profiles: Sequence[ProfileState], now: float, unpaid: Unpaid
) -> Sequence[ProfileState]:
    """Of the profiles on a route, those that a lane's jobs may go to."""
    return [found] if (found := keeper(route, lane, profiles, now, unpaid)) else profiles


class Mode(StrEnum):
    """Of a batch or a task."""

    OPEN = "open"
    TRIAL = "trial"
    PAUSED = "paused"


class BatchState(NamedTuple):
    mode: str
    unfinished: bool
    """Worked out only for a batch that a lane waits for."""
    unmatched_unit: str | None = None
    """It has a budget in this unit, and no task has a cost in it."""


def check_batch(route: str, lane: str, batches: Mapping[str, BatchState]) -> Block | None:
    """Why its batch keeps a lane's jobs from starting. Those that are submitted go on."""
    name, trial, *_ = routes.terms_of(lane)
    if not name or routes.is_submitted(route):
        return None
    mode, _, unit = batches[name]
    if mode == Mode.OPEN or (mode == Mode.TRIAL and trial):
        return _unmatched(name, unit) if unit else None
    why = "is paused" if mode == Mode.PAUSED else "runs only the rows of its trial"
    hint = f"Let the rest run with: leasewright batch resume {name}"
    return Block(BlockReason.BATCH_PAUSED, f"batch {name} {why}", hint)


def _unmatched(name: str, unit: str) -> Block:
    return Block(
        BlockReason.OVER_BUDGET,
        f"batch {name} has a budget in {unit}, which cannot be kept: no task has a cost in {unit}",
        "Give the flow a cost and start its worker again, "
        f"or lift the budget with: leasewright batch set {name} --clear budget",
        batch=name,
    )


def awaited_batch(route: str, lane: str, batches: Mapping[str, BatchState]) -> str | None:
    """The batch whose unfinished jobs a lane's jobs wait for."""
    name = routes.terms_of(lane).after_batch
    return name if name and not routes.is_submitted(route) and batches[name].unfinished else None


class TaskState(NamedTuple):
    """Of a task that is paused or on trial."""

    mode: Mode
    cause: str
    failed_jobs: list[int]
    submitted_first: bool
    """What broke comes after `submit`, so a job that is already paid for can try the mend."""
    trial_job: int | None
    trying: bool
    """That job is running."""
    phase: str | None = None
    """The one that broke, unless a person paused it."""


def holds_submitted(broken: str | None) -> bool:
    """Whether a pause stops jobs that are paid for, whose results may expire meanwhile."""
    return broken in (None, Phase.COLLECT)


def task_state(lane: str, tasks: Mapping[str, TaskState]) -> TaskState | None:
    return tasks.get(routes.split_lane(lane)[0]) if tasks else None


def check_task(route: str, lane: str, tasks: Mapping[str, TaskState]) -> Block | None:
    state = task_state(lane, tasks)
    if state is None or state.mode is not Mode.PAUSED:
        return None
    if routes.is_submitted(route) and not holds_submitted(state.phase):
        return None
    name = routes.split_lane(lane)[0]
    look = f"See leasewright job show {state.failed_jobs[0]}. " if state.failed_jobs else ""
    return Block(
        BlockReason.TASK_PAUSED,
        f"task {name} is paused: {state.cause.rstrip('.')}",
        f"{look}Resume it with: leasewright task resume {name}",
    )


def on_trial(route: str, lane: str, tasks: Mapping[str, TaskState]) -> TaskState | None:
    """The task's state, if a lane's jobs wait for its trial or take turns at it."""
    state = task_state(lane, tasks)
    if state is None or state.mode is not Mode.TRIAL:
        return None
    return state if state.submitted_first or not routes.is_submitted(route) else None


def task_admits(route: str, lane: str, tasks: Mapping[str, TaskState]) -> bool:
    if trial := on_trial(route, lane, tasks):
        return not trial.trying and trial.submitted_first == routes.is_submitted(route)
    return check_task(route, lane, tasks) is None


def by_route(profiles: Iterable[ProfileState]) -> dict[str, list[ProfileState]]:
    served: dict[str, list[ProfileState]] = {}
    for profile in profiles:
        for route in profile.routes:
            served.setdefault(route, []).append(profile)
    return served


def egress_check_at(profile: ProfileState) -> float | None:
    """When the proxy and exit region are next due a check. A bad one backs off from 2 s."""
    if not (profile.proxy or profile.region_url):
        return None
    if profile.route_error is None and not _region_mismatch(profile, ""):
        return profile.route_checked_at + _HEALTHY_RECHECK
    bad_for = profile.route_checked_at - profile.route_changed_at
    return profile.route_checked_at + min(max(bad_for / 2, _FIRST_RECHECK), _HEALTHY_RECHECK)


def unchecked(profile: ProfileState) -> ProfileState:
    """The profile as the gate sees it if the last check of its route is set aside."""
    return profile._replace(seen_region=None, route_error=None)


def worth_leasing(
    profile: ProfileState, region: str, now: float, started_at: float, submitted: bool = False
) -> bool:
    """Whether the gate is open, or might be after a check of the route that is now due.

    A process that started after the last check does not take its word.
    """
    check_at = egress_check_at(profile)
    if check_at is not None and (check_at <= now or profile.route_checked_at < started_at):
        profile = unchecked(profile)
    return check(profile, region, now, submitted) is None
