"""G12: a job runs only after those that it names have succeeded, and is never lost if they fail."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from leasewright import InvalidInput, NotFound, StorageError, result_of
from leasewright.model import limits
from leasewright.model.work import NewJobs, new_job
from leasewright.store import fence
from leasewright.store.db import schema
from leasewright.store.jobs import dependencies, enqueue
from leasewright.store.runs import transitions
from leasewright.upkeep.pruning import prune
from tests.store.harness import SETTLE, TTL

pytestmark = pytest.mark.quick

BLOCKED = ("blocked", "upstream_failed")
on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


def fail(held, job):
    held.end(job, no_retry=True, max_attempts=1)


def test_a_job_is_claimed_once_its_last_upstream_job_succeeds(store):
    first, second = store.enqueue(), store.enqueue()
    joined = store.enqueue(after=[first, store.jobs.get(second)])
    held = store.lease()
    assert held.claim() == [first, second]
    assert store.jobs.get(joined).detail == "Job 3 is waiting for jobs 1, 2 to succeed."
    held.succeed(first)
    assert (held.claim(), store.state(joined)) == ([], "queued")
    held.succeed(second)
    assert held.claim() == [joined]
    assert store.jobs.get(joined).after == [first, second]
    late = store.enqueue(after=first)
    assert held.claim() == [late]


def test_a_released_job_keeps_its_place_and_its_start_time(store):
    first = store.enqueue()
    early = store.enqueue(after=first)
    timed = store.enqueue(after=first, run_at=store.from_now(500))
    store.clock.advance(1)
    later = store.enqueue()
    held = store.lease()
    held.claim(1)
    held.succeed(first)
    assert held.claim() == [early, later]
    store.after(500)
    assert held.claim() == [timed]


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_bad_end_blocks_the_whole_chain_until_a_retry_succeeds(store, ending):
    first, other = store.enqueue(), store.enqueue()
    second = store.enqueue(after=first)
    third, bystander = store.enqueue(after=second), store.enqueue(after=other)
    held = store.lease()
    fail(held, *held.claim(1)) if ending == "failed" else store.jobs.cancel(first)

    assert [store.state(id) for id in (second, third, bystander)] == [BLOCKED, BLOCKED, "queued"]
    assert "leasewright job retry 1" in store.jobs.wait(third, timeout=0).detail
    assert [job.id for job in store.jobs.list(reason="upstream_failed")] == [third, second]
    assert [job.id for job in store.jobs.list(state="queued")] == [bystander, other]
    counts = {(each.state, each.reason): each.count for each in store.jobs.counts(final=False)}
    assert counts == {("queued", None): 2, BLOCKED: 2}

    store.jobs.cancel_many([other, bystander])
    store.jobs.retry(first)
    assert store.state(third) == "queued"
    for job in (first, second, third):
        assert held.claim() == [job]
        held.succeed(job)


def test_a_cancelled_dependent_stays_so_and_a_retry_does_not_jump_the_queue(store):
    first = store.enqueue()
    retried, dropped = store.enqueue(after=first), store.enqueue(after=first)
    store.jobs.cancel_many([retried, dropped])
    store.jobs.retry(retried)
    held = store.lease()
    assert held.claim() == [first]
    held.succeed(first)
    assert (held.claim(), store.state(dropped)) == ([retried], "cancelled")
    store.jobs.retry(dropped)
    assert held.claim() == [dropped]


def test_the_database_itself_refuses_to_make_a_waiting_job_due(store):
    waiting = store.enqueue(after=store.enqueue())
    due = update(schema.jobs).where(schema.jobs.c.id == waiting).values(due_at=0)
    with pytest.raises(StorageError, match="in_order"):
        store.db.write(lambda tx: tx.run(due))


def test_maintenance_meets_what_one_commit_leaves(store, monkeypatch):
    monkeypatch.setattr(dependencies, "MET_AT_ONCE", 2)
    first = store.enqueue()
    rest = [store.enqueue(after=first) for _ in range(5)]
    held = store.lease()
    held.succeed(*held.claim())
    assert held.claim() == rest[:2]
    store.after(0)
    store.after(0)
    assert held.claim() == rest[2:]
    assert not any(job.awaited for job in store.rows(schema.jobs))


def test_maintenance_meets_nothing_while_an_upstream_job_is_in_any_other_state(store):
    running, waiting, doubtful, failed, cancelled, _ = ids = [
        store.enqueue("flow") for _ in range(6)
    ]
    dependents = [store.enqueue(after=id) for id in ids]
    held = store.lease()
    held.claim(4)
    held.submit(waiting), held.end(waiting, delay=100)
    held.intent(doubtful), held.end(doubtful, needs_decision=True)
    fail(held, failed), store.jobs.cancel(cancelled)
    store.after(0)
    assert store.state(running) == "running"
    assert set(held.claim()).isdisjoint(dependents)


def test_what_could_never_run_is_refused(store):
    with pytest.raises(NotFound, match="no job 7"):
        store.enqueue(after=7)
    with pytest.raises(NotFound, match="no batch 'may'"):
        store.enqueue(after_batch="may")
    for bad in ("1", True, [None], 1.5):
        with pytest.raises(InvalidInput, match="id of a job"):
            store.enqueue(after=bad)
    with pytest.raises(InvalidInput, match="inside it"):
        store.enqueue(args={"deep": {"url": result_of(1)}})
    with pytest.raises(InvalidInput, match="up to 20,000 jobs"):
        store.enqueue(after=range(limits.UPSTREAM_JOBS + 1))
    assert store.jobs.list() == []


def test_after_batch_waits_for_every_end_and_for_a_retry(store):
    good, bad, dropped = (store.enqueue(batch="march") for _ in range(3))
    report = store.enqueue(after_batch="MARCH")
    held = store.lease()
    assert held.claim(2) == [good, bad]
    store.jobs.cancel(dropped)
    followups = NewJobs([new_job("plain", profile="studio")], {}, {})
    held.write(transitions.succeed, transitions.Success(good, "1", followups))
    fail(held, bad)
    (child,) = held.claim()
    assert "waiting for batch march to finish" in store.jobs.get(report).detail
    held.succeed(child)
    store.jobs.retry(bad)
    assert held.claim() == [bad]
    fail(held, bad)
    assert held.claim() == [report]


def test_a_batch_cannot_wait_for_itself_by_any_path(store):
    store.enqueue(batch="a")
    report = store.enqueue(after_batch="a")
    later = store.enqueue(after=report)
    store.enqueue(batch="b", after=later)
    store.jobs.cancel(store.enqueue(batch="c", after_batch="b"))
    before = store.dump()
    for waits in (
        {"after_batch": "A"},
        {"after": report},
        {"args": {"x": result_of(later)}},
        {"after_batch": "b"},
        {"after_batch": "c"},
    ):
        with pytest.raises(InvalidInput, match="cannot wait for that batch"):
            store.enqueue(batch="a", **waits)
    with pytest.raises(InvalidInput, match="cannot wait for that batch"):
        store.enqueue(batch="new", after_batch="new")
    assert store.dump() == before
    store.enqueue(batch="a", after=1)
    store.enqueue(batch="d", after_batch="c")


def insert(tx, **options):
    return enqueue.insert(tx, NewJobs([new_job("plain", profile="studio", **options)], {}, {}))


@on_postgresql
@pytest.mark.parametrize("first_to_lock", ["the success", "the dependent"])
def test_a_dependent_that_arrives_during_the_success_is_not_lost(store, first_to_lock):
    first, held = store.enqueue(), store.lease()
    held.claim()
    success = held.prepared(transitions.succeed, transitions.Success(first, "1"))
    steps = [
        lambda tx: fence.commit(tx, held.holder_id.id, [success]),
        lambda tx: insert(tx, after=first),
    ]
    race(store, *(steps if first_to_lock == "the success" else steps[::-1]))
    assert held.claim() == [2]


@on_postgresql
def test_two_last_upstream_jobs_that_end_together_release_their_join(store):
    store.profiles.add("other")
    upstream = [store.enqueue(), store.enqueue(profile="other")]
    joined = store.enqueue(after=upstream)
    holders = [store.lease(), store.lease("other")]

    def success(held):
        write = held.prepared(transitions.succeed, transitions.Success(*held.claim(), "1"))
        return lambda tx: fence.commit(tx, held.holder_id.id, [write])

    race(store, *map(success, holders))
    assert holders[0].claim() == [joined]


@on_postgresql
def test_two_halves_of_a_circle_cannot_both_commit(store):
    store.enqueue(batch="a"), store.enqueue(batch="b")
    with pytest.raises(InvalidInput, match="cannot wait for that batch"):
        race(
            store,
            lambda tx: insert(tx, batch="a", after_batch="b"),
            lambda tx: insert(tx, batch="b", after_batch="a"),
        )


def race(store, first, second):
    """The second transaction runs until it waits for the first, which then commits."""
    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(first):
            waiting = thread.submit(store.db.write, second)
            store.until_blocked()
        waiting.result()


def test_pruning_keeps_what_a_dependent_or_a_batch_still_needs(store):
    needed, failing, early, late = (store.enqueue(batch=b) for b in (None, None, "may", "may"))
    reader = store.enqueue("flow", {"x": result_of(needed)})
    blocked = store.enqueue(after=failing)
    held = store.lease()
    held.claim(4)
    held.succeed(needed), held.succeed(early), fail(held, failing)

    def left():
        store.clock.advance(1)
        prune(store.backend, 0)
        return [job.id for job in reversed(store.jobs.list())]

    assert left() == [needed, failing, early, late, reader, blocked]
    held.succeed(*held.claim()), held.succeed(late), store.jobs.cancel(blocked)
    assert left() == []
    assert (store.rows(schema.dependencies), store.client.batches.list()) == ([], [])


def test_after_a_restore_a_dependent_flow_waits_and_then_recovers_first(store):
    first = store.enqueue()
    second = store.enqueue("flow", after=first)
    store.client.mark_restored(settle=0)
    held = store.lease()
    held.succeed(*held.claim())
    assert (held.claim(), store.state(second)) == ([], "in_doubt")
    assert held.claim() == [second]
    assert store.jobs.get(second).phase == "recover"


def test_jobs_that_a_crash_sent_back_keep_their_place(store):
    fresh, doubtful = store.enqueue("flow"), store.enqueue("flow")
    store.clock.advance(1)
    behind = [store.enqueue("flow") for _ in range(4)]
    held = store.lease()
    held.claim(2)
    held.intent(doubtful)
    store.clock.advance(TTL)
    heir = store.lease()
    assert heir.claim(2) == [fresh, behind[0]]
    store.after(SETTLE)
    assert heir.claim(1) == [doubtful]
    heir.end(doubtful, not_submitted=True)
    assert heir.claim(2) == [doubtful, behind[1]]
