"""A job belongs to the profile that ran it, whatever becomes of that profile's tags and name."""

import json
import re

import pytest

from leasewright import Conflict, NotFound, result_of
from leasewright.client.callers import Callers
from leasewright.client.client import backend_of
from leasewright.errors import Forbidden
from leasewright.model.access import Role, TokenRecord
from leasewright.model.records import Boundary, Cause, Failure, Phase
from leasewright.store.jobs import task_pauses
from leasewright.store.runs import artifacts
from leasewright.store.views import timelines
from leasewright.web.server import Server
from tests.store.harness import store
from tests.support.records import in_full
from tests.web.serving import TOKEN, every_route
from tests.web.test_people import HIDDEN, ask, holder_of

__all__ = ["store"]


@pytest.fixture(autouse=True)
def teams(store):
    store.profiles.add("hr", tags=["hr", "nightly"])
    store.profiles.add("shop", tags=["shops", "nightly"])


def token(store, *tags):
    """The client that the server gives to a request with such a token."""
    caller = TokenRecord(name="ann", role=Role.ADMIN, tags=[*tags])
    return Callers(store.client, TOKEN).client_for(caller)


def seen(store, *tags):
    """The jobs that the token sees, on which every way to ask must agree."""
    client = token(store, *tags)
    listed = {job.id for job in client.jobs.list()}
    for job in store.jobs.list():
        if job.id in listed:
            assert client.jobs.events(job.id) == store.jobs.events(job.id)
        else:
            with pytest.raises(NotFound):
                client.jobs.get(job.id)
    assert sum(each.count for each in client.jobs.counts()) == len(listed)
    assert {event.job for event in client.events(limit=999)} - {None} == listed
    return listed


def run(store, profile, job, text="done", *, fails=False, submits=False, again=False):
    held = store.lease(profile)
    assert held.claim(1) == [job]
    held.note("log", job, level="INFO", text=text)
    held.write(artifacts.add, job, store.file(text, "note.txt"), Phase.RUN, None)
    if submits:
        held.submit(job)
    if fails or again:
        failure = Failure(phase=Phase.RUN, boundary=Boundary.TASK, cause=Cause.ERROR, message=text)
        picture = store.file(text, "failure.png")
        ending = {"spends_attempt": True, "max_attempts": 9 if again else 1}
        held.end(job, failure=failure, screenshot=picture, **ending)
    else:
        held.succeed(job, text)
    held.release()
    return job


def replace(store, name, *tags):
    store.profiles.remove(name)
    store.profiles.add(name, tags=tags)


