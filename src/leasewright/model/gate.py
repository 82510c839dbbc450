"""The readiness gate. `blocked` is never stored: it is derived here, from the profile."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from leasewright.model import routes
from leasewright.model.records import BlockReason
from leasewright.model.standing import Standing
from leasewright.model.values import spell_time

_HEALTHY_RECHECK = 60.0
_FIRST_RECHECK = 2.0


class Block(NamedTuple):
    reason: BlockReason
    cause: str
    mend: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.mend}"


def check(profile: Standing, region: str, now: float) -> Block | None:
    """Why a job that needs `region` (lower case, or empty) may not run on this profile now."""
    name = profile.name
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
        return Block(
            BlockReason.NEEDS_REVIEW,
            f"profile {name} needs review: {profile.review.rstrip('.')}",
            f"Sign in with: leasewright profile login {name}, "
            f"or clear it with: leasewright profile approve {name}",
        )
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
            f"profile {name} cannot reach the network: {profile.route_error.rstrip('.')}",
            f"Workers keep checking. To change it: leasewright profile set {name} --proxy URL",
        )
    if profile.cooldown_until > now:
        return Block(
            BlockReason.COOLDOWN,
            f"account {profile.account} rests until {spell_time(profile.cooldown_until)}",
            f"End the rest early with: leasewright account resume {profile.account}",
        )
    return None


def _region_mismatch(profile: Standing, needed: str) -> str | None:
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


def check_any(route: str, lane: str, profiles: Sequence[Standing], now: float) -> Block | None:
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
        block = check(profile, region, now)
        if block is None:
            return None
        blocks.append((_region_mismatch(profile, region) is not None, block))
    # A profile in the right region is the one worth mending.
    return min(blocks, key=lambda pair: pair[0])[1]


def by_route(profiles: Iterable[Standing]) -> dict[str, list[Standing]]:
    served: dict[str, list[Standing]] = {}
    for profile in profiles:
        for route in profile.routes:
            served.setdefault(route, []).append(profile)
    return served


def route_check_at(profile: Standing) -> float | None:
    """When the proxy and exit region are next due a check. A bad one backs off from 2 s."""
    if not (profile.proxy or profile.region_url):
        return None
    if profile.route_error is None and not _region_mismatch(profile, ""):
        return profile.route_checked_at + _HEALTHY_RECHECK
    bad_for = profile.route_checked_at - profile.route_changed_at
    return profile.route_checked_at + min(max(bad_for / 2, _FIRST_RECHECK), _HEALTHY_RECHECK)


def unchecked(profile: Standing) -> Standing:
    """The profile as the gate sees it if the last check of its route is set aside."""
    return profile._replace(seen_region=None, route_error=None)


def worth_leasing(profile: Standing, region: str, now: float, started_at: float) -> bool:
    """Whether the gate is open, or might be after a check of the route that is now due.

    A process that started after the last check does not take its word.
    """
    check_at = route_check_at(profile)
    if check_at is not None and (check_at <= now or profile.route_checked_at < started_at):
        profile = unchecked(profile)
    return check(profile, region, now) is None
