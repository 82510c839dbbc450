"""Signals, standard streams and the shell."""

import os
import shlex
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

# Help and completion load this module, and asyncio would add a quarter to their time.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

assert sys.platform != "win32"

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
HANG_UP_SIGNALS = (signal.SIGHUP,)
"""Sent when the terminal is closed."""
# Ignoring SIGCHLD loses the exit of a browser, and the default for SIGPIPE kills the process.
FRAGILE_SIGNALS = (signal.SIGCHLD, signal.SIGPIPE)
ALARM_SIGNALS = (signal.SIGALRM,)
INTERRUPT_SIGNAL = signal.SIGURG

LOOP_FACTORY: Callable[[], "AbstractEventLoop"] | None = None
"""Makes an event loop that can start processes. None if any can."""


def can_start_processes(loop: "AbstractEventLoop") -> bool:
    return True


def wake_on_stop_signals(loop: "AbstractEventLoop") -> None:
    for number in STOP_SIGNALS:
        loop.add_signal_handler(number, lambda: None)


def interrupt(main_thread: int) -> None:
    """Have the main thread run the handler of `INTERRUPT_SIGNAL`, even if it is blocked."""
    signal.pthread_kill(main_thread, INTERRUPT_SIGNAL)


def alarm_is_set() -> bool:
    return signal.getitimer(signal.ITIMER_REAL)[0] > 0


def drop_alarm() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)


def after_fork(in_child: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=in_child)


def use_utf8() -> None:
    """For standard output and error, on a system where no locale says what they hold."""


def is_closed_pipe(error: BaseException | None) -> bool:
    return isinstance(error, BrokenPipeError)


def split_words(text: str) -> list[str]:
    return shlex.split(text)


def with_variable(name: str, value: str, command: str) -> str:
    """What a person types to run the command with this variable set."""
    return f"{name}={shlex.quote(value)} {command}"
