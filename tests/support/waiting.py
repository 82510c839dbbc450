"""Waiting for a condition instead of sleeping."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.02
# In a long wait, looking so often would take the processor from what is waited for.
_LONG_WAIT, _SLOW_POLL_SECONDS = 2, 0.05


def until(predicate, timeout=60, what=""):
    """Return the predicate's first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        time.sleep(_pause(deadline, timeout, what or predicate))
    return value


async def until_async(predicate, timeout=60, what=""):
    """The same without blocking the event loop. The predicate may return an awaitable."""
    deadline = time.monotonic() + timeout
    while True:
        value = predicate()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        await asyncio.sleep(_pause(deadline, timeout, what or predicate))


def _pause(deadline, timeout, what):
    if (left := deadline - time.monotonic()) < 0:
        raise AssertionError(f"Waited {timeout} s in vain for {what}")
    return POLL_SECONDS if timeout - left < _LONG_WAIT else _SLOW_POLL_SECONDS
