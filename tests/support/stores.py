"""Short ways to set up a store and run a worker inside a test."""

import asyncio
import contextlib
import json
import tempfile
from pathlib import Path

from leasewright import Worker
from tests.support.waiting import until_async


def add_signed_in(client, site, name="studio", user=None, **options):
    """Add a profile that is signed in to the site, by default as a user of the same name."""
    client.profiles.add(name, **options)
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "state.json")
        state.write_text(json.dumps(site.storage_state(user or name)))
        return client.profiles.import_login(name, state)


async def drain(app, **options):
    await Worker(app, **options).run(drain=True)


@contextlib.asynccontextmanager
async def running(app, **options):
    """A worker in the background, stopped gracefully on the way out."""
    worker = Worker(app, **options)
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.stop()
        await task


async def until_state(client, job, state):
    def reached():
        found = client.jobs.get(job.id)
        return found if found.state == state else None

    return await until_async(reached, what=f"job {job.id} to be {state}")


def kinds(client, job):
    return [event.kind for event in client.jobs.events(job.id)]
