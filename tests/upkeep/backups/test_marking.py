"""What a restore does to leases and jobs, and how a person settles what is left."""

import pytest

from leasewright import InvalidInput
from leasewright.store import fence
from leasewright.store.changes import decisions
from leasewright.store.jobs import schedules
from tests.upkeep.backups.steps import describe_tasks

pytestmark = pytest.mark.quick

UNDECIDED = ("in_doubt", "needs_decision")


@pytest.fixture(autouse=True)
def described(store):
    describe_tasks(store)


def leave_to_a_person(store):
    held = store.lease()
    for job in held.claim():
        held.end(job, needs_decision=True)
    held.release()


def test_every_unfinished_flow_without_a_receipt_is_in_doubt(store, restored):
    done, submitted, submitting, configuring = (store.enqueue("flow") for _ in range(4))
    running = store.enqueue("plain")
    held = store.lease()
    held.claim()
    held.submit(done)
    held.succeed(done)
    held.submit(submitted)
    held.intent(submitting)
    queued, plain = store.enqueue("flow"), store.enqueue("plain")
    due_since = store.enqueue("flow", run_at=store.from_now(1_000))
    not_due = store.enqueue("flow", run_at=store.from_now(5_000))
    store.clock.advance(2_000)

    new = restored()

    assert {job.id: job.state for job in new.jobs.list()} == {
        done: "succeeded",
        submitted: "waiting",
        **dict.fromkeys([submitting, configuring, queued, due_since], "in_doubt"),
        **dict.fromkeys([running, plain, not_due], "queued"),
    }
    assert "before the store was restored" in new.jobs.get(queued).detail
    assert new.client.audit().breaches == []


def test_no_token_or_id_of_the_lost_time_is_given_out_again(store, restored):
    store.enqueue()
    store.lease().release()
    new = restored()
    lost_job, lost_lease = store.enqueue(), store.lease().lease

    assert new.lease().lease.token > lost_lease.token
    assert new.enqueue() > lost_job
    assert new.client.events(limit=2)[0].id > store.client.events(limit=1)[0].id


def test_marking_in_place_fences_the_holder_and_waits_for_forgotten_ones(store):
    job = store.enqueue("flow")
    held = store.lease()
    held.claim()

    marked = store.client.mark_restored(settle="10m")

    assert (marked.leases, marked.in_doubt) == (1, 1)
    assert held.intent(job) is fence.REFUSED
    assert not held.renew()
    assert store.lease(queue=True) is None
    store.after(601)
    assert store.lease().claim() == [job]
    assert store.jobs.get(job).phase == "recover"
    assert store.enqueue() > job + 1_000_000
    assert store.client.audit().breaches == []


def test_ticks_of_the_lost_time_do_not_fire_again(store):
    before = store.db.write(schedules.last_tick, "daily")
    store.clock.advance(86_400)
    store.client.mark_restored()
    assert store.db.write(schedules.last_tick, "daily") >= before + 86_400


def test_one_command_settles_what_recover_left(store):
    submitting = store.enqueue("flow")
    held = store.lease()
    held.claim()
    held.intent(submitting)
    guessed = [store.enqueue("flow") for _ in range(3)]
    store.client.mark_restored(settle=0)
    assert store.client.resolve_restored(not_submitted=True).resolved == 0
    store.after(200)
    leave_to_a_person(store)

    assert store.client.resolve_restored(not_submitted=True, task="other").resolved == 0
    assert store.client.resolve_restored(not_submitted=True, after=guessed[0]).resolved == 2
    done = store.client.resolve_restored(cancel=True)

    assert (done.resolved, done.left) == (1, 1)
    # Its own submit had begun, so it needs a look of its own.
    assert store.state(submitting) == UNDECIDED
    assert store.lease().claim() == guessed[1:]
    assert store.jobs.get(guessed[1]).phase == "configure"
    store.jobs.retry(guessed[0])
    assert store.state(guessed[0]) == "in_doubt"


def test_all_settles_without_recover(store):
    flow, plain = store.enqueue("flow"), store.enqueue("plain")
    store.client.mark_restored(settle=0)
    assert store.client.resolve_restored(cancel=True, all=True).resolved == 1
    assert (store.state(flow), store.state(plain)) == ("cancelled", "queued")


def test_a_receipt_for_a_job_of_a_tag_needs_its_profile(store):
    for name in ("a", "b"):
        store.profiles.add(name, tags=["pool"])
    job = store.enqueue("flow", tag="pool")
    store.client.mark_restored(settle=0)
    for wrong in (None, "studio"):
        with pytest.raises(InvalidInput, match=r"a, b.*--profile"):
            store.db.write(decisions.resolve, job, '"found"', wrong)
    store.db.write(decisions.resolve, job, '"found"', "b")
    assert store.lease("a").claim() == []
    assert store.lease("b").claim() == [job]
