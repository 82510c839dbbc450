"""Reads the lock's windows from the events, and says where they break its contract."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from leasewright.model.record_marks import shows
from leasewright.model.records import Event, Phase

_UNLOCKED = (Phase.CONFIGURE, Phase.POLL, Phase.COLLECT, Phase.RECOVER)
_END_OF_LEASE = ("lease_lost", "lease_released")


@shows("job", "lock", "seconds", if_set=["ended_by"])
@dataclass(slots=True, kw_only=True)
class LockWindow:
    """One hold of a lock by one job."""

    job: int
    lock: str
    phases: list[str] = field(default_factory=list)
    """The phases that began inside it, in order."""
    ended_by: str | None = None
    """`receipt`, `end` (of a `job.lock` block), `error` or `crash`."""
    receipt: Any = None
    """None also for a receipt that is too long or too secret for an event."""
    seconds: float = 0.0


class LockHistory:
    """`events` are all of a store's, oldest first. Only the `jobs` are judged."""

    def __init__(self, events: Iterable[Event], jobs: Collection[int]) -> None:
        self.windows: list[LockWindow] = []
        self.breaches: list[str] = []
        self._jobs = jobs
        self._open: list[tuple[Event, LockWindow]] = []
        for event in events:
            self._read(event)
        for _, window in self._open:
            self._breach(window.job, f"never released the lock {window.lock}")

    def _read(self, event: Event) -> None:
        if event.kind in _END_OF_LEASE:
            for start, window in list(self._open):
                if (start.account, start.token) == (event.account, event.token):
                    self._close(start, window, event, "crash")
        if event.job is None:
            return
        own = [(start, window) for start, window in self._open if window.job == event.job]
        if event.kind == "lock_acquired":
            self._begin(event, event.job)
        elif event.kind == "lock_released":
            for start, window in own:
                if window.lock == event.data["lock"]:
                    self._close(start, window, event, event.data["by"])
        else:
            self._weigh(event, event.job, [window for _, window in own])

    def _begin(self, event: Event, job: int) -> None:
        window = LockWindow(job=job, lock=event.data["lock"])
        for start, other in self._open:
            if (start.account, other.lock) == (event.account, window.lock):
                self._breach(job, f"took the lock {window.lock} while job {other.job} held it")
                self._breach(other.job, f"held the lock {window.lock} when job {job} took it")
        self._open.append((event, window))
        if job in self._jobs:
            self.windows.append(window)

    def _close(self, start: Event, window: LockWindow, end: Event, by: str) -> None:
        self._open.remove((start, window))
        window.ended_by, window.seconds = by, (end.at - start.at).total_seconds()

    def _weigh(self, event: Event, job: int, held: list[LockWindow]) -> None:
        phase = Phase.SUBMIT.value if event.kind == "intent" else None
        if event.kind in ("phase", "claimed"):
            phase = event.data["phase"]
        if phase in (Phase.ENTER, Phase.SUBMIT) and not held:
            self._breach(job, f"ran {phase} with no lock")
        if event.kind == "receipt" and not event.data["recovered"] and not held:
            self._breach(job, "stored its receipt with no lock")
        for window in held:
            if phase and phase not in window.phases:
                window.phases.append(phase)
            if phase in _UNLOCKED:
                self._breach(job, f"ran {phase} inside the lock {window.lock}")
            elif event.kind == "download":
                self._breach(job, f"downloaded inside the lock {window.lock}")
            elif event.kind == "receipt":
                window.receipt = event.data["receipt"]

    def _breach(self, job: int, what: str) -> None:
        if job in self._jobs:
            self.breaches.append(f"Job {job} {what}.")
