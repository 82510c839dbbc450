"""Signals, standard streams and the shell."""

import _thread
import contextlib
import ctypes
import errno
import io
import os
import shlex
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

assert sys.platform == "win32"

from leasewright.system.windows import api  # noqa: E402

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
HANG_UP_SIGNALS: tuple[signal.Signals, ...] = ()
FRAGILE_SIGNALS: tuple[signal.Signals, ...] = ()
ALARM_SIGNALS: tuple[signal.Signals, ...] = ()
# No signal is spare. A handler for this one does no harm, since `abort` ends the process anyway.
INTERRUPT_SIGNAL = signal.SIGABRT


def _proactor_loop() -> "AbstractEventLoop":
    import asyncio

    return asyncio.ProactorEventLoop()


# A program that uses psycopg's async side makes the selector loop the default.
LOOP_FACTORY: Callable[[], "AbstractEventLoop"] | None = _proactor_loop


def can_start_processes(loop: "AbstractEventLoop") -> bool:
    import asyncio

    return not isinstance(loop, asyncio.SelectorEventLoop)


def wake_on_stop_signals(loop: "AbstractEventLoop") -> None:
    """Every signal wakes a proactor loop."""


def interrupt(main_thread: int) -> None:
    """It cuts `time.sleep` short. Any other call that blocks must return first."""
    _thread.interrupt_main(INTERRUPT_SIGNAL)
    with contextlib.suppress(AttributeError):
        # `time.sleep` waits on this event, and runs the handlers that are due when it is set.
        wakes_sleep = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("_PyOS_SigintEvent", ctypes.pythonapi))
        api.SetEvent(wakes_sleep())


def alarm_is_set() -> bool:
    return False


def drop_alarm() -> None:
    """Windows has no alarms."""


def after_fork(in_child: Callable[[], None]) -> None:
    """Windows has no fork."""


def use_utf8() -> None:
    """A console takes any text, but a pipe or file would get a code page of 256 characters."""
    if os.environ.get("PYTHONIOENCODING"):
        return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            # Without `newline`, the rows of a CSV would end in two carriage returns.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def is_closed_pipe(error: BaseException | None) -> bool:
    if isinstance(error, OSError) and error.errno == errno.EINVAL:
        # So says the C library of a write to a closed pipe. Other causes have a name or a code.
        return error.filename is None and error.winerror is None
    return isinstance(error, BrokenPipeError)


def split_words(text: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    # A backslash is part of a path.
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    return list(words)


def with_variable(name: str, value: str, command: str) -> str:
    """In PowerShell."""
    quoted = value.replace("'", "''")
    return f"$env:{name}='{quoted}'; {command}"
