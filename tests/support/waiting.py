"""Waiting for a condition instead of sleeping."""

import asyncio
import inspect
import time

POLL_SECONDS = 0.02


def until(predicate, timeout=60, what=""):
    """Return the predicate's first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        _check(deadline, timeout, what or predicate)
        time.sleep(POLL_SECONDS)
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
        _check(deadline, timeout, what or predicate)
        await asyncio.sleep(POLL_SECONDS)


def _check(deadline, timeout, what):
    if time.monotonic() > deadline:
        raise AssertionError(f"Waited {timeout} s in vain for {what}")
