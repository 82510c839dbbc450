"""Memory over 5,000 page jobs: the last fifth of one run, beside its second fifth."""

from statistics import median

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import Store
from leasewright.demo.site import DemoSite

SECONDS = 300
TARGET = Target("within 10%", "ratio", at_most=1.1)


def measure(bench):
    jobs = bench.size(5_000, 60)
    samples = _samples(bench, jobs)
    early = [sizes for done, sizes in samples if 0.2 <= done / jobs < 0.4]
    late = [sizes for done, sizes in samples if 0.8 <= done / jobs < 1]
    check(early and late, "The run was too short to sample.")
    for what, summary in [("the worker", lambda sizes: sizes[0]), ("worker and browsers", sum)]:
        yield Figure(
            f"Memory of {what}, last fifth of {jobs:,} page jobs",
            "MB",
            [median(map(summary, late))],
            "the second fifth",
            [median(map(summary, early))],
            TARGET,
        )


def _samples(bench, jobs):
    """How many jobs were done, and the memory that each process had to itself."""
    samples = []

    def sample():
        sizes = worker.family(lambda process: process.memory_full_info().uss / 2**20)
        samples.append((store.count("succeeded"), sizes))
        return not store.count("queued")

    with DemoSite() as site, Store(bench) as store:
        ids = store.enqueue_numbered("balance", jobs, store.add_profiles(2, site=site))
        with store.worker(site=site.url) as worker:
            worker.until(sample, every=bench.size(1, 0.1))
            results = [job.result for job in store.succeeded(ids)]
    check(all(text.endswith(f" {n}") for n, text in enumerate(results)), "A result is wrong.")
    return samples
