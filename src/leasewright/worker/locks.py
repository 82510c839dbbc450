"""An account's locks. All its jobs run in the holder's process, so these die with the lease."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import NamedTuple

from leasewright.errors import InvalidInput
from leasewright.lease.writer import Writer

# What a hook holds. No lock of a user's can have this name.
EVERY_LOCK = "*"


class _Waiter(NamedTuple):
    name: str
    job: int | None
    granted: asyncio.Future[None]


@dataclass
class Window:
    ended_by: str = "error"
    """For the event: `receipt`, `end` or `error`."""


class Locks:
    """First come, first served, except that a hook goes first: the login may be at stake."""

    def __init__(self, writer: Writer, settle: float) -> None:
        self._writer = writer
        self._holders: dict[str, int | None] = {}
        self._waiters: list[_Waiter] = []
        self._shut_until = 0.0
        self.shut_for(settle)

    def shut_for(self, seconds: float) -> None:
        """Let no job in until a request that may be on the wire has had time to land."""
        if seconds > 0:
            self._shut_until = max(self._shut_until, time.monotonic() + seconds)
            self._open_when_settled()

    def held_by(self, job: int) -> bool:
        return job in self._holders.values()

    @contextlib.asynccontextmanager
    async def hold(self, name: str, job: int | None) -> AsyncIterator[Window]:
        """A hook gives no job."""
        if job is not None and self._holders.get(name) == job:
            raise InvalidInput(
                f"This job already holds the lock {name}, and would wait for itself."
            )
        asked = time.monotonic()
        await self._acquire(name, job)
        granted = time.monotonic()
        window = Window()
        self._writer.note("lock_acquired", job, lock=name, waited=round(granted - asked, 4))
        try:
            yield window
            if window.ended_by == "error":
                window.ended_by = "end"
        finally:
            held = round(time.monotonic() - granted, 4)
            self._writer.note("lock_released", job, lock=name, held=held, by=window.ended_by)
            self._release(name)

    async def _acquire(self, name: str, job: int | None) -> None:
        waiter = _Waiter(name, job, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._grant()
        if waiter.granted.done():
            return
        self._writer.note("lock_queued", job, lock=name)
        try:
            await waiter.granted
        except BaseException:
            if waiter in self._waiters:
                self._waiters.remove(waiter)
                self._grant()
            else:
                self._release(name)
            raise

    def _release(self, name: str) -> None:
        del self._holders[name]
        self._grant()

    def _open_when_settled(self) -> None:
        if (left := self._shut_until - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left, self._open_when_settled)
        else:
            self._grant()

    def _grant(self) -> None:
        hook_waits = any(waiter.name == EVERY_LOCK for waiter in self._waiters)
        for waiter in list(self._waiters):
            if not waiter.granted.done() and self._may_have(waiter, hook_waits):
                self._waiters.remove(waiter)
                self._holders[waiter.name] = waiter.job
                waiter.granted.set_result(None)

    def _may_have(self, waiter: _Waiter, hook_waits: bool) -> bool:
        if waiter.name == EVERY_LOCK:
            return not self._holders
        if waiter.name in self._holders or EVERY_LOCK in self._holders:
            return False
        # A job that nests two locks must not wait for a hook that is waiting for that job.
        nested = waiter.job in self._holders.values()
        return time.monotonic() >= self._shut_until and (nested or not hook_waits)
