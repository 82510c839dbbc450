"""Lets a caller end a wait for a lease that goes on in another thread."""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar

from leasewright.errors import Conflict

_given_up: ContextVar[tuple[threading.Event, ...]] = ContextVar("given_up", default=())


@contextlib.contextmanager
def ending_waits() -> Iterator[threading.Event]:
    """Threads that start with this context wait no more once the block ends or the event is set.

    One that has its lease by then finishes, so that no change is left half made.
    """
    event = threading.Event()
    before = _given_up.set((*_given_up.get(), event))
    try:
        yield event
    finally:
        event.set()
        _given_up.reset(before)


def raise_if_given_up() -> None:
    if any(event.is_set() for event in _given_up.get()):
        raise Conflict("The wait for the lease was given up, and nothing was changed.")
