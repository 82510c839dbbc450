"""Where in a chart's width each moment lies. A long lull is folded, or it would leave no room."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import accumulate, pairwise

from leasewright.model.values import moment
from leasewright.web.timeline.timeline import Segment

FOLD = "fold"

_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200)
_DAY = 86_400
_MOST_TICKS = 7
_SHORTEST_LULL = timedelta(seconds=10)
# These are shares of the width.
_ONE_FOLD, _ALL_FOLDS = 0.2, 0.4
_ROOM_FOR_A_TIME = 0.17


class Scale:
    def __init__(self, start: datetime, end: datetime, busy: Iterable[Segment]) -> None:
        """`busy` are the times within the span at which some job was at work."""
        self.start, self.end = start, max(end, start + timedelta(milliseconds=1))
        lulls, reached = [], start
        for each in (*sorted(busy, key=lambda each: each.start), Segment("", end, end)):
            lulls.append(Segment(FOLD, reached, max(reached, each.start)))
            reached = max(reached, each.end)
        at_work = self.seconds - sum(each.seconds for each in lulls)
        shortest = max(_SHORTEST_LULL.total_seconds(), 2 * at_work)
        self.folds = [each for each in lulls if each.seconds > shortest and at_work > 1e-4]
        folded = min(_ONE_FOLD * len(self.folds), _ALL_FOLDS)
        self.per_second = (1 - folded) / (self.seconds - sum(f.seconds for f in self.folds))
        """The share of a second that is not folded."""
        self._edges = [start, *(at for fold in self.folds for at in fold[1:]), self.end]
        widths = (
            folded / len(self.folds) if n % 2 else (b - a).total_seconds() * self.per_second
            for n, (a, b) in enumerate(pairwise(self._edges))
        )
        self._shares = [0.0, *accumulate(widths)]

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()

    def share(self, at: datetime) -> float:
        if not self.start < at < self.end:
            return float(at >= self.end)
        n = bisect_right(self._edges, at)
        part = (at - self._edges[n - 1]) / (self._edges[n] - self._edges[n - 1])
        return self._shares[n - 1] + part * (self._shares[n] - self._shares[n - 1])

    def ticks(self) -> list[tuple[float, str]]:
        """Each with its share and its label."""
        seconds = 1 / self.per_second
        days = _DAY * math.ceil(seconds / _MOST_TICKS / _DAY)
        step = next((step for step in _STEPS if seconds / step <= _MOST_TICKS), days)
        if self.folds:
            return self._clock_ticks(max(step, 1))
        units = ((_DAY, "d"), (3_600, "h"), (60, "min"), (0, "s"))
        size, unit = next(each for each in units if step >= each[0])
        # The last label needs room to its right.
        times = [n * step for n in range(math.floor(0.94 * seconds / step) + 1)]
        return [(time / seconds, f"{time / (size or 1):g} {unit}") for time in times]

    def _clock_ticks(self, step: float) -> list[tuple[float, str]]:
        """After a fold, the time since the start would be the same in every label."""
        found: list[tuple[float, str]] = []
        day = self.start.date()
        for start, end in zip(self._edges[::2], self._edges[1::2], strict=True):
            whole = range(math.ceil(start.timestamp() / step), math.ceil(end.timestamp() / step))
            for at in (start, *(moment(n * step) for n in whole)):
                share = self.share(at)
                apart = not found or share >= found[-1][0] + _ROOM_FOR_A_TIME
                if apart and share <= 1 - _ROOM_FOR_A_TIME:
                    spelling = "%H:%M:%S" if at.date() == day else "%m-%d %H:%M"
                    found.append((share, f"{at:{spelling}}"))
                    day = at.date()
        return found
