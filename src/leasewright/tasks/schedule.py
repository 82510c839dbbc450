"""`Schedule`: when a task is enqueued by the clock."""

import json
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from leasewright.errors import InvalidInput
from leasewright.model.secret_arguments import masked
from leasewright.model.values import check_integer, check_line, check_timezone, quoted
from leasewright.model.work import NewJob, new_job

_LONGEST_CATCH_UP = 1_000
# A tick that is noticed later than this was missed.
_ON_TIME = 60.0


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
            next(_ticks_after(self, 0))
        except (CronSimError, StopIteration) as error:
            raise InvalidInput(
                f"{quoted(self.cron)} is not a cron expression that ever ticks "
                f'({str(error).lower() or "no such date"}). Every day at 09:30 is "30 9 * * *".'
            ) from None


def _ticks_after(schedule: Schedule, after: float) -> Iterator[float]:
    cron = check_line("cron expression", schedule.cron, 200)
    start = datetime.fromtimestamp(after - 60, ZoneInfo(schedule.timezone))
    seconds = sorted(CronSim(cron, start).seconds)
    # CronSim follows a change of the clocks only for a line of five fields.
    for minute in CronSim(" ".join(cron.split()[-5:]), start):
        for second in seconds:
            # In the hour that the clocks repeat, a time of day may already have had its tick.
            if (tick := minute.timestamp() + second) > after:
                yield tick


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
    for tick in _ticks_after(schedule, last):
        if tick > now:
            upcoming = tick
            break
        passed.append(tick)
    caught_up = len(passed) - schedule.catch_up
    due = [tick for n, tick in enumerate(passed) if n >= caught_up or now - tick < _ON_TIME]
    return Ticks(due, passed[-1] if passed else last, upcoming)


def next_ticks(schedule: Schedule, now: float, most: int) -> list[float]:
    return list(islice(_ticks_after(schedule, now), most))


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
