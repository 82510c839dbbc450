"""`HastenedWorker`: the test kit's worker, which does not sit out a site's "no".

Each run stands for a later time, when the site may have room and the account may have credit.
"""

import asyncio
import time
from typing import Any

from leasewright.lease.holder import LeaseHolder
from leasewright.model.profile_state import AccountQuota
from leasewright.model.records import State
from leasewright.store.changes import rests
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.views import queue_scan
from leasewright.tasks.app import App, Registry
from leasewright.worker.foreground.prices import describe_prices
from leasewright.worker.scheduling import candidates
from leasewright.worker.worker import Worker

_LOOK_EVERY = 0.1
# After so many waits with no job finished, the site is taken to be busy for good.
_MOST_SKIPS = 10


def end_wait(db: Database, question: int) -> None:
    """Let the code that waits in place for this question time out now."""
    db.write(rests.end_question, question)


class HastenedWorker(Worker):
    _sends_messages = False

    def __init__(self, app: App, whole: Registry, pause: float, **options: Any) -> None:
        """`app` has some of the tasks of `whole`. `pause` stands in for a busy site's wait."""
        super().__init__(app, **options)
        self._whole, self._pause = whole, pause

    async def _work(self, holder: LeaseHolder, drain: bool) -> None:
        db = holder.backend.db
        await asyncio.to_thread(describe_prices, db, self._whole)
        for end in (rests.end_busy, rests.end_dry):
            await asyncio.to_thread(db.write, end)
        ended = asyncio.Event()
        hastening = asyncio.create_task(self._hasten(holder, ended))
        hastening.add_done_callback(lambda _: None if ended.is_set() else self.stop())
        try:
            await super()._work(holder, drain)
        finally:
            ended.set()
            await hastening
        await asyncio.to_thread(db.write, rests.keep_dry)

    async def _hasten(self, holder: LeaseHolder, ended: asyncio.Event) -> None:
        """Skip a wait whenever nothing else can happen. It returns if that leads nowhere."""
        db, skips, finished, since = holder.backend.db, 0, 0, time.monotonic()
        waiting = asyncio.create_task(ended.wait())
        try:
            while not (await asyncio.wait([waiting], timeout=_LOOK_EVERY))[0]:
                # Or whether a job is returned as blocked would depend on how long the run took.
                if await asyncio.to_thread(db.read, rests.dry_for_now):
                    await asyncio.to_thread(db.write, rests.keep_dry)
                if not await asyncio.to_thread(db.read, self._is_held_up, holder.started_at):
                    since = time.monotonic()
                elif time.monotonic() - since >= self._pause:
                    done = self._endings[State.SUCCEEDED] + self._endings[State.FAILED]
                    skips, finished = skips + 1 if done == finished else 1, done
                    if skips > _MOST_SKIPS:
                        return
                    await asyncio.to_thread(db.write, rests.end_busy)
                    since = time.monotonic()
                    if self._scheduler:
                        self._scheduler.look_again()
        finally:
            waiting.cancel()

    def _is_held_up(self, tx: Tx, started_at: float) -> bool:
        """Whether a drain has nothing to wait for but a busy site."""
        busy, put_off = rests.busy_accounts(tx), rests.put_off_recoveries(tx)
        if not (busy or put_off):
            return False
        work = queue_scan.open_work(tx)
        others = work._replace(
            quotas=work.quotas | dict.fromkeys(busy, AccountQuota(flows=0)),
            lanes=[
                each
                for each in work.lanes
                if each.state != State.IN_DOUBT or (each.route, each.lane) not in put_off
            ],
        )
        tasks = {name: spec.flags for name, spec in self._registry.tasks.items()}
        return not candidates.still_to_do(others, tasks, started_at, {})[0]
