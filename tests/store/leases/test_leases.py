"""One holder at a time, and what becomes of its jobs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from leasewright.errors import Conflict
from leasewright.store import fence
from leasewright.store.leases import leases, workers
from leasewright.store.profiles import profiles
from leasewright.store.runs import runs
from tests.store.harness import SETTLE, TTL, at_once

pytestmark = pytest.mark.quick

on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


def test_of_racing_workers_one_gets_the_account(store):
    store.profiles.add("sibling", account="studio")
    askers = [(store.worker("same name"), name) for name in ("studio", "sibling") * 2]
    for token in range(1, 5):
        outcomes = at_once(*(lambda a=a, name=name: store.lease(name, a) for a, name in askers))
        (held,) = filter(None, outcomes)
        assert held.lease.token == token
        held.release() if token % 2 else store.clock.advance(TTL)


def test_a_renewed_lease_lasts_and_an_expired_one_cannot_be_renewed(store):
    held = store.lease()
    for _ in range(3):
        store.after(TTL * 0.9)
        assert held.renew()
        assert store.lease() is None
    store.clock.advance(TTL)
    assert not held.renew()
    assert store.lease().lease.token == 2
    assert not held.renew()


def test_a_takeover_puts_each_job_back_by_what_was_stored(store):
    fresh, doubtful, submitted = (store.enqueue("flow") for _ in range(3))
    held = store.lease()
    held.claim()
    held.intent(doubtful)
    held.submit(submitted)
    store.clock.advance(TTL)

    heir = store.lease()
    states = [store.state(id) for id in (fresh, doubtful, submitted)]
    assert states == ["queued", "in_doubt", "waiting"]
    assert heir.grant.settle_until > heir.lease.now() + SETTLE / 2
    assert heir.claim() == [submitted, fresh]
    store.after(SETTLE)
    assert heir.claim() == [doubtful]
    assert store.jobs.get(doubtful).phase == "recover"
    assert heir.intent(doubtful) == heir.intent(submitted) == "it may have been submitted already"


def test_a_release_leaves_no_job_running(store):
    job, held = store.enqueue(), store.lease()
    held.claim()
    held.release()
    assert store.state(job) == "queued"


def test_a_lost_lease_goes_to_a_person_where_that_is_asked_or_needed(store):
    store.profiles.set("studio", on_lost="review")
    store.profiles.add("attached", cdp_url="http://127.0.0.1:9")
    job, doubtful = store.enqueue(), store.enqueue("flow", profile="attached")
    store.lease().claim()
    attached = store.lease("attached")
    attached.claim()
    attached.intent(doubtful)
    store.after(TTL)
    assert store.state(job) == ("blocked", "needs_review")
    assert store.state(doubtful) == ("in_doubt", "needs_decision")


def test_whoever_queues_for_an_account_goes_next(store):
    held, person = store.lease(), store.worker("person")
    store.enqueue()
    assert store.lease(by=person, queue=True) is None
    assert held.claim() == []
    held.release()
    assert store.lease(by=held.holder_id) is None
    assert store.lease(by=person)


def test_a_token_outlives_its_profile(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.submit(job)
    held.end(job)
    with pytest.raises(Conflict, match="1 submitted job"):
        held.write(profiles.remove)
    store.jobs.cancel(job)
    held.write(profiles.remove)
    held.release()
    store.profiles.add("studio")
    assert store.lease().lease.token == 2


def test_a_moved_profile_takes_its_jobs_along(store):
    queued, cancelled, held = store.enqueue(), store.enqueue(), store.lease()
    store.jobs.cancel(cancelled)
    held.write(profiles.move, "team", {})
    held.release()
    assert store.jobs.get(queued).account == store.jobs.retry(cancelled).account == "team"
    assert store.lease().claim() == [queued, cancelled]


def test_a_commit_number_is_used_once_even_by_a_pruned_worker(store):
    holder_id = store.worker()

    def advance(serial):
        return store.db.write(fence.advance, holder_id.id, serial)

    assert [advance(1), advance(1), advance(2)] == [True, False, True]
    store.db.write(workers.unregister, holder_id.id)
    assert [advance(3), advance(3)] == [True, False]


@on_postgresql
def test_no_takeover_while_a_fenced_write_is_under_way(store):
    job, held, heir = store.enqueue("flow"), store.lease(), store.worker()
    held.claim()
    intent = held.prepared(runs.store_intent, job, 0, SETTLE)
    with store.uncommitted(fence.commit, held.holder_id.id, [intent]):
        store.after(TTL)
        assert store.lease(by=heir) is None
    assert store.lease(by=heir)
    assert store.state(job) == "in_doubt"


@on_postgresql
def test_a_write_that_waited_for_a_takeover_is_refused(store):
    job, held, heir = store.enqueue("flow"), store.lease(), store.worker()
    held.claim()
    store.clock.advance(TTL)
    with ThreadPoolExecutor() as threads:
        with store.uncommitted(leases.acquire, heir, [leases.Request("studio", lambda *_: True)]):
            intent = threads.submit(held.intent, job)
            store.until_blocked()
        assert intent.result() is fence.REFUSED


@on_postgresql
def test_an_intent_that_waited_for_a_pause_sees_it(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    with ThreadPoolExecutor() as threads:
        with store.uncommitted(profiles.set_paused, "studio", True):
            intent = threads.submit(held.intent, job)
            store.until_blocked()
        assert intent.result() == "profile studio is paused"


@on_postgresql
def test_a_deadlock_between_two_commands_is_retried(store):
    store.profiles.add("other")
    both_hold_one, tries = threading.Barrier(2), []

    def pause(tx, first, second):
        profiles.set_paused(tx, first, True)
        tries.append(first)
        if tries.count(first) == 1:
            both_hold_one.wait()
        profiles.set_paused(tx, second, True)

    orders = [("studio", "other"), ("other", "studio")]
    assert at_once(*(partial(store.db.write, pause, *order) for order in orders)) == [None, None]
    assert len(tries) == 3


def test_requests_that_share_a_transaction_get_one_lease_for_each_account(store):
    store.profiles.add("sibling", account="studio")
    store.profiles.add("refused")
    store.profiles.add("other")
    names = ["sibling", "studio", "missing", "refused", "other"]
    requests = [leases.Request(name, lambda each, _: each.name != "refused") for name in names]

    grants = store.db.write(leases.acquire, leases.HolderId("id", "worker", 30), requests)

    assert [grant and grant.lease.profile for grant in grants] == ["sibling", *[None] * 3, "other"]
    assert [(each.name, each.holder, each.token) for each in store.accounts.list()] == [
        ("other", "worker", 1),
        ("refused", None, 0),
        ("studio", "worker", 1),
    ]
