"""A `SecretStr` argument reaches its task, and nothing else."""

import logging

import pytest
from pydantic import SecretStr

from leasewright import App, Fail
from leasewright.errors import InvalidInput
from leasewright.store.db import schema
from leasewright.store.jobs import secret_arguments
from tests.support.stores import drain

PIN = "hunter2-é"
MASK = "***"


@pytest.fixture
def app():
    app = App()
    app.seen = []

    @app.task(max_attempts=1)
    async def unlock(job, door: str, pin: SecretStr, then: bool = False):
        app.seen.append((door, pin.get_secret_value()))
        job.log.info("trying %s", pin.get_secret_value())
        if then:
            job.enqueue(unlock, {"door": "inner", "pin": pin})
        if door == "stuck":
            raise Fail(f"{pin.get_secret_value()} did not open it")
        return door

    return app


def stored(client):
    def dump(tx):
        return repr([tx.all(table.select()) for table in schema.metadata.sorted_tables])

    return client._connection.db.read(dump)


@pytest.mark.parametrize("told_by", ["app", "value", "worker"])
async def test_it_is_encrypted_at_rest_and_masked_in_records(each_client, app, told_by, caplog):
    caplog.set_level(logging.DEBUG, "leasewright")
    each_client.profiles.add("a")
    if told_by == "worker":
        await drain(app)
    pin = SecretStr(PIN) if told_by == "value" else PIN
    options = {"profile": "a", "key": "k", "app": app if told_by == "app" else None}
    args = {"door": "stuck", "pin": pin}
    job = each_client.enqueue("unlock", args, **options)
    each_client.enqueue("unlock", {"door": "outer", "pin": pin, "then": True}, profile="a")
    assert job.args == {"door": "stuck", "pin": MASK}
    assert "hunter2" not in stored(each_client)
    assert each_client.enqueue("unlock", args, **options).id == job.id

    await drain(app)
    assert sorted(app.seen) == [("inner", PIN), ("outer", PIN), ("stuck", PIN)]
    assert "did not open it" in each_client.jobs.get(job.id).error.message
    assert "hunter2" not in stored(each_client) + caplog.text
    assert each_client.jobs.list(search="hunter2") == []

    each_client.jobs.edit(job.id, {"door": "mended"})
    each_client.jobs.retry(job.id)
    await drain(app)
    assert app.seen[-1] == ("mended", PIN)


async def test_one_that_was_stored_in_clear_is_encrypted_when_a_worker_starts(
    each_client, app, tmp_path, monkeypatch
):
    monkeypatch.setattr(secret_arguments, "_AT_A_TIME", 2)
    each_client.profiles.add("a")
    sheet = tmp_path / "doors.csv"
    sheet.write_text("door,pin\n" + "".join(f"d{n},{PIN}{n}\n" for n in range(5)))
    each_client.enqueue_file("unlock", sheet, profile="a", batch="b")
    assert "hunter2" in stored(each_client)
    await drain(app)
    assert "hunter2" not in stored(each_client)
    assert sorted(app.seen) == [(f"d{n}", f"{PIN}{n}") for n in range(5)]


async def test_an_export_has_masks_and_can_be_corrected_and_sent_again(client, app, tmp_path):
    client.profiles.add("a")
    sheet, done = tmp_path / "doors.csv", tmp_path / "done.csv"
    sheet.write_text(f"No,door,Code\n1,front,{PIN}\n2,stuck,{PIN}2\n")
    options = {"profile": "a", "batch": "b", "app": app}
    client.enqueue_file("unlock", sheet, map={"Code": "pin"}, key_column="No", **options)
    await drain(app)
    client.batches.export("b", done)
    client.jobs.export(tmp_path / "jobs.csv")
    assert "hunter2" not in stored(client) + done.read_text() + (tmp_path / "jobs.csv").read_text()

    done.write_text(done.read_text().replace("stuck", "back"))
    rows = client.enqueue_file("unlock", done, **options)
    assert [(row.new, row.replaced) for row in rows] == [(False, False), (False, True)]
    await drain(app)
    assert app.seen[2:] == [("back", f"{PIN}2")]
    with pytest.raises(InvalidInput, match="Give the value itself"):
        client.enqueue("unlock", {"door": "side", "pin": MASK}, profile="a")


@pytest.mark.parametrize("declared", ["by the sender", "later"])
async def test_only_the_secrets_own_column_is_masked(client, app, tmp_path, declared):
    client.profiles.add("a")
    sheet, done = tmp_path / "doors.csv", tmp_path / "done.csv"
    sheet.write_text("Note,Door, The Code\n1500,1500,1500\n")
    options = {"profile": "a", "batch": "b", "app": None if declared == "later" else app}
    client.enqueue_file("unlock", sheet, map={"the code": "pin"}, keep="Note", **options)
    client.batches.pause("b")
    await drain(app)
    client.batches.export("b", done)
    assert done.read_text().splitlines()[1].startswith('"1500","1500","***",')

    # As release 1.1 wrote it.
    done.write_text(done.read_text().replace('"1500","***"', "***,***"))
    client.enqueue_file("unlock", done, **options)
    client.batches.resume("b")
    await drain(app)
    assert app.seen == [("1500", "1500")]
    assert client.jobs.get(1).result == "1500"
