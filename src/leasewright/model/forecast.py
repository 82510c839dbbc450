"""When a task's next result is likely, judged by how long its latest renders took.

A render is whatever the site does between a job's receipt and its result.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

# A render counts this much beside the one that ended after it.
_FADING = 0.93
_ROUNDS = 12
_RESOLUTION = 0.001
# With less than this chance left, a render has taken longer than any that is known.
_NO_CHANCE = 0.002


class Forecast:
    """Times are seconds since the receipt.

    A poll tells only that a render ended between two times. Each such span is shared out among the
    times within it, in proportion to what all the spans say of them, until that settles. This is
    Turnbull's estimator, stopped early so that it stays smooth.
    """

    def __init__(self, spans: Sequence[tuple[float, float]]) -> None:
        """`spans` has at least one, and the latest first."""
        spans = [(start, max(end, start + _RESOLUTION)) for start, end in spans]
        self._times = sorted({time for span in spans for time in span})
        place = {time: index for index, time in enumerate(self._times)}
        shares = [end - start for start, end in pairwise(self._times)]
        for _ in range(_ROUNDS):
            below, steps = [0, *accumulate(shares)], [0.0] * len(place)
            for age, (start, end) in enumerate(spans):
                weight = _FADING**age / (below[place[end]] - below[place[start]])
                steps[place[start]] += weight
                steps[place[end]] -= weight
            shares = [max(a * b, 0) for a, b in zip(shares, accumulate(steps), strict=False)]
        total = sum(shares)
        self._ended = [0, *accumulate(share / total for share in shares)]

    def is_overdue(self, waited: float) -> bool:
        return 1 - self._ended_by(waited) < _NO_CHANCE

    def time_for(self, chance: float, waited: float = 0) -> float:
        """When a render that is still under way has this chance of having ended."""
        gone = self._ended_by(waited)
        return _interpolate(gone + chance * (1 - gone), self._ended, self._times)

    def time_to_ask(self, waited: float, patience: float) -> float:
        """When its result can be expected to have lain unnoticed for `patience` seconds."""
        gone = self._ended_by(waited)
        left, start = patience * (1 - gone), waited
        for end in self._times[bisect_right(self._times, waited) :]:
            first, last = self._ended_by(start) - gone, self._ended_by(end) - gone
            if (lain := (first + last) / 2 * (end - start)) >= left:
                slope = (last - first) / (end - start)
                return start + 2 * left / (first + math.sqrt(first**2 + 2 * slope * left))
            left, start = left - lain, end
        return start + left / (1 - gone)

    def _ended_by(self, time: float) -> float:
        return _interpolate(time, self._times, self._ended)


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    after = bisect_right(xs, x)
    if after in (0, len(xs)):
        return ys[-1 if after else 0]
    part = (x - xs[after - 1]) / (xs[after] - xs[after - 1])
    return ys[after - 1] + part * (ys[after] - ys[after - 1])
