"""Pruning takes what is old and unused, and nothing else, whoever is writing."""

import asyncio
import os
from pathlib import Path

import pytest

from leasewright import App, File
from leasewright.blobs.disk import PARTIAL_SUFFIX
from leasewright.errors import Conflict, InvalidInput, NotFound, StorageError
from leasewright.store import files
from leasewright.store.changes import decisions
from leasewright.store.db import schema
from leasewright.store.profiles import logins
from leasewright.store.runs import artifacts
from leasewright.store.upkeep import pruning
from leasewright.upkeep.audit import audit
from leasewright.upkeep.pruning import Pruned, prune
from tests.store.harness import store
from tests.support.stores import drain

pytestmark = pytest.mark.quick

__all__ = ["store"]

DAY = 24 * 3600
on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


def stored(store):
    """The contents of the blobs that are on the disk."""
    return sorted(path.read_text() for path in Path(store.backend.blobs.location).glob("??/*"))


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "input.txt"
    path.write_text("input")
    return path


def test_old_final_jobs_go_with_their_events_and_files(store, source, monkeypatch):
    monkeypatch.setattr(pruning, "JOBS_AT_A_TIME", 1)
    monkeypatch.setattr(pruning, "ROWS_AT_A_TIME", 2)
    done, failed, late = (store.enqueue(args={"file": source}) for _ in range(3))
    held = store.lease()
    held.claim()
    queued = store.enqueue()
    held.write(artifacts.add, done, store.file("artifact"), "collect", None)
    held.write(logins.save_snapshot, 1, store.file("snapshot"), logins.Sealed(), True)
    held.succeed(done)
    held.end(failed, no_retry=True, max_attempts=1)
    store.file("abandoned")
    store.clock.advance(8 * DAY)
    held.succeed(late)
    held.release()
    store.worker("alive")
    events = len(store.rows(schema.events))

    pruned = prune(store.backend, "2d")
    assert (pruned.jobs, pruned.blobs, pruned.workers) == (2, 2, 1)
    assert pruned.events == events - len(store.rows(schema.events))
    assert [job.id for job in store.jobs.list()] == [queued, late]
    assert [(event.job, event.kind) for event in store.client.events()] == [
        (late, "enqueued"),
        (late, "claimed"),
        (queued, "enqueued"),
        (late, "succeeded"),
        (None, "lease_released"),
    ]
    assert stored(store) == ["input", "snapshot"]
    with pytest.raises(NotFound):
        store.jobs.get(done)
    assert prune(store.backend, "2d") == Pruned(
        jobs=0, events=0, workers=0, blobs=0, partial_files=0
    )
    with pytest.raises(InvalidInput):
        prune(store.backend, -1)


def test_a_key_still_gives_its_job(store, source):
    args = {"file": source, "text": "private"}
    job = store.enqueue(args=args, key="once")
    store.jobs.cancel(job)
    store.clock.advance(DAY)
    assert [prune(store.backend, 0).jobs for _ in range(2)] == [1, 0]
    assert stored(store) == store.jobs.list() == store.jobs.counts() == []

    assert store.enqueue(args=args, key="once") == job
    shown = store.jobs.get(job)
    assert (shown.state, shown.args) == ("cancelled", {})
    with pytest.raises(Conflict, match="belongs to job"):
        store.enqueue(key="once")
    with pytest.raises(Conflict, match="was pruned"):
        store.jobs.retry(job)
    assert store.lease().claim() == []


