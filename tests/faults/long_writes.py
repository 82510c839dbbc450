"""Jobs that wait for a file to go on, and a sender that stops halfway until its input ends."""

import os
import sys
from pathlib import Path

from leasewright import App, Client, Flow
from leasewright.store.jobs import batches
from tests.support.waiting import until_async

LIMIT = 2.0

app = App()


async def halt(name):
    """Say that the job has come this far, and go on once the sender has the write lock."""
    folder = Path(os.environ["SIGNS"])
    (folder / name).touch()
    await until_async((folder / "writing").exists)


@app.task(name="before_intent", lock="one", lock_timeout=LIMIT)
class BeforeIntent(Flow):
    async def configure(self):
        await halt("before_intent")

    async def submit(self):
        return "receipt"


@app.task(name="before_receipt", lock="another")
class BeforeReceipt(Flow):
    async def submit(self):
        await halt("before_receipt")
        return "receipt"


@app.task(lock_timeout=LIMIT)
async def saving(job):
    await halt("saving")
    async with job.lock():
        await job.save("note.txt", "text")


def send(sheet):
    def halfway(tx, rows):
        add_rows(tx, rows)
        Path(os.environ["SIGNS"], "writing").touch()
        sys.stdin.read()

    add_rows, batches.add_rows = batches.add_rows, halfway
    with Client() as client:
        client.enqueue_file("row", sheet, profile="a", batch="may")


if __name__ == "__main__":
    send(sys.argv[1])
