"""Rebuilds what the gate and the claim saw at an earlier time, and asks their own rules again.

Whatever the events do not show is taken to have been in order, so a cause is never made up.
"""

import json
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from leasewright.model import gate, routes
from leasewright.model.money import Cost
from leasewright.model.profile_state import UNLIMITED, AccountQuota, ProfileState, TaskFlags
from leasewright.model.records import BlockReason, Event
from leasewright.store.runs import admission
from leasewright.store.views.past import unpaid
from leasewright.store.views.past.hindrances import Hindrances
from leasewright.store.views.past.usage import Usage

Facts = dict[str, Any]

PLACE_WAIT = "max_pending"
LOGIN_QUESTION = "login_question"
QUESTION_ENDS = ("question_answered", "question_withdrawn", "question_timed_out")

_UNKNOWN = "?"
_LIMITS = ("max_pending", "max_pending_by_task", "rate_count", "rate_period", "gap")
_NO_REST: Facts = {"cooldown_until": 0, "silent_until": 0, "busy_until": 0}
_NO_TROUBLE: Facts = {"trouble": None, "setbacks": 0, "retry_at": 0}
# Its hooks' questions count, since it is leased, and its egress is never due a check.
_IN_ORDER: Facts = {
    **dict.fromkeys(ProfileState._fields),
    **ProfileState._field_defaults,
    **_NO_REST,
    **_NO_TROUBLE,
    "holder": _UNKNOWN,
    "expires_at": math.inf,
    "route_checked_at": math.inf,
    "route_changed_at": 0,
}


class Need(NamedTuple):
    """All that the rules ask of a job."""

    route: str
    lane: str
    flags: TaskFlags
    cost: Cost | None
    by_hand: bool


class _Steps:
    """Facts that change now and then."""

    def __init__(self, first: Facts | None = None) -> None:
        self.times, self.values = [-math.inf], [first or {}]

    def change(self, at: float, facts: Facts) -> None:
        if facts:
            self.times.append(max(at, self.times[-1]))
            self.values.append(self.values[-1] | facts)

    def at(self, time: float) -> Facts:
        return self.values[bisect_right(self.times, time) - 1]

    def edges(self) -> Iterator[float]:
        yield from self.times
        yield from (each.get(end, 0) for each in self.values for end in (*_NO_REST, "retry_at"))


