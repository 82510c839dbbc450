"""One of the demo's workers. It stops when its input ends, so it cannot outlive the demo."""

import asyncio
import logging
import sys

from leasewright.demo.tasks import make_app
from leasewright.errors import LeasewrightError
from leasewright.worker.worker import Worker


async def work(name: str, site_url: str, lock: str) -> None:
    worker = Worker(make_app(site_url, locked=lock != "none"), name=name)
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin)
        worker.stop()

    loop.add_reader(sys.stdin, stop)
    await worker.run()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    try:
        asyncio.run(work(*sys.argv[1:]))
    except LeasewrightError as error:
        sys.exit(str(error))
