"""The jobs that a release stored are given to the profiles that ran them."""

import os
import subprocess
import sys

from leasewright import Client
from leasewright.client.callers import Callers
from leasewright.model.access import Role, TokenRecord
from tests.compatibility.test_stored_formats import released_store
from tests.support.releases import source_or_skip

__all__ = ["released_store"]

HISTORY = """
import asyncio
from leasewright import App, Client, Worker

app, client = App(), Client()

@app.task(max_attempts=9)
async def note(job, again: bool = False):
    if again:
        client.jobs.cancel(job.id)
        raise RuntimeError

for name, tags in [("hr", ["hr", "nightly"]), ("old", ["hr"]), ("shop", ["shops"])]:
    client.profiles.add(name, tags=tags)
client.enqueue(note, tag="nightly")
client.enqueue(note, {"again": True}, tag="nightly")
client.enqueue(note, profile="old")
client.enqueue(note, profile="shop")
asyncio.run(Worker(app).run(drain=True))
client.jobs.cancel(client.enqueue(note, profile="old").id)
client.profiles.set("hr", tags=["hr"])
client.profiles.set("shop", tags=["shops", "nightly"])
client.profiles.remove("old")
client.profiles.add("old", tags=["shops"])
"""


def seen(client, tag):
    caller = TokenRecord(name="ann", role=Role.VIEWER, tags=[tag])
    return sorted(job.id for job in Callers(client, "").client_for(caller).jobs.list())


def test_a_recorded_store_s_jobs_stay_when_their_profile_changes_hands(released_store, client):
    assert seen(client, "pool") == [1, 2, 3, 4, 5]
    client.profiles.set("studio", tags=["other"])
    assert (seen(client, "pool"), seen(client, "other")) == ([1, 2, 3, 4, 5], [])


def test_what_changed_before_the_upgrade_shows_nobody_more(db_url, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_DB", db_url)
    old = os.environ | {"PYTHONPATH": str(source_or_skip(tmp_path / "released", "68d8f97"))}
    subprocess.run([sys.executable, "-c", HISTORY], env=old, check=True, timeout=120)
    with Client() as client:
        assert [seen(client, tag) for tag in ("hr", "shops", "nightly")] == [[1, 2], [4], [1, 2, 4]]
