"""Holds a profile in the background, for tests of what waits for it."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from leasewright.client.client import backend_of
from leasewright.lease.standalone import hold_profile
from leasewright.store.profiles import logins
from tests.support.leasing import profile_state
from tests.support.waiting import until


@contextlib.contextmanager
def held(client, purpose="script", name="studio"):
    """It saves a login as it lets go, as a worker does."""
    holding, done = threading.Event(), threading.Event()

    async def hold():
        async with hold_profile(backend_of(client), name, purpose, 60) as lease:
            holding.set()
            await asyncio.to_thread(done.wait)
            await lease.writer.write(logins.save_login, 1, logins.Sealed())

    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(asyncio.run, hold())
        try:
            until(holding.is_set, what="the lease")
            yield
        finally:
            done.set()
    call.result()


def is_waited_for(client):
    return profile_state(client).wanted_by is not None
