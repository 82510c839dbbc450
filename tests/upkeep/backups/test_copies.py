"""A store that was put back without `restore` is noticed."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from leasewright import App, Client, Conflict
from tests.support.programs import require_program
from tests.support.stores import drain

CRASH = """
import os, leasewright
client = leasewright.Client()
for _ in range(40):
    client.enqueue("order", {"text": "x" * 2000}, profile="studio")
os._exit(0)
"""


@pytest.fixture
def home(cli, folder):
    assert cli("profile add studio").code == 0
    return folder / "home"


def verdict(cli):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEASEWRIGHT_BROWSER", "absent")
        checks = json.loads(cli("doctor --json").out)
    (check,) = [each for each in checks if each["name"] == "store"]
    return check["status"], check["detail"]


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def enqueue(cli, times=1):
    for _ in range(times):
        assert cli("enqueue order --profile studio").code == 0


def test_no_worker_runs_on_a_copy_of_the_home(cli, home, folder):
    enqueue(cli)
    shutil.copytree(home, folder / "copy")
    shutil.rmtree(home)
    (folder / "copy").rename(home)

    outcome = cli("worker tasks.py --drain")
    assert outcome.code == 2
    assert "is a copy" in outcome.err
    assert verdict(cli)[0] == "problem"
    assert not (folder / "submitting").exists()

    assert cli("restore --nothing-lost").code == 0
    assert verdict(cli)[0] == "ok"
    assert cli("worker tasks.py --drain").code == 0
    assert (folder / "submitting").exists()


@pytest.mark.parametrize(("move", "jobs"), [(shutil.move, 1), (shutil.copytree, 0)])
def test_a_renamed_home_and_a_copy_with_nothing_to_repeat_go_on(
    cli, home, folder, monkeypatch, move, jobs
):
    enqueue(cli, jobs)
    move(home, folder / "moved")
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(folder / "moved"))
    enqueue(cli)
    assert verdict(cli)[0] == "ok"


def test_an_older_database_in_the_same_file_is_noticed(cli, home, folder):
    enqueue(cli)
    copy_database(home / "leasewright.db", folder / "old.db")
    enqueue(cli)
    shutil.copyfile(folder / "old.db", home / "leasewright.db")

    status, detail = verdict(cli)
    assert status == "problem"
    assert "gone back in time" in detail
    # New events must not make it pass.
    enqueue(cli, 3)
    assert cli("worker tasks.py --drain").code == 2
    assert cli("restore --in-place --json").json["undecided"] == 4
    assert verdict(cli)[0] == "ok"


def test_pruning_is_not_going_back(store):
    store.jobs.cancel(store.enqueue())
    with Client() as other:
        other.jobs.list()
    store.clock.advance(100 * 86_400)
    store.client.prune("1d")
    assert store.client.events() == []
    with Client() as other:
        other.jobs.list()
    assert store.lease()


async def test_a_database_from_pg_dump_is_noticed(postgres, postgres_url, monkeypatch):
    with Client(postgres_url) as client:
        client.profiles.add("studio")
        client.enqueue("order", profile="studio")
    copy = postgres.create_database()
    dump_and_restore(postgres, postgres_url, copy)
    monkeypatch.setenv("LEASEWRIGHT_DB", copy)
    app = App()

    @app.task
    async def order():
        return "ran"

    with pytest.raises(Conflict, match=r"is a copy.*--in-place"):
        await drain(app)
    with Client() as client:
        client.mark_restored(settle=0)
        await drain(app)
        assert [job.result for job in client.jobs.list()] == ["ran"]


def dump_and_restore(postgres, source, target):
    programs = Path(require_program("postgres")).resolve().parent
    dump = subprocess.check_output([programs / "pg_dump", "--format=custom", source])
    subprocess.run([programs / "pg_restore", "--dbname", target], input=dump, check=True)


@pytest.mark.parametrize("jobs_between", [0, 2])
def test_doctor_sees_a_leftover_log_and_leaves_both_files_alone(cli, home, folder, jobs_between):
    database = home / "leasewright.db"
    copy_database(database, folder / "old.db")
    enqueue(cli, jobs_between)
    subprocess.run([sys.executable, "-c", CRASH], check=True)
    shutil.copy2(folder / "old.db", database)

    for _ in range(2):
        status, detail = verdict(cli)
        assert status == "problem"
        assert "leasewright.db-wal" in detail
    assert database.read_bytes() == (folder / "old.db").read_bytes()


def test_doctor_sees_the_damage_once_the_log_is_mixed_in(cli, home, folder):
    database = home / "leasewright.db"
    copy_database(database, folder / "old.db")
    with Client() as client:
        client.enqueue_many("order", [{"args": {"text": "x" * 2000}, "profile": "studio"}] * 100)
    subprocess.run([sys.executable, "-c", CRASH], check=True)
    shutil.copyfile(folder / "old.db", database)
    cli("job list")

    status, detail = verdict(cli)
    assert status == "problem"
    assert "is damaged" in detail
    assert cli("backup", folder / "backup").code == 3


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_crash_alone_is_no_problem(cli, home, checkpoint):
    last = "client._connection.db.engine.raw_connection().execute('PRAGMA wal_checkpoint')\n"
    script = CRASH.replace("os._exit", last * checkpoint + "os._exit")
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (home / "leasewright.db-wal").stat().st_size
    assert verdict(cli)[0] == "ok"
