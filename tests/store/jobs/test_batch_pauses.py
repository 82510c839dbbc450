"""Pausing, trying, cancelling and retrying a batch, and what it then reports."""

import pytest

from leasewright import InvalidInput, NotFound, TimedOut
from leasewright.model.records import Boundary, Cause, Failure, Phase
from leasewright.model.work import NewJobs, new_job
from leasewright.store.runs import transitions

pytestmark = pytest.mark.quick

PAUSED = ("blocked", "batch_paused")


def send(store, count, task="flow", **options):
    rows = [{"profile": "studio", "args": {"n": f"item{chr(97 + n % 26)}"}} for n in range(count)]
    return store.client.enqueue_many(task, rows, batch="march", **options)


def succeed_with_follow_up(held, job):
    followups = NewJobs([new_job("plain", profile="studio")], {}, {})
    held.write(transitions.succeed, transitions.Success(job, "1", followups))


def fail(held, job, message="no"):
    failure = Failure(phase=Phase.RUN, boundary=Boundary.TASK, cause=Cause.ERROR, message=message)
    held.end(job, failure=failure, no_retry=True, max_attempts=1)


def test_a_pause_writes_one_row_and_lets_only_submitted_jobs_go_on(store):
    submitted, entering, queued = send(store, 3)
    held = store.lease()
    held.claim(2)
    held.submit(submitted)
    held.end(submitted)
    before = store.dump()
    store.client.batches.pause("March")
    after = store.dump()
    assert [name for name in before if before[name] != after[name]] == ["leasewright_batches"]

    assert held.intent(entering) == "batch march is paused"
    held.end(entering, excused=True, stopped=True)
    other = store.enqueue()
    assert sorted(held.claim()) == [submitted, other]
    assert [store.state(id) for id in (entering, queued)] == [PAUSED] * 2
    batch = store.client.batches.get("march")
    assert (batch.paused, batch.total, batch.counts) == (True, 3, {"blocked": 2, "running": 1})
    assert batch.counts["failed"] == 0
    with pytest.raises(TimedOut, match="march is paused"):
        store.client.batches.wait("march", timeout=0)
    store.client.batches.resume("march")
    assert held.claim() == [entering, queued]


def test_a_trial_runs_its_rows_with_their_follow_ups_and_a_pause_stops_those_too(store):
    first, second, *rest = send(store, 4, "plain", trial=2)
    held, batches = store.lease(), store.client.batches
    assert held.claim() == [first, second]
    succeed_with_follow_up(held, first)
    held.succeed(second)
    (child,) = held.claim()
    assert (store.jobs.get(child).batch, store.jobs.get(child).row) == ("march", 1)
    succeed_with_follow_up(held, child)
    batches.pause("march")
    assert held.claim() == []
    batches.resume("march")
    assert held.claim()[:2] == rest


def test_waiting_for_a_trial_ends_with_its_rows(store):
    first, second = send(store, 2, trial=1)
    held = store.lease()
    held.succeed(*held.claim())
    assert store.client.batches.wait("march", timeout=0).counts == {"blocked": 1, "succeeded": 1}
    assert (store.state(first), store.state(second)) == ("succeeded", PAUSED)


def test_a_cancelled_batch_pays_for_no_follow_up(store):
    running, *_ = send(store, 3, "plain")
    outsider, held = store.enqueue("flow"), store.lease()
    held.claim(1)
    assert store.client.batches.cancel("march") == 3
    succeed_with_follow_up(held, running)
    assert held.claim() == [outsider]
    assert store.client.batches.get("march").counts == {"succeeded": 1, "cancelled": 3}
    assert store.client.batches.retry("march") == 0
    assert store.client.batches.retry("march", cancelled=True) == 3


def test_filters_choose_what_is_retried_and_cancelled(store):
    flows, plain = send(store, 2), send(store, 2, "plain")
    held = store.lease()
    for job in held.claim(3):
        fail(held, job)
    assert store.jobs.retry_all(task="flow") == 2
    assert [store.state(id) for id in flows] == ["queued"] * 2
    assert store.jobs.cancel_all(task="plain") == 1
    assert [store.jobs.get(id).state for id in plain] == ["failed", "cancelled"]
    assert store.jobs.retry_all(state="cancelled", batch="march") == 1
    for call in (store.jobs.retry_all, store.jobs.cancel_all):
        with pytest.raises(InvalidInput, match="Say which jobs"):
            call()
        with pytest.raises(InvalidInput, match="cannot be"):
            call(state="succeeded")
        with pytest.raises(NotFound):
            call(batch="may")


def test_many_failures_read_as_their_few_causes(store):
    ids, held = send(store, 60, "plain"), store.lease()
    timeout = (
        "TimeoutError: Locator.click: Timeout 30000ms exceeded.\nCall log:\n  - waiting for {}"
    )
    for n, job in enumerate(held.claim()):
        name = store.jobs.get(job).args["n"]
        messages = [
            f"No customer {name} at https://shop.test/c/{n}?x=a, ticket T-{n * 37}",
            f"No customer {name} at https://shop.test/, ticket T-{n}",
            timeout.format('get_by_role("button", name="Save")'),
            timeout.format(f'get_by_text("{name}")'),
            f"The site answered 403 for '{name.upper()}'",
            "The site answered 500 for 'it'",
        ]
        fail(held, job, messages[n % 6])
    store.enqueue(batch="march", after=ids[0])

    problems = store.client.batches.show("march").problems
    assert [(each.count, each.rows[0]) for each in problems] == [
        *[(20, 1), (10, 3), (10, 4), (10, 5), (10, 6)],
        (1, 61),
    ]
    assert problems[1].message.endswith('(waiting for get_by_role("button", name="Save"))')
    assert (problems[-1].state, problems[-1].reason) == ("blocked", "upstream_failed")


def test_the_rate_leaves_out_the_time_that_the_batch_stood_still(store):
    send(store, 6, "plain", trial=1)
    held, batches = store.lease(), store.client.batches
    held.succeed(*held.claim())
    store.clock.advance(1_000)
    batches.resume("march")
    assert batches.get("march").seconds_left is None
    started = held.claim(2)
    store.clock.advance(600)
    for job in started:
        held.succeed(job)
    batch = batches.get("march")
    assert (batch.per_minute, batch.seconds_left) == pytest.approx((0.2, 900), rel=0.2)