class Past:
    def __init__(self, stored: Hindrances) -> None:
        self._stored = stored
        self._usage = Usage(stored)
        self._books = unpaid.Books(stored.books, stored.agent_budgets)
        self._accounts: dict[str, _Steps] = defaultdict(_Steps, _first_limits(stored))
        self._batches: dict[str, _Steps] = defaultdict(_Steps)
        self._tasks: dict[str, _Steps] = defaultdict(_Steps)
        first, settings = _settings(stored)
        self._profiles = {name: _Steps(facts) for name, facts in first.items()}
        for event in stored.changes:
            self._follow(event, settings.get(event.id, {}))
        for task, steps in self._tasks.items():
            # An older release wrote no event when a pause ended by itself.
            if task not in stored.paused_tasks and steps.values[-1]["paused"]:
                steps.values[-1] = {"paused": False}

    def is_paced(self, task: str) -> bool:
        return task in self._usage.paced_tasks

    def causes(
        self, need: Need, since: float, until: float, most_checks: int
    ) -> list[tuple[float, str | None]]:
        """Each time from which another cause, or none that is known, held such a job back."""
        members = [
            (name, steps)
            for name, steps in self._profiles.items()
            if any(_may_serve(name, facts, need.route) for facts in steps.values)
        ]
        since = max(since, self._stored.known_since)
        edges = {at for at in self._edges(need, members) if since < at < until} | {since}
        found: list[tuple[float, str | None]] = [(-math.inf, None)]
        for at in sorted(edges)[-max(most_checks // max(len(members), 1), 1) :]:
            cause = self._of_lane(need, at) or self._of_profiles(need, members, at)
            if cause != found[-1][1]:
                found.append((at, cause))
        return found

    def _follow(self, event: Event, settings: Facts) -> None:
        at, data = event.at.timestamp(), event.data
        if event.kind in ("batch_paused", "batch_resumed"):
            shut = gate.Mode.TRIAL if data.get("trial") else gate.Mode.PAUSED
            mode = shut if event.kind == "batch_paused" else gate.Mode.OPEN
            self._batches[data["batch"]].change(at, {"mode": mode})
        elif event.kind in ("task_paused", "task_resumed"):
            facts = {"paused": event.kind == "task_paused", "phase": data.get("phase")}
            self._tasks[data["task"]].change(at, facts)
        else:
            account = self._accounts[str(event.account)]
            account.change(at, _of_account(event, account.values[-1]))
            if profile := self._profiles.get(event.profile or ""):
                profile.change(at, _of_profile(event, profile.values[-1]) | settings)

    def _edges(self, need: Need, members: Sequence[tuple[str, _Steps]]) -> Iterator[float]:
        batch = routes.terms_of(need.lane).batch
        yield from self._tasks[routes.split_lane(need.lane)[0]].times
        yield from self._batches[batch].times
        yield from self._books.edges("batch", batch, need.cost)
        yield from self._books.edges("agent", routes.terms_of(need.lane).agent_budget, need.cost)
        for _, steps in members:
            yield from steps.edges()
        for name in {facts["account"] for _, steps in members for facts in steps.values} - {None}:
            limits = self._accounts[name]
            yield from limits.edges()
            yield from self._books.edges("account", name, need.cost)
            if not routes.is_submitted(need.route):
                spans = {each.get(key) for each in limits.values for key in ("gap", "rate_period")}
                yield from self._usage.edges(name, [*filter(None, spans)])

    def _of_lane(self, need: Need, at: float) -> str | None:
        task, batch = routes.split_lane(need.lane)[0], routes.terms_of(need.lane).batch
        pause = self._tasks[task].at(at)
        state = gate.TaskState(gate.Mode.PAUSED, "", [], False, None, False, pause.get("phase"))
        pauses = {task: state} if pause.get("paused") else {}
        mode = self._batches[batch].at(at).get("mode", gate.Mode.OPEN)
        block = gate.check_task(need.route, need.lane, pauses) or gate.check_batch(
            need.route, need.lane, {batch: gate.BatchState(mode, False)}
        )
        if block and not need.by_hand:
            return block.reason.value
        lack, agent = self._books.lack, routes.terms_of(need.lane).agent_budget
        return lack("batch", batch, need.cost, at) or lack("agent", agent, need.cost, at)

    def _of_profiles(
        self, need: Need, members: Sequence[tuple[str, _Steps]], at: float
    ) -> str | None:
        """A cause only if it, or some other, held the job back from every profile that it had."""
        route, lane = need.route, need.lane
        present = [
            self._state(name, facts, at)
            for name, steps in members
            if _may_serve(name, facts := steps.at(at), route)
        ]
        if route in self._stored.crowded or any(route not in each.routes for each in present):
            return None

        def cannot_pay(profile: ProfileState) -> gate.Block | None:
            lack = self._books.lack("account", profile.account, need.cost, at)
            return gate.Block(BlockReason(lack), "", "") if lack else None

        if block := gate.check_any(route, lane, present, at, cannot_pay):
            return LOGIN_QUESTION if block.reason is BlockReason.NEEDS_ANSWER else block.reason
        obstacles = [
            self._obstacle(need, profile, at)
            for profile in gate.takers(route, lane, present, at, cannot_pay)
            if not gate.check_any(route, lane, [profile], at, cannot_pay)
        ]
        return obstacles[0] if obstacles and all(obstacles) else None

    def _state(self, name: str, facts: Facts, at: float) -> ProfileState:
        of_account = self._accounts[facts["account"]].at(at)
        fields: Facts = _IN_ORDER | of_account | facts | {"name": name}
        return ProfileState(**fields)

    def _obstacle(self, need: Need, profile: ProfileState, at: float) -> str | None:
        if admission.of_holder(profile, profile.revision, at):
            return BlockReason.BACKING_OFF.value
        task = routes.split_lane(need.lane)[0]
        most = json.loads(profile.max_pending_by_task or "{}").get(task, math.inf)
        places = AccountQuota(
            (profile.max_pending or math.inf) - self._usage.pending(profile.account, None, at),
            by_task={task: most - self._usage.pending(profile.account, task, at)},
        )
        pace = AccountQuota(paced=self._usage.starts_left(profile, at))
        # One limit at a time, since an obstacle has only words for what it is.
        for cause, quota in (("busy", UNLIMITED), (PLACE_WAIT, places), ("pace", pace)):
            if admission.of_account(need.route, need.lane, need.flags, profile, quota, at):
                return cause
        return None


def _may_serve(name: str, facts: Facts, route: str) -> bool:
    if facts["account"] is None:
        return False
    unknown = facts["tags"] == _UNKNOWN and route.startswith(routes.TAG)
    return unknown or route in routes.of_profile(name, facts["account"], facts["tags"])


def _settings(stored: Hindrances) -> tuple[dict[str, Facts], dict[int, Facts]]:
    """Each profile's first settings, and by event those that it left. They are undone from today's.

    A profile that does not exist has no account.
    """
    keys = "account", "tags", "region", "region_url"
    first = {
        name: {key: state and getattr(state, key) for key in keys}
        for name, state in stored.profiles.items()
    }
    after = {}
    for event in reversed(stored.changes):
        if (name := event.profile) in first and event.kind.startswith("profile_"):
            after[event.id] = first[name]
            first[name] = first[name] | _before(event)
    return first, after


def _before(event: Event) -> Facts:
    if event.kind == "profile_added":
        return {"account": None}
    facts: Facts = {"account": event.account}
    if was := event.data.get("was"):
        asks = _UNKNOWN if was["asks_region"] else None
        return facts | {"tags": was["tags"], "region": was["region"], "region_url": asks}
    # An older release did not say what it changed them from.
    changed, removed = event.data.get("settings", ()), event.kind == "profile_removed"
    if removed or "tags" in changed:
        facts["tags"] = _UNKNOWN
    if removed or "region" in changed or "region_url" in changed:
        facts |= {"region": None, "region_url": _UNKNOWN}
    return facts


def _first_limits(stored: Hindrances) -> Mapping[str, _Steps]:
    """A limit that no event changes has been what it is today."""
    today = {
        state.account: {key: getattr(state, key) for key in _LIMITS}
        for state in stored.profiles.values()
        if state
    }
    for event in stored.changes:
        if event.kind == "account_changed" and event.account in today:
            today[event.account] |= dict.fromkeys(_limits_in(event.data))
    return {account: _Steps(limits) for account, limits in today.items()}


def _limits_in(names: Iterable[str]) -> list[str]:
    return [name for name in names if name in _LIMITS]


def _of_account(event: Event, before: Facts) -> Facts:
    at, data = event.at.timestamp(), event.data

    def longer(end: str, seconds: float) -> Facts:
        return {end: max(before.get(end, 0), at + seconds)}

    match event.kind:
        case "paused" if event.profile is None:
            return {"account_paused": True}
        case "resumed" if event.profile is None:
            return {"account_paused": False, **_NO_REST}
        case "account_changed":
            return {name: data[name] for name in _limits_in(data)}
        case "cooldown":
            silent = longer("silent_until", data.get("silent", 0))
            return longer("cooldown_until", data["seconds"]) | silent
        case "busy":
            return longer("busy_until", data["seconds"])
        case "busy_ended":
            return {"busy_until": 0}
    return {}


def _of_profile(event: Event, before: Facts) -> Facts:
    data = event.data
    unchecked: Facts = {"route_error": None, "seen_region": None}
    match event.kind:
        case "profile_added":
            return {"paused": False, "review": None, "question": None} | unchecked | _NO_TROUBLE
        case "profile_changed":
            changed = {*data.get("settings", ())}
            rerouted = unchecked if changed & {"proxy", "region_url"} else {}
            return rerouted | (_NO_TROUBLE if changed - {"tags"} else {})
        case "paused" | "resumed":
            return {"paused": event.kind == "paused"}
        case "needs_review":
            return {"review": _UNKNOWN}
        case "approved":
            return {"review": None} | _NO_TROUBLE
        case "route_checked":
            return {"route_error": data["error"], "seen_region": data["region"]}
        case "setback":
            retry_at = event.at.timestamp() + data["retry_in"]
            setbacks = before.get("setbacks", 0) + 1
            return {"trouble": _UNKNOWN, "setbacks": setbacks, "retry_at": retry_at}
        case "setback_ended":
            return _NO_TROUBLE
        case "question_asked":
            return {"question": data["question"]}
        case kind if kind in QUESTION_ENDS and data["question"] == before.get("question"):
            return {"question": None}
    return {}
