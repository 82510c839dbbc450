"""Real workers, with no browser, on a PostgreSQL that is pooled, crashed, replaced or cut off."""

import asyncio
import os
import subprocess
import sys
from collections import Counter

import psycopg
import pytest
from sqlalchemy import text

from leasewright import App, Client, Flow
from leasewright.lease.committer import Committer
from leasewright.lease.heartbeat import LeaseValidity
from leasewright.store import fence
from leasewright.store.db.database import Database, DatabaseUnavailable
from leasewright.store.db.transaction import Tx
from leasewright.store.runs import claims, runs
from leasewright.upkeep.audit import audit
from tests.store.harness import SETTLE, TTL
from tests.support.postgres import PgBouncer, Postgres, Standby, url_of_all
from tests.support.programs import require_program
from tests.support.stores import drain, running
from tests.support.tcp_relay import TcpRelay
from tests.support.waiting import until, until_async

on_postgresql = pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)


class Work:
    """An app whose one flow counts its submissions."""

    def __init__(self, client):
        self.client, self.app, self.ids = client, App(), []
        self.submitted = submitted = Counter()
        self.may_return = may_return = asyncio.Event()
        may_return.set()

        @self.app.task(name="flow", poll_every=0.01)
        class Submit(Flow):
            async def submit(self, job):
                submitted[job.id] += 1
                await may_return.wait()
                return job.workspace

            async def poll(self):
                return True

        client.profiles.add_many({"name": name, "tabs": 3, "tags": ["pool"]} for name in "abc")

    def send(self, count):
        self.ids += self.client.enqueue_many("flow", [{"tag": "pool"}] * count)

    async def check(self):
        jobs = await asyncio.to_thread(self.client.jobs.wait_all, self.ids, 120)
        assert {job.state for job in jobs} == {"succeeded"}
        assert self.submitted == Counter(self.ids)
        assert audit(self.client._connection.db).breaches == []


async def test_behind_pgbouncer_in_transaction_mode(postgres, postgres_url):
    with (
        PgBouncer(postgres, pool_size=2) as pool,
        Client(url := pool.url_for(postgres_url)) as client,
    ):
        work = Work(client)
        work.send(30)
        await asyncio.gather(drain(work.app, db=url), drain(work.app, db=url))
        await work.check()
        with psycopg.connect(url, prepare_threshold=None) as next_client:
            left_behind = next_client.execute(
                "SELECT current_setting('enable_seqscan'), current_setting('lock_timeout'), "
                "(SELECT count(*) FROM pg_prepared_statements), "
                "(SELECT count(*) FROM pg_listening_channels())"
            )
            assert left_behind.fetchone() == ("on", "0", 0, 0)


@on_postgresql
async def test_with_every_notification_lost(each_client, monkeypatch):
    monkeypatch.setattr(Tx, "notify", lambda *_: None)
    work = Work(each_client)
    async with running(work.app):
        for _ in range(2):
            work.send(3)
            await work.check()


async def test_through_a_restart_in_the_middle_of_a_submit(caplog):
    with Postgres() as server, Client(url := server.create_database()) as client:
        work = Work(client)
        work.may_return.clear()
        work.send(12)
        async with running(work.app, db=url, lease_ttl=120):
            await until_async(lambda: work.submitted)
            await asyncio.to_thread(server.stop)
            work.may_return.set()
            with pytest.raises(DatabaseUnavailable):
                client.jobs.list()
            await asyncio.to_thread(server.start)
            work.send(3)
            await work.check()
    assert [record.message for record in caplog.records if record.exc_info] == []


async def test_a_crash_of_a_server_that_commits_asynchronously_loses_no_intent():
    with (
        Postgres(synchronous_commit="off", wal_writer_delay="10s") as server,
        Client(url := server.create_database()) as client,
    ):
        work = Work(client)
        work.may_return.clear()
        work.send(1)
        server.execute("CHECKPOINT")
        async with running(work.app, db=url, lease_ttl=120):
            await until_async(lambda: work.submitted)
            await asyncio.to_thread(server.crash)
            await asyncio.to_thread(server.start)
            survived = [event.kind for event in client.jobs.events(work.ids[0])]
            work.may_return.set()
            assert "intent" in survived
            await work.check()


@pytest.mark.parametrize("configured", ["off", "local", "remote_write", "on", "remote_apply"])
def test_synchronous_commit_is_raised_and_never_lowered(postgres, configured):
    db = Database(f"{postgres.url}?options=-csynchronous_commit%3D{configured}")
    show = text("SHOW synchronous_commit")
    used = db.write(lambda tx: tx.scalar(show))
    with db.engine.connect() as same_session:
        assert same_session.scalar(show) == configured
    db.close()
    assert used == ("remote_apply" if configured == "remote_apply" else "on")


