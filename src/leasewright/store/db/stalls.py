"""How long this process has been held up by the store, as it is while a large sheet is stored."""

import contextlib
import threading
import time
from collections.abc import Iterator

# A write that takes less is part of a job's ordinary work.
_NOTICEABLE = 0.5

_lock = threading.Lock()
_started: list[float] = []
_total = _counted_until = 0.0


@contextlib.contextmanager
def writing() -> Iterator[None]:
    with _lock:
        _started.append(started := time.monotonic())
    try:
        yield
    finally:
        with _lock:
            _count()
            _started.remove(started)


def current() -> float:
    """For how many seconds the oldest write that is under way has lasted."""
    with _lock:
        return time.monotonic() - _started[0] if _started else 0.0


def total() -> float:
    """The seconds so far in which a slow write was under way."""
    with _lock:
        _count()
        return _total


def _count() -> None:
    global _total, _counted_until
    if _started and (now := time.monotonic()) - _started[0] >= _NOTICEABLE:
        _total += now - max(_started[0], _counted_until)
        _counted_until = now
