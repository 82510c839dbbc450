"""What the parts of a client share: a store that is opened on first use."""

import asyncio
import contextvars
import math
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from leasewright.backend import Backend
from leasewright.errors import LeaseLost, StorageError, TimedOut
from leasewright.lease.giving_up import ending_waits
from leasewright.model.values import check_seconds
from leasewright.settings import Settings
from leasewright.store.db.database import Database
from leasewright.system import console

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_LOOK = 0.02
_SLOWEST_LOOK = 1.0


class Connection:
    def __init__(self, settings: Settings, backend: Backend | None = None) -> None:
        self.settings = settings
        self._backend = backend
        self._opening = threading.Lock()

    def backend(self, *, create: bool = False) -> Backend:
        with self._opening:
            if self._backend is None:
                self._backend = Backend(self.settings, create=create)
            return self._backend

    @property
    def db(self) -> Database:
        return self.backend().db

    def close(self) -> None:
        with self._opening:
            backend, self._backend = self._backend, None
        if backend:
            backend.close()


class Patience:
    """The pauses of one wait. They grow with the time waited, and with what a look costs."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = math.inf if timeout is None else check_seconds("timeout", timeout)
        self._started = self._look_at = time.monotonic()

    def pause(self, why: str) -> float:
        """Raises `TimedOut`, with `why`, once the time is up."""
        now = time.monotonic()
        waited = now - self._started
        if waited >= self._timeout:
            raise TimedOut(f"Not finished after {self._timeout:g} s. {why}")
        pause = max(min(waited / 10, _SLOWEST_LOOK), _FIRST_LOOK, now - self._look_at)
        self._look_at = now + pause
        return min(pause, self._timeout - waited)


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run work that takes a lease, also from a thread that has an event loop of its own."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # Ctrl-C comes to this thread, which must end the other's wait before it joins it.
        with ThreadPoolExecutor(1) as thread, ending_waits():
            return thread.submit(
                contextvars.copy_context().run, lambda: run_blocking(work)
            ).result()
    try:
        with asyncio.Runner(loop_factory=console.LOOP_FACTORY) as runner:
            return runner.run(work)
    except LeaseLost as lost:
        raise StorageError(f"{lost} Try again.") from None


def threaded(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """The async twin of a blocking method, for a class that keeps the original in `_blocking`."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Cancelling this does not stop the thread, which would make its change minutes later.
        with ending_waits():
            return await asyncio.to_thread(method, self._blocking, *args, **kwargs)

    return twin
