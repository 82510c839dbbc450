"""A batch that the real release 1.1 stored still knows its rows, its route and its arguments."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from leasewright import Client, Conflict
from tests.compatibility.stored_batches import CASES, send
from tests.support.releases import source_or_skip

ROOT = Path(__file__).parents[2]
# With the same options, with none, or as the release exported it.
AGAIN = {"sqlite": ["same", "bare", "export.csv", "export.xlsx"], "postgresql": ["bare"]}
KEY = "the key of the store " * 2


@contextlib.contextmanager
def stored(folder, url, ways):
    """Give a client of the upgraded store, the sender's folder, and each batch's jobs."""
    env = {name: value for name, value in os.environ.items() if "LEASEWRIGHT_" not in name}
    env |= {"LEASEWRIGHT_DB": url, "LEASEWRIGHT_KEY": KEY, "LEASEWRIGHT_HOME": str(folder / "home")}
    env["PYTHONPATH"] = os.pathsep.join([str(source_or_skip(folder, "dc19290")), str(ROOT)])
    command = [sys.executable, "-m", "tests.compatibility.stored_batches", *ways]
    ids = json.loads(subprocess.check_output(command, env=env, cwd=folder))
    with Client(url, home=folder / "home", blobs=folder / "home" / "blobs", key=KEY) as client:
        yield client, folder, ids


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with stored(folder, f"sqlite:///{folder / 'store.db'}", AGAIN["sqlite"]) as store:
        yield store


@pytest.fixture(scope="module")
def postgresql(tmp_path_factory, postgres):
    url = postgres.create_database()
    with stored(tmp_path_factory.mktemp("stored"), url, AGAIN["postgresql"]) as store:
        yield store
    postgres.drop_database(url)


def asked(job):
    """Where the job runs and what it is given, with each value as a sheet shows it."""
    route = {"tag": job.tag} if job.tag else {"profile": job.profile}
    given = route | {"region": job.region} | job.args | job.files
    return {name: str(value) for name, value in given.items() if value is not None}


@pytest.mark.parametrize(
    ("db", "name", "again"),
    [(db, name, again) for db, ways in AGAIN.items() for name in CASES for again in ways],
)
def test_sent_again_it_changes_nothing_and_a_new_row_is_like_the_rest(
    db, name, again, request, monkeypatch
):
    client, folder, ids = request.getfixturevalue(db)
    monkeypatch.chdir(folder)
    batch, case = f"{name}-{again}", CASES[name]
    options = case.options if again == "same" else {}

    def jobs():
        found = [] if case.then == "pruned" else client.jobs.get_many(ids[batch])
        return [(job.state, job.workspace, job.edited, asked(job)) for job in found]

    before = jobs()
    if again.startswith("export") and name == "pruned-lines":
        # Only digests of the lines are left, which cannot show that the cells ask for the same.
        with pytest.raises(Conflict, match="was pruned"):
            client.enqueue_file("print", batch, batch=batch)
    elif again.startswith("export"):
        rows = client.enqueue_file("print", batch, batch=batch)
        assert [(row.id, row.new, row.replaced) for row in rows] == [
            (id, False, False) for id in ids[batch]
        ]
    else:
        assert send(client, batch, case, case.rows[:-1], options) == ids[batch]
    assert jobs() == before

    if case.then == "pruned":
        # Release 1.1 kept the route and the --arg values in the jobs alone, which are gone.
        options = case.options
    if name == "typed":
        # Nor does anything tell a line's own arguments from those that --arg gave it.
        options = {"args": case.options["args"]} | options
    *old, new = send(client, batch, case, case.rows, options)
    assert old == ids[batch]
    assert jobs() == before
    wanted = {name: value.replace("NAME", batch) for name, value in case.last.items()}
    assert asked(client.jobs.get(new)) == wanted
    assert client.batches.get(batch).rows == len(old) + 1
