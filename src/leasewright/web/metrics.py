"""Prometheus metrics of the whole store, whichever workers did the work."""

import json
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import accumulate
from typing import Literal

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from pydantic import BaseModel, Field

from leasewright.client.client import Client, backend_of
from leasewright.client.event_feed import Bookmark, EventFeed
from leasewright.model.records import NEEDS_DECISION, AccountRecord, BlockReason, State
from leasewright.store.views import attention, money_views, questions

# The stored totals are counted by these: other bounds need another version.
_BOUNDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0)
_TIMED = {
    "lock_acquired": ("waited", "lock_wait_seconds", "Time spent queueing for an account's lock."),
    "lock_released": ("held", "lock_hold_seconds", "Time for which an account's lock was held."),
}
_COUNTED = {
    "lease_lost": ("leases_lost", "Leases that expired, or that their holder stopped trusting."),
    "write_refused": ("writes_refused", "Writes refused because their token was stale."),
}
# Gauges all, since a refund lowers what is spent.
_OF_ACCOUNTS = {
    "spent": "All that an account's jobs have cost, or may have.",
    "budget": "What an account may spend in its budget's period.",
    "budget_left": "What an account's budget allows now.",
    "balance": "What the balance hook last said, less what has been charged since.",
    "out_of_credit": "1 while an account cannot pay for a job, and else 0.",
}
_OF_BATCHES = {
    "spent": "What an unfinished batch with a budget has cost, or may have.",
    "budget": "What an unfinished batch may spend in all.",
    "budget_left": "What an unfinished batch's budget still allows.",
}
_MOST_BATCHES = 100
_EVENTS_AT_ONCE = 50_000
_CATCH_UP_SECONDS = 1.0


class Histogram(BaseModel):
    buckets: list[int] = Field(default_factory=lambda: [0] * (len(_BOUNDS) + 1))
    seconds: float = 0


class Totals(BaseModel):
    """Stored, so that a scrape reads only new events, and pruning lowers no counter."""

    version: Literal[1] = 1
    after: int = 0
    counts: dict[str, int] = Field(default_factory=lambda: dict.fromkeys(_COUNTED, 0))
    spreads: dict[str, Histogram] = Field(
        default_factory=lambda: {kind: Histogram() for kind in _TIMED}
    )

    def add(self, kind: str, data: str) -> None:
        if kind in _COUNTED:
            self.counts[kind] += 1
        else:
            seconds = json.loads(data)[_TIMED[kind][0]]
            self.spreads[kind].buckets[bisect_left(_BOUNDS, seconds)] += 1
            self.spreads[kind].seconds += seconds


_Figures = Mapping[tuple[str, str], Mapping[str, Decimal | int | None]]
"""By owner and unit, and then by the gauge's name."""


def _figures_of(accounts: Iterable[AccountRecord]) -> _Figures:
    return {
        (each.name, unit): {
            "spent": each.spent.get(unit, 0),
            "budget": Decimal(each.budget[unit].partition("/")[0]) if unit in each.budget else None,
            "budget_left": each.budget_left.get(unit),
            "balance": each.balance.get(unit),
            "out_of_credit": unit in each.out_of_credit,
        }
        for each in accounts
        for unit in sorted({*each.spent, *each.out_of_credit})
    }


def _gauges(owner: str, texts: Mapping[str, str], figures: _Figures) -> Iterator[Metric]:
    for name, text in texts.items():
        gauge = GaugeMetricFamily(f"leasewright_{owner}_{name}", text, labels=[owner, "unit"])
        for labels, own in figures.items():
            if (value := own[name]) is not None:
                gauge.add_metric(labels, float(value))
        yield gauge


class StoreMetrics(Collector):
    def __init__(self, client: Client, feed: EventFeed) -> None:
        self._client = client
        self._feed = feed

    def collect(self) -> Iterator[Metric]:
        yield self._jobs()
        yield self._questions()
        yield self._needs()
        text = "1 for a task that is paused, and 0 for the others."
        paused = GaugeMetricFamily("leasewright_task_paused", text, labels=["task"])
        for task in self._client.tasks():
            paused.add_metric([task.name], task.paused)
        yield paused
        workers = len(self._client.workers())
        yield GaugeMetricFamily("leasewright_workers", "Workers that are alive.", workers)
        yield from self._money()
        totals, behind = self._totals()
        for kind, (name, text) in _COUNTED.items():
            yield CounterMetricFamily(f"leasewright_{name}", text, totals.counts[kind])
        for kind, (_, name, text) in _TIMED.items():
            spread = totals.spreads[kind]
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(spread.buckets), strict=True)
            yield HistogramMetricFamily(f"leasewright_{name}", text, list(buckets), spread.seconds)
        text = "Events that the counters and histograms have yet to take in."
        yield GaugeMetricFamily("leasewright_events_uncounted", text, behind)

    def _jobs(self) -> Metric:
        # Zeros too, so that an alert sees a series end at 0 and not vanish.
        counts: Counter[tuple[State, str]] = Counter()
        counts.update({(state, ""): 0 for state in State if state is not State.BLOCKED})
        counts.update({(State.BLOCKED, reason.value): 0 for reason in BlockReason})
        counts[State.IN_DOUBT, NEEDS_DECISION] = 0
        counts[State.IN_DOUBT, BlockReason.NEEDS_ANSWER.value] = 0
        for each in self._client.jobs.counts():
            counts[each.state, each.reason or ""] += each.count
        jobs = GaugeMetricFamily(
            "leasewright_jobs", "Jobs by state and reason.", labels=["state", "reason"]
        )
        for (state, reason), number in counts.items():
            jobs.add_metric([state.value, reason], number)
        return jobs

    def _questions(self) -> Metric:
        text = "Open questions, by whether code waits in place for the answer."
        gauge = GaugeMetricFamily("leasewright_questions", text, labels=["expiring"])
        expiring, kept = backend_of(self._client).db.read(questions.counts)
        gauge.add_metric(["true"], expiring)
        gauge.add_metric(["false"], kept)
        return gauge

    def _needs(self) -> Metric:
        text = "What needs a person, as the overview counts it."
        gauge = GaugeMetricFamily("leasewright_needs_person", text, labels=["kind"])
        for kind, number in backend_of(self._client).db.read(attention.read).needs.items():
            gauge.add_metric([kind], number)
        return gauge

    def _money(self) -> Iterator[Metric]:
        accounts = self._client.accounts.list()
        yield from _gauges("account", _OF_ACCOUNTS, _figures_of(accounts))
        text = "1 while an account's balance hook gives no balance, and else 0."
        failing = GaugeMetricFamily("leasewright_account_balance_failing", text, labels=["account"])
        for each in accounts:
            if each.balance or each.balance_error:
                failing.add_metric([each.name], bool(each.balance_error))
        yield failing
        batches = backend_of(self._client).db.read(money_views.open_budgets, _MOST_BATCHES)
        yield from _gauges("batch", _OF_BATCHES, batches)

    def _totals(self) -> tuple[Totals, int]:
        settled = self._feed.settled()
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        bookmark = Bookmark(self._feed, "metrics", Totals())
        totals = bookmark.value
        while totals.after < settled:
            until = min(totals.after + _EVENTS_AT_ONCE, settled)
            for kind, data in self._feed.facts([*_TIMED, *_COUNTED], totals.after, until):
                totals.add(kind, data)
            totals.after = until
            if time.monotonic() > deadline:
                break
        if not bookmark.save():
            # Show only what is stored, or the next scrape could show less.
            totals = Bookmark(self._feed, "metrics", Totals()).value
        return totals, max(settled - totals.after, 0)
