"""Drives the store as workers do, one transaction at a time, with no event loop or browser."""

import contextlib
import json
import secrets
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, text

from leasewright.model.profile_state import TaskFlags
from leasewright.model.values import moment, to_json
from leasewright.model.work import AttemptOutcome
from leasewright.store import fence
from leasewright.store.db import schema
from leasewright.store.leases import leases, workers
from leasewright.store.runs import claims, runs, transitions
from leasewright.store.views import queue_scan
from tests.support.clock import Clock
from tests.support.waiting import until

TTL = 3600
SETTLE = 100
TASKS = {
    "plain": TaskFlags(flow=False, paced=False, browser=False),
    "flow": TaskFlags(flow=True, paced=True, browser=False),
}


@pytest.fixture
def store(each_client, monkeypatch):
    """On each database, with one profile, `studio`."""
    each_client.profiles.add("studio")
    return Store(each_client, Clock(monkeypatch))


class Store:
    def __init__(self, client, clock):
        self.client, self.clock = client, clock
        self.jobs, self.profiles, self.accounts = client.jobs, client.profiles, client.accounts
        self.backend = client._connection.backend()
        self.db = self.backend.db

    def enqueue(self, task="plain", args=None, **options):
        if not options.keys() & {"profile", "account", "tag"}:
            options["profile"] = "studio"
        return self.client.enqueue(task, args, **options).id

    def worker(self, name="worker", ttl=TTL):
        holder_id = leases.HolderId(secrets.token_hex(8), name, ttl)
        facts = {"host": "here", "pid": 1, "browsers": 1, "concurrency": 1}
        self.db.write(workers.register, holder_id, facts)
        return holder_id

    def lease(self, profile="studio", by=None, queue=False):
        holder_id = by or self.worker()
        request = leases.Request(profile, lambda *_: True, queue)
        (grant,) = self.db.write(leases.acquire, holder_id, [request])
        return grant and Holding(self, holder_id, grant)

    def put_in_every_state(self, ids):
        """For seven queued flows. The last is left running."""
        held = self.lease()
        held.claim()
        held.succeed(ids[0])
        held.end(ids[1], no_retry=True, max_attempts=1)
        held.submit(ids[2])
        held.end(ids[2], delay=100)
        held.intent(ids[3])
        held.end(ids[3], needs_decision=True)
        held.end(ids[4], delay=100)
        held.end(ids[5])
        self.jobs.cancel(ids[5])

    def after(self, seconds):
        """Let time pass, and do the upkeep that any worker would."""
        self.clock.advance(seconds)
        self.db.write(queue_scan.maintain)

    def from_now(self, seconds):
        return moment(self.db.read(lambda tx: tx.now) + seconds)

    def state(self, id):
        job = self.jobs.get(id)
        return (job.state, job.reason) if job.reason else job.state

    def counts(self):
        return {(each.state, each.reason): each.count for each in self.jobs.counts()}

    def counts_of_listed(self):
        return Counter((job.state, job.reason) for job in self.jobs.list(limit=1_000))

    def kinds(self, id):
        return [event.kind for event in self.jobs.events(id)]

    def file(self, content, name="result.txt"):
        path = self.backend.settings.home / "upload"
        path.write_text(content)
        return self.backend.store_file(path, name)

    def rows(self, table):
        return self.db.read(lambda tx: tx.all(select(table).order_by(*table.primary_key)))

    def dump(self):
        """Every row of every table but the events."""
        tables = [table for table in schema.metadata.sorted_tables if table is not schema.events]
        return {table.name: self.rows(table) for table in tables}

    @contextlib.contextmanager
    def uncommitted(self, work, *args):
        """Another thread does the work, and commits it when the block ends."""
        done, commit = threading.Event(), threading.Event()

        def transaction(tx):
            try:
                work(tx, *args)
                if tx.postgresql:
                    tx.run(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            finally:
                done.set()
            commit.wait()

        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(self.db.write, transaction)
            done.wait()
            try:
                yield
            finally:
                commit.set()
            outcome.result()

    def until_blocked(self, count=1):
        """Wait until that many transactions wait for a lock of PostgreSQL's."""
        waiting = text(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE wait_event_type = 'Lock' AND datname = current_database()"
        )
        until(lambda: self.db.read(lambda tx: tx.scalar(waiting)) >= count)


class Holding:
    def __init__(self, store, holder_id, grant):
        self.db, self.holder_id, self.grant, self.lease = store.db, holder_id, grant, grant.lease
        self._clock, self._offset = store.clock, store.clock.offset

    def prepared(self, work, *args, job=None):
        at = self.lease.now() + self._clock.offset - self._offset
        return fence.Write(self.lease, at, work, args, job)

    def commit(self, *writes):
        return self.db.write(fence.commit, self.holder_id.id, writes)

    def write(self, work, *args, job=None):
        return self.commit(self.prepared(work, *args, job=job))[0]

    def want(self, jobs=100, tasks=TASKS, alone=False):
        return claims.ClaimRequest(jobs, tasks, self.grant.profile.revision, alone)

    def claim(self, jobs=100, tasks=TASKS, alone=False):
        return [job.id for job in self.write(claims.claim, self.want(jobs, tasks, alone)).jobs]

    def intent(self, job):
        return self.write(runs.store_intent, job, self.grant.profile.revision, SETTLE)

    def receipt(self, job, receipt="receipt"):
        return self.write(runs.store_receipt, job, to_json("", receipt), receipt, False)

    def submit(self, job):
        assert self.intent(job) is None
        self.receipt(job)

    def succeed(self, job, result=None):
        return self.write(transitions.succeed, transitions.Success(job, json.dumps(result)))

    def end(self, job, **ending):
        return self.write(transitions.end, job, AttemptOutcome(**{"why": "of a test"} | ending))

    def note(self, kind, job=None, **data):
        return self.write(runs.note, job, kind, data)

    def renew(self):
        return bool(self.db.write(leases.renew, self.holder_id, [self.lease]))

    def release(self):
        return self.write(leases.release, leases.Release("it is idle", lost=False))


def at_once(*calls):
    """Start the calls together, each in a thread. Gives each one's result or exception."""
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        except Exception as error:
            return error

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))
