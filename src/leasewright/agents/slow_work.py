"""Lets a task's tool answer in time while a long copy, or a store that is busy, goes on."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from leasewright.agents.tool import Answer, Call

T = TypeVar("T")

# For a job that ends at the last look, and for storing one under a `--wait` of next to nothing.
_TO_FINISH = 1.0
_SHORTEST_WAIT = 5.0


class SlowWork:
    def __init__(self, wait: float) -> None:
        self._limit = max(wait + _TO_FINISH, _SHORTEST_WAIT)
        self._unclaimed: dict[Hashable, asyncio.Future[Any]] = {}

    async def answer(self, call: Call, work: Awaitable[Answer]) -> Answer:
        """What the work returns, or else what it has put in `call.so_far`."""
        try:
            async with asyncio.timeout(call.arrived_at + self._limit - time.monotonic()) as limit:
                return await work
        except TimeoutError:
            if not limit.expired():
                raise
            return call.so_far

    async def once(self, name: Hashable, work: Callable[[], T]) -> T:
        """Run it on a thread. If its call ends first, the next call for that name takes it over."""
        earlier = self._unclaimed.pop(name, None)
        running: asyncio.Future[T] = earlier or asyncio.create_task(asyncio.to_thread(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            self._unclaimed[name] = running
            raise
