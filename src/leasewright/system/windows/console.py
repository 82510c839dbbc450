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
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

assert sys.platform == "win32"

import msvcrt  # noqa: E402

from leasewright.system.windows import api  # noqa: E402

_LOOK_EVERY = 0.2
_PAUSE = 0.02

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


def has_keyboard() -> bool:
    # `isatty` is true of NUL too.
    return bool(sys.stdin and sys.stdin.isatty()) and api.is_console(msvcrt.get_osfhandle(0))


def read_line(prompt: str, wanted: Callable[[], bool], *, hidden: bool) -> str | None:
    """Key by key, since a read of a whole line cannot be called off. No mode is changed."""
    line = ""
    _drop_keys()
    print(prompt, end="", file=sys.stderr, flush=True)
    try:
        while wanted():
            for key in _keys(_LOOK_EVERY):
                if key == "\x03":
                    signal.raise_signal(signal.SIGINT)
                if key in "\x03\x1a":
                    return None
                if key in "\r\n":
                    return line
                shown = "\b \b" * bool(line) if key == "\b" else key
                line = line[:-1] if key == "\b" else line + key
                print("" if hidden else shown, end="", file=sys.stderr, flush=True)
        return None
    finally:
        _drop_keys()
        print(file=sys.stderr, flush=True)


def _keys(seconds: float) -> Iterator[str]:
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        if not msvcrt.kbhit():
            time.sleep(_PAUSE)
            continue
        key = msvcrt.getwch()
        # An arrow or a function key comes in two parts, and its first may also be a letter.
        if key == "\0" or (key == "\xe0" and msvcrt.kbhit()):
            msvcrt.getwch()
        elif "\ud800" <= key <= "\udbff":
            yield (key + msvcrt.getwch()).encode("utf-16", "surrogatepass").decode("utf-16")
        elif key.isprintable() or key in "\x03\x1a\r\n\b\t":
            yield key


def _drop_keys() -> None:
    while msvcrt.kbhit():
        msvcrt.getwch()


def split_words(text: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    # A backslash is part of a path.
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    return list(words)


def with_variable(name: str, value: str, command: str) -> str:
    """In PowerShell."""
    quoted = value.replace("'", "''")
    return f"$env:{name}='{quoted}'; {command}"
