"""Lets a command clean up whichever way it is told to stop."""

import contextlib
import signal
from collections.abc import Iterator

from leasewright.system import console


@contextlib.contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    """So that a login is saved, a lease released and the echo back on, also after a hang-up."""
    # A shell starts a background command with SIGINT ignored.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.default_int_handler)}
    for number in {*console.STOP_SIGNALS, *console.HANG_UP_SIGNALS} - {signal.SIGINT}:
        before[number] = signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
