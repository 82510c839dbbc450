"""What the server does by itself, for as long as it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from leasewright.client.client import Client
from leasewright.client.control_room import ControlRoom
from leasewright.client.services import Services
from leasewright.errors import StorageError
from leasewright.tasks.app import App

_LOOK_EVERY = 2.0


@contextlib.asynccontextmanager
async def running(client: Client, app: App | None) -> AsyncIterator[None]:
    room = ControlRoom(client)
    await asyncio.to_thread(room.protect_secrets, app)

    async def look() -> None:
        while True:
            # Each page reports a database that is down.
            with contextlib.suppress(StorageError):
                await asyncio.to_thread(Services(client).notice_restore)
                await asyncio.to_thread(room.end_expired_leases)
            await asyncio.sleep(_LOOK_EVERY)

    task = asyncio.create_task(look())
    try:
        yield
    finally:
        task.cancel()
