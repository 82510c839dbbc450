"""`SyncThread`: where one job's blocking code runs, while the event loop makes its calls.

As in Playwright's sync API, each function has a greenlet, so that an event's handler can run while
the code that set it off is still waiting.
"""

import asyncio
import contextlib
import contextvars
import ctypes
import queue
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple

from greenlet import greenlet  # type: ignore[import-untyped]

from leasewright.browser.bounded import in_background
from leasewright.errors import LeaseLost
from leasewright.tasks import missing_button
from leasewright.worker.containment.scope import current, is_users, never_collect

Work = Callable[[], Awaitable[Any]]

_INTERRUPT_EVERY = 0.05
# More than the `with` and `finally` blocks that a function is ever in, so it must be a retry loop.
_MOST_REFUSALS = 20
_here = threading.local()


class _Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None

    def take(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


class _Request(NamedTuple):
    work: Work
    clean_up: bool


class SyncThread:
    """It has a real thread only while it has a function to run."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.lock = threading.Lock()
        self.inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._calls = 0

    def start(self, function: Callable[[], Any]) -> Coroutine[Any, Any, Any]:
        """Begin it now, so that handlers run in the order of their events. Await the result."""
        call = Call(self, function)
        with self.lock:
            self._calls += 1
            self.inbox.put(call.begin)
            if self._calls == 1:
                threading.Thread(target=self._work, name="leasewright-job", daemon=True).start()
        return call.serve()

    def _work(self) -> None:
        while True:
            if isinstance(ended := self.inbox.get()(), _Outcome):
                with self.lock:
                    self._calls -= 1
                    if not self._calls:
                        return
            del ended


class Call:
    """One function on the thread, and the coroutine that does for it what needs the event loop."""

    def __init__(self, thread: SyncThread, function: Callable[[], Any]) -> None:
        self.blocks: list[Any] = []
        """The context managers that it has entered through stand-ins, and has yet to leave."""
        self._thread = thread
        self._function = function
        self._context = contextvars.copy_context()
        self._watch = missing_button.current()
        self._messages: asyncio.Queue[_Request | _Outcome] = asyncio.Queue()
        self._cancelled = False
        """A cancellation has yet to reach the function."""
        self._abandoned = False
        self._unwinding = False
        """Its latest call is from a block that a cancellation is passing through."""
        self._running_on: int | None = None
        """The thread's id, while the user's code has it."""

    @staticmethod
    def current() -> "Call | None":
        return getattr(_here, "call", None)

    def begin(self) -> object:
        self._greenlet = greenlet(self._run)
        self._greenlet.gr_context = self._context
        return self._greenlet.switch()

    def wait(self, work: Work, *, clean_up: bool = False) -> Any:
        """From the function: have the work done. After a cancellation only `clean_up` work is."""
        self._leave()
        self._unwinding = isinstance(sys.exception(), asyncio.CancelledError)
        self._tell(_Request(work, clean_up))
        outcome: _Outcome = self._greenlet.parent.switch()
        self._enter()
        return outcome.take()

    async def serve(self) -> Any:
        if scope := current():
            scope.on_abandon(self._abandon)
        cancellation = None
        while True:
            try:
                with missing_button.doing_nothing():
                    message = await self._messages.get()
            except asyncio.CancelledError as error:
                cancellation, self._cancelled = error, True
                self._interrupt()
                continue
            if isinstance(message, _Outcome):
                if cancellation and isinstance(message.error, asyncio.CancelledError):
                    # So that a timeout's report shows where the function was.
                    raise cancellation.with_traceback(message.error.__traceback__)
                return message.take()
            outcome = _Outcome()
            if message.clean_up or not self._cancelled:
                try:
                    outcome = _Outcome(await message.work())
                except (Exception, asyncio.CancelledError, LeaseLost) as error:
                    outcome = _Outcome(error=error)
            if self._abandoned:
                return None
            self._thread.inbox.put(partial(self._greenlet.switch, outcome))

    def _abandon(self) -> None:
        self._abandoned = True
        self._thread.inbox.put(self._wind_up)
        while self.blocks:
            error = Exception("The function was abandoned.")
            in_background(self.blocks.pop().__aexit__(Exception, error, None))

    def _wind_up(self) -> _Outcome | None:
        """On the thread, which is free once the abandoned function has ended or makes a call.

        One that was blocked until now may still unwind, with each call refused. One that has caught
        its cancellation is never resumed, and nor is a `submit`, which could send by other means.
        """
        if self._greenlet.dead:
            return None
        for _ in range(_MOST_REFUSALS):
            if self._watch or not (self._unwinding or self._cancelled):
                break
            self._greenlet.switch(_Outcome(error=asyncio.CancelledError()))
            if self._greenlet.dead:
                return _Outcome()
        never_collect(self._greenlet)
        return _Outcome()

    def _run(self) -> _Outcome:
        try:
            try:
                self._enter()
                outcome = _Outcome(self._function())
            finally:
                self._leave()
        except BaseException as error:
            outcome = _Outcome(error=error)
        self._tell(outcome)
        return outcome

    def _tell(self, message: _Request | _Outcome) -> None:
        # The loop has closed if the worker left without this job.
        with contextlib.suppress(RuntimeError):
            self._thread.loop.call_soon_threadsafe(self._messages.put_nowait, message)

    def _enter(self) -> None:
        _here.call = self
        if self._watch:
            sys.setprofile(self._watch.note_blocking_call)
        with self._thread.lock:
            cancelled, self._cancelled = self._cancelled, False
            self._running_on = threading.get_ident()
        if cancelled:
            raise asyncio.CancelledError

    def _leave(self) -> None:
        with self._thread.lock:
            threading.get_ident()  # An interruption that is on its way lands at this call.
            self._running_on = _here.call = None
        if self._watch:
            sys.setprofile(None)

    def _interrupt(self) -> None:
        """Raise inside code that sleeps or computes, since it may not use Playwright next."""
        with self._thread.lock:
            if not self._cancelled or self._running_on is None:
                return
            # Not in the middle of `logging`, whose locks all jobs share.
            if is_users(sys._current_frames()[self._running_on]):
                self._cancelled = False
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._running_on), ctypes.py_object(asyncio.CancelledError)
                )
            else:
                self._thread.loop.call_later(_INTERRUPT_EVERY, self._interrupt)
