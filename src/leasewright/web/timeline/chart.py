"""Lays a timeline out in percentages of its width, for the template to draw as SVG."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from leasewright.web.spelling import duration
from leasewright.web.timeline import timeline
from leasewright.web.timeline.scale import FOLD, Scale
from leasewright.web.timeline.timeline import (
    ACTIVITIES,
    ELSEWHERE,
    Bar,
    LockWindow,
    Segment,
    Timeline,
)
from leasewright.web.timeline.waits import CAUSES

# A poll that is narrower than this share of the chart is drawn as the waiting around it.
_THINNEST_POLL = 0.002
_STANDSTILLS = {"queued", "in_doubt", ELSEWHERE, *CAUSES}
# Every kind of box, in the legend's order.
LABELS = {
    **{str(cause): f"waiting for {what}" for cause, what in CAUSES.items()},
    **{activity: activity for activity in ACTIVITIES},
    "queued": "waiting",
    "lock_wait": "waiting for the lock",
    "in_doubt": "in doubt",
    "waiting": "waiting for the result",
    ELSEWHERE: "on another account",
    "lock": "lock held",
    "hook": "check or login",
    FOLD: "a lull, not to scale",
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
    """Each activity with its label and its seconds, in the job's whole life."""


class LockRow(NamedTuple):
    name: str
    boxes: list[Box]
    most_at_once: int
    longest: float


class Chart(NamedTuple):
    start: datetime
    end: datetime
    ticks: list[tuple[str, str]]
    """Position and label."""
    folds: list[Box]
    locks: list[LockRow]
    rows: list[Row]
    legend: list[tuple[str, str]]
    most_renders: int

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()

    @property
    def kinds(self) -> set[str]:
        """Those that are drawn, or that have a duration."""
        timed = {kind for row in self.rows for kind, _, _ in row.spent}
        return timed | {kind for kind, _ in self.legend}


def draw(
    history: Timeline,
    named: Sequence[Bar] | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Chart:
    """The part between those times. `named` are its bars with the causes of their waits."""
    bars = history.bars if named is None else named
    start = since or min(bar.segments[0].start for bar in bars)
    end = until or max(bar.segments[-1].end for bar in bars)

    def cut(spans: Sequence[Segment]) -> list[Segment]:
        within = (each for each in spans if timeline.meets(each, start, until))
        return [Segment(s.activity, max(s.start, start), min(s.end, end)) for s in within]

    shown = {bar.job: cut(bar.segments) for bar in bars}
    busy = (s for segments in shown.values() for s in segments if s.activity not in _STANDSTILLS)
    scale = Scale(start, end, busy)

    def box(kind: str, span: Segment | LockWindow, what: str) -> Box:
        left, right = scale.share(span.start), scale.share(span.end)
        title = f"{what}: {duration(span.seconds)}"
        return Box(kind, _percent(left), _percent(right - left), title)

    rows = []
    for bar in bars:
        segments = _in_sight(bar.segments, start, until, _THINNEST_POLL / scale.per_second)
        boxes = [box(each.activity, each, LABELS[each.activity]) for each in segments]
        rows.append(Row(bar.job, bar.outcome, boxes, _spent(bar)))

    windows = [each for each in history.windows if timeline.meets(each, start, end)]
    locks = []
    for name in sorted({each.lock for each in windows if each.job is not None}):
        held = [each for each in windows if each.lock == name]
        boxes = [
            box("lock", each, f"job {each.job}")
            if each.job
            else box("hook", each, "a check or login hook")
            for each in windows
            if each.job is None or each.lock == name
        ]
        at_once = timeline.most_at_once(cut([Segment("", w.start, w.end) for w in held]))
        locks.append(LockRow(name, boxes, at_once, max(each.seconds for each in held)))

    folds = [box(FOLD, each, LABELS[FOLD]) for each in scale.folds]
    tracks = [folds, *(row.boxes for row in rows), *(lock.boxes for lock in locks)]
    drawn = {each.kind for boxes in tracks for each in boxes}
    legend = [(kind, label) for kind, label in LABELS.items() if kind in drawn]
    ticks = [(_percent(share), label) for share, label in scale.ticks()]
    most_renders = timeline.most_at_once(cut(timeline.renders(history)))
    return Chart(start, end, ticks, folds, locks, rows, legend, most_renders)


def _percent(share: float) -> str:
    return f"{100 * share:.3f}%"


def _spent(bar: Bar) -> list[tuple[str, str, float]]:
    seconds: dict[str, float] = defaultdict(float)
    for segment in bar.segments:
        seconds[segment.activity] += segment.seconds
    return [(kind, label, seconds[kind]) for kind, label in LABELS.items() if seconds[kind]]


def _in_sight(
    segments: list[Segment], since: datetime, until: datetime | None, thinnest: float
) -> list[Segment]:
    kept: list[Segment] = []
    for segment in (each for each in segments if timeline.meets(each, since, until)):
        thin_poll = segment.activity == "poll" and segment.seconds < thinnest
        goes_on = kept and kept[-1].activity == "waiting" and kept[-1].end == segment.start
        if goes_on and (thin_poll or segment.activity == "waiting"):
            kept[-1] = kept[-1]._replace(end=segment.end)
        else:
            kept.append(segment)
    return kept
