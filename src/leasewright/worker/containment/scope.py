"""`Scope`: runs user code so that it can be stopped, and so that its exits end only itself."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import ctypes
import dis
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, ClassVar

from leasewright.errors import LeaseLost, LeasewrightError, TimedOut
from leasewright.store.db import stalls
from leasewright.worker.containment.process_state import ProcessState
from leasewright.worker.containment.threads import DaemonThreads

GRACE = 5.0
"""How long cancelled code has to clean up. After that it is never resumed."""

_NOTICEABLE_BLOCK = 1.0
_LAST_LOOK = 0.05
_NOT_USERS = ("leasewright", "playwright", "pyee", "asyncio", "contextlib", "logging")
_UNSET = object()


class Escaped(LeasewrightError):
    """User code raised what would have ended more than its job, such as `SystemExit`."""

    def __init__(self, error: BaseException) -> None:
        name, text = type(error).__name__, str(error)
        if isinstance(error, asyncio.CancelledError):
            text = "the code cancelled itself, or awaited something that it had cancelled."
        super().__init__(f"{name}: {text}" if text else name)
        self.__cause__ = error


class Preempted(BaseException):
    """Raised inside code that blocks the event loop for too long."""


class Step:
    """User code that has the event loop now, until it next awaits. It runs in a `with` block.

    A step inside another is a part of that one.
    """

    by_thread: ClassVar[dict[int, Step]] = {}

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.began = time.monotonic()
        self.preemptions = 0
        self._thread = threading.get_ident()

    def __enter__(self) -> None:
        if self._thread not in self.by_thread:
            self._before = self.scope.process.enter()
            self.by_thread[self._thread] = self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.by_thread[self._thread] is not self:
            return
        del self.by_thread[self._thread]
        self.scope.process.leave(self._before, error, self.scope.warn)
        if (blocked := time.monotonic() - self.began) >= _NOTICEABLE_BLOCK:
            self.scope.extend_other_limits(blocked)
        if self.preemptions:
            self.scope.fail_for_blocking(blocked, error)


def current() -> Scope | None:
    """The scope whose code is running, if any."""
    step = Step.by_thread.get(threading.get_ident())
    return step.scope if step else None


class Scope:
    """The code of one run of a job, or of one hook, with the tasks and threads that it starts."""

    _limits: ClassVar[dict[asyncio.Timeout, Scope]] = {}

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.tasks: dict[asyncio.Task[Any], Driver] = {}
        self.calls: set[asyncio.Task[Any]] = set()
        """Calls of Playwright that its code made into tasks of their own."""
        self.caller: asyncio.Task[Any] | None = None
        """The task that last called `run`."""
        self.submitting = False
        self.cut_off = False
        """A submit was stopped, so this code must send nothing more."""
        self.stopping = False
        self.paused: list[asyncio.Future[None]] | None = None
        """While it is a list, no step runs, and these are what the tasks wait on."""
        self.process = ProcessState()
        self._warn: Callable[[str], object] = warn
        self._warned: set[str] = set()
        self._loop = asyncio.get_running_loop()
        self._outcome: asyncio.Future[BaseException | None] | None = None
        self._untimed = 0
        self._untimed_since = self._waited = 0.0
        self._looks: dict[asyncio.Timeout, asyncio.TimerHandle] = {}
        self._time_left: dict[asyncio.Timeout, float] = {}

    @cached_property
    def threads(self) -> DaemonThreads:
        return DaemonThreads()

    @property
    def ended(self) -> bool:
        """Whether nothing that its code started still runs."""
        in_threads = "threads" in vars(self) and self.threads.busy
        return not in_threads and all(task.done() for task in (*self.tasks, *self.calls))

    @property
    def deadline(self) -> float | None:
        """The earliest of its time limits. Any thread may ask."""
        times = [limit.when() for limit, scope in self._limits.copy().items() if scope is self]
        return min((when for when in times if when is not None), default=None)

    @contextlib.asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """`asyncio.timeout`, less the time for which the store or another scope holds it up."""
        async with asyncio.timeout(seconds) as limit:
            self._limits[limit] = self
            self._look_for_stalls(limit, seconds / 2, stalls.total())
            try:
                yield limit
            finally:
                self._looks.pop(limit).cancel()
                del self._limits[limit]

    def _look_for_stalls(self, limit: asyncio.Timeout, after: float, excused: float) -> None:
        self._looks[limit] = self._loop.call_later(after, self._excuse_stalls, limit, excused)

    def _excuse_stalls(self, limit: asyncio.Timeout, excused: float) -> None:
        if limit.expired():
            return
        stalled, when = stalls.total(), limit.when()
        if when is not None and stalled > excused:
            limit.reschedule(when := when + stalled - excused)
        # Halfway each time, so that the last look is just before the end.
        left = _NOTICEABLE_BLOCK if when is None else when - self._loop.time()
        self._look_for_stalls(limit, max(left / 2, _LAST_LOOK), stalled)

    @contextlib.contextmanager
    def untimed(self) -> Iterator[None]:
        """Stop all its time limits, around a wait for a person or for another job's."""
        if not self._untimed:
            self._untimed_since = now = self._loop.time()
            for limit, scope in self._limits.copy().items():
                if scope is self and (when := limit.when()) and not limit.expired():
                    self._time_left[limit] = when - now
                    limit.reschedule(None)
        self._untimed += 1
        try:
            yield
        finally:
            waited, self._untimed = self.waited, self._untimed - 1
            while not self._untimed and self._time_left:
                limit, left = self._time_left.popitem()
                if limit in self._limits:
                    limit.reschedule(self._loop.time() + left)
            if not self._untimed:
                self._waited = waited

    @property
    def is_untimed(self) -> bool:
        return self._untimed > 0

    @property
    def waited(self) -> float:
        """For how long it has been `untimed` so far."""
        return self._waited + (self._loop.time() - self._untimed_since if self._untimed else 0)

    async def run(
        self, code: Coroutine[Any, Any, Any], cut_off: Callable[[], Awaitable[None]] | None = None
    ) -> Any:
        """Await `code`. If this is cancelled, it ends within `GRACE`, whatever the code does.

        `cut_off` is for a submit. It is awaited before the code learns that it is cancelled,
        since a retry loop would answer with another click.
        """
        context, self.caller = contextvars.copy_context(), asyncio.current_task()
        outcome = self._outcome = self._loop.create_future()
        task = self.start(code, context)
        task.add_done_callback(lambda _: None if outcome.done() else outcome.set_result(None))
        self.submitting = cut_off is not None
        try:
            failure = await outcome
        except asyncio.CancelledError as cancellation:
            if not task.done():
                await self._stop(task, cut_off, cancellation)
                raise
            # It had ended by itself, and a receipt must not be thrown away.
            failure = None if outcome.cancelled() else outcome.result()
            if failure is None and (task.cancelled() or task.exception()):
                raise
        finally:
            self.submitting, self._outcome = False, None
            for variable, value in context.items():
                if variable.get(_UNSET) is not value:
                    variable.set(value)
        if failure is not None:
            await self._stop(task, cut_off, None)
            raise failure
        try:
            return task.result()
        except (Exception, LeaseLost):
            raise
        except BaseException as error:
            raise Escaped(error) from error

    def start(
        self, code: Coroutine[Any, Any, Any], context: contextvars.Context | None = None
    ) -> asyncio.Task[Any]:
        driver = Driver(self, code)
        task = self._loop.create_task(driver, context=context)
        self.tasks[task] = driver
        task.add_done_callback(self.tasks.pop)
        return task

    def on_abandon(self, wind_up: Callable[[], None]) -> None:
        """The running task is our own code. If abandoned, it is told so in time, and closed."""
        if (task := asyncio.current_task()) in self.tasks:
            self.tasks[task].wind_up = wind_up

    def fail(self, error: BaseException) -> None:
        """End the running phase with this error, from outside its main task."""
        if self._outcome is not None and not self._outcome.done():
            self._outcome.set_result(error)
        elif not self.stopping:
            self.warn(f"Code that it left running raised {error}")

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def warn_with(self, warn: Callable[[str], object]) -> None:
        self._warn = warn

    def fail_for_blocking(self, seconds: float, error: BaseException | None) -> None:
        message = (
            f"It blocked the event loop for {seconds:.0f} s, which stalls every job, so it was "
            "interrupted. Run blocking calls with `asyncio.to_thread`."
        )
        failure = TimedOut(message)
        failure.__cause__ = error if isinstance(error, Preempted) else None
        self.warn(message)
        self.fail(failure)

    def extend_other_limits(self, seconds: float) -> None:
        for limit, scope in self._limits.copy().items():
            when = limit.when()
            if scope is not self and scope._loop is self._loop and when and not limit.expired():
                limit.reschedule(when + seconds)

    async def _stop(
        self,
        task: asyncio.Task[Any],
        cut_off: Callable[[], Awaitable[None]] | None,
        cancellation: BaseException | None,
    ) -> None:
        if task.done():
            return
        driver, self.stopping = self.tasks[task], True
        task.cancel()
        try:
            if cut_off is not None:
                self.cut_off, self.paused = True, []
                try:
                    await cut_off()
                finally:
                    gates, self.paused = self.paused, None
                    for gate in gates:
                        if not gate.done():
                            gate.set_result(None)
            await asyncio.wait([task], timeout=GRACE)
        finally:
            self.stopping = False
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            if not task.done():
                self._abandon(list(self.tasks))
            elif cancelled := [each for each, its in self.tasks.items() if its.told_to_stop]:
                self._loop.call_later(GRACE, self._abandon, cancelled)
        if cancellation is not None and driver.cancellation is not None:
            # It shows where the code was waiting.
            cancellation.__traceback__ = driver.cancellation.__traceback__

    def _abandon(self, tasks: list[asyncio.Task[Any]]) -> None:
        for task in tasks:
            if driver := self.tasks.get(task):
                if driver.told_to_stop and (place := driver.place()):
                    self.warn(
                        f"Its code went on after it was cancelled, and was stopped at {place}. "
                        "A bare `except:` catches the cancellation: write `except Exception:`."
                    )
                driver.abandon()
                task.cancel()


