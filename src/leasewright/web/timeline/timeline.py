"""Turns events into spans of time: what each job was doing, and who held each lock."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from leasewright.model.records import BlockReason, Event, Phase, State
from leasewright.store.views.past.replay import PLACE_WAIT, QUESTION_ENDS

LOCK_WAIT = "lock_wait"
ELSEWHERE = "elsewhere"
ANSWER_WAIT = BlockReason.NEEDS_ANSWER.value
# What a segment can be, in the order that a job meets them.
ACTIVITIES: tuple[str, ...] = (
    State.QUEUED.value,
    Phase.RUN.value,
    Phase.CONFIGURE.value,
    LOCK_WAIT,
    Phase.ENTER.value,
    Phase.SUBMIT.value,
    State.IN_DOUBT.value,
    Phase.RECOVER.value,
    State.WAITING.value,
    Phase.POLL.value,
    Phase.COLLECT.value,
)

_RESTS = {"requeued": State.QUEUED, "waiting": State.WAITING, "in_doubt": State.IN_DOUBT}
_ENDS = ("succeeded", "failed", "cancelled")
_LEASE_ENDS = ("lease_released", "lease_lost")


class Segment(NamedTuple):
    activity: str
    """One of `ACTIVITIES`, or what it waited for. `queued` is a wait with no known cause."""
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


class LockWindow(NamedTuple):
    account: str | None
    lock: str
    job: int | None
    """None for a hook, which holds every lock."""
    start: datetime
    end: datetime
    ended_by: str | None
    """`receipt`, `end` or `error`; `lease` if it died with its lease; None while it is held."""

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


@dataclass
class Bar:
    """One job, from its first claim on."""

    job: int
    segments: list[Segment] = field(default_factory=list)
    windows: list[LockWindow] = field(default_factory=list)
    outcome: str | None = None
    """Its final state, or None while its last segment is still growing."""

    def seconds_in(self, activity: str) -> float:
        return sum(segment.seconds for segment in self.segments if segment.activity == activity)


class Timeline(NamedTuple):
    bars: list[Bar]
    """Of the jobs that have started, earliest first."""
    windows: list[LockWindow]
    """Of jobs and hooks, earliest first."""
    start: datetime
    end: datetime


def build(events: Iterable[Event], now: datetime, account: str | None = None) -> Timeline:
    """The history may begin anywhere. Whatever it leaves unfinished is drawn up to `now`.

    With an account, a job is `ELSEWHERE` from each claim on another until its next on that one.
    """
    ordered = sorted(events, key=lambda event: event.id)
    windows = _windows(ordered, now)
    pens: dict[int, _BarBuilder] = {}
    for event in ordered:
        if event.job is not None:
            if event.job not in pens:
                pens[event.job] = _BarBuilder(event.job, account)
            pens[event.job].follow(event)
    bars = {job: bar for job, pen in pens.items() if (bar := pen.lift(now)).segments}
    for window in windows:
        if window.job is not None and window.job in bars:
            bars[window.job].windows.append(window)
    spans: list[Segment | LockWindow] = [s for bar in bars.values() for s in bar.segments]
    spans += windows
    return Timeline(
        sorted(bars.values(), key=lambda bar: (bar.segments[0].start, bar.job)),
        windows,
        min((span.start for span in spans), default=now),
        max((span.end for span in spans), default=now),
    )


def most_at_once(spans: Iterable[Segment | LockWindow]) -> int:
    """The most spans that share a moment. One that starts as another ends does not count."""
    edges = sorted(edge for span in spans for edge in ((span.start, 1), (span.end, -1)))
    most = open_now = 0
    for _, step in edges:
        open_now += step
        most = max(most, open_now)
    return most


def meets(span: Segment | LockWindow, since: datetime | None, until: datetime | None) -> bool:
    """Whether any of it lies between those times. A single moment counts at `since`."""
    after = since is None or span.end > since or span.start >= since
    return after and (until is None or span.start < until)


def renders(timeline: Timeline) -> list[Segment]:
    """Each time for which a job awaited its result, from its receipt until that was ready."""
    found: list[Segment] = []
    for bar in timeline.bars:
        reached = None
        for each in (s for s in bar.segments if s.activity in (State.WAITING, Phase.POLL)):
            start = found.pop().start if each.start == reached else each.start
            found.append(Segment(State.WAITING.value, start, reached := each.end))
    return found


class _BarBuilder:
    """Draws one job's bar."""

    def __init__(self, job: int, account: str | None) -> None:
        self._bar, self._account = Bar(job), account
        self._away = False
        self._doing: tuple[str, datetime] | None = None
        self._phase: str = Phase.RUN
        self._resting = State.QUEUED
        self._after_answer: str = State.QUEUED

    def follow(self, event: Event) -> None:
        kind, at, data = event.kind, event.at, event.data
        if kind in ("claimed", "phase"):
            self._phase, self._away = data["phase"], self._account not in (None, event.account)
            self._switch(self._phase, at)
        elif kind == "place_queued":
            self._switch(PLACE_WAIT, at)
        elif kind == "lock_queued":
            self._switch(LOCK_WAIT, at)
        elif kind == "lock_acquired":
            # A flow's window opens with `enter`, even if it has no code for that phase.
            self._switch(Phase.ENTER if self._phase == Phase.CONFIGURE else self._phase, at)
        elif kind == "lock_released" and data.get("by") == "end":
            self._switch(self._phase, at)
        elif kind == "intent":
            self._phase, self._resting = Phase.SUBMIT, State.IN_DOUBT
            self._switch(Phase.SUBMIT, at)
        elif kind in ("intent_cleared", "resubmitted"):
            self._resting = State.QUEUED
        elif kind == "receipt" or kind in _RESTS:
            self._resting = _RESTS.get(kind, State.WAITING)
            self._after_answer = self._resting
            self._switch(ANSWER_WAIT if data.get("reason") == ANSWER_WAIT else self._resting, at)
        elif kind == "question_asked" and self._doing and self._doing[0] != ANSWER_WAIT:
            self._after_answer = self._doing[0]
            self._switch(ANSWER_WAIT, at)
        elif kind in QUESTION_ENDS and self._doing and self._doing[0] == ANSWER_WAIT:
            self._switch(self._after_answer, at)
        elif kind == "resolved":
            self._resting = State.WAITING if data["submitted"] else State.QUEUED
            if self._doing:
                self._switch(self._resting, at)
        elif kind == "retried" and self._bar.segments:
            self._switch(self._resting, at)
        elif kind in _ENDS:
            self._switch(None, at)
            self._bar.outcome = kind

    def lift(self, now: datetime) -> Bar:
        self._switch(None, now)
        return self._bar

    def _switch(self, activity: str | None, at: datetime) -> None:
        activity = activity and (ELSEWHERE if self._away else activity)
        if self._doing:
            current, since = self._doing
            if current == activity:
                return
            # Two processes' readings of the database's clock can differ by a moment.
            at = max(at, since)
            self._bar.segments.append(Segment(current, since, at))
        self._doing = None if activity is None else (str(activity), at)
        if activity is not None:
            self._bar.outcome = None


