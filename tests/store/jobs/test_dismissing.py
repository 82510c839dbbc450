"""Dismissing a failure takes it off what needs a person, and changes nothing else."""

import getpass

import pytest
from sqlalchemy import text

from leasewright import Conflict, Failure, InvalidInput
from leasewright.store.db import schema
from leasewright.store.views import attention, concerns
from tests.store.db.test_plans import BACKLOG, MOST_WORK, Meter, fill, run
from tests.web.serving import body, caller, serving

pytestmark = pytest.mark.quick

REFUSED = Failure(phase="run", boundary="task", cause="gave_up", message="The site said no.")


def fail(store, *ids, profile="studio"):
    store.clock.advance(1)
    held = store.lease(profile)
    assert held.claim() == [*ids]
    for id in ids:
        held.end(id, no_retry=True, failure=REFUSED)
    held.release()
    store.clock.advance(1)
    return ids


def shown(store):
    found = store.db.read(attention.read)
    assert found.needs["failed_jobs"] == len(found.failed)
    return {job.id for job in found.failed}


def test_a_dismissed_job_stays_as_it_was_until_it_fails_anew(store, tmp_path):
    def kept():
        store.jobs.export(tmp_path / "jobs.csv")
        store.client.batches.export("b", tmp_path / "rows.csv")
        tables = store.dump()
        rows = [{**row._mapping, "dismissed": None} for row in tables.pop(schema.jobs.name)]
        return rows, tables, [(tmp_path / f"{name}.csv").read_text() for name in ("jobs", "rows")]

    (job,) = fail(store, store.enqueue(key="k", batch="b"))
    before = kept()
    for _ in range(2):
        seen = store.jobs.dismiss(job)
    assert (seen.state, seen.dismissed, kept()) == ("failed", True, before)
    assert store.db.read(attention.read).all_clear
    assert store.db.read(concerns.failures, [job]) == {}
    assert store.client.batches.get("b").dismissed == 1
    (event,) = (each for each in store.jobs.events(job) if each.kind == "dismissed")
    assert event.data == {"by": getpass.getuser()}

    assert not store.jobs.retry(job).dismissed
    fail(store, job)
    assert (shown(store), store.client.batches.get("b").dismissed) == ({job}, 0)
    with pytest.raises(Conflict, match="has failed since then"):
        store.jobs.dismiss(job, failed_by=seen.finished_at)
    assert store.jobs.dismiss(job, failed_by=store.jobs.get(job).finished_at).dismissed


def test_only_the_failures_between_two_times_are_dismissed(store):
    (old,) = fail(store, store.enqueue())
    since = store.from_now(0)
    counted, again = fail(store, store.enqueue(), store.enqueue())
    drawn = store.from_now(0)
    store.jobs.retry(again)
    _, new = fail(store, again, store.enqueue())
    assert store.jobs.dismiss_all(state="failed", failed_after=since, failed_by=drawn) == 1
    assert shown(store) == {old, again, new}
    assert store.jobs.get(counted).dismissed
    assert store.jobs.dismiss_all(task="plain") == 3


def test_what_cannot_be_dismissed_is_refused_with_its_cause(store):
    (failed,) = fail(store, store.enqueue())
    queued = store.enqueue()
    with pytest.raises(Conflict, match=f"Job {queued} cannot be dismissed: its state is queued"):
        store.jobs.dismiss_many([failed, queued])
    for options, words in (
        ({}, "Say which jobs"),
        ({"state": "queued"}, "Only a failed job"),
        ({"state": "failed", "failed_by": "noon"}, "failed_by must be an ISO 8601 time"),
    ):
        with pytest.raises(InvalidInput, match=words):
            store.jobs.dismiss_all(**options)
    assert shown(store) == {failed}


def test_an_operator_dismisses_within_their_tags_and_is_named(store):
    store.profiles.add("shop", tags=["shops"])
    (theirs,) = fail(store, store.enqueue())
    one, two = fail(store, *(store.enqueue(profile="shop") for _ in "12"), profile="shop")
    token = store.client.tokens.add("ann", role="operator", tags=["shops"])
    with (
        serving(store.client) as api,
        caller(api.base_url, headers={"Authorization": f"Bearer {token}"}) as ann,
    ):
        assert ann.post(f"/jobs/{theirs}/dismiss").status_code == 404
        assert ann.post("/jobs/dismiss?state=failed&at_most=1").status_code == 409
        assert body(ann.post(f"/jobs/{one}/dismiss"))["dismissed"]
        assert body(ann.post("/jobs/dismiss?state=failed")) == {"jobs": 1}
        assert body(ann.get("/status"))["needs_person"]["failed_jobs"] == 0
        metrics = api.get(f"{api.server.url}/metrics").text
        assert 'leasewright_needs_person{kind="failed_jobs"} 1.0' in metrics
    assert shown(store) == {theirs}
    event = store.jobs.events(two)[-1]
    assert (event.kind, event.actor, event.data) == ("dismissed", "ann", {"by": "ann"})


def test_dismissed_jobs_neither_hide_a_failure_nor_cost_the_overview_anything(store, monkeypatch):
    (job,) = fail(store, store.enqueue())
    fill(store, finished=BACKLOG)
    later = "state = 'failed', reason = 'error', finished_at = :now, dismissed = true"
    change = text(f"UPDATE leasewright_jobs SET {later} WHERE finished_at = 1")
    store.db.write(lambda tx: tx.run(change, now=tx.now))
    if not store.db.path:
        store.db.write(run, "ANALYZE")
    # PostgreSQL's first read of an index clears it of the rows that have moved.
    shown(store)
    meter = Meter(store.db, monkeypatch)
    assert meter("overview", shown, store) == {job}
    assert meter.most["overview"] < MOST_WORK
