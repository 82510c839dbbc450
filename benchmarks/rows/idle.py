"""The CPU time of a worker that has nothing to do."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figures import Figure, Target
from benchmarks.store import Store

SECONDS = 45
TARGET = Target("under 1%", "value", at_most=1)


def measure(bench):
    def runs_on(postgres):
        return bench.overlapped(lambda _: _share_of_a_core(bench, postgres))

    with ThreadPoolExecutor() as threads:
        sqlite, postgres = threads.map(runs_on, [False, True])
    yield Figure("An idle worker, SQLite", "% of a core", sqlite, target=TARGET)
    yield Figure("An idle worker, PostgreSQL", "% of a core", postgres, target=TARGET)


def _share_of_a_core(bench, postgres):
    def cpu_seconds():
        return sum(worker.family(lambda process: sum(process.cpu_times()[:2])))

    with Store(bench, postgres) as store:
        profile, *_ = store.add_profiles(50)
        with store.worker() as worker:
            worker.until(store.client.workers)
            time.sleep(bench.size(3, 0.5))
            began, before = time.monotonic(), cpu_seconds()
            time.sleep(bench.size(30, 1))
            share = (cpu_seconds() - before) / (time.monotonic() - began)
            # A worker that had hung would be thrifty too.
            store.succeeded([store.client.enqueue("wait", {"seconds": 0}, profile=profile).id])
    return share * 100
