"""Lists schedules with their next runs, as workers described them or as an app has them."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from leasewright.client.user import user_name
from leasewright.model.record_marks import shows
from leasewright.model.values import moment
from leasewright.store.db.database import Database
from leasewright.store.jobs import schedules
from leasewright.store.leases import workers
from leasewright.tasks.app import App, registry_of
from leasewright.tasks.schedule import Schedule, definition, next_ticks


@shows(
    "task",
    "cron",
    "timezone",
    if_set=["profile", "tag"],
    next_run=lambda each: min(each.next_runs, default=None),
)
@dataclass(frozen=True, slots=True, kw_only=True)
class ScheduleRecord:
    """This describes one schedule of a task, with the times of its next runs."""

    task: str
    cron: str
    timezone: str
    profile: str | None
    tag: str | None
    args: dict[str, Any]
    """Without its files."""
    priority: int
    catch_up: int
    skip_if_unfinished: bool
    next_runs: list[datetime]
    offered: bool | None
    """Whether a live worker has it, without which it does not tick. None if read from an app."""


def stored(db: Database, runs: int) -> list[ScheduleRecord]:
    found, now = db.read(lambda tx: (schedules.described(tx, workers.claiming(tx)), tx.now))
    return _soonest_first([_record(each.schedule, each.offered, now, runs) for each in found])


def dismiss(db: Database, task: str) -> None:
    user = user_name()
    db.write(lambda tx: schedules.dismiss(tx, task, workers.claiming(tx), user))


def of_app(app: App, runs: int) -> list[ScheduleRecord]:
    specs, now = registry_of(app).tasks.values(), time.time()
    defined = [
        definition(spec.name, each, spec.arguments.secrets)
        for spec in specs
        for each in spec.options.schedule
    ]
    return _soonest_first([_record(each, None, now, runs) for each in defined])


def _record(defined: dict[str, Any], offered: bool | None, now: float, runs: int) -> ScheduleRecord:
    schedule = Schedule(**{name: value for name, value in defined.items() if name != "task"})
    upcoming = [*map(moment, next_ticks(schedule, now, runs))]
    return ScheduleRecord(**defined, next_runs=upcoming, offered=offered)


def _soonest_first(records: list[ScheduleRecord]) -> list[ScheduleRecord]:
    return sorted(records, key=lambda each: (each.next_runs[:1], each.task))
