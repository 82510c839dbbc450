"""Signals, standard streams and the shell."""

import contextlib
import os
import select
import shlex
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from leasewright.errors import InvalidInput

# Help and completion load this module, and asyncio would add a quarter to their time.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

assert sys.platform != "win32"

import termios  # noqa: E402

_LOOK_EVERY = 0.2
# Linux drops whatever is typed past this, without a word.
_LONGEST_LINE = 4096
_LOCAL_MODES = 3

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


def has_keyboard() -> bool:
    """Whether standard input is a terminal."""
    return bool(sys.stdin and sys.stdin.isatty())


def read_line(prompt: str, wanted: Callable[[], bool], *, hidden: bool) -> str | None:
    """A line from the keyboard, or None at the end of input or once it is no longer `wanted`.

    Any thread may call it. What was typed before the prompt, or without Enter, is dropped: it
    could answer the wrong question, or reach the shell.
    """
    before, data = None, b""
    try:
        while wanted():
            if not _in_foreground():
                select.select([], [], [], _LOOK_EVERY)
                continue
            modes = termios.tcgetattr(0)
            # A shell turns the echo back on while the command is suspended.
            if before is None or (hidden and modes[_LOCAL_MODES] & termios.ECHO):
                before = before or modes.copy()
                modes[_LOCAL_MODES] &= ~(termios.ECHO if hidden else 0)
                termios.tcsetattr(0, termios.TCSAFLUSH, modes)
                print(prompt, end="", file=sys.stderr, flush=True)
            if select.select([0], [], [], _LOOK_EVERY)[0]:
                if not (more := os.read(0, _LONGEST_LINE)):
                    return None
                if (data := data + more).endswith((b"\n", b"\r")):
                    return _typed(data)
        return None
    except (termios.error, OSError):
        return None  # The terminal was closed.
    finally:
        if before and _in_foreground():
            with contextlib.suppress(termios.error, OSError):
                termios.tcsetattr(0, termios.TCSAFLUSH, before)
                if hidden or not data.endswith(b"\n"):
                    print(file=sys.stderr, flush=True)


def _in_foreground() -> bool:
    """A command in the background is stopped if it touches its terminal, and would lose a lease."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # It is not this command's controlling terminal.


def _typed(data: bytes) -> str:
    if len(data) >= _LONGEST_LINE:
        raise InvalidInput("That is more than a terminal takes in one line. Pipe it in.")
    try:
        return data.decode(sys.stdin.encoding).rstrip("\r\n")
    except UnicodeDecodeError:
        raise InvalidInput(
            "The terminal sent text in another encoding than its locale names. Set both to UTF-8."
        ) from None


def split_words(text: str) -> list[str]:
    return shlex.split(text)


def with_variable(name: str, value: str, command: str) -> str:
    """What a person types to run the command with this variable set."""
    return f"{name}={shlex.quote(value)} {command}"