class Driver(Coroutine[Any, Any, Any]):
    """Stands between a task and the user's coroutine, and sees each step."""

    def __init__(self, scope: Scope, code: Coroutine[Any, Any, Any]) -> None:
        self.told_to_stop = False
        self.wind_up: Callable[[], None] | None = None
        self.cancellation: BaseException | None = None
        self._scope = scope
        self._code = code
        self._deferred: BaseException | None = None
        self._abandoned = False

    def __getattr__(self, name: str) -> Any:
        # Debuggers, `repr` and anyio read `cr_frame` and its like.
        return getattr(self._code, name)

    def __await__(self) -> Generator[Any, None, Any]:
        return self._code.__await__()

    def send(self, value: Any, /) -> Any:
        return self._resume(self._deferred)

    def throw(self, error: Any, *_: Any) -> Any:
        return self._resume(self._deferred or error)

    def close(self) -> None:
        self._code.close()

    def abandon(self) -> None:
        if self._abandoned:
            return
        self._abandoned = True
        if self.wind_up and self._scope.caller:
            # Not before its job has ended, or it could let go of a lock while its tab is open.
            self._scope.caller.add_done_callback(self._end)
        else:
            never_collect(self._code)

    def place(self) -> str | None:
        """The innermost line of the user's own that it waits at."""
        found, link = None, self._code
        while frame := getattr(link, "cr_frame", None):
            if is_users(frame):
                found = f"{Path(frame.f_code.co_filename).name}, line {frame.f_lineno}"
            link = link.cr_await  # type: ignore[attr-defined]
        return found

    def _end(self, _caller: object) -> None:
        assert self.wind_up
        self.wind_up()
        # Clean-up that awaits is cut short.
        with contextlib.suppress(Exception):
            self._code.close()

    def _resume(self, error: BaseException | None) -> Any:
        scope = self._scope
        if self._abandoned:
            raise asyncio.CancelledError
        if scope.paused is not None:
            self._deferred = error
            scope.paused.append(asyncio.get_running_loop().create_future())
            return next(scope.paused[-1].__await__())
        self._deferred = None
        if scope.stopping and isinstance(error, asyncio.CancelledError):
            self.told_to_stop, self.cancellation = True, self.cancellation or error
        try:
            with Step(scope):
                return self._code.send(None) if error is None else self._code.throw(error)
        except (SystemExit, KeyboardInterrupt) as leaving:
            # asyncio would let these out of the event loop.
            if is_ctrl_c(leaving):
                raise
            scope.fail(Escaped(leaving))
            raise asyncio.CancelledError from leaving
        except Preempted:
            raise asyncio.CancelledError from None


def never_collect(suspended: object) -> None:
    """Collecting suspended code raises an exit inside it, and a retry loop would spin on that."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(suspended))


def is_users(frame: FrameType) -> bool:
    """Whether this code is neither ours, Playwright's nor part of how they run."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_USERS


def is_ctrl_c(error: BaseException) -> bool:
    """A `KeyboardInterrupt` that came from a signal, and not from a `raise` in user code."""
    if not isinstance(error, KeyboardInterrupt):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not is_users(last.tb_frame):
        return True
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS"
