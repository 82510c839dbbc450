"""Which errors are tried again, and for how long."""

import asyncio
import logging
import sqlite3
import threading
import time

import pytest
from sqlalchemy import text

from leasewright.errors import LeaseLost, StorageError
from leasewright.lease import committer as committing
from leasewright.lease.heartbeat import LeaseValidity
from leasewright.store import fence
from leasewright.store.db.faults import DatabaseOverloaded, DatabaseUnavailable
from leasewright.store.runs import runs
from tests.support.waiting import until_async

on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


def raise_state(tx, state):
    tx.run(text(f"DO $$ BEGIN RAISE 'for a test' USING ERRCODE = '{state}'; END $$"))


def kind_of_error(db, work, *args):
    with pytest.raises(StorageError) as caught:
        db.write(work, *args)
    return type(caught.value)


@on_postgresql
def test_postgresql_errors_are_told_apart_by_their_state(store):
    expected = {
        DatabaseUnavailable: ["08006", "25006", "40001", "53100", "55P03", "57P03", "58030"],
        DatabaseOverloaded: ["53200", "57014"],
        StorageError: ["22P05", "23505", "42501", "54000", "54001", "55000", "XX001"],
    }
    for kind, states in expected.items():
        for state in states:
            assert kind_of_error(store.db, raise_state, state) is kind, state


@on_sqlite
def test_sqlite_errors_are_told_apart_by_their_code(store):
    def run(tx, *statements):
        for statement in statements:
            tx.run(text(statement))

    def too_big(tx):
        tx.connection.connection.driver_connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1_000)
        run(tx, "SELECT zeroblob(2000)")

    def read_only(tx):
        run(tx, "PRAGMA query_only = ON", "CREATE TABLE new (a)")

    full = "PRAGMA max_page_count = 1", "CREATE TABLE big AS SELECT zeroblob(10000000)"
    assert kind_of_error(store.db, run, *full) is DatabaseUnavailable
    assert kind_of_error(store.db, run, "SELECT * FROM absent") is StorageError
    assert kind_of_error(store.db, run, "SELECT json('[')") is StorageError
    assert kind_of_error(store.db, too_big) is StorageError
    assert kind_of_error(store.db, read_only) is DatabaseUnavailable
    store.enqueue()


class Writes:
    """A committer, and a lease that is renewed whatever becomes of its writes."""

    def __init__(self, store):
        self.held = store.lease()
        self.committer = committing.Committer(store.db, self.held.holder_id.id)
        self.validity = LeaseValidity(self.held.lease, float("inf"))
        self.state, self.tries = None, 0

    def note(self, kind):
        return self.committer.submit(self.validity, self.held.prepared(runs.note, None, kind, {}))

    def failing(self, state, past_a_renewal=False):
        """A write that fails with this SQLSTATE until `state` is cleared."""
        self.state = state
        if past_a_renewal:
            self.validity = LeaseValidity(self.held.lease, float("inf"))
            self.committer.before_commit = self._run_out

        def write(fenced):
            self.tries += 1
            self.validity.deadline = float("inf")
            if self.state:
                raise_state(fenced.tx, self.state)
            return "stored"

        return self.committer.submit(self.validity, self.held.prepared(write))

    def _run_out(self):
        self.validity.deadline = time.monotonic()


@pytest.fixture
async def writes(store):
    made = Writes(store)
    yield made
    made.validity.forget()
    made.committer.close()


def count_events(store, kind):
    return sum(event.kind == kind for event in store.client.events())


@on_postgresql
async def test_a_permanent_error_fails_its_own_write_alone(store, writes):
    answers = writes.note("other"), writes.failing("54000"), writes.note("other")
    _, error, _ = await asyncio.gather(*answers, return_exceptions=True)
    assert type(error) is StorageError
    assert (writes.tries, count_events(store, "other"), writes.validity.holds) == (2, 2, True)


def cancel_other_tasks():
    """As `asyncio.run` does when it ends."""
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


async def test_writes_go_on_after_every_task_was_cancelled(store, writes):
    await writes.note("other")
    waiting = writes.note("other")
    cancel_other_tasks()
    await waiting
    cancel_other_tasks()
    await until_async(lambda: len(asyncio.all_tasks()) == 1)
    await writes.note("other")
    assert (count_events(store, "other"), writes.validity.holds) == (3, True)


async def test_a_commit_that_is_cancelled_halfway_ends_its_lease(store, writes):
    began, go_on = threading.Event(), threading.Event()
    slow = writes.held.prepared(lambda _: began.set() or go_on.wait(60))
    answer = writes.committer.submit(writes.validity, slow)
    await until_async(began.is_set)
    later = writes.note("other")
    cancel_other_tasks()
    go_on.set()
    errors = await asyncio.gather(answer, later, return_exceptions=True)
    assert [type(error) for error in errors] == [LeaseLost, LeaseLost]
    assert (count_events(store, "other"), writes.validity.holds) == (0, False)


@on_postgresql
async def test_a_full_disk_is_waited_out_and_logged(writes, caplog, monkeypatch):
    monkeypatch.setattr(committing, "_FIRST_WARNING", 0)
    caplog.set_level(logging.INFO, "leasewright.lease")
    answer = writes.failing("53100", past_a_renewal=True)
    await until_async(lambda: writes.tries >= 3)
    writes.state = None
    assert await answer == "stored"
    warning, relief = caplog.messages
    assert "A commit has been failing" in warning and "for a test" in warning
    assert "went through" in relief


@on_postgresql
async def test_a_time_limit_is_tried_again_until_other_writes_are_seen_to_pass(writes):
    answer = writes.failing("57014")
    await until_async(lambda: writes.tries >= 3)
    writes.state = None
    assert await answer == "stored"

    with pytest.raises(StorageError, match="takes other writes") as caught:
        await writes.failing("57014", past_a_renewal=True)
    assert type(caught.value) is StorageError
    assert writes.validity.holds


@on_postgresql
@pytest.mark.parametrize("force", [False, True])
async def test_a_process_that_is_stopping_gives_a_failing_commit_up(writes, force):
    answer = writes.failing("53100", past_a_renewal=not force)
    await until_async(lambda: writes.tries >= 2)
    writes.committer.hurry(force=force)
    with pytest.raises(LeaseLost, match="for a test"):
        await answer


@on_postgresql
async def test_no_write_follows_one_that_was_given_up(store, writes):
    answer = writes.failing("53100")
    await until_async(lambda: writes.tries >= 2)
    later = writes.note("later")
    writes.committer.hurry(force=True)
    errors = await asyncio.gather(answer, later, return_exceptions=True)
    assert [type(error) for error in errors] == [LeaseLost, LeaseLost]
    assert count_events(store, "later") == 0


@on_postgresql
async def test_a_process_that_is_stopping_still_waits_out_a_short_outage(writes):
    writes.committer.hurry()
    answer = writes.failing("57P03")
    await until_async(lambda: writes.tries >= 3)
    writes.state = None
    assert await answer == "stored"


async def test_a_permanent_error_after_a_lost_answer_repeats_no_write(store, writes, monkeypatch):
    write, advance = store.db.write, fence.advance

    def unanswered(work):
        write(work)
        monkeypatch.setattr(store.db, "write", write)
        monkeypatch.setattr(fence, "advance", refused)
        raise DatabaseUnavailable("No answer came.")

    def refused(tx, *_):
        monkeypatch.setattr(fence, "advance", advance)
        tx.run(text("SELECT * FROM absent"))

    monkeypatch.setattr(store.db, "write", unanswered)
    await asyncio.gather(writes.note("other"), writes.note("other"))
    assert count_events(store, "other") == 2
