"""Names the cause of each part of a job's waits, where one is known."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from leasewright.model import money, routes
from leasewright.model.money import Cost
from leasewright.model.profile_state import TaskFlags
from leasewright.model.records import FINAL_STATES, NEEDS_DECISION, BlockReason, Event, Phase, State
from leasewright.model.values import moment
from leasewright.store.views.past.hindrances import Hindrances
from leasewright.store.views.past.replay import (
    LOGIN_QUESTION,
    PLACE_WAIT,
    QUESTION_ENDS,
    Need,
    Past,
)
from leasewright.web.timeline.timeline import ANSWER_WAIT, Bar, Segment

CAUSES: dict[str, str] = {
    "postponed": "its start time",
    "upstream": "other jobs",
    BlockReason.TASK_PAUSED: "its task to be resumed",
    BlockReason.BATCH_PAUSED: "its batch to be resumed",
    BlockReason.NO_PROFILE: "a missing profile",
    BlockReason.PAUSED: "a paused profile or account",
    BlockReason.NEEDS_REVIEW: "a review",
    LOGIN_QUESTION: "the answer to a login's question",
    ANSWER_WAIT: "a person's answer",
    BlockReason.REGION_MISMATCH: "a profile in the right region",
    BlockReason.PROXY_UNREACHABLE: "an unreachable proxy",
    BlockReason.COOLDOWN: "the account's rest to end",
    BlockReason.OVER_BUDGET: "room in a budget",
    BlockReason.OUT_OF_CREDIT: "credit",
    BlockReason.BACKING_OFF: "an outage or other setback to pass",
    "busy": "a busy site",
    PLACE_WAIT: "room under max_pending",
    "pace": "the account's pace",
    "retry_delay": "its retry delay",
}
# A claim may come while one of these holds: ahead of a place, or to see if there is credit again.
_MAY_OUTLAST_A_CLAIM = (PLACE_WAIT, "pace", BlockReason.OVER_BUDGET, BlockReason.OUT_OF_CREDIT)
_CLOCKS_DIFFER_BY = 1.0
_MOST_CHECKS = 30_000
_AT_REST = (State.QUEUED, State.WAITING, State.IN_DOUBT)
_TURNS = ("enqueued", "claimed", "requeued", "waiting", "in_doubt", "retried", "resolved")

_Span = tuple[str, float, float]


class _Rest(NamedTuple):
    """A time for which no worker had the job."""

    need: Need
    since: float
    until: float
    claimed: bool
    """A claim ended it."""
    due_at: float


def named(bars: Sequence[Bar], events: Iterable[Event], stored: Hindrances) -> list[Bar]:
    """The bars, each from when its job was enqueued, and with the causes of its waits."""
    past, turns, charges = Past(stored), defaultdict(list), {}
    for event in sorted(events, key=lambda event: event.id):
        if event.kind in (*_TURNS, *FINAL_STATES):
            turns[event.job].append(event)
        elif event.kind == "charged" and event.data["why"] == "intent":
            charges[event.job] = event
    bars = [_from_enqueue(bar, turns[bar.job]) for bar in bars]
    rests: dict[int, dict[Segment, _Rest]] = defaultdict(dict)
    by_need = defaultdict(list)
    for bar in bars:
        if job := stored.jobs.get(bar.job):
            need = _need(job, turns[job.id], _cost(job, charges.get(job.id), stored), past)
            rests[job.id] = dict(_rests(bar, turns[job.id], need, job.restored))
            for rest in rests[job.id].values():
                by_need[rest.need].append(rest)
    causes = {
        need: past.causes(
            need,
            min(rest.since for rest in its),
            max(rest.until for rest in its) + _CLOCKS_DIFFER_BY,
            _MOST_CHECKS // len(by_need),
        )
        for need, its in by_need.items()
    }
    asked = _held_by_hooks(stored.changes)

    def parts(job: int, segment: Segment) -> Iterable[Segment]:
        if (rest := rests[job].get(segment)) is None:
            return _split(segment, [] if segment.activity in CAUSES else asked[job])
        own: list[_Span] = []
        if segment.activity == State.QUEUED:
            own.append(("postponed", 0, stored.jobs[job].run_at or 0))
            own += [("upstream", *span) for span in _joined(stored.upstream.get(job, ()))]
        delay = "retry_delay", rest.since, rest.due_at
        return _split(segment, own, [*_during(rest, causes[rest.need])], [delay])

    return [
        replace(bar, segments=[part for each in bar.segments for part in parts(bar.job, each)])
        for bar in bars
    ]


def _from_enqueue(bar: Bar, turns: Sequence[Event]) -> Bar:
    began = bar.segments[0].start
    queued = [each.at for each in turns if each.kind in ("enqueued", "retried") and each.at < began]
    first = [Segment(State.QUEUED.value, queued[-1], began)] if queued else []
    return replace(bar, segments=[*first, *bar.segments])


def _cost(job: Any, charge: Event | None, stored: Hindrances) -> Cost | None:
    if charge:
        return Cost(charge.data["unit"], money.check_amount("cost", charge.data["amount"]))
    price = stored.prices.get(job.task)
    return price and Cost(price.unit, price.amount or int(routes.terms_of(job.lane).price or 0))


def _need(job: Any, turns: Sequence[Event], cost: Cost | None, past: Past) -> Need:
    flow = any(each.kind == "claimed" and each.data["phase"] != Phase.RUN for each in turns)
    flags = TaskFlags(flow=flow, paced=past.is_paced(job.task), browser=True)
    return Need(job.target, routes.priced(job.lane, None), flags, cost, job.foreground)


def _rests(
    bar: Bar, turns: Sequence[Event], need: Need, restored: bool
) -> Iterator[tuple[Segment, _Rest]]:
    for segment in bar.segments:
        count = bisect_left(turns, segment.end, key=lambda event: event.at)
        if segment.activity not in _AT_REST or not count:
            continue
        turn = turns[count - 1]
        # A job that keeps its page waits for its result in a worker, whatever the gate says.
        if turn.kind == "claimed" or turn.data.get("reason") == NEEDS_DECISION:
            continue
        its = need._replace(lane=routes.begun_on(need.lane, turn.data.get("begun_on", "")))
        if segment.activity != State.QUEUED:
            ran_on = (turns[n].profile for n in reversed(range(count)) if turns[n].profile)
            profile = next(ran_on, None)
            # After a restore, any profile of its route may be asked whether it submitted.
            if profile is None or (restored and segment.activity == State.IN_DOUBT):
                continue
            its = its._replace(route=routes.route(routes.SUBMITTED, profile), cost=None)
        since, until = max(segment.start, turn.at).timestamp(), segment.end.timestamp()
        claimed = count < len(turns) and turns[count].kind == "claimed"
        due_at = turn.at.timestamp() + turn.data.get("retry_in", 0)
        yield segment, _Rest(its, since, until, claimed, due_at)


def _during(rest: _Rest, causes: Sequence[tuple[float, str | None]]) -> Iterator[_Span]:
    first = bisect_right(causes, rest.since, key=lambda each: each[0]) - 1
    for index in range(first, len(causes)):
        start, cause = causes[index]
        if start >= rest.until:
            return
        end = causes[index + 1][0] if index + 1 < len(causes) else math.inf
        # The claim shows that this had ended, though no event says when.
        refuted = rest.claimed and end > rest.until + _CLOCKS_DIFFER_BY
        if cause and (cause in _MAY_OUTLAST_A_CLAIM or not refuted):
            yield cause, max(start, rest.since), end


def _held_by_hooks(changes: Sequence[Event]) -> dict[int, list[_Span]]:
    """By job, when it was claimed and waited for a sign-in that had asked a person."""
    ends = {e.data["question"]: e.at.timestamp() for e in changes if e.kind in QUESTION_ENDS}
    found = defaultdict(list)
    for event in changes:
        for job in event.data.get("jobs", ()) if event.kind == "question_asked" else ():
            end = ends.get(event.data["question"], math.inf)
            found[job].append((LOGIN_QUESTION, event.at.timestamp(), end))
    return found


def _joined(spans: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    found: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            start, end = found[-1][0], max(found.pop()[1], end)
        found.append((start, end))
    return found


def _split(segment: Segment, *ranks: Sequence[_Span]) -> list[Segment]:
    """Where several causes hold at once, that of the earliest rank is named."""
    since, until = segment.start.timestamp(), segment.end.timestamp()
    spans = [span for rank in ranks for span in rank if span[1] < until and span[2] > since]
    if not spans or since == until:
        return [segment]
    edges = sorted({since, until, *(at for span in spans for at in span[1:] if since < at < until)})
    names = [segment.activity] * (len(edges) - 1)
    for cause, start, end in reversed(spans):
        for index in range(bisect_left(edges, start), bisect_left(edges, min(end, until))):
            names[index] = str(cause)
    parts: list[Segment] = []
    for name, (start, end) in zip(names, pairwise(edges), strict=True):
        follows = parts and parts[-1].activity == name
        parts.append(Segment(name, parts.pop().start if follows else moment(start), moment(end)))
    return parts
