"""Cuts an account's history into spans of time, each of which ends where the next begins."""

from datetime import datetime
from typing import NamedTuple

from leasewright.model.records import FINAL_STATES, Event
from leasewright.model.values import moment, moment_or_none
from leasewright.store.views.timelines import AccountHistory
from leasewright.web.timeline import timeline
from leasewright.web.timeline.timeline import ELSEWHERE, Bar, Timeline

FEWEST_STARTS = 30
MOST_STARTS = 2 * FEWEST_STARTS


class Page(NamedTuple):
    drawn: Timeline
    """Each job that was active in the span, with its whole bar."""
    since: datetime | None
    """None on the earliest page, as `until` is on the latest."""
    until: datetime | None
    earlier: int | None
    """The event at whose time the span begins."""


def page(history: AccountHistory, account: str) -> Page:
    whole = timeline.build(history.events, moment(history.now), account)
    edge = _edge(history, whole.bars)
    since, until = edge.at if edge else None, moment_or_none(history.until)
    bars = [
        bar
        for bar in whole.bars
        if any(s.activity != ELSEWHERE and timeline.meets(s, since, until) for s in bar.segments)
    ]
    windows = [each for each in whole.windows if each.account == account]
    return Page(whole._replace(bars=bars, windows=windows), since, until, edge.id if edge else None)


def _edge(history: AccountHistory, bars: list[Bar]) -> Event | None:
    """Where the fewest bars are cut, since those are then on two pages."""

    def cut(start: Event | None) -> int:
        at = start.at if start else None
        return sum(b.segments[0].start < at < b.segments[-1].end for b in bars) if at else 0

    starts = history.starts
    choices: list[Event | None] = [*starts[FEWEST_STARTS - 1 : -1]]
    edge = min(choices if history.more and choices else [*choices, None], key=cut)
    if edge is None:
        return None
    # Back to the last job's end, so that what the first job here waited for is drawn.
    previous = starts[starts.index(edge) + 1]
    ends = (e for e in history.events if e.kind in FINAL_STATES and previous.at < e.at < edge.at)
    return max(ends, key=lambda event: event.at, default=edge)