CHANGES = {
    "loses a tag": lambda store: store.profiles.set("hr", tags=["hr"]),
    "changes hands": lambda store: store.profiles.set("hr", tags=["shops"]),
    "joins an account": lambda store: store.profiles.set("hr", tags=["shops"], account="shop"),
    "is removed": lambda store: store.profiles.remove("hr"),
    "has its name taken": lambda store: replace(store, "hr", "shops", "nightly"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_to_a_profile_moves_its_past(store, change):
    theirs, shared = set(), set()
    for route in ({"profile": "hr"}, {"account": "hr"}, {"tag": "nightly"}):
        theirs.add(run(store, "hr", store.enqueue(**route, batch="pay")))
        theirs.add(run(store, "hr", store.enqueue(**route, batch="pay"), fails=True))
        never_ran = store.enqueue(**route, batch=None if "tag" in route else "pay")
        (shared if "tag" in route else theirs).add(store.jobs.cancel(never_ran).id)
    ours = {run(store, "shop", store.enqueue(tag="nightly"))}
    store.profiles.review("hr", HIDDEN)
    store.profiles.approve("hr")

    CHANGES[change](store)

    assert seen(store, "shops") == ours
    assert seen(store, "hr") == theirs
    assert seen(store, "nightly") == ours | theirs | shared
    assert [batch.name for batch in token(store, "hr").batches.list()] == ["pay"]
    assert token(store, "shops").batches.list() == []
    assert HIDDEN in in_full(token(store, "hr").events(limit=999))
    assert HIDDEN not in in_full(token(store, "shops").events(limit=999))


def test_no_route_shows_the_past_of_a_profile_that_has_changed_hands(store):
    sent = {"args": {"text": HIDDEN}, "tag": "nightly", "batch": "pay"}
    run(store, "hr", store.enqueue(**sent), HIDDEN)
    failed = run(store, "hr", store.enqueue(**sent), HIDDEN, fails=True)
    run(store, "hr", store.enqueue(**sent), HIDDEN, again=True)
    store.profiles.review("hr", HIDDEN)
    own = store.enqueue(profile="shop")

    def halt(tx):
        task_pauses.lock(tx, "plain")
        task_pauses.pause(tx, "plain", f"1 job failed in run: {HIDDEN}", "run", [failed])

    store.db.write(halt)
    replace(store, "hr", "shops")

    def showing(http, id):
        named = {"id": id, "batch": "pay", "verb": "retry", "question": 1, "sha256": "0"}
        named["row"] = 1
        found = set()
        for route in every_route(server):
            if route.method == "GET" and route.name != "stream_events":
                name = "note.txt" if "artifacts" in route.path else "hr"
                path = route.path.format(**named, name=name)
                status, text = ask(server, http, "GET", path, params={"timeout": 0})
                assert status < 500, route
                found |= {route.name} if re.search(rf"\b{HIDDEN}\b", text) else set()
        return found

    with Server(store.client) as server:
        shops, hr = (holder_of(store.client, server, "admin", [tag]) for tag in ("shops", "hr"))
        assert showing(shops, failed) == set()
        assert HIDDEN not in shops.get(f"/jobs/{own}").text
        assert {"get_job", "get_artifact", "get_screenshot", "export_batch"} <= showing(hr, failed)
    assert [task.failed_jobs for task in token(store, "shops").tasks()] == [[]]
    assert [task.failed_jobs for task in token(store, "hr").tasks()] == [[failed]]
    assert HIDDEN in store.client.tasks()[0].cause


def test_a_job_that_two_teams_ran_is_seen_only_with_the_tags_of_both(store):
    job = run(store, "hr", store.enqueue(tag="nightly"), again=True)
    store.profiles.set("hr", tags=["hr"])
    assert (seen(store, "hr"), seen(store, "shops")) == ({job}, set())
    assert token(store, "shops").profiles.get("shop").backlog == 0
    run(store, "shop", job)
    assert seen(store, "hr") == seen(store, "shops") == seen(store, "Nightly") == set()
    assert seen(store, "nightly") == seen(store, "hr", "shops") == {job}


def test_a_submitted_job_stays_with_the_tags_that_submitted_it(store):
    job = run(store, "hr", store.enqueue("flow", profile="hr"), submits=True, again=True)
    store.profiles.set("hr", tags=["shops"])
    run(store, "hr", job)
    assert (seen(store, "hr"), seen(store, "shops")) == ({job}, set())


def test_a_job_that_has_not_run_is_of_whoever_had_its_route_while_it_waited(store):
    ours = store.enqueue(account="shop", batch="may", region="US")
    shared = store.enqueue(tag="nightly")
    store.profiles.add("guest", account="shop", tags=["guests"], region="US")
    store.profiles.review("guest", HIDDEN)
    later = store.enqueue(account="shop")
    assert seen(store, "shops") == {ours}
    shops = token(store, "shops")
    assert HIDDEN in store.jobs.get(ours).detail
    assert HIDDEN not in in_full([shops.jobs.get(ours), shops.batches.show("may")])

    store.profiles.remove("guest")
    store.profiles.set("hr", tags=["hr"])
    token(store, "shops").jobs.cancel(shared)
    assert seen(store, "shops") == {ours, shared, later}
    assert seen(store, "guests") == seen(store, "hr") == set()


def test_a_token_cannot_send_its_past_to_a_profile_that_is_now_anothers(store):
    failed = run(store, "hr", store.enqueue(profile="hr", batch="pay"), fails=True)
    done, queued = run(store, "hr", store.enqueue(profile="hr")), store.enqueue(profile="hr")
    store.profiles.set("hr", tags=["shops"])
    hr = token(store, "hr")
    for attempt in (
        lambda: hr.jobs.retry(failed),
        lambda: hr.jobs.edit(queued, {"url": "inbox"}),
        lambda: hr.enqueue("plain", {"text": result_of(queued)}, tag="hr"),
    ):
        with pytest.raises(Forbidden, match="where this token does not reach"):
            attempt()
    assert hr.batches.retry("pay") == 0
    assert hr.jobs.edit_all({"url": "inbox"}, task="plain").jobs == 0
    hr.enqueue("plain", {"text": result_of(done)}, tag="hr")
    with pytest.raises(NotFound):
        token(store, "shops").enqueue("plain", {"text": result_of(done)}, tag="shops")


def test_a_new_profile_has_neither_the_history_nor_the_submissions_of_its_namesake(store):
    sent = store.enqueue("flow", profile="hr", batch="pay")
    paid, queued = run(store, "hr", sent, submits=True, fails=True), store.enqueue(profile="hr")
    store.profiles.remove("hr")
    assert {job.id for job in store.jobs.list(profile="hr")} == {paid, queued}
    with pytest.raises(Forbidden, match="is not free"):
        token(store, "shops").profiles.add("hr", account="other", tags=["shops"])

    store.profiles.add("hr", tags=["shops"])
    assert [job.id for job in store.jobs.list(profile="hr")] == [queued]
    assert backend_of(store.client).db.read(timelines.account_history, "hr", None, 9).events == []
    assert (seen(store, "shops"), seen(store, "hr")) == (set(), {paid, queued})
    with pytest.raises(Conflict, match="has been removed"):
        store.jobs.retry(paid)
    assert store.client.batches.retry("pay") == 0
    assert store.lease("hr").claim() == [queued]


def test_a_name_is_not_free_while_a_submission_of_an_earlier_release_waits_for_it(
    store, monkeypatch
):
    paid = run(store, "hr", store.enqueue("flow", profile="hr"), submits=True, fails=True)
    store.profiles.remove("hr")
    with monkeypatch.context() as earlier:
        earlier.setattr("leasewright.store.tenures.orphans", lambda *_: set())
        store.jobs.retry(paid)
    with pytest.raises(Conflict, match="a new one cannot finish it"):
        store.profiles.add("hr")
    store.jobs.cancel(paid)
    store.profiles.add("hr")


def test_a_batch_whose_rows_were_all_sent_before_is_of_those_jobs_team(store, tmp_path):
    (sheet := tmp_path / "pay.jsonl").write_text(json.dumps({"args": {"text": HIDDEN}}))
    store.enqueue(args={"text": HIDDEN}, profile="hr")
    store.client.enqueue_file("plain", sheet, profile="hr", batch="pay", skip_sent=True)
    assert token(store, "hr").batches.get("pay").rows == 1
    with pytest.raises(NotFound):
        token(store, "shops").batches.export("pay", tmp_path / "out.csv")


def test_the_key_of_a_job_out_of_reach_gives_nothing_and_is_not_paid_again(store):
    sent = {"task": "plain", "profile": "hr", "key": "june"}
    run(store, "hr", store.enqueue(**sent), HIDDEN)
    replace(store, "hr", "shops")
    with Server(store.client) as server:
        shops = holder_of(store.client, server, "operator", ["shops"])
        refused = shops.post("/api/v1/jobs", json=sent)
    assert refused.status_code == 409
    assert "belongs to a job that this token cannot see" in refused.text
    assert len(store.jobs.list()) == 1
