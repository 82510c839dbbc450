"""Reads a survey: which profiles have work that this worker could run, and in what order."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from leasewright.model import gate, routes
from leasewright.model.records import NEEDS_DECISION, State
from leasewright.model.standing import UNLIMITED, Room, Standing, Traits
from leasewright.store.survey import Outlook, Survey

# How often a browser may fail to become ready before a draining worker gives up on it.
_SETBACKS_TO_GIVE_UP = 4


@dataclass(slots=True)
class Bid:
    """A profile's case for a turn."""

    profile: Standing
    priority: int
    since: float
    starved: bool = False
    browser: bool = False
    """Some of its work needs a browser."""
    plain: bool = False
    """Some does not."""
    lanes: list[tuple[str, str]] = field(default_factory=list)
    own: bool = False
    """Some of its work is for this profile alone."""

    @property
    def rank(self) -> tuple[bool, int, float]:
        return not self.starved, 0 if self.starved else -self.priority, self.since


@dataclass
class Reading:
    bids: dict[str, Bid] = field(default_factory=dict)
    """By profile, best first."""
    foreign: dict[str, set[str]] = field(default_factory=dict)
    """By account, the due tasks that this worker does not know."""
    times: list[float] = field(default_factory=list)
    """When something that is waiting may become possible."""


def read(
    survey: Survey, tasks: Mapping[str, Traits], started_at: float, patience: float
) -> Reading:
    now, reading = survey.now, Reading()
    served = gate.by_route(survey.profiles.values())
    bids: dict[str, Bid] = {}
    for head in survey.heads:
        task, region = routes.split_lane(head.lane)
        traits = tasks.get(task)
        on_route = served.get(head.route, ())
        for profile in on_route:
            room = survey.rooms.get(profile.account, UNLIMITED)
            if profile.retry_at > now or not gate.worth_leasing(profile, region, now, started_at):
                reading.times += [profile.retry_at, profile.cooldown_until]
            elif traits is None:
                reading.foreign.setdefault(profile.account, set()).add(task)
            elif not _has_room(head.route, traits, room):
                reading.times.append(room.paced_at or 0)
            else:
                since = max(head.due_at, profile.served_at)
                bid = bids.setdefault(profile.name, Bid(profile, head.priority, since))
                bid.priority, bid.since = max(bid.priority, head.priority), min(bid.since, since)
                bid.starved = now - bid.since > patience
                bid.browser |= traits.browser
                bid.plain |= not traits.browser
                bid.own |= len(on_route) == 1
                bid.lanes.append((head.route, head.lane))
    reading.bids = {bid.profile.name: bid for bid in sorted(bids.values(), key=lambda b: b.rank)}
    reading.times = [time for time in reading.times if time > now]
    return reading


def _has_room(route: str, traits: Traits, room: Room) -> bool:
    return routes.is_submitted(route) or room.admits(traits)


def still_to_do(
    outlook: Outlook, tasks: Mapping[str, Traits], started_at: float, troubled: set[str]
) -> tuple[bool, list[Standing]]:
    """Whether a draining worker has anything to wait for, and the profiles that it gave up on.

    `troubled` are the profiles whose browser this worker has itself seen fail.
    """
    given_up: dict[str, Standing] = {}
    for lane in outlook.lanes:
        if lane.state == State.RUNNING:
            return True, []
        task, region = routes.split_lane(lane.lane)
        traits = tasks.get(task)
        if traits is None or lane.postponed or lane.reason == NEEDS_DECISION:
            continue
        for profile in outlook.profiles.get(lane.route, ()):
            # A full account is not waited for as such: the jobs that fill it are, if they can move.
            room = Room(flows=outlook.rooms.get(profile.account, UNLIMITED).flows)
            if _has_room(lane.route, traits, room) and gate.worth_leasing(
                profile, region, outlook.now, started_at
            ):
                if profile.name not in troubled or profile.setbacks < _SETBACKS_TO_GIVE_UP:
                    return True, []
                given_up[profile.name] = profile
    return False, list(given_up.values())
