"""How much of its `max_pending` and its pace an account had used, at the least, at any time."""

import math
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Collection, Iterator

from leasewright.model.profile_state import ProfileState
from leasewright.model.records import FINAL_STATES, BlockReason, Event, Phase
from leasewright.store.views.past.hindrances import Hindrances


class _Count:
    def __init__(self) -> None:
        self.ups: list[float] = []
        self.downs: list[float] = []

    def at(self, time: float) -> int:
        return bisect_right(self.ups, time) - bisect_right(self.downs, time)


class Usage:
    def __init__(self, stored: Hindrances) -> None:
        self.paced_tasks: set[str] = set()
        self._neighbours = stored.neighbours
        self._pending: dict[tuple[str, str | None], _Count] = defaultdict(_Count)
        self._starting: dict[str, _Count] = defaultdict(_Count)
        self._started: dict[str, list[float]] = defaultdict(list)
        # By job, the claim with which it took its place, and its share of the pace.
        self._placed: dict[int, Event] = {}
        self._paced: dict[int, Event] = {}
        moves = [event for event in stored.changes if event.kind == "profile_moved"]
        for event in sorted([*stored.runs, *moves], key=lambda event: event.id):
            if event.job is None:
                for job in [j for j, each in self._placed.items() if each.profile == event.profile]:
                    self._free(job, event)
            elif event.kind == "claimed":
                self._claim(event.job, event)
            else:
                self._end_start(event.job, event)
                if self._frees(event.job, event):
                    self._free(event.job, event)

    def pending(self, account: str, task: str | None, at: float) -> int:
        return self._pending[account, task].at(at)

    def starts_left(self, profile: ProfileState, at: float) -> float:
        started, allowed = self._started[profile.account], math.inf
        so_far = bisect_right(started, at)

        def within(seconds: float) -> int:
            return so_far - bisect_right(started, at, key=lambda each: each + seconds)

        if profile.rate_count and profile.rate_period:
            allowed = profile.rate_count - within(profile.rate_period)
        if profile.gap:
            allowed = min(allowed, 1 - within(profile.gap))
        return allowed - self._starting[profile.account].at(at)

    def edges(self, account: str, spans: Collection[float]) -> Iterator[float]:
        """When any of it may change, given the account's gaps and periods."""
        for count in (self._pending[account, None], self._starting[account]):
            yield from (*count.ups, *count.downs)
        yield from (at + span for at in self._started[account] for span in spans)

    def _claim(self, job: int, claim: Event) -> None:
        account, task, at = str(claim.account), self._neighbours[job].task, claim.at.timestamp()
        if claim.data["phase"] != Phase.RUN and job not in self._placed:
            self._placed[job] = claim
            for key in (None, task):
                insort(self._pending[account, key].ups, at)
        if claim.data.get("paced") and job not in self._paced:
            self._paced[job] = claim
            self.paced_tasks.add(task)
            insort(self._starting[account].ups, at)

    def _end_start(self, job: int, event: Event) -> None:
        """A start counts if the site may have seen it."""
        if claim := self._paced.pop(job, None):
            account, at = str(claim.account), event.at.timestamp()
            insort(self._starting[account].downs, at)
            if claim.data["phase"] == Phase.RUN or event.kind in ("receipt", "in_doubt"):
                insort(self._started[account], at)

    def _frees(self, job: int, event: Event) -> bool:
        if event.kind == "phase":
            return self._neighbours[job].polled
        if event.kind == "resolved":
            return not event.data["submitted"]
        asks = event.data.get("reason") == BlockReason.NEEDS_ANSWER
        return asks or event.kind in ("requeued", *FINAL_STATES)

    def _free(self, job: int, event: Event) -> None:
        if claim := self._placed.pop(job, None):
            for key in (None, self._neighbours[job].task):
                insort(self._pending[str(claim.account), key].downs, event.at.timestamp())