def _windows(events: list[Event], now: datetime) -> list[LockWindow]:
    held: dict[tuple[str | None, int | None, int | None, str], Event] = {}
    windows = []

    def close(opened: Event, at: datetime, by: str | None) -> None:
        lock, end = opened.data["lock"], max(at, opened.at)
        windows.append(LockWindow(opened.account, lock, opened.job, opened.at, end, by))

    for event in events:
        key = (event.account, event.token, event.job, event.data.get("lock", ""))
        if event.kind == "lock_acquired":
            held[key] = event
        elif event.kind == "lock_released":
            if opened := held.pop(key, None):
                close(opened, event.at, event.data["by"])
        else:
            for dead in [key for key, opened in held.items() if _outlives(event, opened)]:
                close(held.pop(dead), event.at, "lease")
    for opened in held.values():
        close(opened, now, None)
    return sorted(windows, key=lambda window: window.start)


def _outlives(event: Event, opened: Event) -> bool:
    """Whether the event shows that a lock whose release was never stored is gone."""
    if event.job is not None and event.job == opened.job and event.kind in (*_RESTS, *_ENDS):
        return True
    if event.account != opened.account or event.token is None or opened.token is None:
        return False
    return event.token > opened.token or (event.token == opened.token and event.kind in _LEASE_ENDS)
