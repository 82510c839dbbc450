"""What a person says of a running job outranks whatever that run still reports."""

import pytest

from leasewright import Conflict
from leasewright.model.questions import NewQuestion
from leasewright.model.records import Phase
from leasewright.store.changes import wrong_receipts
from leasewright.store.runs import asking, renders, runs, transitions
from leasewright.store.views import queue_scan
from tests.store.harness import SETTLE, TTL, at_once
from tests.store.jobs.test_task_pauses import fail, task

pytestmark = pytest.mark.quick


@pytest.fixture
def held(store):
    return store.lease()


@pytest.fixture
def recovering(store, held):
    job = store.enqueue("flow")
    held.claim()
    held.intent(job)
    held.end(job)
    store.after(SETTLE)
    assert held.claim() == [job]
    return job


@pytest.fixture
def job(store, held, recovering):
    """It is being polled with a wrong receipt."""
    held.end(recovering, needs_decision=True)
    store.jobs.resolve(recovering, receipt="wrong")
    assert held.claim() == [recovering]
    return recovering


def correct(store, job):
    return store.jobs.resolve(job, receipt="right", replace=True)


def test_its_worker_is_told_and_it_is_not_claimed_until_that_run_has_ended(store, held, job):
    assert correct(store, job).receipt == "right"
    assert store.db.read(queue_scan.scan, [], [job]).cancelled == [job]
    assert held.claim() == []
    assert held.end(job, delay=500) is None
    assert held.claim() == [job]
    assert store.db.read(queue_scan.scan, [], [job]).cancelled == []
    assert held.succeed(job)


def test_it_outlives_the_worker(store, held, job):
    correct(store, job)
    store.after(TTL + 1)
    assert (store.state(job), store.jobs.get(job).receipt) == ("waiting", "right")
    heir = store.lease()
    assert heir.claim() == [job]
    assert heir.succeed(job)


@pytest.mark.parametrize("cancel_first", [True, False])
def test_a_cancel_stands_and_the_right_receipt_is_kept(store, held, job, cancel_first):
    steps = [lambda: store.jobs.cancel(job), lambda: correct(store, job)]
    for step in steps if cancel_first else reversed(steps):
        step()
    assert not held.succeed(job, "wrong")
    found = store.jobs.get(job)
    assert (found.state, found.receipt, found.result) == ("cancelled", "right", None)


def test_it_has_its_place_back_whatever_the_wrong_poll_found(store, held, job):
    store.accounts.set("studio", max_pending=1)
    held.write(renders.end, job, None, True)
    correct(store, job)
    held.write(renders.end, job, None, True)
    other = store.enqueue("flow")
    assert held.claim() == []
    store.jobs.resolve(job, not_submitted=True, replace=True)
    assert held.claim() == [other]
    assert held.intent(job), "The overruled run must not submit."
    held.end(job)
    assert store.state(job) == "queued"


def test_questions_about_the_wrong_result_are_withdrawn(store, held, job):
    question = NewQuestion("Which picture?", [], [])
    assert held.write(asking.hold, job, question, 600)
    correct(store, job)
    assert held.write(asking.hold, job, question, 600) is None
    held.end(job, question=question)
    assert (store.client.questions.list(), store.state(job)) == ([], "waiting")


def test_its_earlier_failures_count_towards_no_pause(store, held, job):
    other = store.enqueue("flow")
    held.claim()
    held.submit(other)
    fail(held, job, Phase.COLLECT, attempts=3, halt_after=2, delay=500)
    correct(store, job)
    fail(held, other, Phase.COLLECT, attempts=3, halt_after=2)
    assert task(store) is None


def test_a_receipt_is_taken_while_recover_runs_and_not_submitted_is_not(store, held, recovering):
    with pytest.raises(Conflict, match="may find it"):
        store.jobs.resolve(recovering, not_submitted=True)
    store.jobs.resolve(recovering, receipt="right")
    held.write(runs.store_recovered_receipt, recovering, '"other"', None)
    held.end(recovering, not_submitted=True)
    assert (store.state(recovering), store.jobs.get(recovering).receipt) == ("waiting", "right")
    assert store.client.audit().breaches == []


def test_only_a_receipt_that_a_person_gave_can_be_taken_back(store, held, recovering):
    held.receipt(recovering)
    with pytest.raises(Conflict, match="no receipt that can be corrected"):
        store.jobs.resolve(recovering, not_submitted=True, replace=True)
    assert held.succeed(recovering)


def test_a_success_that_races_with_the_correction_is_either_first_or_dropped(store, held, job):
    corrected, counted = at_once(
        lambda: store.db.write(wrong_receipts.replace, job, '"right"'),
        lambda: held.write(transitions.succeed, transitions.Success(job, "1")),
    )
    assert isinstance(corrected, Conflict) is counted
    found = store.jobs.get(job)
    expected = ("succeeded", "wrong") if counted else ("waiting", "right")
    assert (found.state, found.receipt) == expected
