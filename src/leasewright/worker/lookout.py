"""Surveys the queue for the scheduler, and does the upkeep that is due."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from leasewright.errors import LeasewrightError, StorageError
from leasewright.lease.holder import Holder
from leasewright.store import survey, workers
from leasewright.worker import bids
from leasewright.worker.scheduler import Scheduler
from leasewright.worker.timetable import Timetable

log = logging.getLogger("leasewright.worker")

_SURVEY_EVERY = 1.0
# After a survey, rest for this many times as long as it took.
_REST_PER_SURVEY = 4


class Lookout:
    def __init__(self, holder: Holder, scheduler: Scheduler, timetable: Timetable) -> None:
        self._db = holder.backend.db
        self._started_at = holder.started_at
        self._scheduler = scheduler
        self._timetable = timetable

    async def watch(self, stopped: Callable[[], bool], drain: bool) -> None:
        news, failing = self._scheduler.news, False
        while not stopped():
            news.clear()
            started = time.monotonic()
            try:
                pause = await self._survey()
                if drain and self._scheduler.idle and await self._drained():
                    return
            except StorageError as error:
                if not failing:
                    log.error("%s The worker keeps trying.", error)
                failing, pause = True, _SURVEY_EVERY / 2
            else:
                if failing:
                    log.info("The database is back.")
                failing = False
            rest = min((time.monotonic() - started) * _REST_PER_SURVEY, _SURVEY_EVERY)
            await asyncio.sleep(rest)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause - rest):
                    await news.wait()

    async def _survey(self) -> float:
        """Act on the queue as it is, and return how long nothing is expected to change."""
        scheduler = self._scheduler
        held = {account: shift.name for account, shift in scheduler.shifts.items()}
        found, reading, elsewhere = await asyncio.to_thread(self._look, held, scheduler.running())
        scheduler.absorb(found, reading, elsewhere)
        soonest = min(found.upkeep_at or self._timetable.next_at, self._timetable.next_at)
        return min(max(min([soonest, *reading.times]) - found.now, 0.01), _SURVEY_EVERY)

    def _look(
        self, held: dict[str, str], running: list[int]
    ) -> tuple[survey.Survey, bids.Reading, set[str]]:
        db, scheduler = self._db, self._scheduler
        found = db.read_indexed(survey.survey, list(held.values()), running)
        upkeep_due = found.upkeep_at is not None and found.upkeep_at <= found.now
        if upkeep_due or self._timetable.next_at <= found.now:
            self._timetable.fire_due(found.now)
            db.write(survey.upkeep)
            found = db.read_indexed(survey.survey, list(held.values()), running)
        reading = bids.read(found, scheduler.tasks, self._started_at, scheduler.patience)
        contested = reading.foreign.keys() & held.keys()
        known = db.read(workers.known_tasks).keys() if contested else set()
        return found, reading, {name for name in contested if reading.foreign[name] & known}

    async def _drained(self) -> bool:
        scheduler = self._scheduler
        outlook = await asyncio.to_thread(self._db.read, survey.outlook)
        more, given_up = bids.still_to_do(
            outlook, scheduler.tasks, self._started_at, scheduler.troubled
        )
        if given_up:
            first = given_up[0]
            raise LeasewrightError(
                f"Gave up on profile {first.name} after {first.setbacks} tries; its jobs stay in "
                f"the queue. {first.trouble or ''}"
            )
        return not more
