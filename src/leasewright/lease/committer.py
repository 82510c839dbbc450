"""Carries a process's fenced writes to the store, in order.

Writes that are ready together share one commit. No timer is added: whatever arrives while one
commit is under way goes in the next.
"""

import asyncio
import logging
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from leasewright.errors import LeaseLost, StorageError
from leasewright.lease.heartbeat import LeaseValidity, run_past_breakpoints
from leasewright.store import fence
from leasewright.store.db.database import Database
from leasewright.store.db.faults import DatabaseOverloaded, DatabaseUnavailable
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import leases

log = logging.getLogger("leasewright.lease")

_FIRST_RETRY = 0.05
_LONGEST_RETRY = 0.5
_FIRST_WARNING = 2.0
_WARN_EVERY = 60.0
# Turns of the event loop in which a claim's job starts and, if it is quick, ends. Without them
# the jobs split into two groups that commit in turn, each paying for a whole transaction.
_TURNS_TO_ANSWER = 5


class _Pending(NamedTuple):
    validity: LeaseValidity
    write: fence.Write
    answer: asyncio.Future[Any] | None


class Committer:
    def __init__(self, db: Database, holder: str) -> None:
        self.before_commit: Callable[[], None] = lambda: None
        """A last chance to add writes, such as claims for the tabs that were just freed."""
        self._db = db
        self._holder = holder
        self._serial = 0
        self._hurried = self._forced = self._closed = False
        self._queue: list[_Pending] = []
        self._cut_off: weakref.WeakSet[LeaseValidity] = weakref.WeakSet()
        """The leases of which a write was given up."""
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "leasewright-commit", run_past_breakpoints)
        self._nudged = asyncio.Event()
        self._start()

    def submit(self, validity: LeaseValidity, write: fence.Write) -> asyncio.Future[Any]:
        """The write is made even if whoever awaits it is cancelled."""
        answer = self._loop.create_future()
        self._queue.append(_Pending(validity, write, answer))
        self.nudge()
        return answer

    def post(self, validity: LeaseValidity, write: fence.Write) -> None:
        self._queue.append(_Pending(validity, write, None))
        self.nudge()

    def nudge(self) -> None:
        self._nudged.set()
        # As it ends, `asyncio.run` cancels every task and waits for them. Some still have to write.
        if self._task.cancelled() and not self._closed:
            self._start()

    def hurry(self, *, force: bool = False) -> None:
        """The process is stopping, so a commit that keeps failing ends its leases.

        It gets as long as it would in an outage, or with `force`, no further try.
        """
        self._hurried = True
        self._forced |= force

    def close(self) -> None:
        self._closed = True
        self._task.cancel()
        self._thread.shutdown(wait=False)

    def _start(self) -> None:
        self._task = self._loop.create_task(self._run())
        self._task.add_done_callback(self._resume)

    def _resume(self, _task: object) -> None:
        if self._queue:
            self.nudge()

    async def _run(self) -> None:
        while True:
            await self._nudged.wait()
            self.before_commit()
            self._nudged.clear()
            batch, self._queue = self._queue, []
            if batch:
                try:
                    await self._deliver(batch)
                except asyncio.CancelledError:
                    self._give_up(batch, "a commit was cancelled")
                    raise
                for _ in range(_TURNS_TO_ANSWER):
                    await asyncio.sleep(0)

    async def _deliver(self, batch: list[_Pending]) -> None:
        if self._cut_off and not (batch := [each for each in batch if self._may_follow(each)]):
            return
        try:
            results = await self._commit(batch)
        except DatabaseUnavailable as error:
            self._give_up(batch, str(error).rstrip("."))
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
                    pending.validity.end("the store refused its token")
                    _fail(pending, pending.validity.error())
                elif pending.answer is not None and not pending.answer.done():
                    pending.answer.set_result(result)

    def _give_up(self, batch: list[_Pending], why: str) -> None:
        """Nobody knows whether these were written, so their leases end."""
        for pending in batch:
            self._cut_off.add(pending.validity)
            pending.validity.end(why)
            _fail(pending, pending.validity.error())

    def _may_follow(self, pending: _Pending) -> bool:
        """A lease's history may end early, but never has a gap."""
        if pending.validity not in self._cut_off or pending.write.work is leases.release:
            return True
        _fail(pending, pending.validity.error())
        return False

    async def _commit(self, batch: list[_Pending]) -> list[Any]:
        """Commit exactly once. While its error may pass, try for as long as a lease holds.

        After any error but `DatabaseUnavailable`, none of the writes has been applied.
        """
        self._serial += 1
        serial = self._serial
        writes = [pending.write for pending in batch]
        unconfirmed: list[Any] | None = None
        maybe_applied = False

        def transaction(tx: Tx) -> list[Any]:
            nonlocal unconfirmed, maybe_applied
            if fence.advance(tx, self._holder, serial) or unconfirmed is None:
                unconfirmed, maybe_applied = None, False
                results = fence.commit(tx, self._holder, writes)
                tx.flush()
                unconfirmed = results
            return unconfirmed

        started = time.monotonic()
        # If a lease still holds after this, the database has been taking other writes.
        outage_limit = max(pending.validity.deadline for pending in batch)
        pause, warn_after, warned = _FIRST_RETRY, _FIRST_WARNING, False
        while True:
            overdue = time.monotonic() > outage_limit
            try:
                done = await self._loop.run_in_executor(self._thread, self._db.write, transaction)
            except StorageError as error:
                if isinstance(error, DatabaseUnavailable):
                    maybe_applied = unconfirmed is not None
                elif not maybe_applied:
                    raise
                if overdue and isinstance(error, DatabaseOverloaded) and not maybe_applied:
                    raise StorageError(f"{error} It takes other writes meanwhile.") from None
                held = any(pending.validity.holds for pending in batch)
                if not held or self._forced or (self._hurried and overdue):
                    raise DatabaseUnavailable(str(error)) from None
                if (waited := time.monotonic() - started) >= warn_after:
                    warn_after, warned = waited + _WARN_EVERY, True
                    log.warning(
                        "A commit has been failing for %.0f s, and later writes wait for it. "
                        "%s It will be tried again.",
                        waited,
                        error,
                    )
            else:
                if warned:
                    log.info("The commit went through after %.0f s.", time.monotonic() - started)
                return done
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_RETRY)


def _fail(pending: _Pending, error: BaseException) -> None:
    if pending.answer is None:
        if not isinstance(error, LeaseLost):
            log.error("A write for account %s failed: %s", pending.validity.lease.account, error)
    elif not pending.answer.done():
        pending.answer.set_exception(error)
