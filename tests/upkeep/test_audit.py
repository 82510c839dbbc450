"""The audit catches each breach, and is silent on what workers really write."""

import asyncio
import tracemalloc

import pytest
from sqlalchemy import text, update

from leasewright import App, Flow, NotSubmitted
from leasewright.model.records import Phase
from leasewright.store import fence
from leasewright.store.db import schema
from leasewright.store.runs import runs
from leasewright.upkeep.audit import audit
from leasewright.upkeep.pruning import prune
from tests.store.harness import SETTLE, TTL, store
from tests.support.stores import drain

pytestmark = pytest.mark.quick

__all__ = ["store"]


def found(store):
    """Each breach, with the kinds of the events that it names."""
    kinds = {event.id: event.kind for event in store.rows(schema.events)}
    return [(each.kind, *map(kinds.get, each.events)) for each in audit(store.db).breaches]


def tamper(store, table, **columns):
    store.db.write(lambda tx: tx.run(update(table).values(columns)))


def test_it_catches_overlapping_leases(store):
    store.lease(by=store.worker("first"))
    tamper(store, schema.accounts, holder=None)
    store.lease(by=store.worker("second")).release()
    assert audit(store.db).breaches[0].message == (
        "second took account studio with token 2 while first held it with token 1."
    )
    tamper(store, schema.accounts, token=0)
    store.lease()
    assert found(store) == [
        ("overlapping_leases", "lease_acquired", "lease_acquired"),
        ("overlapping_leases", "lease_released", "lease_acquired"),
    ]


def test_it_catches_an_accepted_stale_write_and_not_a_refused_one(store, monkeypatch):
    stale = store.lease()
    store.after(TTL)
    stale.note("log")
    assert found(store) == []
    monkeypatch.setattr(fence, "_hold", lambda *_: {"studio": 1})
    stale.note("log")
    store.lease()
    stale.note("checked")
    assert found(store) == [
        ("stale_write", "lease_lost", "log"),
        ("stale_write", "lease_acquired", "checked"),
    ]


def test_it_catches_overlapping_locks(store):
    store.profiles.add("other")
    held = store.lease()
    held.note("lock_acquired", 1, lock="create")
    held.note("lock_acquired", 2, lock="upload")
    store.lease("other").note("lock_acquired", 3, lock="create")
    store.clock.advance(TTL)
    held = store.lease()
    held.note("lock_acquired", 4, lock="create")
    assert found(store) == [], "other names, other accounts and dead leases do not count"

    held.note("lock_acquired", 5, lock="create")
    held.note("lock_released", 4, lock="create")
    held.note("lock_acquired", lock="*")
    held.note("lock_released", 5, lock="create")
    held.note("lock_acquired", 6, lock="upload")
    assert [(each.kind, each.message) for each in audit(store.db).breaches] == [
        ("overlapping_locks", f"On account studio, {what}.")
        for what in (
            "job 5 took the lock create while job 4 held the lock create",
            "a hook took every lock while job 5 held the lock create",
            "job 6 took the lock upload while a hook held every lock",
        )
    ]


def test_it_catches_a_poll_or_download_inside_the_jobs_own_lock(store):
    job, neighbour, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    held.claim()
    held.note("lock_acquired", job, lock="create")
    held.submit(job)
    held.note("download", neighbour)
    assert found(store) == []
    held.write(runs.set_phase, job, Phase.POLL, SETTLE)
    held.note("download", job)
    held.note("lock_released", job, lock="create")
    held.note("download", job)
    assert found(store) == [
        ("poll_in_lock", "lock_acquired", kind) for kind in ("phase", "download")
    ]


@pytest.mark.parametrize("lost", [True, False])
def test_a_job_may_wait_with_its_lock_only_if_the_lease_was_lost(store, lost):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.note("lock_acquired", job, lock="create")
    held.submit(job)
    if lost:
        store.after(TTL + 1)
        store.lease(by=store.worker("heir"))
    else:
        held.end(job)
    assert found(store) == ([] if lost else [("poll_in_lock", "lock_acquired", "waiting")])


def test_it_catches_a_second_submit_also_after_pruning(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.intent(job)
    held.end(job, not_submitted=True)
    held.claim()
    held.intent(job)
    held.end(job)
    store.jobs.resolve(job, not_submitted=True)
    held.claim()
    held.intent(job)
    assert found(store) == []

    store.clock.advance(10)
    prune(store.backend, 0)
    tamper(store, schema.jobs, intent_at=None)
    held.submit(job)
    held.note("intent_cleared", job)
    tamper(store, schema.jobs, intent_at=None)
    held.intent(job)
    assert found(store) == [("second_submit", kind, "intent") for kind in ("intent", "receipt")]


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_a_commit_that_lands_behind_later_ids_is_no_breach(store):
    store.profiles.add("other")
    held = store.lease()
    held.note("lock_acquired", lock="*")

    def release_lock(tx):
        fence.commit(
            tx, held.holder_id.id, [held.prepared(runs.note, None, "lock_released", {"lock": "*"})]
        )
        tx.flush()

    with store.uncommitted(release_lock):
        store.lease("other").release()
        assert found(store) == []
    held.note("lock_acquired", lock="*")
    assert found(store) == []


def test_memory_stays_flat(store):
    many = text(
        "INSERT INTO leasewright_events (at, kind, job, account, token) "
        "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 20000) "
        "SELECT 1, 'intent', n, 'account' || n, 1 FROM up"
    )
    audit(store.db)
    store.db.write(lambda tx: tx.run(many))
    tracemalloc.start()
    try:
        report = audit(store.db)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report.events, report.breaches) == (20_001, [])
    assert peak < 1_500_000


async def test_it_is_silent_on_real_workers_and_on_their_pruned_history(store):
    app, refused = App(), set()

    @app.task(name="flow", poll_every=0.01)
    class Submit(Flow):
        async def submit(self, job):
            await asyncio.sleep(0)
            if job.id == 1 and not refused:
                refused.add(job.id)
                raise NotSubmitted
            return job.workspace

        async def poll(self):
            return True

        async def collect(self, job):
            await job.save("result.txt", job.workspace)

    store.profiles.set("studio", tabs=3, tags=["pool"])
    store.profiles.add("other", tabs=3, tags=["pool"])
    ids = store.client.enqueue_many("flow", [{"tag": "pool"}] * 12)
    await asyncio.gather(drain(app), drain(app))

    assert {store.state(id) for id in ids} == {"succeeded"}
    assert store.kinds(1).count("intent") == store.kinds(1).count("lock_acquired") == 2
    report = audit(store.db)
    assert (report.events, report.breaches) == (len(store.rows(schema.events)), [])
    finished = sorted(job.finished_at.timestamp() for job in store.jobs.list())
    assert prune(store.backend, store.from_now(0).timestamp() - finished[5]).events
    assert audit(store.db).breaches == []
