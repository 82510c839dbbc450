"""Reads a scan: which profiles have work that this worker could run, and in what order."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from leasewright.model import gate, routes
from leasewright.model.funds import NO_FUNDS, Funds
from leasewright.model.profile_state import UNLIMITED, ProfileState, TaskFlags
from leasewright.model.records import State
from leasewright.store.runs import admission
from leasewright.store.runs.lanes import LaneHead
from leasewright.store.views.queue_scan import OpenWork, QueueScan

# About an hour. A site comes back by itself, and a broken browser or check does not.
_OUTAGES_TO_GIVE_UP = 65


@dataclass(slots=True)
class Candidate:
    """A profile's case for a turn."""

    profile: ProfileState
    priority: int
    since: float
    starved: bool = False
    browser: bool = False
    """Some of its work needs a browser."""
    plain: bool = False
    """Some does not."""
    lanes: list[tuple[str, str]] = field(default_factory=list)
    """The routes with lanes that it has work in, without their batches."""
    own: bool = False
    """Some of its work is for this profile alone."""

    @property
    def rank(self) -> tuple[bool, int, float]:
        return not self.starved, 0 if self.starved else -self.priority, self.since


@dataclass
class Ranking:
    candidates: dict[str, Candidate] = field(default_factory=dict)
    """By profile, best first."""
    foreign: dict[str, set[str]] = field(default_factory=dict)
    """By account, the due tasks that this worker does not know, or does not take."""
    times: list[float] = field(default_factory=list)
    """When something that is waiting may become possible."""
    unpaid: set[tuple[str, str]] = field(default_factory=set)
    """The routes with lanes that no account can pay for."""


def read(
    scan: QueueScan,
    tasks: Mapping[str, TaskFlags],
    started_at: float,
    patience: float,
    awaiting_browser: Container[str],
    takes: Callable[[str, str], bool] | None = None,
) -> Ranking:
    """`awaiting_browser` has the profiles whose polls have turned out to need one."""
    now, reading = scan.now, Ranking()
    served = gate.by_route(scan.profiles.values())
    candidates: dict[str, Candidate] = {}
    for line, (head, *alike) in _by_line(scan, reading).items():
        priority = max(each.priority for each in (head, *alike))
        due_at = min(each.due_at for each in (head, *alike))
        task, region = routes.split_lane(head.lane)
        wanted = takes is None or any(takes(each.route, each.lane) for each in (head, *alike))
        flags = tasks.get(task) if wanted else None
        funds = NO_FUNDS if head.restored else scan.funds
        on_route = _takers(head.route, head.lane, served.get(head.route, ()), funds, now)
        if not on_route and head.route in served:
            reading.unpaid.update((each.route, each.lane) for each in (head, *alike))
        submitted = routes.is_submitted(head.route)
        for profile in on_route:
            quota = scan.quotas.get(profile.account, UNLIMITED)
            worth = gate.worth_leasing(profile, region, now, started_at, submitted)
            if profile.retry_at > now or not worth:
                reading.times += [profile.retry_at, profile.cooldown_until, profile.silent_until]
            elif flags is None:
                reading.foreign.setdefault(profile.account, set()).add(task)
            elif limit := admission.of_account(head.route, head.lane, flags, profile, quota, now):
                reading.times.append(limit.until or 0)
            else:
                since = max(due_at, profile.served_at)
                candidate = candidates.setdefault(profile.name, Candidate(profile, priority, since))
                candidate.priority, candidate.since = (
                    max(candidate.priority, priority),
                    min(candidate.since, since),
                )
                candidate.starved = now - candidate.since > patience
                polls = flags.browserless_poll and submitted
                browser = flags.browser and (not polls or profile.name in awaiting_browser)
                candidate.browser |= browser
                candidate.plain |= not browser
                candidate.own |= len(on_route) == 1
                candidate.lanes.append(line[:2])
    reading.candidates = {
        candidate.profile.name: candidate
        for candidate in sorted(candidates.values(), key=lambda b: b.rank)
    }
    reading.times = [time for time in reading.times if time > now]
    return reading


def _by_line(scan: QueueScan, reading: Ranking) -> dict[tuple[str, str, Any], list[LaneHead]]:
    """The heads that every profile would judge alike. Those over a batch's budget are `unpaid`."""
    found: dict[tuple[str, str, Any], list[LaneHead]] = {}
    for head in scan.heads:
        place, funds = (head.route, head.lane), NO_FUNDS if head.restored else scan.funds
        if funds.check_lane(*place):
            reading.unpaid.add(place)
        else:
            line = head.route, routes.line_of(head.lane), (head.restored, funds.need(*place))
            found.setdefault(line, []).append(head)
    return found


def _takers(
    route: str, lane: str, profiles: Sequence[ProfileState], funds: Funds, now: float
) -> Sequence[ProfileState]:
    """Those that a lane's jobs may go to, and whose accounts may be able to pay."""
    found = gate.takers(route, lane, profiles, now, funds.on(route, lane, now))
    if not funds.purses and not any(each.dry for each in found):
        return found
    able = [each for each in found if not admission.of_funds(route, lane, each, funds, now)]
    poor = [each for each in able if funds.is_poor(route, lane, each, now)]
    region = routes.split_lane(lane)[1]
    if any(each not in poor and not gate.check(each, region, now) for each in able):
        return [each for each in able if each not in poor]
    return able


def still_to_do(
    open_work: OpenWork,
    tasks: Mapping[str, TaskFlags],
    started_at: float,
    troubled: Mapping[str, bool],
) -> tuple[bool, list[ProfileState]]:
    """Whether a draining worker has anything to wait for, and the profiles that it gave up on.

    `troubled` has the profiles that this worker has itself seen fail, and whether by an outage.
    """
    given_up: dict[str, ProfileState] = {}
    for lane in open_work.lanes:
        if lane.state == State.RUNNING:
            return True, []
        task, region = routes.split_lane(lane.lane)
        flags = tasks.get(task)
        if flags is None or lane.postponed or lane.reason is not None:
            continue
        if admission.of_lane(lane.route, lane.lane, open_work.batches, open_work.pauses):
            continue
        on_route = open_work.profiles.get(lane.route, ())
        for profile in _takers(lane.route, lane.lane, on_route, open_work.funds, open_work.now):
            quota = open_work.quotas.get(profile.account, UNLIMITED)
            limit = admission.of_account(
                lane.route, lane.lane, flags, profile, quota, open_work.now
            )
            # A full account is not waited for as such: the jobs that fill it are, if they can move.
            full = limit and limit.until is None
            if not full and gate.worth_leasing(
                profile, region, open_work.now, started_at, routes.is_submitted(lane.route)
            ):
                tries = (
                    _OUTAGES_TO_GIVE_UP if troubled.get(profile.name) else gate.SETBACKS_TO_GIVE_UP
                )
                if profile.name not in troubled or profile.setbacks < tries:
                    return True, []
                given_up[profile.name] = profile
    return False, list(given_up.values())
