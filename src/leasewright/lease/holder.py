"""`LeaseHolder`: what one process needs in order to hold leases."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections.abc import Callable
from typing import Self

from leasewright.backend import Backend
from leasewright.browser.bounded import to_the_end
from leasewright.browser.chromium.folder import profiles_with_unsaved
from leasewright.browser.chromium.watchdog import Watchdog
from leasewright.errors import LeaseLost, LeasewrightError, StorageError
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.committer import Committer
from leasewright.lease.drivers import Drivers
from leasewright.lease.heartbeat import Heartbeat
from leasewright.lease.profile_browser import PROFILES, BrowserResources
from leasewright.lease.writer import FencedWriter
from leasewright.model.profile_state import ProfileState
from leasewright.store.leases import leases, workers

DEFAULT_TTL = 30.0
_STORE_EVERY = 30.0

_Gathering = tuple[list[leases.Request], asyncio.Task[list[leases.Grant | None]]]


def default_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


class LeaseHolder:
    """Use it with `async with`. The name is for people: leases belong to the random `id`."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        *,
        ttl: float = DEFAULT_TTL,
        headless: bool = True,
        browsers: int = 1,
        concurrency: int = 1,
        attended: bool = False,
    ) -> None:
        self.backend = backend
        self.holder_id = leases.HolderId(secrets.token_hex(8), name, ttl)
        self._headless = headless
        self._attended = attended
        self._facts = {
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "browsers": browsers,
            "concurrency": concurrency,
        }
        self._watchdog = Watchdog(backend.db.path, backend.settings.home / PROFILES)
        self._exit = contextlib.AsyncExitStack()
        self._gathering: _Gathering | None = None

    async def __aenter__(self) -> Self:
        db = self.backend.db
        async with contextlib.AsyncExitStack() as stack:
            self.backend.settings.make_home()
            stack.push_async_callback(asyncio.to_thread, self._watchdog.close)
            await asyncio.to_thread(self._watchdog.start)
            self._heartbeat = Heartbeat(db, self.holder_id, self._watchdog, self._attended)
            stack.push_async_callback(asyncio.to_thread, self._unregister)
            stack.callback(self._heartbeat.stop)
            self._heartbeat.start()
            self.started_at = await asyncio.to_thread(
                db.write, workers.register, self.holder_id, self._facts
            )
            self.committer = Committer(db, self.holder_id.id)
            stack.callback(self.committer.close)
            scratch = self._watchdog.scratch
            drivers = Drivers(scratch, self._heartbeat.driver_guard)
            self.resources = BrowserResources(
                self.backend, drivers, scratch, self._headless, self._attended
            )
            stack.push_async_callback(self.resources.drivers.close)
            self._exit = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()

    async def try_acquire(
        self, profile: str, admit: Callable[[ProfileState, float], bool], *, queue: bool = False
    ) -> ActiveLease | None:
        """The lease, unless it is taken or `admit` says no. The caller must release it."""
        if not self._watchdog.alive:
            return None
        if self._gathering is None:
            requests: list[leases.Request] = []
            self._gathering = requests, asyncio.create_task(self._acquire(requests))
        requests, acquiring = self._gathering
        place = len(requests)
        requests.append(leases.Request(profile, admit, queue))
        if (grant := (await asyncio.shield(acquiring))[place]) is None:
            return None
        writer = FencedWriter(self.committer, self._heartbeat.add(grant.lease, grant.asked_at))
        return ActiveLease(grant, writer, self._heartbeat, self.resources)

    async def keep_storing(self) -> None:
        """Store the folders that this machine has kept, without waiting for their next job.

        It runs until it is cancelled. A profile that is in use is left to its holder.
        """
        root = self.backend.settings.home / PROFILES
        while True:
            await asyncio.sleep(_STORE_EVERY)
            for name in await asyncio.to_thread(profiles_with_unsaved, root):
                # A lease that nobody releases would count as lost.
                await to_the_end(self._store_unsaved(name))

    async def _store_unsaved(self, name: str) -> None:
        with contextlib.suppress(LeasewrightError, LeaseLost):
            if held := await self.try_acquire(name, lambda profile, now: True):
                try:
                    await held.browser.saved.store_unsaved()
                finally:
                    await held.release("it was taken to store its folder")

    async def _acquire(self, requests: list[leases.Request]) -> list[leases.Grant | None]:
        """Requests that are made in one turn of the event loop share a transaction."""
        self._gathering = None
        return await asyncio.to_thread(
            self.backend.db.write, leases.acquire, self.holder_id, requests
        )

    def _unregister(self) -> None:
        # A row that stays behind expires, and pruning removes it.
        with contextlib.suppress(StorageError):
            self.backend.db.write(workers.unregister, self.holder_id.id)
