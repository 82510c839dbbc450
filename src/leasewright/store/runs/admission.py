"""Whether a job may start on a profile, or go on to submit there.

`obstacle` decides, for a worker's claim, for `run`, for an intent and for the probe. A new reason
to hold work back goes in one of its parts, which a scan also asks before it knows a holder.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from leasewright.model import gate, routes
from leasewright.model.funds import NO_FUNDS, Funds
from leasewright.model.profile_state import UNLIMITED, AccountQuota, ProfileState, TaskFlags
from leasewright.model.values import spell_time

_ASK_AGAIN_IN = 1.0


class Obstacle(NamedTuple):
    cause: str
    hint: str = ""
    until: float | None = None
    """When to ask again, if it passes by itself."""
    awaited: str = ""
    """What `job show` says that the job is waiting for."""

    def __str__(self) -> str:
        return f"{self.cause}. {self.hint}".rstrip()


class Situation(NamedTuple):
    now: float
    profile: ProfileState
    revision: int
    """Of the settings that the holder launches its browser with."""
    quota: AccountQuota
    batches: Mapping[str, gate.BatchState]
    pauses: Mapping[str, gate.TaskState]
    funds: Funds = NO_FUNDS


def obstacle(
    at: Situation,
    route: str,
    lane: str,
    flags: TaskFlags,
    *,
    by_hand: bool = False,
    running: int | None = None,
) -> Obstacle | None:
    """Why a job may not start now, or why the job that is `running` may not submit.

    A running job has had its turn, so it waits for nothing: only what forbids it counts. No pause
    of a batch or a task holds back a job that a person runs `by_hand`.
    """
    now, profile = at.now, at.profile
    if shut := gate.check(profile, routes.split_lane(lane)[1], now, routes.is_submitted(route)):
        return Obstacle(shut.cause, shut.hint)
    if found := of_lane(route, lane, at.batches, at.pauses, by_hand=by_hand, running=running):
        return found
    if running is not None:
        return _of_settings(profile, at.revision) or _of_busy(profile, now)
    return (
        of_holder(profile, at.revision, now)
        or of_funds(route, lane, profile, at.funds, now)
        or of_account(route, lane, flags, profile, at.quota, now)
    )


def block(
    route: str,
    lane: str,
    profiles: Sequence[ProfileState],
    batches: Mapping[str, gate.BatchState],
    pauses: Mapping[str, gate.TaskState],
    funds: Funds,
    now: float,
) -> gate.Block | None:
    """Why a lane's jobs are shown as blocked. `profiles` are those on its route."""
    return (
        gate.check_task(route, lane, pauses)
        or gate.check_batch(route, lane, batches)
        or funds.check_lane(route, lane)
        or gate.check_any(route, lane, profiles, now, funds.on(route, lane, now))
    )


def of_lane(
    route: str,
    lane: str,
    batches: Mapping[str, gate.BatchState],
    pauses: Mapping[str, gate.TaskState],
    *,
    by_hand: bool = False,
    running: int | None = None,
) -> Obstacle | None:
    """What holds back a lane's jobs on every profile."""
    if batches and running is None and (name := gate.awaited_batch(route, lane, batches)):
        hint = f"See how far it is with: leasewright batch show {name}"
        return Obstacle(f"it waits for batch {name} to finish", hint)
    if by_hand or not (batches or pauses):
        return None
    if trial := gate.on_trial(route, lane, pauses):
        free = gate.task_admits(route, lane, pauses)
        if not (free if running is None else trial.trial_job == running):
            return Obstacle(f"another job of task {routes.split_lane(lane)[0]} tries first")
    shut = gate.check_task(route, lane, pauses)
    if shut is None and batches:
        shut = gate.check_batch(route, lane, batches)
    return Obstacle(shut.cause, shut.hint) if shut else None


def of_holder(profile: ProfileState, revision: int, now: float) -> Obstacle | None:
    """What keeps a profile's holder from starting any job at all."""
    if found := _of_settings(profile, revision):
        return found
    if profile.retry_at > now:
        trouble = (profile.trouble or "").rstrip(".")
        return Obstacle(f"profile {profile.name} is backing off ({trouble})", "", profile.retry_at)
    if (check_at := gate.egress_check_at(profile)) is not None and check_at <= now:
        return Obstacle(f"the proxy or region of profile {profile.name} is due a check", "", now)
    return None


def of_funds(
    route: str, lane: str, profile: ProfileState, funds: Funds, now: float
) -> Obstacle | None:
    """It spares a job the claim. What decides is `payments`, which asks again under a lock."""
    found = funds.check_lane(route, lane) or funds.on(route, lane, now, hopeful=True)(profile)
    return found and Obstacle(found.cause, found.hint)


def of_account(
    route: str, lane: str, flags: TaskFlags, profile: ProfileState, quota: AccountQuota, now: float
) -> Obstacle | None:
    """The limit that a start would break. A job that is submitted has been counted already."""
    if (quota is UNLIMITED and profile.busy_until <= now) or routes.is_submitted(route):
        return None
    account, task = f"account {profile.account}", routes.split_lane(lane)[0]
    if flags.flow and min(quota.flows, quota.by_task.get(task, 1)) <= 0:
        limit = f"of {profile.max_pending}" if quota.flows <= 0 else f"for task {task}"
        full = f"is at its max_pending {limit}"
        hint = "Let a worker finish those jobs first."
        return Obstacle(f"{account} {full}", hint, awaited=f"room in {account}, which {full}.")
    if flags.flow and (busy := _of_busy(profile, now)):
        return busy
    if quota.paced > 0 or not flags.paced:
        return None
    until = quota.paced_at or now + _ASK_AGAIN_IN
    when = f" until {spell_time(until)}" if quota.paced_at else ""
    awaited = f"the pace of {account}, whose rate limit or gap allows no start{when}."
    return Obstacle(f"the pace of {account} allows no start", "", until, awaited)


def _of_busy(profile: ProfileState, now: float) -> Obstacle | None:
    if (until := profile.busy_until) <= now:
        return None
    account = f"account {profile.account}"
    awaited = f"{account}, whose site is busy, until {spell_time(until)}."
    return Obstacle(f"the site of {account} is busy", "", until, awaited)


def _of_settings(profile: ProfileState, revision: int) -> Obstacle | None:
    if profile.revision == revision:
        return None
    return Obstacle(f"the settings of profile {profile.name} changed", "Try again.")
