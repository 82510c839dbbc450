"""A profile that backs off is shown so, with the cause and the next try."""

import pytest

from leasewright.store.profiles import health
from tests.store.harness import store  # noqa: F401
from tests.web.serving import serving

CAUSE = "The site answered 502"


@pytest.fixture
def held(store):  # noqa: F811
    held = store.lease()
    held.write(health.record_setback, CAUSE, 300)  # Seconds, which no test outlasts.
    return held


def test_every_face_says_so(held, each_client, cli):
    profile = each_client.profiles.get("studio")
    assert (profile.ready, profile.reason) == (False, "backing_off")
    assert profile.detail.startswith(f"{CAUSE}. The next try is at ")
    for command in ("profile list", "profile show studio"):
        _, out, err = cli(command)
        assert "backing off" in out and "ready" not in out
        assert profile.detail in " ".join((out + err).split())
    with serving(each_client) as api:
        shown = api.get("/profiles/studio").json()
        assert (shown["ready"], shown["reason"]) == (False, "backing_off") and shown["retry_at"]

    held.write(health.record_ready)
    profile = each_client.profiles.get("studio")
    assert (profile.ready, profile.reason, profile.retry_at) == (True, None, None)


def test_it_lapses_only_if_no_job_waits_for_the_next_try(held, store, each_client):  # noqa: F811
    store.after(600)
    assert each_client.profiles.get("studio").ready
    store.enqueue()
    assert "has been due since" in each_client.profiles.get("studio").detail
    assert each_client.profiles.pause("studio").reason == "paused"
