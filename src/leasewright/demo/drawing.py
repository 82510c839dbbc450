"""Timelines as text. Each activity has its own character, so colour is only a help."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from rich.console import Console, ConsoleOptions
from rich.text import Text

from leasewright.model.records import JobRecord, Phase, State
from leasewright.web.timeline.timeline import LOCK_WAIT, Bar

MOST_ROWS = 20

_LOCK, _BLOCKED = "lock", "blocked"
# Character, style and the words in the legend.
_LOOKS = {
    Phase.CONFIGURE: ("=", "cyan", "fill in"),
    LOCK_WAIT: ("-", "yellow", "wait for lock"),
    _LOCK: ("█", "magenta", "hold lock"),
    State.WAITING: (".", "blue", "render"),
    Phase.COLLECT: ("+", "green", "download"),
    _BLOCKED: ("x", "red", "blocked"),
}
_DRAWN_AS = {Phase.POLL.value: State.WAITING.value}
_STATE_STYLES = {State.SUCCEEDED: "green", State.BLOCKED: "red", State.FAILED: "bold red"}
_LABEL, _STATE, _WIDEST = 15, 10, 120
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 86400, 10**9)
_CELLS_PER_TICK = 8


@dataclass
class Row:
    job: JobRecord
    bar: Bar | None = None
    blocked: tuple[datetime, datetime] | None = None


@dataclass
class Chart:
    """`start` to `end` is drawn, in seconds after `zero`."""

    rows: Sequence[Row]
    zero: datetime
    start: datetime
    end: datetime
    legend: bool = True

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        cells = max(min(options.max_width, _WIDEST) - _LABEL - _STATE - 1, 10)
        for line in self._lines(cells):
            if options.ascii_only:
                line.plain = line.plain.replace("█", "#")
            line.rstrip()
            line.no_wrap, line.overflow = True, "crop"
            yield line

    def _lines(self, cells: int) -> Iterator[Text]:
        for row in self.rows[:MOST_ROWS]:
            job = row.job
            line = Text(f"job {job.id:>2} {job.profile}".ljust(_LABEL))
            for activity in self._activities(row, cells):
                character, style, _ = _LOOKS.get(activity, (" ", "", ""))
                line.append(character, style)
            doing = job.phase if job.state == State.RUNNING else job.state
            yield line.append(f" {doing}", _STATE_STYLES.get(job.state, "dim"))
        if (more := len(self.rows) - MOST_ROWS) > 0:
            yield Text(f"and {more:,} more", "dim")
        yield Text(" " * _LABEL + self._axis(cells), "dim")
        if self.legend:
            yield Text("  ").join(
                Text.assemble((character, style), f" {words}")
                for character, style, words in _LOOKS.values()
            )

    def _activities(self, row: Row, cells: int) -> list[str]:
        spans = [(_BLOCKED, *row.blocked)] if row.blocked else []
        if row.bar:
            spans += [(_DRAWN_AS.get(name, name), a, b) for name, a, b in row.bar.segments]
            spans += [(_LOCK, window.start, window.end) for window in row.bar.windows]
        found = [""] * cells
        for activity, start, end in spans:
            if activity not in _LOOKS or end < self.start or start > self.end:
                continue
            first, last = (round(self._share(moment) * cells) for moment in (start, end))
            if activity in (_LOCK, Phase.COLLECT):  # Seen however short.
                first = min(first, cells - 1)
                last = max(last, first + 1)
            found[first:last] = [activity] * (last - first)
        return found

    @property
    def _seconds(self) -> float:
        return max((self.end - self.start).total_seconds(), 0.001)

    def _share(self, moment: datetime) -> float:
        return min(max((moment - self.start).total_seconds() / self._seconds, 0), 1)

    def _axis(self, cells: int) -> str:
        per_cell, offset = self._seconds / cells, (self.start - self.zero).total_seconds()
        step = next(step for step in _STEPS if step >= per_cell * _CELLS_PER_TICK)
        axis = ""
        for tick in range(math.ceil(offset / step), int((offset + self._seconds) / step) + 1):
            axis = axis.ljust(round((tick * step - offset) / per_cell)) + f"|{tick * step:g} s"
        return axis
