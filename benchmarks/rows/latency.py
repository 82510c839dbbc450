"""From enqueue to start on an idle, warm worker, beside Procrastinate."""

import random
import time
from statistics import median, quantiles

import psycopg

from benchmarks.figures import Figure, Target
from benchmarks.queueing import CONCURRENCY, peer_worker, starts
from benchmarks.store import Store

SECONDS = 75
WARM_UP = 10
TARGET = Target("no worse", "ratio", at_most=1)


def measure(bench):
    jobs = WARM_UP + bench.size(200, 10)
    runs = bench.paired(ours=lambda: _ours(bench, jobs), theirs=lambda: _theirs(bench, jobs))
    for name, summary in [("median", median), ("99th percentile", _99th)]:
        ours, theirs = ([summary(run) for run in runs[side]] for side in ("ours", "theirs"))
        work = f"Enqueue to start, {name}"
        yield Figure(work, "ms", ours, "Procrastinate", theirs, TARGET, charted=True)


def _99th(delays):
    return quantiles(delays, n=100, method="inclusive")[98]


def _ours(bench, jobs):
    with Store(bench, postgres=True) as store:
        (profile,) = store.add_profiles(1)
        ledger, ids = store.folder / "ledger", []

        def send(number):
            ids.append(store.client.enqueue("no_op", {"number": number}, profile=profile).id)

        with store.worker("--concurrency", CONCURRENCY, ledger=ledger, jobs=jobs) as worker:
            delays = _delays(send, lambda: store.count("succeeded"), worker, ledger, jobs)
            store.succeeded(ids)
    return delays


def _theirs(bench, jobs):
    from benchmarks.peers import with_procrastinate as peer

    with (
        peer_worker(bench, peer, jobs, queued=0) as (url, worker, ledger),
        psycopg.connect(url, autocommit=True) as connection,
        peer.sender(url) as send,
    ):

        def done():
            return connection.execute(peer.COUNT_DONE).fetchone()[0]

        return _delays(send, done, worker, ledger, jobs)


def _delays(send, done, worker, ledger, jobs):
    """Each job finds the worker idle. Uneven gaps keep it out of step with the worker's timers."""
    gaps, sent = random.Random(1), []
    for number in range(jobs):
        sent.append(time.time())
        send(number)
        time.sleep(0.015)  # Our own queries must not slow the start that is being timed.
        worker.until(lambda: done() == len(sent), every=0.01)
        time.sleep(gaps.uniform(0.015, 0.035))
    started = starts(worker, ledger, jobs)
    return [(started[number] - sent[number]) * 1000 for number in range(WARM_UP, jobs)]
