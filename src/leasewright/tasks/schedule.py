"""`Schedule`: when a task is enqueued by the clock."""

import json
from collections import deque
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import islice
from typing import Any

from cronsim import CronSimError

from leasewright.errors import InvalidInput
from leasewright.model.cron import ON_TIME, ticks_after
from leasewright.model.record_marks import shows
from leasewright.model.secret_arguments import masked
from leasewright.model.values import check_integer, check_timezone, quoted
from leasewright.model.work import NewJob, new_job

_LONGEST_CATCH_UP = 1_000


@shows("cron", "timezone", if_set=["profile", "tag"])
@dataclass(frozen=True)
class Schedule:
    """One job at each tick of `cron`, for one profile or for every profile that has a tag.

    After downtime, the latest `catch_up` of the missed ticks are run. With `skip_if_unfinished`,
    a profile gets no job while its last one from this schedule is unfinished.
    """

    cron: str
    _: KW_ONLY
    timezone: str = "UTC"
    profile: str | None = None
    tag: str | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    priority: int = 0
    catch_up: int = 1
    skip_if_unfinished: bool = False

    def __post_init__(self) -> None:
        check_timezone(self.timezone)
        check_integer("catch_up", self.catch_up, 0, _LONGEST_CATCH_UP)
        if (self.profile is None) == (self.tag is None):
            raise InvalidInput("A schedule needs either profile= or tag=.")
        try:
            next(ticks_after(self.cron, self.timezone, 0))
        except (CronSimError, StopIteration) as error:
            raise InvalidInput(
                f"{quoted(self.cron)} is not a cron expression that ever ticks "
                f'({str(error).lower() or "no such date"}). Every day at 09:30 is "30 9 * * *".'
            ) from None


@dataclass(frozen=True)
class Ticks:
    due: list[float]
    """Those that get a job."""
    last: float
    next: float


def ticks(schedule: Schedule, last: float, now: float) -> Ticks:
    """What has come due since the `last` tick."""
    passed: deque[float] = deque(maxlen=_LONGEST_CATCH_UP)
    upcoming = float("inf")
    for tick in ticks_after(schedule.cron, schedule.timezone, last):
        if tick > now:
            upcoming = tick
            break
        passed.append(tick)
    caught_up = len(passed) - schedule.catch_up
    due = [tick for n, tick in enumerate(passed) if n >= caught_up or now - tick < ON_TIME]
    return Ticks(due, passed[-1] if passed else last, upcoming)


def next_ticks(schedule: Schedule, now: float, most: int) -> list[float]:
    return list(islice(ticks_after(schedule.cron, schedule.timezone, now), most))


def definition(task: str, schedule: Schedule, secrets: frozenset[str]) -> dict[str, Any]:
    """For showing: without the files among its arguments, and with its secrets masked."""
    job = template(task, schedule)
    args = masked(json.loads(job.args), secrets | job.secrets)
    return {"task": task, **vars(schedule), "args": args}


def template(task: str, schedule: Schedule) -> NewJob:
    return new_job(
        task,
        schedule.args,
        {"source": f"The schedule of task {task}"},
        profile=schedule.profile,
        tag=schedule.tag,
        priority=schedule.priority,
    )
