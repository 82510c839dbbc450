"""Hearing that SQLite changed."""

import sqlite3
from contextlib import closing

import pytest

from leasewright.store.db.notifications import Listener

pytestmark = pytest.mark.quick


def test_a_process_that_writes_often_listens_less_often_until_it_stops(client, monkeypatch):
    monkeypatch.setattr(Listener, "_run", lambda _: None)
    db, pauses, heard, writes = client._connection.db, [], [], [0, 5, 0]
    listener = Listener(db, heard.append)

    def wait(pause):
        pauses.append(pause)
        if not writes:
            return True
        for number in range(writes.pop(0)):
            client.profiles.add(f"p{number}")
        return False

    client.profiles.list()
    monkeypatch.setattr(listener._stopped, "wait", wait)
    with closing(sqlite3.connect(db.path)) as connection:
        listener._watch_sqlite(connection)
    assert pauses == [0.05, 0.05, 0.25, 0.05]
    assert heard == ["", ""]
