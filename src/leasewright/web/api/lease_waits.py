"""For the routes that wait for a profile's lease."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from leasewright.browser.bounded import in_background, succeeds
from leasewright.lease.giving_up import ending_waits
from leasewright.profiles.removal import LeftView
from leasewright.web.permissions import still_allowed

T = TypeVar("T")

_LOOK_EVERY = 0.25
_SAVE_TIMEOUT = 10.0


async def while_wanted(request: Request, change: Callable[[], T]) -> T:
    """Make the change, unless its caller hangs up or is shut out while it waits for the lease."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    async def until_unwanted() -> None:
        hung_up = in_background(hang_up())
        try:
            while not (await asyncio.wait([hung_up], timeout=_LOOK_EVERY))[0]:
                if request.app.state.stopping.is_set() or not await still_allowed(request):
                    return
        finally:
            hung_up.cancel()

    with ending_waits() as given_up:
        watching = in_background(until_unwanted())
        watching.add_done_callback(lambda _: given_up.set())
        try:
            return await run_in_threadpool(change)
        finally:
            watching.cancel()


def left_view(request: Request, name: str) -> LeftView | None:
    """This server's view of the profile, if it has the lease and nobody is in it."""
    visit = request.app.state.visits.get(name)
    if visit is None or visit.held is None or visit.abandoned_in is None:
        return None
    last_socket = visit.changed
    return LeftView(visit.held.lease.token, lambda: visit.changed is last_socket)


async def saved_left_view(request: Request, name: str) -> LeftView | None:
    """What its person had done is saved first, so that only a later login counts as new."""
    if left := left_view(request, name):
        await succeeds(request.app.state.visits[name].held.browser.save(), _SAVE_TIMEOUT)
    return left
