"""Several real workers and a server, which all have the settings."""

import threading
from collections import Counter

import pytest

from leasewright.notify import outbox, sender, sending
from leasewright.store.db import schema
from tests.notify.tasks import app, rows
from tests.support.processes import Fleet
from tests.support.stores import drain, running
from tests.support.waiting import until, until_async
from tests.web.serving import serving


def numbered(number, **args):
    return [job | {"key": f"{args} {n}"} for n, job in enumerate(rows(number, **args))]


@pytest.fixture
def fleet(db_url, mail, http):
    variables = {"LEASEWRIGHT_NOTIFY": mail.url, **http.variables}
    with Fleet("tests.notify.tasks", db=db_url, env=variables) as fleet:
        fleet.client.profiles.add("studio")
        yield fleet


@pytest.fixture
def hanging(receiver):
    """The webhook's receiver answers nothing until this is set. `arrived` has the ids."""
    release = threading.Event()
    release.arrived = []
    receiver.answer = lambda call: release.arrived.append(call.id) or (release.wait() and 204)
    yield release
    release.set()


def test_three_workers_and_a_server_send_each_message_once(fleet, mail, http):
    server = fleet.start("serve", "--port=0", module="leasewright").until_logged("Serving at")
    fleet.client.enqueue_many("act", numbered(400, how="fail"), batch="may")
    fleet.client.enqueue("act", profile="studio")
    workers = [fleet.start("--drain") for _ in range(3)]
    assert [worker.wait() for worker in workers] == [0, 0, 0], fleet.logs()
    told = [*mail.subjects], Counter(call.type for call in http.calls)
    assert server.stop() == 0

    assert told == (mail.subjects, Counter(call.type for call in http.calls))
    assert told[1] == {"job.failed": 400, "job.succeeded": 1, "batch.finished": 1}
    # On a slow machine, the cause is told before the batch is through.
    *early, last = mail.subjects
    assert (len(early) <= 1, last) == (True, "Batch may has ended, with 400 failed jobs")
    assert server.log.split("Serving at ")[1].split()[0] + "/batches/may" in mail.texts[-1]
    assert (server.home / "token").read_text().strip() not in "".join(mail.texts)


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_a_drain_does_not_wait_for_a_frozen_sender_which_then_repeats_nothing(fleet, mail, http):
    only_mail = {"LEASEWRIGHT_WEBHOOK_URL": ""}
    server = fleet.start("serve", "--port=0", module="leasewright", env=only_mail)
    server.until_logged("Serving at")
    fleet.client.jobs.cancel(*fleet.client.enqueue_many("act", rows(1), batch="april"))
    until(lambda: mail.mails)
    db = fleet.client._connection.db
    undelivered = schema.meta.select().where(schema.meta.c.value.contains("taken_by"))
    until(lambda: not db.read(lambda tx: tx.first(undelivered)))
    server.freeze()
    fleet.client.enqueue_many("act", rows(1), batch="may")
    assert fleet.start("--drain").wait() == 0
    assert mail.subjects == ["Batch april has ended", "Batch may has ended"]
    assert sorted(call.type for call in http.calls) == ["batch.finished", "job.succeeded"]
    server.thaw()
    assert server.stop() == 0
    assert len(mail.subjects) == 2


def test_what_a_killed_sender_had_taken_is_sent_by_the_next(receiver, hanging):
    with Fleet("tests.notify.tasks", env=receiver.variables) as fleet:
        fleet.client.profiles.add("studio")
        fleet.client.enqueue("act", profile="studio")
        worker = fleet.start(module="tests.notify.tasks")
        until(lambda: hanging.arrived)
        with serving(fleet.client):
            worker.kill()
            until(lambda: len(hanging.arrived) == 2)
            hanging.set()
        assert len({*hanging.arrived}) == 1
        assert fleet.client._connection.db.read(outbox.read, "webhook").pending == []


async def test_a_receiver_that_hangs_holds_up_no_job_no_other_receiver_and_no_exit(
    client, mail, receiver, hanging, monkeypatch, caplog
):
    monkeypatch.setattr(sending, "STOP_SECONDS", 0.1)
    monkeypatch.setattr(sending, "DRAIN_SECONDS", 0.1)
    monkeypatch.setattr(sender, "_TTL", 0.5)
    client.profiles.add("studio")
    async with running(app):
        client.enqueue("act", profile="studio")
        await until_async(lambda: hanging.arrived)
        client.enqueue_many("act", numbered(20), batch="may")
        await until_async(lambda: mail.subjects == ["Batch may has ended"])
    await drain(app)
    assert receiver.calls == []
    assert "for the webhook may not have arrived" in caplog.text

    hanging.set()
    with serving(client):
        await until_async(lambda: len({call.id for call in receiver.calls}) == 22)
