"""The webhook, as its receiver sees it."""

import asyncio
import base64
import hashlib
import hmac
import json
import logging
import time

import pytest

from leasewright import App, Fail, Flow, NeedsReview
from leasewright.errors import InvalidInput
from leasewright.notify import sender
from leasewright.store.db import meta
from leasewright.store.views import horizon
from leasewright.web.server import Server
from tests.notify.receivers import KEY
from tests.support.stores import drain
from tests.support.waiting import until
from tests.web.paid_work import Shop, rows
from tests.web.serving import emit, serving, uncommitted_event

app = App()


@app.task
async def act(how: str = "") -> str:
    if how:
        raise {"fail": Fail, "review": NeedsReview}[how]("a challenge")
    return "a private result"


@app.task(name="doubtful", settle=0)
class Doubtful(Flow):
    async def submit(self):
        raise RuntimeError("no answer")


def test_it_tells_of_endings_and_of_what_needs_a_person_and_signs_each(client, receiver):
    client.profiles.add_many([{"name": "studio", "region": "US"}, {"name": "shop"}])
    client.jobs.cancel(client.enqueue("act", profile="studio", key="before the webhook").id)
    with serving(client):
        client.jobs.cancel(client.enqueue("act", profile="studio").id)
        done = client.enqueue("act", profile="studio", key="order-1")
        client.enqueue("act", {"how": "fail"}, profile="studio")
        client.enqueue("act", {"how": "review"}, profile="shop")
        client.enqueue("doubtful", profile="studio")
        asyncio.run(drain(app))
        for error, region in [(None, "us"), (None, "DE"), ("refused", None)]:
            emit(client, "route_checked", None, "studio", "studio", error=error, region=region)
        until(lambda: len(receiver.calls) >= 7)
    calls = {call.type: call for call in receiver.calls}
    assert sorted(call.type for call in receiver.calls) == [
        "job.cancelled",
        "job.failed",
        "job.needs_decision",
        "job.succeeded",
        "profile.needs_review",
        "profile.proxy_unreachable",
        "profile.region_mismatch",
    ]
    assert calls["job.succeeded"].data.items() >= {"job": done.id, "key": "order-1"}.items()
    assert "a challenge" in calls["profile.needs_review"].data["why"]
    for call in receiver.calls:
        sent_at = call.headers["webhook-timestamp"]
        signed = hmac.new(KEY, f"{call.id}.{sent_at}.".encode() + call.raw, hashlib.sha256)
        assert (
            call.headers["webhook-signature"] == "v1," + base64.b64encode(signed.digest()).decode()
        )
        assert abs(int(sent_at) - time.time()) < 180
        assert b"private" not in call.raw


def test_a_jobs_message_has_its_cost_and_submissions_but_no_receipt(client, receiver):
    client.profiles.add("studio")
    with serving(client):
        client.enqueue_many("paint", rows("a"))
        Shop().work()
        until(lambda: receiver.calls)
    (call,) = receiver.calls
    assert (call.data["cost"], call.data["unit"]) == ("2.5", "credits")
    (made,) = call.data["submissions"]
    assert made.items() >= {"profile": "studio", "cost": "2.5", "end": "succeeded"}.items()
    assert b"render-1" not in call.raw


def test_a_task_that_pauses_itself_is_told_of_and_shows_in_the_metrics(client, receiver):
    halting = App()

    @halting.task(halt_after=2, max_attempts=1)
    async def broken():
        raise RuntimeError("no such button")

    client.profiles.add("studio")
    client.enqueue_many("broken", [{"profile": "studio"}] * 3)
    with serving(client) as api:
        asyncio.run(drain(halting))
        (call,) = until(lambda: [call for call in receiver.calls if call.type == "task.paused"])
        assert call.data.items() >= {"task": "broken", "phase": "run", "jobs": [1, 2]}.items()
        assert "no such button" in call.data["why"]

        def gauge():
            return api.get(f"{api.server.url}/metrics").text.split('paused{task="broken"} ')[1][0]

        assert gauge() == "1"
        assert api.post("/tasks/broken/resume").json()["trial"]
        assert gauge() == "0"
        assert api.post("/tasks/broken/pause").json()["paused"]
        assert api.post("/tasks/other/pause").status_code == 404


