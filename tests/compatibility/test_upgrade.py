"""A real release is still running when this one comes to upgrade its store."""

import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from subprocess import PIPE

import psutil
import pytest
from sqlalchemy import text, update

from leasewright import App, Client, StorageError
from leasewright.store.db import schema
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.tasks.loading import load_app
from tests.support.releases import RELEASES, source_or_skip
from tests.support.stores import drain
from tests.support.waiting import until

TASKS = """
import asyncio, os
from pathlib import Path
from leasewright import App, Fail, Flow, NotSubmitted

app = App()
HERE = Path(__file__).parent

async def until(name):
    while name and not (HERE / name).exists():
        await asyncio.sleep(0.02)

@app.task
async def echo(job, text: str, wait_for: str = ""):
    await until(wait_for)
    if text == "fail":
        raise Fail("no")
    await job.save("note.txt", text)
    return text

@app.task(name="order", settle=0, poll_every=0.05)
class Order(Flow):
    item: str

    async def submit(self):
        with open(HERE / "paid", "a") as ledger:
            print(self.item, file=ledger)
        if self.item == "doubt":
            raise RuntimeError("no answer")
        return self.item

    async def poll(self):
        return (HERE / "ready").exists()

    async def collect(self, receipt):
        return f"done {receipt}"

    async def recover(self):
        if not (HERE / "ready").exists():
            raise RuntimeError("no history")
        return self.item
"""
# It brings a job to every state. Then it stands for all that is connected and holds no lease yet: a
# client, a server, and a worker that has just found the schema to be its own.
SENDER = """
import asyncio, time
import leasewright.backend
from leasewright import Client, StorageError, Worker
from old_tasks import app

client = Client()
client.profiles.add("studio", tabs=4)
client.profiles.add("paused")
client.profiles.pause("paused")
for task, args in [
    ("echo", {"text": "fox"}), ("echo", {"text": "fail"}), ("order", {"item": "wait"}),
    ("order", {"item": "doubt"}), ("echo", {"text": "slow", "wait_for": "go"}),
]:
    client.enqueue(task, args, profile="studio")
client.enqueue("echo", {"text": "blocked"}, profile="paused", key="k")
client.enqueue("echo", {"text": "later"}, profile="studio", run_at="2999-01-01")
client.jobs.cancel(client.enqueue("echo", {"text": "never"}, profile="paused").id)
print(flush=True)
while True:
    jobs = client.jobs.list()[::-1]
    if [job.state for job in jobs] == STATES and jobs[3].reason:
        break
    time.sleep(0.02)
print(flush=True)

input()
print(client.jobs.wait(client.enqueue("echo", {"text": "on"}, profile="studio").id, 60).worker)

def opened(db, migrate=leasewright.backend.migrate):
    migrate(db)
    print(flush=True)
    input()

leasewright.backend.migrate = opened
for attempt in [
    lambda: asyncio.run(asyncio.wait_for(Worker(app).run(), 20)),
    lambda: client.enqueue("echo", {"text": "late"}, profile="studio"),
    lambda: client.jobs.retry(2),
    lambda: client.lease("paused", timeout=20).__enter__(),
]:
    try:
        attempt()
    except StorageError as error:
        print(error)
"""
STATES = ["succeeded", "failed", "waiting", "in_doubt", "running", "blocked", "queued", "cancelled"]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return {
        name: source_or_skip(tmp_path_factory.mktemp("released"), commit)
        for name, commit in RELEASES.items()
    }


