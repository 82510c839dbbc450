"""Masking changes what is shown, and never what a job is given."""

import logging
import sqlite3

import pytest
from pydantic import BaseModel, SecretStr, field_validator

from leasewright import Client, Fail, File, Flow, InvalidInput, file_of, result_of
from leasewright.web.dashboard import task_form
from tests.support.records import in_full
from tests.support.stores import drain
from tests.web.serving import serving

PASSWORD = "Qx7&horse Zk9w"
ORDINARY = ["1234.50", "1234,50", "9.1234", "$1234", "1234-01-31", "31/12/1234", "INV-1234", 1234.5]


@pytest.fixture
def given(app):
    """What the task `pay` was given, at each of its phases."""
    seen = []

    @app.task
    async def quote(job, value: object = None, secret: str | None = None):
        return {"value": f"/as?{job.profile.secret(secret)}" if secret else value, "n": 7}

    @app.task(name="pay", poll_every=0.01)
    class Pay(Flow):
        value: object
        note: str = ""

        async def configure(self):
            if self.note == "fail":
                raise Fail(f"not with {self.value}")

        async def submit(self, job):
            seen.append(self.value)
            return f"order {self.value}"

        async def poll(self, job, receipt):
            job.log.info("asked for %s", str(self.value).removeprefix("/as?"))
            logging.getLogger("theirs").warning("with %s", self.value)
            return receipt == f"order {self.value}"

        async def collect(self):
            return self.value

    return seen


def add_profiles(client):
    client.profiles.add_many([{"name": "shop"}, {"name": "bank"}])
    client.profiles.set_secret("shop", "pin", "1234")
    client.profiles.set_secret("shop", "password", PASSWORD)


def shown(client, tmp_path, caplog):
    client.batches.export("may", tmp_path / "export.csv")
    files = [tmp_path / "export.csv", *(tmp_path / "home").glob("leasewright.db*")]
    stored = [file.read_bytes().decode(errors="replace") for file in files]
    return "\n".join([caplog.text, in_full(client.jobs.list()), in_full(client.events()), *stored])


async def test_a_number_that_has_the_secrets_digits_stays_whole(app, given, each_client):
    client = each_client
    add_profiles(client)

    @app.task
    async def lead(job):
        await job.save("1234.pdf", "")
        job.enqueue("pay", {"value": ORDINARY}, key="order:1234")

    price = client.enqueue("quote", {"value": ORDINARY}, profile="shop")
    paid = client.enqueue("pay", {"value": result_of(price, "value", 0)}, profile="shop")
    parent = client.enqueue("lead", profile="shop", after=paid)
    await drain(app)

    followup, parent, paid, price = client.jobs.list()
    assert given == ["1234.50", ORDINARY]
    assert (price.result["value"], price.warnings) == (ORDINARY, [])
    assert (paid.args, paid.receipt) == ({"value": "1234.50"}, "order 1234.50")
    assert (followup.args, followup.key) == ({"value": ORDINARY}, "order:1234")
    assert parent.artifacts[0].name == "1234.pdf"


async def test_a_secret_reaches_the_next_job_whole_and_shows_nowhere(
    app, given, each_client, tmp_path, caplog
):
    client = each_client
    caplog.set_level(logging.INFO)
    add_profiles(client)

    @app.task
    async def lead(job, value: object):
        job.enqueue("pay", {"value": value})

    link = client.enqueue("quote", {"secret": "password"}, profile="shop", batch="may")
    same = client.enqueue("quote", {"value": 1234}, profile="shop", batch="may")
    # The next jobs run on a profile that has no secret.
    for task, args in [
        ("pay", {"value": result_of(same, "value")}),
        ("pay", {"value": result_of(link, "value")}),
        ("pay", {"value": result_of(link, "n")}),
        ("pay", {"value": result_of(link, "value", "host")}),
        ("pay", {"value": result_of(link, "value"), "note": "fail"}),
        ("lead", {"value": result_of(link, "value")}),
    ]:
        client.enqueue(task, args, profile="bank", batch="may")
    await drain(app)

    assert sorted(given, key=str) == [f"/as?{PASSWORD}", f"/as?{PASSWORD}", 1234, 7]
    followup, _, failed, misread, plain, paid, *_ = client.jobs.list()
    assert (paid.state, paid.args, paid.result) == ("succeeded", {"value": "***"}, "/as?***")
    assert (plain.args, followup.args) == ({"value": 7}, {"value": "***"})
    assert failed.error.message == "not with /as?***"
    assert "is '/as?***', which has no 'host'" in misread.detail
    assert "asked for ***" in caplog.text
    assert "Zk9w" not in shown(client, tmp_path, caplog)


