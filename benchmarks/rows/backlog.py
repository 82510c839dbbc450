"""The no-op jobs again, behind a backlog and on top of a long history."""

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.queueing import leasewright_rate
from benchmarks.store import Store, with_history
from leasewright.store import schema

SECONDS = 110
TARGET = Target("at least 80%", "ratio", at_least=0.8)


def measure(bench):
    waiting, finished = bench.size(100_000, 1_000), bench.size(1_000_000, 2_000)
    backlog, history = _with_backlog(bench, waiting), with_history(bench, finished)

    def behind_paused():
        store = Store(bench, template=backlog)
        store.client.profiles.pause("busy")
        return leasewright_rate(bench, store)

    runs = bench.paired(
        busy=lambda: leasewright_rate(bench, Store(bench, template=backlog)),
        clean=lambda: leasewright_rate(bench, Store(bench, postgres=True)),
        paused=behind_paused,
        history=lambda: leasewright_rate(bench, Store(bench, template=history)),
    )
    for side, words in [
        ("busy", f"behind {waiting:,} on a busy profile"),
        ("paused", f"behind {waiting:,} on a paused profile"),
        ("history", f"with {finished // 100:,} profiles and {finished:,} finished jobs stored"),
    ]:
        yield Figure(
            f"No-op jobs {words}", "jobs/s", runs[side], "a clean store", runs["clean"], TARGET
        )


def _with_backlog(bench, jobs):
    """The first of these jobs keeps the profile busy, and one slot with it, for the whole run."""
    store = Store(bench, postgres=True)
    store.client.profiles.add("busy")
    first = store.client.enqueue("wait", {"seconds": 3600}, profile="busy")
    store.clone(schema.jobs, f"id = {first.id}", jobs - 1)
    check(store.client.profiles.get("busy").backlog == jobs, "The backlog was not loaded.")
    return store.seal()