@pytest.fixture
def start(sources, db_url, tmp_path, monkeypatch):
    """Runs Python on a release's source, until the test ends."""
    monkeypatch.setenv("LEASEWRIGHT_DB", db_url)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "old_tasks.py").write_text(TASKS)

    def start(release, *words, **options):
        env = os.environ | {"PYTHONPATH": str(sources[release])}
        process = subprocess.Popen(
            [sys.executable, *words], env=env, cwd=tmp_path, text=True, **options
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start
    sys.modules.pop("old_tasks", None)


def refusal():
    with Client() as client, pytest.raises(StorageError, match="cannot be upgraded") as caught:
        client.jobs.list()
    return str(caught.value)


def freeze(process, db_url):
    """Between two of its writes, or its watchdog would kill it for holding SQLite's lock."""

    def suspend(_):
        (frozen := psutil.Process(process.pid)).suspend()
        until(lambda: frozen.status() == psutil.STATUS_STOPPED)
        return frozen

    with closing(Database(db_url)) as db:
        return db.write(suspend)


def let_leases_end(db_url):
    with closing(Database(db_url)) as db:
        for table in (schema.workers, schema.accounts):
            db.write(Tx.run, update(table).values(expires_at=0))


@pytest.mark.parametrize("release", RELEASES)
async def test_a_live_worker_prevents_the_upgrade_and_nothing_old_works_after_it(
    release, start, db_url, tmp_path
):
    sender = start(release, "-c", f"STATES = {STATES}{SENDER}", stdin=PIPE, stdout=PIPE)
    sender.stdout.readline()
    work = "worker", "old_tasks.py", "--name", "old", "--lease-ttl", "600"
    with (log := tmp_path / "old.log").open("w") as file:
        worker = start(release, "-m", "leasewright", *work, stderr=file)
    sender.stdout.readline()

    assert f"it: old (process {worker.pid} on {socket.gethostname()}). Nothing was" in refusal()
    print(file=sender.stdin, flush=True)
    assert sender.stdout.readline() == "old\n"
    sender.stdout.readline()

    frozen = freeze(worker, db_url)
    assert "it: old (" in refusal()
    let_leases_end(db_url)
    with Client() as client:
        jobs = client.jobs.list()[::-1]
        assert [job.state for job in jobs[:8] if job.id != 3] == STATES[:2] + STATES[3:]
        assert (jobs[1].error.message, jobs[2].receipt, jobs[5].key) == ("no", "wait", "k")
        assert b"".join(client.jobs.stream(1, "note.txt")) == b"fox"
        assert {event.worker for event in client.jobs.events(1)} == {None, "old"}

        client.profiles.resume("paused")
        history = client.events()
        errors = sender.communicate("\n")[0].splitlines()
        assert ["column" in line for line in errors] == [True] * 4, errors
        (tmp_path / "go").touch()
        frozen.resume()
        until(lambda: "column" in log.read_text() or client.events() != history)
        assert (client.events(), client.workers()) == (history, [])
        assert client.accounts.get("paused").token == 0

        (tmp_path / "ready").touch()
        client.jobs.retry(4)
        await drain(load_app(str(tmp_path / "old_tasks.py")), name="new")
        done = client.jobs.get_many([3, 4, 5, 6])
        assert [job.result for job in done] == ["done wait", "done doubt", "slow", "blocked"]
        assert {job.worker for job in done} == {"new"}
        assert sorted((tmp_path / "paid").read_text().split()) == ["doubt", "wait"]
        assert client.audit().breaches == []
        counted = {(each.state, each.reason): each.count for each in client.jobs.counts()}
        assert counted == Counter((job.state, job.reason) for job in client.jobs.list())


# The backup is made by a job, so that it has a lease with most of its time to run.
BACKED_UP = """
import asyncio, sqlite3
from pydantic import SecretStr
from leasewright import App, Client, Worker, result_of

app, client = App(), Client()

@app.task
async def back_up():
    client.backup("backup")
    if path := client._connection.db.path:
        sqlite3.connect(path).execute("VACUUM INTO 'copy.db'")

client.profiles.add("shop", tabs=1)
client.enqueue("note", {"text": "plain"}, profile="shop")
client.enqueue("pay", {"pin": SecretStr("1234")}, profile="shop", region="US")
client.enqueue("note", {"text": result_of(1)}, profile="shop")
client.enqueue("note", {"text": "in a batch"}, profile="shop", batch="may")
client.enqueue("note", {"text": "after it"}, profile="shop", after_batch="may")
client.enqueue(back_up, profile="shop")
asyncio.run(Worker(app, lease_ttl=600).run(drain=True))
"""
LANES = ["note ", "pay us", "note ", "note/may// ", "note///may ", "back_up "]


async def test_lanes_are_migrated_and_a_backup_of_a_live_store_is_restored(
    start, tmp_path, monkeypatch
):
    def lanes(client):
        query = text(f"SELECT lane FROM {schema.jobs.name} ORDER BY id")
        return client._connection.db.read(lambda tx: tx.run(query).scalars().all())

    monkeypatch.setenv("LEASEWRIGHT_KEY", "the key of the store " * 2)
    assert start("1.1", "-c", BACKED_UP).wait() == 0
    app = App()

    @app.task
    async def note(text: str):
        return text

    if (copy := tmp_path / "copy.db").exists():
        home = shutil.copytree(tmp_path / "home", tmp_path / "copied")
        with Client(f"sqlite:///{copy}", home=home) as client:
            assert (client.mark_restored().leases, lanes(client)) == (1, LANES)
    elsewhere = {"db": f"sqlite:///{tmp_path / 'new.db'}", "home": tmp_path / "new"}
    with Client(**elsewhere) as client:
        assert client.restore(tmp_path / "backup", settle=0).leases == 1
    for place in ({}, elsewhere):
        with Client(**place) as client:
            assert lanes(client) == LANES
            await drain(app, **place)
            results = [job.result for job in client.jobs.get_many([1, 3, 4, 5])]
            assert results == ["plain", "plain", "in a batch", "after it"]