def test_retries_back_off_keep_their_id_and_survive_a_restart(each_client, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    times = []
    receiver.answer = lambda call: times.append(time.monotonic()) or 307
    with serving(each_client):
        emit(each_client, "succeeded", 1)
        until(lambda: len(receiver.calls) >= 4)
    assert times[3] - times[2] >= 0.8 * 0.2
    emit(each_client, "failed", 2)
    receiver.answer = lambda call: 204
    with serving(each_client):
        until(lambda: set(receiver.taken()) == {1, 2})
        emit(each_client, "failed", 3)
        until(lambda: 3 in receiver.taken())
    assert receiver.taken().count(2) == 1
    assert len({(call.id, call.raw) for call in receiver.calls}) == 3
    assert "307" in caplog.text
    assert "a-key-in-the-url" not in caplog.text


def test_a_message_that_is_always_refused_holds_up_no_other_and_is_dropped_at_last(
    client, receiver, monkeypatch, caplog
):
    receiver.answer = lambda call: 400 if call.data["job"] == 1 else 204
    with serving(client):
        emit(client, "failed", 1)
        until(lambda: receiver.calls)
        emit(client, "failed", 2)
        until(lambda: receiver.taken() == [2])
        monkeypatch.setattr(sender, "_GIVE_UP_SECONDS", 0)
        until(lambda: "Gave up on message" in caplog.text)


def test_a_backlog_larger_than_the_outbox_arrives_whole(client, receiver, monkeypatch):
    monkeypatch.setattr(sender, "_MOST_PENDING", 3)
    with serving(client):
        client._connection.db.write(lambda tx: [tx.emit("failed", job) for job in range(10)])
        until(lambda: len(receiver.calls) >= 10)
    assert sorted(receiver.taken()) == list(range(10))


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_an_event_that_commits_late_is_not_skipped(each_client, receiver, monkeypatch):
    monkeypatch.setattr(horizon, "_PATIENCE", 0.02)
    rounds, fill = [], sender.Sender._round
    monkeypatch.setattr(sender.Sender, "_round", lambda *args: rounds.append(1) or fill(*args))
    with serving(each_client):
        with uncommitted_event(each_client, "failed", 1):
            emit(each_client, "failed", 2)
            rounds.clear()
            until(lambda: len(rounds) >= 2)
        until(lambda: sorted(receiver.taken()) == [1, 2])


@pytest.mark.parametrize(
    ("name", "value"),
    [("SECRET", ""), ("SECRET", "whsec_c2hvcnQ="), ("SECRET", "no base64!"), ("URL", "file:///x")],
)
def test_a_bad_setting_stops_the_start(client, receiver, monkeypatch, name, value):
    monkeypatch.setenv(f"LEASEWRIGHT_WEBHOOK_{name}", value)
    with pytest.raises(InvalidInput, match=f"LEASEWRIGHT_WEBHOOK_{name}") as refusal:
        Server(client)
    assert not value or value not in str(refusal.value)


def test_a_batch_is_told_of_when_it_is_over_budget_and_when_it_has_finished(each_client, receiver):
    client, shop = each_client, Shop()
    client.profiles.add("studio")
    client.enqueue_many("paint", rows("a", "typo", "b", "c"), batch="may", budget=5)
    shop.work()
    (over,) = receiver.of("batch.over_budget")
    assert over.data.items() >= {"batch": "may", "unit": "credits"}.items()
    assert (over.data["spent"], over.data["budget"]) == ({"credits": "5"}, {"credits": "5"})
    assert not receiver.of("batch.finished")

    client.batches.set("may", budget=100)
    shop.work()
    (end,) = receiver.of("batch.finished")
    assert end.data["counts"].items() >= {"succeeded": 3, "failed": 1, "blocked": 0}.items()
    assert (end.data["total"], end.data["spent"]) == (4, {"credits": "7.5"})
    assert [(each.data["batch"], each.data["row"]) for each in receiver.of("job.failed")] == [
        ("may", 2)
    ]
    assert len({call.id for call in receiver.calls}) == len(receiver.calls) == 6


def test_it_tells_of_an_account_that_cannot_pay_once(client, receiver):
    client.profiles.add("studio")
    client.enqueue_many("paint", rows("a", "b"))
    shop = Shop(balance=1)
    shop.work()
    shop.work()
    (call,) = receiver.calls
    assert call.type == "account.out_of_credit"
    assert call.data.items() >= {"account": "studio", "unit": "credits"}.items()


def test_it_gives_each_question_as_it_was_asked_and_never_the_answer(client, receiver):
    asking = App()

    @asking.task
    async def pick(job):
        await job.ask("Which <b>one</b>?", choices=["@here", "b"])
        await job.ask("Why?")

    client.profiles.add("studio")
    client.enqueue_many("pick", [{"profile": "studio"}], batch="may")
    for answer in ("b", "a private answer", None):
        asyncio.run(drain(asking))
        for question in client.questions.list():
            assert not receiver.of("batch.finished")
            client.questions.answer(question.id, answer)
    first, _ = receiver.of("question.asked")
    told = {"question": 1, "text": "Which <b>one</b>?", "choices": ["@here", "b"], "row": 1}
    assert first.data.items() >= (told | {"job": 1, "batch": "may", "expires_at": None}).items()
    assert len(receiver.of("batch.finished")) == 1
    assert not [call for call in receiver.calls if b"private" in call.raw]


def test_the_outbox_of_the_last_release_is_delivered_under_its_ids(client, receiver):
    emit(client, "failed", 1)
    emit(client, "failed", 2)
    body = json.dumps({"version": 1, "type": "job.failed", "data": {"job": 1}})
    waiting = {"event": 1, "body": body, "tries": 3, "first_try": time.time(), "next_try": 1.5}
    stored = {"version": 1, "store": "0123456789ab", "after": 1, "pending": [waiting]}
    client._connection.db.write(meta.put, "webhook", json.dumps(stored))
    with serving(client):
        until(lambda: len(receiver.calls) == 2)
    assert {call.id: call.data["job"] for call in receiver.calls} == {
        "msg_0123456789ab_1": 1,
        "msg_0123456789ab_2": 2,
    }
