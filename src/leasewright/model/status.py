"""What `client.status` returns."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from leasewright.model.record_marks import shows
from leasewright.model.records import WorkerRecord


@shows("name", "seen_at", if_set=["unserved", "jobs"])
@dataclass(frozen=True, slots=True, kw_only=True)
class DeadWorker(WorkerRecord):
    """This worker has fallen silent without stopping. `profiles` are those that it held then."""

    jobs: list[int]
    """It was running these."""
    unserved: list[str]
    """No live worker has these of its tasks. If there are any, it needs a person."""


@shows("task", "cron", "reason")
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


@shows("profiles", "unit", "budget", "budget_left")
@dataclass(frozen=True, slots=True, kw_only=True)
class AgentBudget:
    """This is one `--budget` of an MCP server, with what counts against it now."""

    profiles: list[str]
    unit: str
    budget: str
    """It is spelled as an account's is, such as `200/1d`."""
    spent: Decimal
    """This much has been spent within the period, or may have been."""
    set_aside: Decimal
    """This much is for jobs that have yet to submit."""
    budget_left: Decimal
    """This is what a new call may cost."""
    used_at: datetime
    """A server with this budget last started or sent a job then."""


@shows(
    needs_person=lambda each: {kind: n for kind, n in each.needs_person.items() if n},
    counted=["workers", "dead_workers", "stalled_schedules"],
)
@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """This is what the control room's overview and its page of workers say."""

    needs_person: dict[str, int]
    """This counts each kind of thing that needs a person. All are 0 if nothing does."""
    workers: list[WorkerRecord]
    dead_workers: list[DeadWorker]
    stalled_schedules: list[StalledSchedule]
    agent_budgets: list[AgentBudget]
    """These were used within their period or the last week, or have unfinished jobs."""
