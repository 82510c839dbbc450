"""What costs and budgets take from other work: with none in use, and behind a spent budget."""

import random

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.queueing import (
    CONCURRENCY,
    KEYS,
    jobs_in_a_run,
    rate,
    rate_by_commands,
    starts,
)
from benchmarks.store import Store
from tests.support.releases import source_of

SECONDS = 420
# The last commit that knew of no costs.
BEFORE = "0021308"
# The target is far finer than the machine's noise.
PAIRS = 15
AT_REST = {"succeeded", "blocked"}


def measure(bench):
    waiting = bench.size(100_000, 1_000)
    fixed, varying = (_over_budget(bench, task, waiting) for task in ("fixed_cost", "varying_cost"))
    runs = bench.paired(
        fixed=lambda: _warm_rate(bench, Store(bench, template=fixed)),
        clean=lambda: _warm_rate(bench, Store(bench, postgres=True)),
        varying=lambda: _warm_rate(bench, Store(bench, template=varying)),
    )
    target = Target("at least 80%", "ratio", at_least=0.8)
    for side in ("fixed", "varying"):
        work = f"No-op jobs behind {waiting:,} with a {side} cost that are over budget"
        yield Figure(work, "jobs/s", runs[side], "a clean store", runs["clean"], target)

    before = {"PYTHONPATH": str(source_of(bench.folder(), BEFORE))}
    target = Target("at least 97%", "ratio", at_least=0.97)
    for task, words, pairs in [("no_op", "No-op jobs", PAIRS), ("no_op_flow", "No-op flows", 5)]:
        runs = bench.paired(
            bench.size(pairs, 1),
            now=lambda task=task: rate_by_commands(bench, "benchmarks.tasks", task, {}),
            before=lambda task=task: rate_by_commands(bench, "benchmarks.tasks", task, before),
        )
        work, peer = f"{words} with no cost", f"commit {BEFORE}"
        yield Figure(work, "jobs/s", runs["now"], peer, runs["before"], target)


def _warm_rate(bench, store):
    """A worker that starts prices 20 blocked jobs of each profile again, which is waited out."""
    jobs, ledger, client = jobs_in_a_run(bench), store.folder / "ledger", store.client
    with store:
        profiles = [each.name for each in client.profiles.list()] or store.add_profiles(KEYS)
        plan = {"ledger": ledger, "jobs": jobs, "costs": True}
        with store.worker("--concurrency", CONCURRENCY, **plan) as worker:
            store.succeeded(store.enqueue_numbered("echo", KEYS, profiles))
            worker.until(lambda: {each.state for each in client.jobs.counts()} <= AT_REST)
            ids = store.enqueue_numbered("no_op", jobs, profiles)
            times = starts(worker, ledger, jobs)
            store.succeeded(ids)
    return rate(times)


def _over_budget(bench, task, jobs):
    """On the profiles of the other work. Every job has a price of its own, and none fits."""
    store = Store(bench, postgres=True)
    client, profiles = store.client, store.add_profiles(KEYS)
    prices = enumerate(random.Random(1).sample(range(10, 10 + jobs), jobs))
    rows = ({"profile": profiles[n % KEYS], "args": {"number": price}} for n, price in prices)
    client.enqueue_many(task, rows, batch="held")
    client.batches.set("held", budget=5)
    with store.worker("--drain", costs=True) as worker:
        worker.finish()
    check(client.batches.get("held").counts == {"blocked": jobs}, "Not every job is blocked.")
    return store.seal()
