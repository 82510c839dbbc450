"""What the server does by itself, for as long as it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from leasewright.client.client import Client, backend_of
from leasewright.errors import StorageError
from leasewright.tasks.app import App
from leasewright.upkeep import rounds

_LOOK_EVERY = 2.0


@contextlib.asynccontextmanager
async def running(client: Client, app: App | None) -> AsyncIterator[None]:
    backend = backend_of(client)
    await asyncio.to_thread(rounds.protect_secrets, backend, app)

    async def look() -> None:
        while True:
            # Each page reports a database that is down.
            with contextlib.suppress(StorageError):
                await asyncio.to_thread(rounds.look, backend)
            await asyncio.sleep(_LOOK_EVERY)

    task = asyncio.create_task(look())
    try:
        yield
    finally:
        task.cancel()
