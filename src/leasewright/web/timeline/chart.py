"""Lays a timeline out in percentages of its width, for the template to draw as SVG."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from leasewright.web.spelling import duration
from leasewright.web.timeline import timeline
from leasewright.web.timeline.timeline import ACTIVITIES, Bar, LockWindow, Segment, Timeline
from leasewright.web.timeline.waits import CAUSES

_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200)
_MOST_TICKS = 7
# A poll that is narrower than this share of the chart is drawn as the waiting around it.
_THINNEST_POLL = 0.002
_SHORTEST_LULL = timedelta(minutes=1)
_STANDSTILLS = ("queued", "in_doubt", *CAUSES)
_KINDS = (*CAUSES, *ACTIVITIES)
LABELS = {
    "queued": "between attempts",
    "lock_wait": "waiting for the lock",
    "in_doubt": "in doubt",
    "waiting": "waiting for the result",
}


class Box(NamedTuple):
    kind: str
    x: str
    width: str
    title: str


class Row(NamedTuple):
    job: int
    outcome: str | None
    boxes: list[Box]
    spent: list[tuple[str, str, float]]
    """Each activity with its label and its seconds."""


class LockRow(NamedTuple):
    name: str
    boxes: list[Box]
    most_at_once: int
    longest: float


class Chart(NamedTuple):
    start: datetime
    seconds: float
    ticks: list[tuple[str, str]]
    """Position and label."""
    locks: list[LockRow]
    rows: list[Row]
    legend: list[tuple[str, str]]
    most_renders: int


def label(activity: str) -> str:
    if activity in CAUSES:
        return f"waiting for {CAUSES[activity]}"
    return LABELS.get(activity, activity)


def latest_stretch(history: Timeline) -> Timeline:
    """Without the jobs before a long lull, which would squeeze the rest into a sliver."""
    bars, end = history.bars, _busy_until(history.bars, history.end)
    for index in range(len(bars) - 1, 0, -1):
        start = bars[index].segments[0].start
        if start - _busy_until(bars[:index], start) > max(_SHORTEST_LULL, 2 * (end - start)):
            windows = [each for each in history.windows if each.start >= start]
            return Timeline(bars[index:], windows, start, history.end)
    return history


def _busy_until(bars: list[Bar], default: datetime) -> datetime:
    busy = (s.end for bar in bars for s in bar.segments if s.activity not in _STANDSTILLS)
    return max(busy, default=default)


def draw(
    history: Timeline, account: str | None = None, waits: Mapping[int, list[Segment]] | None = None
) -> Chart:
    """With an account, leave out the locks that a job of a tag held on another.

    `waits` has what each job waited for before its bar begins.
    """
    waits = waits or {}
    # A job can stand still for days. Its bar runs off the edge, and its figures stay true.
    busy = _busy_until(history.bars, history.end) - history.start
    span = min(history.end - history.start, busy * 1.15)
    queued_at = min([history.start, *(each[0].start for each in waits.values() if each)])
    start = max(queued_at, history.start - span / 2)
    seconds = max((history.start + span - start).total_seconds(), 0.001)

    def box(kind: str, span: Segment | LockWindow, what: str) -> Box:
        offset = max((span.start - start).total_seconds(), 0)
        width = (span.end - start).total_seconds() - offset
        title = f"{what}: {duration(span.seconds)}"
        return Box(kind, _share(offset, seconds), _share(width, seconds), title)

    rows = []
    for bar in history.bars:
        segments = _without_thin_polls(bar.segments, seconds * _THINNEST_POLL)
        whole = Bar(bar.job, [*waits.get(bar.job, ()), *bar.segments])
        spent = [(each, label(each), time) for each in _KINDS if (time := whole.seconds_in(each))]
        segments[:0] = [each for each in waits.get(bar.job, ()) if each.end > start]
        boxes = [box(each.activity, each, label(each.activity)) for each in segments]
        rows.append(Row(bar.job, bar.outcome, boxes, spent))

    windows = [each for each in history.windows if account in (None, each.account)]
    hooks = [each for each in windows if each.job is None]
    locks = []
    for name in sorted({each.lock for each in windows if each.job is not None}):
        held = [each for each in windows if each.lock == name]
        boxes = [box("hook", each, "a check or login hook") for each in hooks]
        boxes += [box("lock", each, f"job {each.job}") for each in held]
        longest = max(each.seconds for each in held)
        locks.append(LockRow(name, boxes, timeline.most_at_once(held), longest))

    drawn = {each.kind for row in rows for each in row.boxes}
    legend = [(each, label(each)) for each in _KINDS if each in drawn]
    legend += [("lock", "lock held")] if locks else []
    legend += [("hook", "check or login")] if hooks and locks else []
    most_renders = timeline.most_at_once(timeline.renders(history))
    return Chart(start, seconds, _ticks(seconds), locks, rows, legend, most_renders)


def _share(part: float, whole: float) -> str:
    return f"{100 * min(part / whole, 1):.3f}%"


def _without_thin_polls(segments: list[Segment], thinnest: float) -> list[Segment]:
    kept: list[Segment] = []
    for segment in segments:
        thin_poll = segment.activity == "poll" and segment.seconds < thinnest
        if kept and kept[-1].activity == "waiting" and (thin_poll or segment.activity == "waiting"):
            kept[-1] = kept[-1]._replace(end=segment.end)
        else:
            kept.append(segment)
    return kept


def _ticks(seconds: float) -> list[tuple[str, str]]:
    days = 86_400 * math.ceil(seconds / _MOST_TICKS / 86_400)
    step = next((step for step in _STEPS if seconds / step <= _MOST_TICKS), days)
    units = ((86_400, "d"), (3_600, "h"), (60, "min"), (0, "s"))
    size, unit = next(each for each in units if step >= each[0])
    # The last label needs room to its right.
    times = [n * step for n in range(math.floor(0.94 * seconds / step) + 1)]
    return [(_share(time, seconds), f"{time / (size or 1):g} {unit}") for time in times]
