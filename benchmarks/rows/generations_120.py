"""120 generations on one login, beside a script and Crawlee."""

from benchmarks.generating import beside_short_locks

SECONDS = 550


def measure(bench):
    return beside_short_locks(bench, bench.size(120, 5), at_most=1.05)
