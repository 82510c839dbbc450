"""What `client.status` returns."""

from dataclasses import dataclass
from datetime import datetime

from leasewright.model.records import WorkerRecord


@dataclass(frozen=True, slots=True, kw_only=True)
class DeadWorker(WorkerRecord):
    """This worker has fallen silent without stopping. `profiles` are those that it held then."""

    jobs: list[int]
    """It was running these."""
    unserved: list[str]
    """No live worker has these of its tasks. If there are any, it needs a person."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StalledSchedule:
    """This schedule makes no jobs as things stand."""

    task: str
    cron: str
    timezone: str
    profile: str | None
    tag: str | None
    reason: str
    """This is `no_worker`, `no_profile` or `late`."""
    detail: str
    missed_at: datetime | None
    """This is the first time that it has missed, if it has missed any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """This is what the control room's overview and its page of workers say."""

    needs_person: dict[str, int]
    """This counts each kind of thing that needs a person. All are 0 if nothing does."""
    workers: list[WorkerRecord]
    dead_workers: list[DeadWorker]
    stalled_schedules: list[StalledSchedule]
