"""A job that has begun stays on its profile, and a rest holds back only what it must."""

import pytest

from leasewright.store.profiles import health
from tests.store.harness import TTL

pytestmark = pytest.mark.quick

DAY = 86_400


@pytest.fixture
def begun(store):
    """A job for a tag, whose worker was killed while it ran on `a`."""
    for name in "ab":
        store.profiles.add(name, tags=["pool"])
    job = store.enqueue("flow", tag="pool", batch="march")
    assert store.lease("a").claim() == [job]
    store.after(TTL + 1)
    return job


def test_no_other_profile_takes_it_and_the_rest_of_its_lane_is_free(store, begun):
    fresh = store.enqueue("flow", tag="pool", batch="march")
    assert store.lease("b").claim() == [fresh]
    assert store.lease("a").claim() == [begun]


def test_nor_after_an_edit_or_a_retry(store, begun):
    store.jobs.cancel(begun)
    store.jobs.edit(begun, {"title": "another"})
    store.jobs.retry(begun)
    assert store.lease("b").claim() == []
    assert store.lease("a").claim() == [begun]


def back_off(store):
    held = store.lease("a")
    for _ in range(4):
        assert store.state(1) == "queued"
        held.write(health.record_setback, "its browser does not start")


@pytest.mark.parametrize(
    "disable",
    [
        lambda store: store.profiles.pause("a"),
        lambda store: store.profiles.remove("a"),
        lambda store: store.profiles.set("a", tags=[]),
        lambda store: store.lease("a").write(health.send_to_review, "it is signed out"),
        lambda store: store.lease("a").write(health.cool_down, DAY),
        back_off,
    ],
)
def test_it_moves_once_its_profile_cannot_run_it(store, begun, disable):
    disable(store)
    assert store.state(begun) == "queued"
    assert store.lease("b").claim() == [begun]


def test_one_whose_code_never_began_may_go_anywhere(store):
    for name in "ab":
        store.profiles.add(name, tags=["pool"])
    job, held = store.enqueue("flow", tag="pool"), store.lease("a")
    held.claim()
    held.end(job, excused=True, begun=False)
    assert store.lease("b").claim() == [job]


def test_a_rest_holds_back_submitted_jobs_only_for_as_long_as_it_says(store):
    paid, new, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    held.claim(1)
    held.submit(paid)
    held.end(paid)
    held.write(health.cool_down, DAY, 60)
    assert (held.claim(), store.state(paid)) == ([], ("blocked", "cooldown"))
    store.after(61)
    assert (store.state(paid), store.state(new)) == ("waiting", ("blocked", "cooldown"))
    assert held.claim() == [paid]

    held.end(paid)
    held.write(health.cool_down, DAY, DAY)
    store.accounts.resume("studio")
    assert sorted(held.claim()) == [paid, new]
