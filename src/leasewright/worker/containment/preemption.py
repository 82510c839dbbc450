"""Interrupts user code that blocks the event loop, where no cancellation can reach it.

A thread watches, and sends the main thread a signal whose handler raises inside that code. So it
works only for a worker on the main thread, and not in a C call that never looks at signals. An
attended worker on another thread has the exception raised at the end of its present C call.
"""

import contextlib
import ctypes
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

from leasewright.lease import heartbeat
from leasewright.system import console
from leasewright.worker.containment import scope
from leasewright.worker.containment.scope import Preempted, Step, is_users

LONGEST_BLOCK = heartbeat.STUCK_AFTER - 10
"""Later than this, the worker would lose its leases."""

_LOOK_EVERY = 0.5
_SHORTEST_BLOCK = 1.0


class Preemption:
    def __init__(self, *, attended: bool = False) -> None:
        self._attended = attended
        self._longest_block = math.inf if attended else LONGEST_BLOCK
        self._stopped_at = math.inf
        self._forced = False

    def hurry(self, *, force: bool) -> None:
        """The worker is asked to stop. It is safe to call from a signal handler."""
        self._forced |= force
        self._stopped_at = min(self._stopped_at, time.monotonic())

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        by_signal = on_main_thread and signal.getsignal(console.INTERRUPT_SIGNAL) is signal.SIG_DFL
        if not (by_signal or self._attended):
            yield
            return
        done, thread = threading.Event(), threading.get_ident()

        def watch() -> None:
            while not done.wait(_LOOK_EVERY):
                if (step := Step.by_thread.get(thread)) and self._is_overdue(step):
                    (console.interrupt if by_signal else _raise_in)(thread)

        if by_signal:
            signal.signal(console.INTERRUPT_SIGNAL, self._interrupt)
        threading.Thread(target=watch, name="leasewright-preempt", daemon=True).start()
        try:
            yield
        finally:
            done.set()
            self._stopped_at, self._forced = math.inf, False
            if by_signal:
                signal.signal(console.INTERRUPT_SIGNAL, signal.SIG_DFL)

    def _is_overdue(self, step: Step) -> bool:
        due = min(step.began + self._longest_block, step.scope.deadline or math.inf)
        if self._forced or step.scope.stopping:
            due = 0
        elif not step.scope.submitting:
            due = min(due, self._stopped_at + scope.GRACE)
        return time.monotonic() >= max(due, step.began + _SHORTEST_BLOCK)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        step = Step.by_thread.get(threading.get_ident())
        frames = list(_frames_of_step(frame))
        if step is None or not frames or not self._is_overdue(step):
            return
        if _at_breakpoint(frames):
            return
        step.preemptions += 1
        if step.preemptions > 1:
            # It caught the first one. This raises again from its `except` clause.
            sys.settrace(lambda *_: None)
            for each in filter(is_users, frames):
                each.f_trace = _raise_at_next_line
        # An exception in the middle of our own code or Playwright's could break it for all jobs.
        if is_users(frames[0]):
            raise Preempted


def _raise_in(thread: int) -> None:
    step, frames = Step.by_thread.get(thread), [*_frames_of_step(sys._current_frames().get(thread))]
    if step and frames and is_users(frames[0]) and not _at_breakpoint(frames):
        step.preemptions += 1
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread), ctypes.py_object(Preempted)
        )


def _at_breakpoint(frames: list[FrameType]) -> bool:
    return any(each.f_globals.get("__name__") == "bdb" for each in frames)


def _frames_of_step(frame: FrameType | None) -> Iterator[FrameType]:
    while frame and frame.f_globals.get("__name__") != scope.__name__:
        yield frame
        frame = frame.f_back


def _raise_at_next_line(frame: FrameType, event: str, _: Any) -> Any:
    if event == "line":
        raise Preempted
    return _raise_at_next_line
