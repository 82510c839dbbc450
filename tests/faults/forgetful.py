"""A program that starts a worker in the background, and returns on SIGTERM without stopping it."""

import asyncio
import signal

from leasewright import Worker
from tests.faults.app import app


async def main():
    leaving = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, leaving.set)
    working = asyncio.create_task(Worker(app).run())
    await leaving.wait()
    assert not working.done()


asyncio.run(main())
