"""What those do who find SQLite's one write lock taken."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from leasewright import StorageError
from leasewright.store.db import database, meta
from leasewright.store.db.database import Database
from leasewright.store.leases import leases, renewal_notes
from tests.store.harness import TTL
from tests.support.waiting import until

pytestmark = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def leave_note(held):
    return held.db.read(renewal_notes.leave, held.holder_id.id, TTL, [held.lease])


@pytest.mark.parametrize("first", ["rival", "upkeep", "holder"])
def test_a_note_keeps_a_lease_whoever_writes_first_and_only_until_its_time(store, first):
    held, rival = store.lease(), store.worker()
    store.clock.advance(TTL - 60)
    assert leave_note(held) == {("studio", 1)}
    store.clock.advance(120)
    if first == "rival":
        assert store.lease(by=rival) is None
    elif first == "upkeep":
        store.after(0)
    else:
        assert held.renew()
    assert store.accounts.get("studio").holder == "worker"

    store.clock.advance(TTL + 1)
    assert store.lease(by=rival).lease.token == 2
    assert list(store.db.path.parent.glob("*-renewals/*")) == []
    assert leave_note(held) == set()


def test_a_lease_that_had_to_wait_for_the_lock_is_counted_from_then(store):
    holder_id, request = store.worker(), leases.Request("studio", lambda *_: True)
    with ThreadPoolExecutor(1) as thread, closing(sqlite3.connect(store.db.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        asking = thread.submit(store.db.write, leases.acquire, holder_id, [request])
        until(store.db._writing.locked)
        freed_at = time.monotonic()
        other.rollback()
        assert asking.result()[0].asked_at >= freed_at


def test_a_write_waits_for_as_long_as_the_other_writer_goes_on_writing(store, db_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(database, "LOCK_WAIT", 0.01)
        db = Database(db_url)
    answers, waits_on = [], Database._waits_on

    def note(*args):
        answers.append(answer := waits_on(*args))
        return answer

    monkeypatch.setattr(Database, "_waits_on", note)
    with ThreadPoolExecutor(1) as thread, closing(sqlite3.connect(db.path)) as other, closing(db):
        other.execute("BEGIN IMMEDIATE")
        writing = thread.submit(db.write, meta.settle, "name", "value")
        until(lambda: answers.count(True) > 5 or writing.done())
        other.rollback()
        assert writing.result() == "value"

        other.execute("BEGIN IMMEDIATE")
        for file in (db.path, f"{db.path}-wal"):
            os.utime(file, (0, 0))
        with pytest.raises(StorageError, match="locked"):
            db.write(meta.settle, "name", "value")
