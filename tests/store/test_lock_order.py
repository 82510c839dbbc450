"""Commands and workers take locks in one order, and a cancel is one commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from leasewright.client.jobs import actions as job_actions
from leasewright.model.work import NewJobs, new_job
from leasewright.store import fence
from leasewright.store.changes import decisions
from leasewright.store.db import schema, turns
from leasewright.store.db.database import Database
from leasewright.store.jobs import batches
from leasewright.store.runs import transitions
from tests.store.harness import TTL
from tests.store.jobs.test_task_pauses import fail
from tests.support.waiting import until

on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


@pytest.fixture
def rollbacks(monkeypatch):
    """The code of each error that made a transaction start again."""
    codes, waits_on = [], Database._waits_on

    def note(db, error, *rest):
        codes.append(error.orig.sqlstate)
        return waits_on(db, error, *rest)

    monkeypatch.setattr(Database, "_waits_on", note)
    return codes


def send(store, *values):
    sheet = store.backend.settings.home / "sheet.csv"
    sheet.write_text("k,n\n" + "".join(f"k{row},{n}\n" for row, n in enumerate(values)))
    rows = store.client.enqueue_file("flow", sheet, profile="studio", batch="may", key_column="k")
    return [row.id for row in rows]


def lock_job(tx, id):
    tx.run(select(schema.jobs.c.id).where(schema.jobs.c.id == id).with_for_update(key_share=True))


def succeed_with_followup(held, job, **options):
    followups = NewJobs([new_job("flow", {}, profile="studio", **options)], {}, {})
    held.write(transitions.succeed, transitions.Success(job, "null", followups))


# Each is given two jobs that have failed and paused their task, and two that are queued.
COMMANDS = {
    "cancel": lambda store, ids: store.jobs.cancel_many(ids[2:]),
    "batch cancel": lambda store, ids: store.client.batches.cancel("may"),
    "cancel by filter": lambda store, ids: store.jobs.cancel_all(task="flow"),
    "batch retry": lambda store, ids: store.client.batches.retry("may"),
    "task resume": lambda store, ids: store.client.resume_task("flow"),
    "edit": lambda store, ids: store.jobs.edit_many(ids, {"n": 9}),
    "resend": lambda store, ids: send(store, 5, 6, 7, 8, 9),
    "enqueue after": lambda store, ids: store.enqueue(after=ids),
}


@on_postgresql
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_and_a_commit_that_locks_jobs_backwards_both_go_through_at_once(
    store, rollbacks, command
):
    ids, held = send(store, 0, 1, 2, 3, 4), store.lease()
    for id in held.claim(3):
        fail(held, id)
    del ids[2]
    low, high = ids[2:] if "cancel" in command else ids[:2]
    started = []

    def lock_backwards(fenced):
        lock_job(fenced.tx, high)
        if not started:
            started.append(threads.submit(COMMANDS[command], store, ids))
            store.until_blocked()
        lock_job(fenced.tx, low)

    with ThreadPoolExecutor(1) as threads:
        held.write(lock_backwards)
        assert started[0].result()
    assert rollbacks == []


@on_postgresql
def test_a_worker_that_waits_for_a_command_keeps_its_lease_and_takes_none_over(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    store.profiles.add("other")
    store.lease("other", store.worker(ttl=1))
    store.clock.advance(2)

    def commit(tx):
        fence.advance(tx, held.holder_id.id, 1)
        return fence.commit(tx, held.holder_id.id, [held.prepared(transitions.running, job)])

    with ThreadPoolExecutor(1) as threads:
        with store.uncommitted(decisions.cancel, [job]):
            committing = threads.submit(store.db.write, commit)
            store.until_blocked()
            assert held.renew()
            assert store.lease("other") is None
        assert committing.result()[0].cancel_requested
    assert store.lease("other")


@on_postgresql
def test_a_worker_that_needs_a_senders_batch_gives_way_and_is_not_failed(store, rollbacks):
    store.enqueue(batch="may", run_at=store.from_now(TTL))
    parent, held = store.enqueue(), store.lease()
    held.claim()
    started = []

    def sender(tx):
        batches.lock(tx, "may")
        started.append(threads.submit(succeed_with_followup, held, parent, batch="may"))
        until(lambda: rollbacks)
        assert held.renew()
        turns.take(tx)

    with ThreadPoolExecutor(1) as threads:
        store.db.write(sender)
        started[0].result()
    assert (len(started), set(rollbacks)) == (1, {"55P03"})
    assert (store.state(parent), len(store.jobs.list(batch="may"))) == ("succeeded", 2)


@pytest.mark.parametrize("wanted", [{"batch": "may"}, {"task": "flow"}], ids=["batch", "filter"])
def test_nothing_is_submitted_after_the_first_commit_of_a_cancel(store, monkeypatch, wanted):
    *_, queued = ids = send(store, 0, 1, 2, 3)
    held = store.lease()
    _, parent, entering = held.claim(3)
    held.submit(parent)

    def killed_after_one_commit(db, *args, **kwargs):
        write(db, *args, **kwargs)
        raise KeyboardInterrupt

    write = Database.write
    with monkeypatch.context() as patch:
        patch.setattr(job_actions, "_AT_A_TIME", 1)
        patch.setattr(Database, "write", killed_after_one_commit)
        with pytest.raises(KeyboardInterrupt):
            store.jobs.cancel_all(**wanted)

    assert held.intent(entering) == "it was cancelled"
    succeed_with_followup(held, parent)
    assert held.claim() == []

    *same, added = send(store, 0, 1, 2, 3, 4)
    assert (same, held.claim()) == (ids, [added])
    assert store.client.batches.retry("may", cancelled=True) == 2
    assert held.claim() == [queued, queued + 1]
    assert held.intent(queued) is None


def test_a_job_in_no_batch_that_is_cancelled_too_late_starts_no_follow_up(store):
    parent, held = store.enqueue("flow"), store.lease()
    held.claim()
    store.jobs.cancel_all(task="flow")
    succeed_with_followup(held, parent)
    assert store.counts() == {("succeeded", None): 1, ("cancelled", None): 1}


def test_resuming_a_task_does_not_start_the_failed_jobs_of_a_cancelled_batch(store):
    other, held = store.enqueue("flow"), store.lease()
    failed, *_ = send(store, 0, 1, 2)
    for id in held.claim(3):
        fail(held, id)
    store.client.batches.cancel("may")
    store.client.resume_task("flow", all=True)
    assert (held.claim(), store.state(failed)) == ([other], ("failed", "error"))
    assert store.client.batches.retry("may") == 1
