"""Release 1.1 stored plain hashes of secrets. They go, and its rows are still recognised."""

import os
import re
import subprocess
import sys

import pytest
from pydantic import SecretStr

from leasewright import Client
from leasewright.store.db import keyed_digests, schema
from tests.support.releases import source_or_skip

SHEET = "door,pin\nfront,1500\nback,1501\nside,1502\n"
SENDER = """
from pydantic import SecretStr
from leasewright import Client

client = Client()
client.profiles.add("a")
client.enqueue("unlock", {"pin": SecretStr("1234")}, profile="a", key="first")
client.enqueue_file("unlock", "doors.csv", profile="a", skip_sent=True)
client.enqueue_file("unlock", "doors.csv", profile="a", batch="march")
client.enqueue_file("lock", "doors.csv", profile="a")
for id in (1, 5, 8):
    client.jobs.edit(id, {"door": "edited"})
client.jobs.cancel(2)
client.prune(0)
client.backup("backup")
"""


def digests(client):
    def read(tx):
        jobs, rows = schema.jobs.c, schema.batch_rows.c
        wanted = jobs["key", "fingerprint"], rows["fingerprint", "content", "cells_digest"]
        return repr([tx.all(each[0].table.select().with_only_columns(*each)) for each in wanted])

    return set(re.findall(r"[0-9a-f]{16,}", client._connection.db.read(read)))


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    return source_or_skip(tmp_path_factory.mktemp("released"), "dc19290")


def test_its_store_and_its_backup(released_source, db_url, tmp_path, monkeypatch):
    monkeypatch.setattr(keyed_digests, "_AT_A_TIME", 2)
    monkeypatch.setenv("LEASEWRIGHT_DB", db_url)
    monkeypatch.setenv("LEASEWRIGHT_KEY", "the key of the store " * 2)
    (sheet := tmp_path / "doors.csv").write_text(SHEET)
    old = {"env": os.environ | {"PYTHONPATH": str(released_source)}, "cwd": tmp_path}
    subprocess.run([sys.executable, "-c", SENDER], check=True, **old)

    def sent_again(client, task, **options):
        rows = client.enqueue_file(task, sheet, profile="a", **options)
        assert not any(row.new or row.replaced for row in rows)
        return [row.id for row in rows]

    elsewhere = f"sqlite:///{tmp_path / 'new.db'}"
    with Client() as upgraded, Client(elsewhere, home=tmp_path / "new") as restored:
        restored.restore(tmp_path / "backup")
        for client in (upgraded, restored):
            assert {len(each) for each in digests(client)} == {31}
            pin = {"pin": SecretStr("1234")}
            assert client.enqueue("unlock", pin, profile="a", key="first").id == 1
            assert sent_again(client, "unlock", skip_sent=True) == [2, 3, 4]
            assert sent_again(client, "unlock", batch="march") == [5, 6, 7]
            assert sent_again(client, "lock", skip_sent=True) == [8, 9, 10]


def test_nothing_that_is_stored_of_a_row_can_be_worked_out_without_the_key(tmp_path):
    (sheet := tmp_path / "doors.csv").write_text(SHEET)
    found = []
    for home in ("one", "two"):
        with Client(home=tmp_path / home) as client:
            client.profiles.add("a")
            client.enqueue_file("unlock", sheet, profile="a", skip_sent=True)
            client.enqueue_file("unlock", sheet, profile="a", batch="march")
            client.jobs.edit(4, {"door": "edited"})
            found.append(digests(client))
    assert len(found[0]) >= 12
    assert found[0].isdisjoint(found[1])
