"""1, 2, 4 and 8 workers on jobs that only wait."""

from contextlib import ExitStack
from functools import partial

from benchmarks.figures import Figure, Target
from benchmarks.store import Store

SECONDS = 110
SLOTS = 8
WAIT = 0.5
TARGET = Target("at least 85%", "ratio", at_least=0.85)


def measure(bench):
    counts = bench.size((1, 2, 4, 8), (1, 2))
    runs = bench.paired(**{str(count): partial(_rate, bench, count) for count in counts})
    for count in counts[1:]:
        linear = [rate * count for rate in runs["1"]]
        work = f"{count} workers on jobs that only wait"
        yield Figure(work, "jobs/s", runs[str(count)], f"{count} times one", linear, TARGET)


def _rate(bench, count):
    """Each worker brings as many profiles as it has slots. They have to share them out."""
    with Store(bench, postgres=True) as store, ExitStack() as running:
        profiles = store.add_profiles(count * SLOTS)
        workers = [
            running.enter_context(store.worker("--concurrency", SLOTS)) for _ in range(count)
        ]
        workers[0].until(lambda: len(store.client.workers()) == count)
        rows = [{"profile": name, "args": {"seconds": WAIT}} for name in profiles]
        ids = store.client.enqueue_many("wait", rows * bench.size(10, 2))
        workers[0].until(lambda: not store.count("queued"), every=0.25)
        jobs = store.succeeded(ids)
        for worker in workers:
            worker.process.terminate()
    took = max(job.finished_at for job in jobs) - min(job.created_at for job in jobs)
    return len(jobs) / took.total_seconds()
