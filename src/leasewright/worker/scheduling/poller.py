"""Scans the queue for the scheduler, and does the maintenance that is due."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from leasewright.errors import LeasewrightError, StorageError
from leasewright.lease.holder import LeaseHolder
from leasewright.model import routes
from leasewright.store.leases import workers
from leasewright.store.runs import lines
from leasewright.store.views import queue_scan
from leasewright.worker.scheduling import candidates
from leasewright.worker.scheduling.cron import CronRunner
from leasewright.worker.scheduling.scheduler import Scheduler

log = logging.getLogger("leasewright.worker")

_SCAN_EVERY = 1.0
# After a scan, rest for this many times as long as it took.
_REST_PER_SCAN = 4
# Arranging reads every lane, which takes a small part of this time for each.
_REST_PER_LANE = 0.002


class QueuePoller:
    def __init__(self, holder: LeaseHolder, scheduler: Scheduler, cron: CronRunner) -> None:
        self._id, self._filter = holder.holder_id.id, scheduler.filter
        self._stays = False
        self._backend, self._db = holder.backend, holder.backend.db
        self._started_at = holder.started_at
        self._scheduler = scheduler
        self._cron = cron
        self._arrange_at = 0.0

    async def watch(self, stopped: Callable[[], bool], drain: bool) -> None:
        wakeup, failing = self._scheduler.wakeup, False
        while not stopped():
            wakeup.clear()
            started = time.monotonic()
            try:
                pause = await self._scan()
                if drain and self._scheduler.idle and not self._stays and await self._drained():
                    return
            except StorageError as error:
                if not failing:
                    log.error("%s The worker keeps trying.", error)
                failing, pause = True, _SCAN_EVERY / 2
            else:
                if failing:
                    log.info("The database is back.")
                failing = False
            rest = min((time.monotonic() - started) * _REST_PER_SCAN, _SCAN_EVERY)
            await asyncio.sleep(rest)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause - rest):
                    await wakeup.wait()

    async def _scan(self) -> float:
        """Act on the queue as it is, and return how long nothing is expected to change."""
        scheduler = self._scheduler
        held = {account: runner.name for account, runner in scheduler.runners.items()}
        # Those of before the scan: what it finds is not meant for a job's next run.
        running = scheduler.running()
        if self._filter:
            ages = (time.monotonic() - each.started for each in running.values())
            self._stays = await asyncio.to_thread(self._filter.look, max(ages, default=0))
        found, reading, elsewhere = await asyncio.to_thread(self._look, held, [*running])
        for id in found.cancelled:
            running[id].cancel()
        scheduler.absorb(found, reading, elsewhere)
        soonest = min(found.maintenance_at or self._cron.next_at, self._cron.next_at)
        return min(max(min([soonest, *reading.times]) - found.now, 0.01), _SCAN_EVERY)

    def _look(
        self, held: dict[str, str], running: list[int]
    ) -> tuple[queue_scan.QueueScan, candidates.Ranking, set[str]]:
        db, scheduler = self._db, self._scheduler
        self._backend.ensure_continuity()
        facts = list(held.values()), running, scheduler.prices, scheduler.has_time_to_spare()
        found = db.read_indexed(queue_scan.scan, *facts)
        maintenance_due = found.maintenance_at is not None and found.maintenance_at <= found.now
        if maintenance_due or self._cron.next_at <= found.now:
            self._cron.fire_due(found.now)
            db.write(queue_scan.maintain)
            found = db.read_indexed(queue_scan.scan, *facts)
        if found.crowded and time.monotonic() >= self._arrange_at and self._arrange():
            found = db.read_indexed(queue_scan.scan, *facts)
        if self._filter:
            allowed = {
                name: each for name, each in found.profiles.items() if name in self._filter.profiles
            }
            found = found._replace(profiles=allowed)
        reading = candidates.read(
            found,
            scheduler.tasks,
            self._started_at,
            scheduler.patience,
            scheduler.awaiting_browser,
            scheduler.takes,
        )
        contested = reading.foreign.keys() & held.keys()
        known = db.read(workers.known_tasks, self._id).keys() if contested else set()
        return found, reading, {name for name in contested if reading.foreign[name] & known}

    def _arrange(self) -> bool:
        """Whether any lane was moved."""
        lanes, moves = self._db.read_indexed(lines.plan)
        whole = not moves or self._db.write(lines.carry_out, moves)
        if whole:
            self._arrange_at = time.monotonic() + max(lanes * _REST_PER_LANE, _SCAN_EVERY / 4)
        return bool(moves)

    async def _drained(self) -> bool:
        scheduler = self._scheduler
        open_work = await asyncio.to_thread(self._open_work)
        more, given_up = candidates.still_to_do(
            open_work, scheduler.tasks, self._started_at, scheduler.troubled
        )
        if given_up:
            first = given_up[0]
            raise LeasewrightError(
                f"Gave up on profile {first.name} after {first.setbacks} tries; its jobs stay in "
                f"the queue. {first.trouble or ''}"
            )
        return not more and (not self._filter or await asyncio.to_thread(self._filter.leave))

    def _open_work(self) -> queue_scan.OpenWork:
        work, own = self._db.read(queue_scan.open_work), self._filter
        if own is None:
            return work
        left = own.left_to_others(self._db.read(workers.listed))
        profiles = {
            route: [each for each in found if each.name in own.profiles]
            for route, found in work.profiles.items()
        }
        lanes = [
            each
            for each in work.lanes
            if profiles.get(each.route)
            and (task := routes.split_lane(each.lane)[0]) not in left
            and task in self._scheduler.tasks
            and own.takes(each.route, each.lane)
        ]
        return work._replace(lanes=lanes, profiles=profiles)
