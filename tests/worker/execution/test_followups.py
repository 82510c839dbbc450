"""No follow-up is dropped: its parent waits for storage, and a refused one fails in its row."""

import csv

import pytest
from pydantic import SecretStr

from leasewright import File, Flow, StorageError, result_of
from leasewright.blobs.files import BlobStore
from leasewright.model import limits
from leasewright.store import files
from leasewright.store.jobs import enqueue
from tests.support.stores import drain, kinds, running, until_state
from tests.support.waiting import until_async


@pytest.fixture
def client(each_client):
    each_client.profiles.add("shop")
    return each_client


@pytest.fixture
def paid(app, tmp_path):
    """Each payment. Both parents hand on a file that has yet to be uploaded."""
    payments = []
    (tmp_path / "invoice.txt").write_text("the invoice")

    @app.task
    async def post(text: object = None, file: File | None = None):
        payments.append("post")
        return file.read_text() if file else text

    @app.task
    async def plain(job):
        payments.append("parent")
        job.enqueue(post, {"file": tmp_path / "invoice.txt"})

    @app.task(name="flow")
    class Order(Flow):
        async def submit(self):
            payments.append("parent")
            return "order 1"

        async def collect(self, job):
            job.enqueue(post, {"file": tmp_path / "invoice.txt"})

    return payments


def fail(monkeypatch, owner, name, times):
    real, failures = getattr(owner, name), []

    def failing(*args):
        if len(failures) < times:
            failures.append(args)
            raise StorageError("The disk is full.")
        return real(*args)

    monkeypatch.setattr(owner, name, failing)
    return failures


@pytest.mark.parametrize("where", [(BlobStore, "put"), (files, "pin")], ids=["upload", "commit"])
@pytest.mark.parametrize(("task", "times"), [("plain", 4), ("flow", 1)])
async def test_a_storage_error_is_waited_out(app, client, paid, monkeypatch, where, task, times):
    failures = fail(monkeypatch, *where, times)
    parent = client.enqueue(task, profile="shop")
    async with running(app):
        await until_state(client, parent, "succeeded")
        followup = await until_state(client, client.jobs.list()[0], "succeeded")

    assert (len(failures), paid) == (times, ["parent", "post"])
    assert (followup.result, client.jobs.get(parent.id).warnings) == ("the invoice", [])


async def test_a_worker_that_stops_in_the_outage_leaves_the_file_to_a_person(
    app, client, paid, monkeypatch, tmp_path
):
    monkeypatch.setattr("leasewright.worker.worker.GRACE", 0)
    failures = fail(monkeypatch, BlobStore, "put", 1_000)
    client.enqueue("plain", profile="shop")
    async with running(app):
        await until_async(lambda: failures)

    followup, parent = client.jobs.list()
    assert (parent.state, followup.reason, paid) == ("succeeded", "refused", ["parent"])
    assert "invoice.txt could not be stored. The disk is full." in followup.detail


async def test_a_row_with_a_refused_follow_up_fails_and_is_mended_without_its_parent(
    app, client, paid, tmp_path
):
    invoice = (tmp_path / "invoice.txt").rename(tmp_path / "moved.txt")
    client.enqueue("flow", profile="shop", batch="may")
    await drain(app)

    def row():
        client.batches.export("may", tmp_path / "export.csv")
        (found,) = csv.DictReader((tmp_path / "export.csv").read_text("utf-8-sig").splitlines())
        return found

    followup, _ = client.jobs.list()
    assert client.batches.get("may").counts == {"succeeded": 1, "failed": 1}
    assert row()["job.state"] == "failed" and "invoice.txt does not exist" in row()["job.detail"]
    assert kinds(client, followup) == ["enqueued", "failed"]

    # The argument has a default, so it could run without its file.
    client.jobs.retry(followup.id)
    await drain(app)
    assert "Argument file is missing" in row()["job.detail"]

    client.jobs.edit(followup.id, {"file": invoice}, app=app)
    client.jobs.retry(followup.id)
    await drain(app)
    assert (row()["job.state"], row()["result"]) == ("succeeded", "the invoice")
    assert paid == ["parent", "post"]
    assert not client.audit().breaches


async def test_each_refusal_is_a_failed_job_in_the_parents_row(app, client, paid, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 1)

    @app.task
    async def sign(pin: SecretStr): ...

    @app.task
    async def lead(job):
        good = job.enqueue("post", {"text": "kept"})
        clashing = job.enqueue("post", {"text": "other"}, key="taken", batch="june")
        job.enqueue("post", {"text": result_of(clashing)})
        job.enqueue("post", {"text": result_of(999)}, after=good)
        job.enqueue("post", after=2)
        job.enqueue("post", batch="full")
        job.enqueue("sign", {"pin": "***"})

    client.enqueue("lead", profile="shop", batch="may")
    client.enqueue("post", profile="shop", after_batch="may")
    client.enqueue("post", profile="shop", key="taken", batch="full")
    await drain(app)

    _, good, clashing, behind, *others = client.jobs.list(batch="may")[::-1]
    assert (good.result, behind.reason, others[0].after) == ("kept", "upstream_failed", [good.id])
    said = ["key 'taken'", "no job 999", "cannot wait for", "full is full", "argument is ***"]
    for job, why in zip([clashing, *others], said, strict=True):
        assert (job.state, job.reason, job.row) == ("failed", "refused", 1) and why in job.detail
    assert len(client.jobs.get(1).warnings) == 5

    # Its key may have been meant to stop a second payment, so only a person's word runs it.
    assert client.batches.retry("may") == 0
    client.jobs.retry(clashing.id)
    await drain(app)
    assert client.jobs.get(behind.id).result == "other"


async def test_a_key_that_is_taken_during_the_commit_is_noticed(app, client, paid, monkeypatch):
    @app.task
    async def lead(job):
        job.enqueue("post", {"text": result_of(job.enqueue("post", {"text": "mine"}, key="k"))})

    client.enqueue("post", {"text": "theirs"}, profile="shop", key="k")
    client.enqueue("lead", profile="shop")
    # The first look does not see the other job, as on PostgreSQL before its sender commits.
    looks = iter([lambda *_: {}])
    real = enqueue.taken_keys
    monkeypatch.setattr(enqueue, "taken_keys", lambda *args: next(looks, real)(*args))
    await drain(app)

    assert [job.reason for job in client.jobs.list(limit=2)] == ["upstream_failed", "refused"]
