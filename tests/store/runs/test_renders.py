"""What the store learns from polls, and the places that it frees under `max_pending`."""

import pytest

from leasewright.model import limits
from leasewright.store.db import schema
from leasewright.store.runs import claims, places, renders, runs

pytestmark = pytest.mark.quick


def submitted(store, held, **options):
    job = store.enqueue("flow", priority=1, **options)
    assert held.claim(1) == [job]
    held.submit(job)
    return job


def history(store, task="flow"):
    return store.db.read_indexed(renders.history, task)


def claim_ahead(held):
    return held.write(claims.claim, held.want()._replace(ahead=True)).jobs


def due_soon(store, held, job, seconds=0):
    held.write(renders.go_on, job, 0, store.from_now(seconds).timestamp())
    held.end(job, delay=1_000)


def test_a_render_ended_between_its_last_two_polls(store):
    held = store.lease()
    first, second = submitted(store, held), submitted(store, held)
    held.write(renders.go_on, first, 38, None)
    assert history(store) == ([], 0, 2)
    for job, took in [(first, 41), (first, 50), (second, 44)]:
        store.after(1)
        held.write(renders.end, job, took, False)
    assert history(store).spans == [(0, 44), (38, 41)]
    assert history(store, "other").spans == []


def test_only_the_latest_renders_are_kept(store):
    held = store.lease()
    for took in range(1, renders.REMEMBERED + 5):
        store.clock.advance(1)
        held.write(renders.end, submitted(store, held), took, False)
    assert [end for _, end in history(store).spans] == [*range(renders.REMEMBERED + 4, 4, -1)]
    assert len(store.rows(schema.renders)) == renders.REMEMBERED + 1


def test_nothing_is_learned_from_a_job_whose_polls_did_not_begin_with_its_render(store):
    held, recovered = store.lease(), store.enqueue("flow")
    held.claim()
    held.intent(recovered)
    held.write(runs.store_recovered_receipt, recovered, "1", 1)
    retried = submitted(store, held)
    held.end(retried, no_retry=True, max_attempts=1)
    store.after(500)
    store.jobs.retry(retried)
    assert held.claim() == [retried]
    for job in (recovered, retried):
        held.write(renders.go_on, job, 1, None)
        held.write(renders.end, job, 2, False)
    assert history(store).spans == []


def test_a_result_that_is_quicker_than_any_known_wakes_the_others_at_that_age(store):
    held = store.lease()
    held.write(renders.end, submitted(store, held), 60, False)
    slow, quick, asleep, skipping, watchful = (submitted(store, held) for _ in range(5))
    for job, asked, asks in [(asleep, 0, 1_000), (skipping, 300, 1_000), (watchful, 300, 360)]:
        held.write(renders.go_on, job, asked, None)
        held.end(job, delay=asks)
    held.write(renders.end, slow, 70, False)
    held.write(renders.end, quick, 20, False)
    store.after(10)
    assert held.claim() == []
    store.after(10)
    assert held.claim() == [asleep, skipping]


@pytest.mark.parametrize("limit", [1, {"flow": 1}], ids=["overall", "for the task"])
def test_the_next_job_is_claimed_ahead_and_gets_the_place_once_it_is_free(store, limit):
    store.profiles.set("studio", tabs=4)
    store.accounts.set("studio", max_pending=limit)
    held = store.lease()
    first = submitted(store, held)
    second, third = store.enqueue("flow"), store.enqueue("flow")
    due_soon(store, held, first, 970)
    assert claim_ahead(held) == []
    store.after(980)
    assert held.claim() == []
    assert [(job.id, job.pending) for job in claim_ahead(held)] == [(second, False)]
    assert claim_ahead(held) == []
    assert "max_pending" in held.write(places.take, second, 0, ()).awaited
    assert store.accounts.get("studio").pending == 1

    store.after(20)
    assert [job.id for job in claim_ahead(held)] == [first]
    held.write(renders.end, first, 1_000, True)
    assert held.claim() == []
    assert held.write(places.take, second, 0, {"flow"}) is None
    assert (claim_ahead(held), store.state(third)) == ([], "queued")


@pytest.mark.parametrize(("tabs", "ahead"), [(1, 0), (2, 1), (5, 2)])
def test_half_of_the_tabs_stay_free_for_polls(store, tabs, ahead):
    store.profiles.set("studio", tabs=tabs)
    store.accounts.set("studio", max_pending=4)
    held = store.lease()
    for _ in range(4):
        due_soon(store, held, submitted(store, held))
        store.enqueue("flow")
    assert len(claim_ahead(held) + claim_ahead(held)) == ahead


def test_nothing_is_claimed_ahead_of_a_result_that_is_overdue(store):
    store.profiles.set("studio", tabs=4)
    store.accounts.set("studio", max_pending=1)
    held = store.lease()
    due_soon(store, held, submitted(store, held))
    store.enqueue("flow")
    store.after(limits.DUE_SOON_FOR + 1)
    assert claim_ahead(held) == []


def test_a_due_poll_goes_before_a_job_that_could_only_wait_for_it(store):
    store.profiles.set("studio", tabs=4)
    store.accounts.set("studio", max_pending=1)
    held = store.lease()
    first = submitted(store, held)
    store.enqueue("flow", priority=1)
    due_soon(store, held, first, 990)
    store.after(1_000)
    assert held.write(claims.claim, held.want(1)._replace(ahead=True)).jobs[0].id == first


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda store, job: store.jobs.cancel(job), "cancelled"),
        (lambda store, job: store.profiles.pause("studio"), "paused"),
        (lambda store, job: store.client.batches.pause("b"), "paused"),
        (lambda store, job: store.lease(queue=True), "another process"),
    ],
)
def test_a_job_does_not_wait_for_a_place_that_it_could_not_use(store, change, why):
    store.profiles.set("studio", tabs=4)
    store.accounts.set("studio", max_pending=1)
    held = store.lease()
    due_soon(store, held, submitted(store, held))
    job = store.enqueue("flow", batch="b")
    assert claim_ahead(held)
    change(store, job)
    found = held.write(places.take, job, 0, ())
    assert why in found.cause and not found.awaited
