"""A person cannot give a job the receipt, and so the result, of another."""

import json
import threading

import pytest

from leasewright import Conflict
from leasewright.store.changes import decisions
from leasewright.store.jobs import receipts
from tests.store.harness import TASKS, at_once

pytestmark = pytest.mark.quick

URL = "https://site.example/renders/7"


def job_with(store, receipt, task="flow", profile="studio"):
    """With no receipt, it is in doubt."""
    job, held = store.enqueue(task, profile=profile), store.lease(profile)
    assert held.claim(tasks={task: TASKS["flow"]}) == [job]
    held.intent(job)
    if receipt is None:
        held.end(job, needs_decision=True)
    else:
        held.receipt(job, receipt)
        held.succeed(job)
    held.release()
    return job


@pytest.mark.parametrize(
    ("stored", "typed", "where"),
    [
        (URL, URL, {}),
        (URL, f" {URL}/", {}),
        (17, "17", {}),
        ("17", 17, {}),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {}),
        ("r-17", "r-17", {"task": "other"}),
        (URL, URL, {"task": "other", "profile": "second"}),
    ],
)
def test_it_is_refused_and_the_holder_is_named(store, stored, typed, where):
    store.profiles.add("second")
    holder, job = job_with(store, stored, **where), job_with(store, None)
    with pytest.raises(Conflict, match=f"belongs to job {holder},"):
        store.jobs.resolve(job, receipt=typed)
    assert store.state(job) == ("in_doubt", "needs_decision")

    store.jobs.resolve(job, receipt="its own")
    with pytest.raises(Conflict, match=f"belongs to job {holder},"):
        store.jobs.resolve(job, receipt=typed, replace=True)
    assert store.jobs.get(job).receipt == "its own"


@pytest.mark.parametrize("where", [{"task": "other"}, {"profile": "second"}])
def test_a_number_may_mean_something_else_to_another_task_or_account(store, where):
    store.profiles.add("second")
    job_with(store, 17, **where)
    assert store.jobs.resolve(job_with(store, None), receipt=17).state == "waiting"


def test_of_two_people_who_give_one_receipt_the_second_is_refused(store):
    first, second = job_with(store, None), job_with(store, None)
    if store.db.path:
        store.jobs.resolve(first, receipt=URL)
        (outcome,) = at_once(lambda: store.jobs.resolve(second, receipt=URL))
    else:

        def give_slowly():
            with store.uncommitted(decisions.resolve, first, json.dumps(URL)):
                given.set()
                store.until_blocked()

        given = threading.Event()
        _, outcome = at_once(
            give_slowly, lambda: given.wait() and store.jobs.resolve(second, receipt=URL)
        )
    assert f"belongs to job {first}," in str(outcome)


def test_the_audit_finds_one_that_an_earlier_release_accepted(store, monkeypatch):
    monkeypatch.setattr(receipts, "refuse_if_held", lambda *_: None)
    job_with(store, URL)
    store.jobs.resolve(job_with(store, None), receipt=URL)
    assert [each.kind for each in store.client.audit().breaches] == ["shared_receipt"]
