"""The times at which a cron line ticks."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from leasewright.model.values import check_line

ON_TIME = 60.0
"""A tick that is noticed later than this was missed."""


def ticks_after(cron: str, timezone: str, after: float) -> Iterator[float]:
    cron = check_line("cron expression", cron, 200)
    start = datetime.fromtimestamp(after - 60, ZoneInfo(timezone))
    seconds = sorted(CronSim(cron, start).seconds)
    # CronSim follows a change of the clocks only for a line of five fields.
    for minute in CronSim(" ".join(cron.split()[-5:]), start):
        for second in seconds:
            # In the hour that the clocks repeat, a time of day may already have had its tick.
            if (tick := minute.timestamp() + second) > after:
                yield tick
