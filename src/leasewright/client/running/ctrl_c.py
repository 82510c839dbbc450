"""Hears Ctrl-C while jobs run, and then gives the process its handler back.

Catching `KeyboardInterrupt` would not do. Under `asyncio.run`, and in a notebook's cell that
awaits, the handler only leaves word for the event loop, which a blocking call keeps from turning.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any


class _Handler:
    def __init__(self, before: Any) -> None:
        self.before = before
        self.listeners: dict[Callable[[], None], bool] = {}

    def __call__(self, number: int, frame: FrameType | None) -> None:
        for listener in list(self.listeners):
            listener()
        if all(self.listeners.values()) and callable(self.before) and not self.would_raise:
            self.before(number, frame)

    @property
    def would_raise(self) -> bool:
        return self.before is signal.default_int_handler


@contextlib.contextmanager
def heard_by(listener: Callable[[], None], *, pass_on: bool) -> Iterator[bool]:
    """Blocks may end in any order. With `pass_on`, the process's own handler hears it too.

    The default one does not, since it would raise in the middle of a submit. This yields whether
    that is the one, so that the block can raise `KeyboardInterrupt` in its place.
    """
    present = signal.getsignal(signal.SIGINT)
    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or present in (signal.SIG_IGN, None):
        yield False
        return
    handler = present if isinstance(present, _Handler) else _Handler(present)
    handler.listeners[listener] = pass_on
    signal.signal(signal.SIGINT, handler)
    try:
        yield handler.would_raise
    finally:
        del handler.listeners[listener]
        before = handler.before
        # A kernel puts its own handler back after each cell, even while a job goes on.
        if not handler.listeners and signal.getsignal(signal.SIGINT) is handler:
            signal.signal(signal.SIGINT, before)
