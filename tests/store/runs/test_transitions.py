"""How runs end, and what a person may decide."""

import pytest

from leasewright.errors import Conflict, NotFound
from leasewright.model import limits
from leasewright.model.records import Boundary, Cause, Failure, Phase
from leasewright.model.work import new_job
from leasewright.store.changes import decisions
from leasewright.store.runs import artifacts, runs, transitions
from tests.store.harness import SETTLE

pytestmark = pytest.mark.quick

FAILURE = Failure(phase=Phase.RUN, boundary=Boundary.TASK, cause=Cause.ERROR, message="Broken.")
FAILED = {"failure": FAILURE, "spends_attempt": True, "max_attempts": 2}


@pytest.fixture
def held(store):
    return store.lease()


@pytest.fixture
def job(store, held):
    """A flow that is running."""
    id = store.enqueue("flow")
    assert held.claim() == [id]
    return id


def test_a_failure_is_retried_after_its_delay_until_no_attempt_is_left(store, held, job):
    assert held.end(job, delay=100, **FAILED) == "queued"
    assert held.claim() == []
    assert "its next attempt" in store.jobs.get(job).detail
    store.after(100)
    assert held.claim() == [job]
    held.end(job, screenshot=store.file("picture"), **FAILED)

    shown = store.jobs.get(job)
    assert (shown.state, shown.reason, shown.attempts) == ("failed", "error", 2)
    assert (shown.error, store.jobs.screenshot(job)) == (FAILURE, b"picture")
    store.jobs.retry(job)
    held.claim()
    assert held.end(job, **FAILED) == "queued"


def test_an_excused_run_spends_no_attempt(store, held, job):
    held.end(job, excused=True, max_attempts=1)
    assert (store.state(job), store.jobs.get(job).attempts) == ("queued", 0)


def test_a_job_that_keeps_killing_its_worker_fails(store, held, job):
    for times in range(1, limits.INTERRUPTIONS):
        held.end(job, interrupted=True, max_attempts=1)
        in_company = held.claim()
        assert bool(in_company) == (times < limits.INTERRUPTIONS_IN_COMPANY)
        assert (in_company or held.claim(alone=True)) == [job]
    held.end(job, interrupted=True)
    assert store.state(job) == ("failed", "interrupted")


def test_no_ending_but_not_submitted_clears_an_intent(store, held, job):
    held.intent(job)
    for ending in (FAILED, FAILED, {"excused": True}, {"interrupted": True}):
        assert held.end(job, **ending) == "in_doubt"
        store.after(SETTLE)
        assert held.claim() == [job]
        assert held.intent(job) == "it may have been submitted already"
    assert held.end(job, not_submitted=True) == "queued"
    held.claim()
    assert held.intent(job) is None


def test_nothing_clears_or_replaces_a_receipt(store, held, job):
    held.submit(job)
    held.receipt(job, "another")
    assert held.end(job, not_submitted=True) == "waiting"
    with pytest.raises(Conflict, match="not in doubt"):
        store.jobs.resolve(job, not_submitted=True)
    held.claim()
    held.end(job, failure=FAILURE, no_retry=True, max_attempts=1)
    assert store.jobs.retry(job).state == "waiting"
    held.claim()
    assert (store.jobs.get(job).phase, store.jobs.get(job).receipt) == ("poll", "receipt")


def test_a_doubt_outlives_cancel_and_retry_and_stays_on_its_profile(store):
    store.profiles.add("sibling", account="studio")
    job, held = store.enqueue("flow", account="studio"), store.lease()
    held.claim()
    held.intent(job)
    assert store.jobs.cancel(job).state == "running"
    assert held.end(job) == "cancelled"
    assert "may have been submitted" in store.jobs.get(job).detail
    assert store.jobs.retry(job).state == "in_doubt"
    assert held.claim() == [], "a request may still be on the wire"
    held.release()
    store.after(SETTLE)

    sibling = store.lease("sibling")
    assert sibling.claim() == []
    store.jobs.resolve(job, not_submitted=True)
    store.profiles.pause("studio")
    assert sibling.claim() == [job]


def test_a_person_resolves_a_doubt_once(store, held, job):
    held.intent(job)
    with pytest.raises(Conflict, match="submit phase right now"):
        store.jobs.resolve(job, not_submitted=True)
    held.end(job, needs_decision=True)
    store.after(SETTLE)
    assert held.claim() == []
    resolved = store.jobs.resolve(job, receipt={"id": 7})
    assert (resolved.state, resolved.receipt) == ("waiting", {"id": 7})
    with pytest.raises(Conflict):
        store.jobs.resolve(job, not_submitted=True)
    assert held.claim() == [job]


def test_a_decision_on_many_jobs_is_all_or_none(store, held, job):
    held.succeed(job)
    ids = [store.enqueue(), store.enqueue(run_at=store.from_now(100))]
    with pytest.raises(Conflict, match="already succeeded"):
        store.db.write(decisions.cancel, [*ids, job])
    with pytest.raises(NotFound, match="no job 99"):
        store.db.write(decisions.cancel, [*ids, 99])
    with pytest.raises(Conflict, match="cannot be retried"):
        store.db.write(decisions.retry, ids)
    store.db.write(decisions.cancel, ids)
    assert held.claim() == []
    store.db.write(decisions.retry, ids)
    assert held.claim() == ids[:1]
    store.after(100)
    assert held.claim() == ids[1:]


def test_follow_ups_are_stored_once_with_the_success(store, held, job):
    batch = store.backend.read_batch([new_job("plain", profile=name) for name in ("studio", "x")])
    success = held.prepared(transitions.succeed, transitions.Success(job, "1", batch))
    held.commit(success, success)
    held.commit(success)
    assert [(each.state, each.parent) for each in store.jobs.list()] == [
        ("blocked", job),
        ("queued", job),
        ("succeeded", None),
    ]


def test_a_finished_job_shows_its_files_and_its_timeline(store, held, job, tmp_path):
    held.write(runs.set_phase, job, Phase.ENTER, SETTLE)
    held.submit(job)
    for content in ("draft", "final"):
        held.write(artifacts.add, job, store.file(content), "collect", None)
    held.succeed(job, {"ok": True})

    shown = store.jobs.get(job)
    assert (shown.result, shown.worker, shown.phase) == ({"ok": True}, "worker", None)
    assert shown.created_at <= shown.started_at <= shown.submitted_at <= shown.finished_at
    assert [path.read_text() for path in store.jobs.fetch(job, tmp_path)] == ["final"]
    assert store.kinds(job) == (
        ["enqueued", "claimed", "phase", "intent", "receipt", "artifact", "artifact", "succeeded"]
    )
