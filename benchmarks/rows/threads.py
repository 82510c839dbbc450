"""A worker's memory and threads over plain functions with timeouts, after each of three rounds."""

import time

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import Program
from benchmarks.store import Store
from leasewright import App
from leasewright.worker.containment.scope import GRACE

SECONDS = 45
AT_ONCE = 80
TIMEOUT = 0.2
# One ends in time, one is interrupted, and one is blocked until after it has been given up.
NAPS = ([], [0.01] * 100, [TIMEOUT + GRACE + 0.5])

app = App()


@app.task(timeout=TIMEOUT, max_attempts=1)
def doze(job, naps: list[float]):
    try:
        for seconds in naps:
            time.sleep(seconds)
    finally:
        job.log("Awake.")


def measure(bench):
    jobs, naps = bench.size((240, NAPS), (4, NAPS[:2]))
    with Store(bench) as store:
        names = store.add_profiles(AT_ONCE // 8, tabs=8)
        command = ("leasewright", "worker", __name__, "--concurrency", AT_ONCE)
        with Program(bench.folder(), *command, variables=store.variables()) as worker:
            readings = [_after_round(store, worker, names, jobs, naps) for _ in range(3)]
    for index, (what, unit) in enumerate([("Memory", "MB"), ("Threads", "threads")]):
        yield Figure(
            f"{what} of a worker after {3 * jobs} plain functions with timeouts",
            unit,
            [readings[-1][index]],
            f"after {jobs}",
            [readings[0][index]],
            Target("within 5%", "ratio", at_most=1.05) if unit == "MB" else None,
        )


def _after_round(store, worker, names, jobs, naps):
    rows = [
        {"profile": names[n % len(names)], "args": {"naps": naps[n % len(naps)]}}
        for n in range(jobs)
    ]
    done = store.client.jobs.wait_all(store.client.enqueue_many("doze", rows), timeout=300)
    for row, job in zip(rows, done, strict=True):
        check(not row["args"]["naps"] or job.reason == "timeout", f"Job {job.id} is {job.state}.")
    time.sleep(1)  # The last of the blocked functions wakes up.
    return worker.process.memory_full_info().uss / 2**20, worker.process.num_threads()