async def test_an_edit_a_copy_and_a_backup_keep_it_whole_and_hidden(
    app, given, client, tmp_path, caplog
):
    add_profiles(client)
    link = client.enqueue("quote", {"secret": "password"}, profile="shop", batch="may")
    args = {"value": result_of(link, "value"), "note": "fail"}
    failed = client.enqueue("pay", args, profile="bank", batch="may")
    await drain(app)

    client.jobs.edit(failed.id, {"note": "mended"}, app=app)
    client.jobs.retry(failed.id)
    schema = {"properties": {"value": {"type": "string"}}, "required": ["value"]}
    (field,) = task_form.fields(schema, client.jobs.get(failed.id))
    assert (field.value, field.kept, field.required) == ("", "its value", False)
    with serving(client) as api:
        copy = {"task": "pay", "profile": "bank", "args": {"note": "again"}, "copy_of": failed.id}
        assert api.post("/jobs", json=copy).json()["args"] == {"note": "again", "value": "***"}
    await drain(app)
    assert "Zk9w" not in shown(client, tmp_path, caplog)

    client.backup(tmp_path / "backup")
    store = {"home": tmp_path / "other", "key": (tmp_path / "home" / "key").read_text().strip()}
    with Client(**store) as other:
        other.restore(tmp_path / "backup", settle=0)
        other.enqueue("pay", {"value": result_of(link, "value")}, profile="bank")
        await drain(app, **store)
    assert given == [f"/as?{PASSWORD}"] * 3


async def test_pruning_takes_the_whole_result_too(app, given, client, tmp_path):
    add_profiles(client)
    client.enqueue("quote", {"secret": "password"}, profile="shop", key="kept")
    await drain(app)
    with sqlite3.connect(tmp_path / "home" / "leasewright.db") as db:
        sealed = "SELECT result_sealed IS NOT NULL FROM leasewright_jobs"
        assert db.execute(sealed).fetchall() == [(1,)]
        client.prune(older_than=0)
        assert db.execute(sealed).fetchall() == [(0,)]


async def test_task_check_judges_the_whole_value_and_does_not_repeat_it(app, given, client):
    @app.task(name="strict")
    class Strict(Flow):
        link: str

        @field_validator("link")
        @classmethod
        def refuse(cls, link):
            raise ValueError(f"{link} has {len(link)} letters")

        async def submit(self): ...

    add_profiles(client)
    link = client.enqueue("quote", {"secret": "password"}, profile="shop")
    await drain(app)
    client.enqueue("strict", {"link": result_of(link, "value")}, profile="bank")

    (problem,) = client.check_tasks(app).problems
    assert "/as?*** has 18 letters" in problem.message


class Login(BaseModel):
    user: str
    pin: SecretStr


async def test_a_short_secret_argument_is_masked_in_what_its_job_leaves(app, client, caplog):
    @app.task
    async def sign(job, login: Login):
        pin = login.pin.get_secret_value()
        job.log.warning("typed %s", pin)
        return [login.user, f"pin {pin}", "1500.00"]

    client.profiles.add("bank")
    job = client.enqueue(sign, {"login": {"user": "ann", "pin": "1500"}}, profile="bank")
    await drain(app)

    assert client.jobs.get(job.id).result == ["ann", "pin ***", "1500.00"]
    assert "typed ***" in caplog.text


async def test_files_that_are_named_after_secrets_stay_apart_and_are_found(app, client):
    @app.task
    async def keep(job):
        for name in ("password", "other"):
            await job.save(f"{job.profile.secret(name)}.txt", name)
        with pytest.raises(InvalidInput, match="key is stored in clear"):
            job.enqueue("read", key=PASSWORD)
        with pytest.raises(InvalidInput, match="an argument of its own"):
            job.enqueue("other", {"values": [PASSWORD, result_of(job)]})

    @app.task
    async def read(file: File):
        return file.read_text()

    add_profiles(client)
    client.profiles.set_secret("shop", "other", "ann@example.org")
    kept = client.enqueue(keep, profile="shop")
    job = client.enqueue(read, {"file": file_of(kept, "ann@example.org.txt")}, profile="bank")
    await drain(app)

    assert client.jobs.get(job.id).result == "other"
    assert [each.name[:7] for each in client.jobs.get(kept.id).artifacts] == ["hidden-"] * 2
