"""An account's locks. All its jobs run in the holder's process, so these die with the lease."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from leasewright.errors import InvalidInput
from leasewright.lease.writer import FencedWriter

# What a hook holds. No lock of a user's can have this name.
EVERY_LOCK = "*"
# With a shorter or a quicker queue, a lock may stand idle unless more jobs get ready for it.
_ENOUGH_IN_LINE, _LONG_WAIT = 2, 2.0


@dataclass(eq=False)
class LockHold:
    """One turn at a lock, from when it is asked for."""

    name: str = ""
    job: int | None = None
    since: float | None = None
    """When its block began, while that has the lock."""
    ended_by: str = "error"
    """For the event: `receipt`, `end` or `error`."""
    asked: float = 0


class Locks:
    """First come, first served, except that a hook goes first: the login may be at stake."""

    def __init__(self, writer: FencedWriter, settle: float) -> None:
        self._writer = writer
        self._holders: dict[str, LockHold] = {}
        self._waiters: dict[LockHold, asyncio.Future[None]] = {}
        self._past_holders: set[int | None] = set()
        self._shut_until = 0.0
        self.shut_for(settle)

    def shut_for(self, seconds: float) -> None:
        """Let no job in until a request that may be on the wire has had time to land."""
        if seconds > 0:
            self._shut_until = max(self._shut_until, time.monotonic() + seconds)
            self._open_when_settled()

    @property
    def is_congested(self) -> bool:
        """Whether one more job would only stand in a queue."""
        if len(self._waiters) >= _ENOUGH_IN_LINE:
            return True
        return any(time.monotonic() - each.asked >= _LONG_WAIT for each in self._waiters)

    def held_by(self, job: int | None) -> bool:
        return any(hold.job == job for hold in self._holders.values())

    def was_held_by(self, job: int) -> bool:
        """Whether the job has had any lock since its last `release_all`."""
        return job in self._past_holders

    @contextlib.asynccontextmanager
    async def hold(self, name: str, job: int | None) -> AsyncIterator[LockHold]:
        """A hook gives no job."""
        if job is not None and name in self._holders and self._holders[name].job == job:
            raise InvalidInput(
                f"This job already holds the lock {name}, and would wait for itself."
            )
        hold = LockHold(name, job)
        await self._acquire(hold)
        hold.since = time.monotonic()
        self._past_holders.add(job)
        waited = round(hold.since - hold.asked, 4)
        self._writer.note("lock_acquired", job, lock=name, waited=waited)
        try:
            yield hold
            if hold.ended_by == "error":
                hold.ended_by = "end"
        finally:
            self._leave(hold)

    def release_all(self, job: int) -> None:
        """Also takes the job out of every queue, and back any lock that it was just granted."""
        self._past_holders.discard(job)
        for hold in [each for each in self._waiters if each.job == job]:
            self._waiters.pop(hold).cancel()
        for hold in [each for each in self._holders.values() if each.job == job]:
            self._leave(hold)

    async def wait_out(self, name: str, job: int) -> None:
        """Return once those who now hold the lock, or queue for it, have let it go."""
        if name in self._holders:
            await self._acquire(hold := LockHold(name, job))
            self._leave(hold)

    async def _acquire(self, hold: LockHold) -> None:
        hold.asked = time.monotonic()
        granted = self._waiters[hold] = asyncio.get_running_loop().create_future()
        self._grant()
        if granted.done():
            return
        self._writer.note("lock_queued", hold.job, lock=hold.name)
        try:
            await granted
        except BaseException:
            self._waiters.pop(hold, None)
            self._leave(hold)
            raise
        if self._holders.get(hold.name) is not hold:
            raise asyncio.CancelledError  # Its job has ended meanwhile.

    def _leave(self, hold: LockHold) -> None:
        if hold.since is not None:
            held, hold.since = round(time.monotonic() - hold.since, 4), None
            self._writer.note(
                "lock_released", hold.job, lock=hold.name, held=held, by=hold.ended_by
            )
        self._release(hold)

    def _release(self, hold: LockHold) -> None:
        if self._holders.get(hold.name) is hold:
            del self._holders[hold.name]
        self._grant()

    def _open_when_settled(self) -> None:
        if (left := self._shut_until - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left, self._open_when_settled)
        else:
            self._grant()

    def _grant(self) -> None:
        hook_waits = any(waiter.name == EVERY_LOCK for waiter in self._waiters)
        for waiter, granted in list(self._waiters.items()):
            if not granted.done() and self._may_have(waiter, hook_waits):
                del self._waiters[waiter]
                self._holders[waiter.name] = waiter
                granted.set_result(None)

    def _may_have(self, waiter: LockHold, hook_waits: bool) -> bool:
        if waiter.name == EVERY_LOCK:
            return not self._holders
        if waiter.name in self._holders or EVERY_LOCK in self._holders:
            return False
        # A job that nests two locks must not wait for a hook that is waiting for that job.
        nested = self.held_by(waiter.job)
        return time.monotonic() >= self._shut_until and (nested or not hook_waits)
