"""Carries a process's fenced writes to the store, in order.

Writes that are ready together share one commit. No timer is added: whatever arrives while one
commit is under way goes in the next.
"""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from leasewright.errors import LeaseLost
from leasewright.lease.heartbeat import Trust
from leasewright.store import fence
from leasewright.store.database import Database, DatabaseUnavailable
from leasewright.store.transaction import Tx

log = logging.getLogger("leasewright.lease")

_FIRST_RETRY = 0.05
_LONGEST_RETRY = 0.5
# Turns of the event loop in which a claim's job starts and, if it is quick, ends. Without them
# the jobs split into two groups that commit in turn, each paying for a whole transaction.
_TURNS_TO_ANSWER = 2


class _Pending(NamedTuple):
    trust: Trust
    write: fence.Write
    answer: asyncio.Future[Any] | None


class Committer:
    def __init__(self, db: Database, holder: str) -> None:
        self.before_commit: Callable[[], None] = lambda: None
        """A last chance to add writes, such as claims for the tabs that were just freed."""
        self._db = db
        self._holder = holder
        self._serial = 0
        self._queue: list[_Pending] = []
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "leasewright-commit")
        self._nudged = asyncio.Event()
        self._task = self._loop.create_task(self._run())

    def submit(self, trust: Trust, write: fence.Write) -> asyncio.Future[Any]:
        """The write is made even if whoever awaits it is cancelled."""
        answer = self._loop.create_future()
        self._queue.append(_Pending(trust, write, answer))
        self._nudged.set()
        return answer

    def post(self, trust: Trust, write: fence.Write) -> None:
        self._queue.append(_Pending(trust, write, None))
        self._nudged.set()

    def nudge(self) -> None:
        self._nudged.set()

    def close(self) -> None:
        self._task.cancel()
        self._thread.shutdown(wait=False)

    async def _run(self) -> None:
        while True:
            await self._nudged.wait()
            self.before_commit()
            self._nudged.clear()
            batch, self._queue = self._queue, []
            if batch:
                await self._deliver(batch)
                for _ in range(_TURNS_TO_ANSWER):
                    await asyncio.sleep(0)

    async def _deliver(self, batch: list[_Pending]) -> None:
        try:
            results = await self._commit(batch)
        except DatabaseUnavailable as error:
            for pending in batch:
                pending.trust.end(str(error).rstrip("."))
                _fail(pending, pending.trust.error())
        except Exception as error:
            if len(batch) == 1:
                _fail(batch[0], error)
                return
            # One bad write must not take its neighbours with it.
            for pending in batch:
                await self._deliver([pending])
        else:
            for pending, result in zip(batch, results, strict=True):
                if result is fence.REFUSED:
                    pending.trust.end("the store refused its token")
                    _fail(pending, pending.trust.error())
                elif pending.answer is not None and not pending.answer.done():
                    pending.answer.set_result(result)

    async def _commit(self, batch: list[_Pending]) -> list[Any]:
        """Commit exactly once, trying for as long as one of the leases holds."""
        self._serial += 1
        serial = self._serial
        writes = [pending.write for pending in batch]
        unconfirmed: list[Any] | None = None

        def transaction(tx: Tx) -> list[Any]:
            nonlocal unconfirmed
            if fence.advance(tx, self._holder, serial) or unconfirmed is None:
                unconfirmed = fence.commit(tx, self._holder, writes)
            return unconfirmed

        pause = _FIRST_RETRY
        while True:
            try:
                return await self._loop.run_in_executor(self._thread, self._db.write, transaction)
            except DatabaseUnavailable:
                if not any(pending.trust.holds for pending in batch):
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_RETRY)


def _fail(pending: _Pending, error: BaseException) -> None:
    if pending.answer is None:
        if not isinstance(error, LeaseLost):
            log.error("A write for account %s failed: %s", pending.trust.lease.account, error)
    elif not pending.answer.done():
        pending.answer.set_exception(error)
