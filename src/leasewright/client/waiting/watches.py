"""What a wait looks at: some jobs, or a batch."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from leasewright.client import words
from leasewright.client.waiting import asking
from leasewright.model.records import FINAL_STATES, BatchRecord, JobRecord, State, is_settled
from leasewright.store.db.database import Database
from leasewright.store.views import batch_views, hold_ups, job_views
from leasewright.store.views.hold_ups import HoldUp
from leasewright.store.views.job_views import Filter

_ROWS = 10
_MOST_ACTIVE_FIRST = (State.RUNNING, State.IN_DOUBT, State.WAITING, State.BLOCKED, State.QUEUED)
_SEARCH_EVERY = 1.0
# After a search for hold-ups, rest for this many times as long as it took.
_REST_PER_SEARCH = 10


class Standing(NamedTuple):
    """How far a wait has come."""

    done: int
    total: int
    counts: Mapping[State, int]
    spent: str
    seconds_left: float | None
    active: Sequence[JobRecord]
    """The most active first."""
    asked: Sequence[str]
    """The questions that hold it up, and how to answer them."""


class Watch(ABC):
    """The other methods speak of what the last `look` saw."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._hold_ups: list[HoldUp] = []
        self._search_at = 0.0

    @abstractmethod
    def look(self) -> bool:
        """Whether there is still something to wait for."""

    @abstractmethod
    def standing(self) -> Standing: ...

    @abstractmethod
    def summary(self) -> str:
        """What is unfinished, in a sentence."""

    @abstractmethod
    def _search(self) -> list[HoldUp]: ...

    def hold_ups(self, *, fresh: bool = False) -> list[HoldUp]:
        if fresh or time.monotonic() >= self._search_at:
            began, self._hold_ups = time.monotonic(), self._search()
            now = time.monotonic()
            self._search_at = now + max(_SEARCH_EVERY, (now - began) * _REST_PER_SEARCH)
        return self._hold_ups


def settled(job: JobRecord) -> bool:
    return is_settled(job.state, job.reason)


class JobsWatch(Watch):
    def __init__(self, db: Database, ids: Sequence[int]) -> None:
        super().__init__(db)
        self._ids, self._open = ids, [*dict.fromkeys(ids)]
        self._jobs: dict[int, JobRecord] = {}
        self._began: tuple[float, int] | None = None
        self.active: list[JobRecord] = []
        self.just_settled: list[JobRecord] = []

    @property
    def result(self) -> list[JobRecord]:
        return [self._jobs[id] for id in self._ids]

    def look(self) -> bool:
        found = self.db.read_indexed(job_views.get, self._open)
        self._jobs.update((job.id, job) for job in found)
        self.just_settled = [*filter(settled, found)]
        self.active = [job for job in found if not settled(job)]
        self._open = [job.id for job in self.active]
        self._began = self._began or (time.monotonic(), len(self._open))
        return bool(self._open)

    def standing(self) -> Standing:
        assert self._began
        (since, before), pending, total = self._began, len(self._open), len(self._jobs)
        ended = before - pending
        left = (time.monotonic() - since) / ended * pending if ended else None
        active = sorted(self.active, key=lambda job: _MOST_ACTIVE_FIRST.index(job.state))
        counts = Counter(job.state for job in self._jobs.values())
        asked = [*asking.of_profiles(self.db, active), asking.open_of(active)]
        return Standing(total - pending, total, counts, "", left, active[:_ROWS], asked)

    def summary(self) -> str:
        return words.why(self.active[0])

    def _search(self) -> list[HoldUp]:
        if not (unfinished := [job for job in self._jobs.values() if not job.final]):
            return []
        found = self.db.read_indexed(hold_ups.of_jobs, unfinished)
        return found + _asking(self.db, self.active)


class BatchWatch(Watch):
    result: BatchRecord

    def __init__(self, db: Database, name: str) -> None:
        super().__init__(db)
        self._name = name

    def look(self) -> bool:
        self.result = self.db.read(batch_views.get, self._name)
        return bool(self.result.pending)

    def standing(self) -> Standing:
        db, batch = self.db, self.result
        done = sum(batch.counts[state] for state in FINAL_STATES)
        active = most_active(db, batch.counts, batch.name)
        asked = [*asking.of_profiles(db, active), asking.open_in(db, batch.name)]
        total, spent = done + batch.pending, words.spent(batch)
        return Standing(done, total, batch.counts, spent, batch.seconds_left, active, asked)

    def summary(self) -> str:
        batch = self.result
        counts = ", ".join(f"{number:,} {state}" for state, number in batch.counts.items())
        return f"Batch {batch.name} {'is paused, and ' * batch.paused}has {counts}."

    def _search(self) -> list[HoldUp]:
        if self.result.counts.keys() <= set(FINAL_STATES):
            return []
        db, name = self.db, self.result.name
        found = db.read(hold_ups.of_batch, name)
        if asking.of_profiles(db):
            return found + _asking(db, most_active(db, self.result.counts, name))
        return found


def _asking(db: Database, jobs: Sequence[JobRecord]) -> list[HoldUp]:
    return [HoldUp(line, line) for line in asking.of_profiles(db, jobs)]


def most_active(
    db: Database, states: Container[State], batch: str | None = None
) -> list[JobRecord]:
    jobs: list[JobRecord] = []
    for state in _MOST_ACTIVE_FIRST:
        if len(jobs) < _ROWS and state in states:
            wanted = Filter(state=state, batch=batch)
            jobs += reversed(db.read(job_views.listed, wanted, _ROWS - len(jobs)))
    return jobs