def test_a_cancelled_job_that_may_have_been_submitted_stays_until_resolved(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.intent(job)
    store.jobs.cancel(job)
    held.end(job)
    store.clock.advance(DAY)
    assert prune(store.backend, 0).jobs == 0
    assert "intent" in store.kinds(job)
    store.jobs.resolve(job, not_submitted=True)
    store.clock.advance(1)
    assert prune(store.backend, 0).jobs == 1


def test_a_job_that_is_retried_after_it_was_chosen_stays(store):
    job = store.enqueue()
    store.jobs.cancel(job)
    before = store.from_now(1).timestamp()
    chosen = store.db.read(pruning.old_jobs, before, 0)
    assert chosen == [job]
    if store.db.path:
        store.jobs.retry(job)
    else:
        with store.uncommitted(decisions.retry, [job]):
            assert store.db.write(pruning.remove_jobs, before, chosen) == (0, 0)
    assert store.db.write(pruning.remove_jobs, before, chosen) == (0, 0)
    assert store.state(job) == "queued"


def test_uploads_under_way_are_left_alone(store):
    store.file("just uploaded")
    partials = Path(store.backend.blobs.location, "partial")
    fresh, stale = (partials / f".{name}{PARTIAL_SUFFIX}" for name in ("fresh", "stale"))
    fresh.touch()
    stale.touch()
    os.utime(stale, (0, 0))
    assert prune(store.backend, 0).partial_files == 1
    assert (stored(store), list(partials.iterdir())) == (["just uploaded"], [fresh])


def after_finding_the_blob(store, monkeypatch, action):
    exists = store.backend.blobs.exists

    def found_then(key):
        assert exists(key)
        action()
        return True

    monkeypatch.setattr(store.backend.blobs, "exists", found_then)


def test_a_writer_that_found_an_old_blob_keeps_it(store, source, monkeypatch):
    key = store.file("input").blob
    store.clock.advance(9 * DAY)
    before = store.from_now(-DAY).timestamp()
    assert store.db.read(pruning.unused_blobs, before, "") == [key]

    def go_on_pruning():
        assert store.db.write(pruning.condemn, before, [key]) == []
        assert prune(store.backend, 0).blobs == 0

    after_finding_the_blob(store, monkeypatch, go_on_pruning)
    store.enqueue(args={"file": source})
    assert stored(store) == ["input"]


def test_a_writer_that_slept_through_the_grace_is_refused(store, source, monkeypatch):
    store.file("input")

    def sleep_and_be_pruned():
        store.clock.advance(DAY)
        assert prune(store.backend, 0).blobs == 1

    after_finding_the_blob(store, monkeypatch, sleep_and_be_pruned)
    with pytest.raises(StorageError, match="pruned between its upload and its use"):
        store.enqueue(args={"file": source})
    assert store.jobs.list() == []


def test_a_late_delete_cannot_hit_the_same_bytes_stored_again(store, source, monkeypatch):
    old, delete = store.file("input").blob, store.backend.blobs.delete
    store.clock.advance(DAY)

    def stored_again_then(key):
        store.enqueue(args={"file": source})
        delete(key)

    monkeypatch.setattr(store.backend.blobs, "delete", stored_again_then)
    assert prune(store.backend, 0).blobs == 1
    (file,) = store.rows(schema.files)
    assert file.blob != old
    assert b"".join(store.backend.blobs.stream(file.blob)) == b"input"


@on_postgresql
def test_a_blob_that_an_uncommitted_write_points_to_stays(store):
    job, file = store.enqueue(), store.file("artifact")
    with store.uncommitted(files.attach, job, files.ARTIFACT, file):
        store.clock.advance(DAY)
        assert prune(store.backend, 0).blobs == 0
    assert prune(store.backend, 0).blobs == 0
    assert stored(store) == ["artifact"]


def test_pruning_carries_on_after_the_blob_store_was_away(store):
    store.file("abandoned")
    store.clock.advance(DAY)
    folder = Path(store.backend.blobs.location)
    away = folder.rename(folder.with_name("away"))
    with pytest.raises(StorageError, match="no blob store"):
        prune(store.backend, 0)
    away.rename(folder)
    assert prune(store.backend, "30d").blobs == 1
    assert stored(store) == store.rows(schema.blobs) == []


async def test_workers_run_every_job_once_under_constant_pruning(store, source):
    app, ran = App(), []

    @app.task
    async def copy(job, file: File):
        ran.append(job.id)
        await job.save("copy.txt", file)

    store.profiles.set("studio", tabs=3)
    ids = store.client.enqueue_many("copy", [{"profile": "studio", "args": {"file": source}}] * 30)
    worker, pruned = asyncio.create_task(drain(app)), 0
    while not worker.done():
        pruned += (await asyncio.to_thread(prune, store.backend, 0)).jobs
        assert (await asyncio.to_thread(audit, store.db)).breaches == []
    await worker
    store.clock.advance(1)
    assert sorted(ran) == ids
    assert pruned + prune(store.backend, 0).jobs == 30
