"""A worker's claim, `run`, an intent and the probe are held back by one set of rules."""

import pytest

from leasewright import Conflict
from leasewright.store.changes import foreground
from leasewright.store.jobs import job_rows
from leasewright.store.profiles import health
from leasewright.store.runs import claims, runs
from tests.store.harness import SETTLE, TASKS

pytestmark = pytest.mark.quick


def begin(held, job):
    offer = held.write(foreground.begin, job, TASKS, held.grant.profile.revision)
    return [each.id for each in offer.jobs]


def probe(held):
    return held.write(
        runs.admit_unstored, held.grant.profile.revision, "flow", 0, "workspace", True, None
    )


def pause(store, held):
    store.profiles.pause("studio")


def change_settings(store, held):
    store.profiles.set("studio", locale="de-DE")


def back_off(store, held):
    held.write(health.record_setback, "the site is down", 600)


def fill_the_account(store, held):
    store.accounts.set("studio", max_pending=1)
    paid = store.enqueue("flow")
    assert held.claim() == [paid]
    held.submit(paid)
    held.end(paid, delay=600)


def use_up_the_pace(store, held):
    store.accounts.set("studio", gap=600)
    assert probe(held) is None


def outlast_the_proxys_check(store, held):
    store.clock.advance(61)


@pytest.mark.parametrize(
    ("obstruct", "cause", "passes"),
    [
        (pause, "is paused", False),
        (change_settings, "settings of profile studio changed", False),
        (fill_the_account, "max_pending of 1", False),
        (back_off, "backing off", True),
        (use_up_the_pace, "pace of account studio", True),
        (outlast_the_proxys_check, "due a check", True),
    ],
)
def test_a_worker_run_and_the_probe_meet_the_same_obstacle(store, obstruct, cause, passes):
    store.profiles.set("studio", proxy="http://127.0.0.1:1")
    held = store.lease()
    held.write(health.record_egress, held.grant.profile.revision, None, None)
    obstruct(store, held)
    job = store.enqueue("flow")

    assert held.claim() == []
    with pytest.raises(Conflict, match=cause) as refused:
        begin(held, job)
    assert isinstance(refused.value, foreground.NotYet) == passes
    obstacle = probe(held)
    assert cause in obstacle.cause and (obstacle.until is not None) == passes


@pytest.mark.parametrize("waits", [{"after_batch": "march"}, {"after": 1}])
def test_run_does_not_start_a_job_before_the_work_that_it_waits_for(store, waits):
    first = store.enqueue(batch="march")
    job, held = store.enqueue("flow", **waits), store.lease()
    with pytest.raises(Conflict, match="waits for"):
        begin(held, job)

    assert held.claim() == [first]
    held.succeed(first)
    assert begin(held, job) == [job]


def test_no_pause_of_its_batch_or_task_holds_back_a_job_that_is_run_by_hand(store):
    job, held = store.enqueue("flow", batch="march"), store.lease()
    store.client.batches.pause("march")
    store.client.pause_task("flow")
    assert held.claim() == []
    assert begin(held, job) == [job]
    assert held.intent(job) is None


def test_run_lets_a_request_land_before_it_recovers_and_polls_only_when_it_is_time(store):
    job, held = store.enqueue("flow"), store.lease()
    held.claim()
    held.intent(job)
    held.end(job)
    with pytest.raises(foreground.NotYet, match="may still land"):
        begin(held, job)
    store.clock.advance(SETTLE + 1)
    assert begin(held, job) == [job]

    held.receipt(job)
    held.end(job, delay=60)
    store.enqueue()
    want = held.want(1)._replace(only=job)
    early = held.write(claims.claim, want)
    assert early.jobs == [] and early.obstacle.until is not None
    store.clock.advance(61)
    assert [each.id for each in held.write(claims.claim, want).jobs] == [job]


def test_run_recovers_a_restored_flow_and_does_not_start_it_afresh(store):
    job = store.enqueue("flow")
    store.db.write(job_rows.change, [{"id": job, "restored": True}])
    assert begin(store.lease(), job) == [job]
    assert store.jobs.get(job).phase == "recover"
