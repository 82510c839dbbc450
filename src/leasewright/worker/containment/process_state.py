"""Undoes, after each step of user code, what it changed for the whole process."""

import _signal  # type: ignore[import-not-found]
import contextlib
import os
import signal
import threading
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from leasewright.system import console

_SIGNALS = (
    *console.STOP_SIGNALS,
    *console.FRAGILE_SIGNALS,
    console.INTERRUPT_SIGNAL,
    *console.ALARM_SIGNALS,
)


class _Before(NamedTuple):
    pid: int
    folder: str | None
    handlers: list[Any]
    had_alarm: bool


class ProcessState:
    def __init__(self) -> None:
        self._folder: str | None = None
        """Where this scope's code has moved to."""

    def enter(self) -> _Before:
        before = _Before(os.getpid(), _working_folder(), _handlers(), console.alarm_is_set())
        if self._folder is not None:
            with contextlib.suppress(OSError):
                os.chdir(self._folder)
        return before

    def leave(
        self, before: _Before, error: BaseException | None, warn: Callable[[str], None]
    ) -> None:
        if os.getpid() != before.pid:
            _end_forked_child(error)
        folder, self._folder = _working_folder(), None
        if folder != before.folder and before.folder is not None:
            os.chdir(before.folder)
            self._folder = folder
            warn(
                "It changed the working folder. That holds for its own code, but not for threads, "
                "nor for files that Playwright writes: give those a full path."
            )
        if threading.current_thread() is not threading.main_thread():
            return
        if console.alarm_is_set() and not before.had_alarm:
            console.drop_alarm()
            warn("Its alarm was dropped, since it could ring in any job. Use `timeout`.")
        for number, was, now in zip(_SIGNALS, before.handlers, _handlers(), strict=True):
            if now is not was and was is not None:
                signal.signal(number, was)
                if getattr(now, "__module__", None) != "pdb":
                    warn(f"Its handler for {number.name} was dropped, since jobs share a process.")


def reset_signals_in_child() -> None:
    """A forked child shares the event loop's socket, and would pass its own SIGTERM to us."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _end_forked_child(error: BaseException | None) -> None:
    """It must not go on as a second copy of the worker."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        os._exit(error.code or 0)
    if error is None or isinstance(error, StopIteration):
        os._exit(0)
    traceback.print_exception(error)
    os._exit(1)


def _working_folder() -> str | None:
    try:
        return os.getcwd()  # noqa: PTH109 - twice in every step, and `Path.cwd` is slower
    except FileNotFoundError:
        return None


def _handlers() -> list[Any]:
    # `signal.getsignal` tries each handler as an enum, and the error that it drops has the
    # handler's repr. That took longer than all the rest of a step.
    return list(map(_signal.getsignal, _SIGNALS))