def test_one_dead_connection_empties_the_pool(postgres, postgres_url):
    db, pid = Database(postgres_url), text("SELECT pg_backend_pid()")

    def nested(tx, depth):
        return [tx.scalar(pid), *(db.read(nested, depth - 1) if depth else ())]

    # More than a transaction has tries.
    dead = db.read(nested, 3)
    for each in dead:
        assert postgres.execute(f"SELECT pg_terminate_backend({each}, 60000)") == [(True,)]
    assert db.read(lambda tx: tx.scalar(pid)) not in dead
    db.close()


@pytest.mark.parametrize("old_primary", ["crashes", "turns read-only"])
async def test_through_a_failover_in_the_middle_of_a_submit(old_primary):
    with Postgres() as primary, Standby(primary) as standby:
        url = url_of_all(primary.create_database(), standby, primary)
        with Client(url) as client:
            work = Work(client)
            work.may_return.clear()
            work.send(6)
            async with running(work.app, db=url, lease_ttl=120):
                await until_async(lambda: work.submitted)
                if old_primary == "crashes":
                    await asyncio.to_thread(primary.crash)
                else:
                    await asyncio.to_thread(primary.configure, default_transaction_read_only="on")
                work.may_return.set()
                with pytest.raises(DatabaseUnavailable):
                    work.send(1)
                await asyncio.to_thread(standby.promote)
                work.send(3)
                await work.check()
            assert not {"in_doubt", "lease_lost"} & {event.kind for event in client.events()}


@on_postgresql
def test_a_repeated_commit_writes_so_that_it_waits_for_the_standby(store):
    holder = store.worker().id
    assert store.db.write(fence.advance, holder, 1)

    def repeat(tx):
        assert not fence.advance(tx, holder, 1)
        return tx.scalar(text("SELECT pg_current_xact_id_if_assigned()"))

    assert store.db.write(repeat) is not None


@on_postgresql
@pytest.mark.parametrize("numbered", [True, False], ids=["as it is", "without commit numbers"])
async def test_a_commit_whose_answer_is_lost_applies_once(store, db_url, monkeypatch, numbered):
    if not numbered:
        monkeypatch.setattr(fence, "advance", lambda *_: True)
    first, second, held = store.enqueue("flow"), store.enqueue("flow"), store.lease()
    validity = LeaseValidity(held.lease, float("inf"))
    with TcpRelay(db_url) as relay:
        db = Database(f"{relay.url}?sslmode=disable")
        committer = Committer(db, held.holder_id.id)

        async def unanswered(*write):
            await asyncio.to_thread(db.read, lambda _: None)
            dropped = relay.drop_after(b"COMMIT\0")
            answer = await committer.submit(validity, held.prepared(*write))
            assert dropped.is_set()
            return answer

        try:
            offer = await unanswered(claims.claim, held.want(1))
            refusal = await unanswered(runs.store_intent, first, 0, SETTLE)
        finally:
            validity.forget()
            committer.close()
            db.close()
    outcome = [job.id for job in offer.jobs], refusal, store.state(second)
    if numbered:
        assert outcome == ([first], None, "queued")
        assert store.kinds(first) == ["enqueued", "claimed", "intent"]
    else:
        assert outcome == ([second], "it may have been submitted already", "running")


@on_postgresql
def test_a_holder_frozen_in_a_transaction_does_not_block_a_takeover(store, db_url):
    job, held, heir = store.enqueue("flow"), store.lease(), store.worker()
    held.claim()

    def freeze(tx):
        fence.commit(tx, held.holder_id.id, [held.prepared(runs.store_intent, job, 0, SETTLE)])
        store.clock.advance(TTL)
        until(lambda: store.lease(by=heir))

    impatient = Database(db_url, idle_limit=1)
    with pytest.raises(DatabaseUnavailable):
        impatient.write(freeze)
    impatient.close()
    assert store.state(job) == "queued"
    assert store.accounts.get("studio").token == 2


WRONG_CLOCK = """
import asyncio, time
from leasewright import App, Worker
app = App()

@app.task
async def plain(job):
    if job.attempt == 1:
        raise ValueError("Once, to be retried on time.")
    return time.time()

asyncio.run(Worker(app).run(drain=True))
"""


@on_postgresql
@pytest.mark.skipif(sys.platform != "linux", reason="faketime is installed on Linux only")
@pytest.mark.parametrize("hours", [5, -5])
def test_a_worker_whose_clock_is_hours_wrong(store, hours):
    store.profiles.add("taken")
    rival = store.lease("taken")
    store.enqueue("unknown", profile="taken")
    job, later = store.enqueue(), store.enqueue(run_at=store.from_now(3600))
    started = store.from_now(0)
    command = [require_program("faketime"), "-m", "-f", f"{hours:+}h", sys.executable]
    environment = os.environ | {"FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    subprocess.run([*command, "-c", WRONG_CLOCK], env=environment, check=True, timeout=150)

    done = store.jobs.get(job)
    assert (done.state, done.attempts) == ("succeeded", 2)
    assert round((done.result - done.finished_at.timestamp()) / 3600) == hours
    assert store.state(later) == "queued"
    assert rival.renew()
    times = [event.at for event in store.client.events() if event.account == "studio"][1:]
    assert started <= min(times) <= max(times) <= store.from_now(1)
