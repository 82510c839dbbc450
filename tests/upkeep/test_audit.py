"""The audit catches each breach, and is silent on what workers really write."""

import asyncio
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text, update

from leasewright import App, Flow, NotSubmitted
from leasewright.model.funds import Funds, of_batch
from leasewright.model.money import Cost
from leasewright.model.records import Phase
from leasewright.store import fence
from leasewright.store.changes import decisions
from leasewright.store.db import schema
from leasewright.store.jobs import receipts
from leasewright.store.money import purses
from leasewright.store.runs import payments, runs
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


def start_over(store, held, job):
    """A person pays again for a job that failed after its receipt."""
    held.end(job, no_retry=True, max_attempts=1)
    store.db.write(decisions.retry, [job], resubmit=True)
    held.claim()


def test_only_a_submission_that_has_ended_may_be_made_again(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.submit(job)
    start_over(store, held, job)
    held.intent(job)
    assert found(store) == []

    held.note("resubmitted", job)
    tamper(store, schema.jobs, intent_at=None)
    held.intent(job)
    assert found(store) == [("second_submit", "intent", "intent")]


def test_it_catches_the_receipt_of_an_earlier_submission(store, monkeypatch):
    monkeypatch.setattr(receipts, "holder", lambda *_: None)
    job, other, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    held.claim()

    def recover(receipt):
        held.intent(job)
        held.write(runs.store_recovered_receipt, job, f'"{receipt}"', receipt)
        start_over(store, held, job)

    recover("first")
    recover("second")
    assert found(store) == []

    recover("first")
    held.intent(other)
    held.end(other)
    store.jobs.resolve(other, receipt="second")
    assert [each.message.partition(",")[0] for each in audit(store.db).breaches] == [
        f"Job {job} recovered the receipt of job {other}",
        f"Job {job} recovered the receipt of its earlier submission",
        f"Job {other} was given the receipt of job {job}",
    ]


def credits(amount):
    return Cost("credits", amount * 10**6)


def pay(store, held, amount, unit="credits"):
    job = store.enqueue("flow", batch="march", profile=held.lease.profile)
    held.claim()
    facts = held.grant.profile.revision, SETTLE, credits(amount)._replace(unit=unit)
    assert held.write(runs.store_intent, job, *facts) is None
    return job


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr(payments, "refusal", lambda *_: None)


def test_it_catches_a_charge_past_a_batchs_budget(store, unchecked):
    store.profiles.add("other")
    held, other = store.lease(), store.lease("other")
    pay(store, held, 4)
    store.client.batches.set("march", budget="credits=10")
    held.end(pay(store, held, 6), not_submitted=True, delay=60)
    pay(store, other, 6)
    pay(store, other, 50, unit="video")
    assert found(store) == []

    job = pay(store, held, 1)
    store.client.batches.set("march", budget="credits=100")
    assert found(store) == [("over_budget", "budget_changed", "charged")]
    assert audit(store.db).breaches[0].message == (
        f"Job {job} was charged 1 credits, which took batch march to 11, past its budget of 10."
    )


def test_it_catches_a_charge_past_an_accounts_budget_within_its_period(store, unchecked):
    held = store.lease()
    store.accounts.set("studio", budget="credits=10/100s")
    early = pay(store, held, 8)
    store.clock.advance(200)
    pay(store, held, 6)
    held.write(payments.set_cost, early, credits(9))
    pay(store, held, 4)
    assert found(store) == []

    held.write(payments.set_cost, early, credits(1))
    pay(store, held, 1)
    store.accounts.set("studio", budget="credits=13/1000s")
    pay(store, held, 1)
    pay(store, held, 2)
    assert [each.message.partition(" took ")[2] for each in audit(store.db).breaches] == [
        "account studio to 11, past its budget of 10 per 100s.",
        "account studio to 15, past its budget of 13 per 1000s.",
    ]


def test_what_no_budget_could_stop_is_no_breach(store):
    held = store.lease()
    job, unpriced = pay(store, held, 5), store.enqueue("flow", batch="march")
    held.claim()
    held.intent(unpriced)
    store.client.batches.set("march", budget="credits=1")
    store.accounts.set("studio", budget="credits=1/day")
    held.write(payments.set_cost, job, credits(7))
    held.write(payments.set_cost, unpriced, credits(3))
    pay(store, held, 0)
    store.client.batches.set("march", budget=None)
    store.accounts.set("studio", budget=None)
    pay(store, held, 5)
    assert store.client.batches.get("march").spent == {"credits": 15}
    assert found(store) == []


def test_a_charge_stays_with_its_account_when_the_profile_moves(store):
    held = store.lease()
    job = pay(store, held, 5)
    held.receipt(job)
    held.succeed(job)
    held.release()
    store.profiles.set("studio", account="new")
    store.accounts.set("new", budget="credits=5/day")
    pay(store, store.lease(), 5)
    assert found(store) == []


def test_a_budget_is_checked_after_its_event_is_pruned(store, unchecked):
    held = store.lease()
    store.accounts.set("studio", budget="credits=9/day")
    pay(store, held, 9)
    store.accounts.set("studio", budget="credits=5/day")
    done = store.enqueue("flow")
    held.claim()
    held.write(runs.store_intent, done, held.grant.profile.revision, SETTLE, credits(1))
    held.receipt(done)
    held.succeed(done)
    store.clock.advance(10)
    assert prune(store.backend, 0).jobs == 1
    held.note("checked")
    assert found(store) == []

    pay(store, held, 1)
    assert found(store) == [("over_budget", "charged")]


def test_it_catches_a_sum_that_is_not_that_of_the_submissions(store):
    pay(store, store.lease(), 5)
    tamper(store, schema.submissions, cost=4_500_000, batch="april")
    assert [(each.kind, each.message) for each in audit(store.db).breaches] == [
        ("wrong_spent", f"The store says that {who} credits, but its submissions add up to {sum}.")
        for who, sum in (
            ("account studio has spent 5", 4.5),
            ("batch april has spent 0", 4.5),
            ("batch march has spent 5", 0),
        )
    ]


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize("locked", [True, False])
def test_two_accounts_that_pay_at_once_pass_a_budget_only_without_its_lock(
    store, monkeypatch, locked
):
    store.profiles.add("other")
    first, second = store.lease(), store.lease("other")
    pay(store, first, 1)
    store.client.batches.set("march", budget="credits=10")
    if not locked:

        def lock(tx, lane, batch, *_):
            return Funds(purses=purses.read(tx, [of_batch(batch)]))

        monkeypatch.setattr(payments, "_lock", lock)

    def intent(held):
        job = store.enqueue("flow", batch="march", profile=held.lease.profile)
        held.claim()
        facts = job, held.grant.profile.revision, SETTLE, credits(6)
        return fence.commit, held.holder_id.id, [held.prepared(runs.store_intent, *facts)]

    one, other = intent(first), intent(second)
    with ThreadPoolExecutor(1) as thread, store.uncommitted(*one):
        thread.submit(store.db.write, *other)
        store.until_blocked()
        assert found(store) == []
    assert found(store) == ([] if locked else [("over_budget", "budget_changed", "charged")])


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
        "INSERT INTO leasewright_events (at, kind, job, account, token, data) "
        "WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 20000) "
        "SELECT 1, 'intent', n, 'account' || n, 1, NULL FROM up UNION ALL "
        "SELECT 1, 'charged', n, NULL, NULL, :charge || n || '}' FROM up"
    )
    charge = '{"amount":"1","unit":"a","account":"studio","batch":null,"why":"intent","intent_at":'
    store.accounts.set("studio", budget="a=60/60s")
    audit(store.db)
    store.db.write(lambda tx: tx.run(many, charge=charge))
    tracemalloc.start()
    try:
        report = audit(store.db)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (report.events, report.breaches) == (40_002, [])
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
