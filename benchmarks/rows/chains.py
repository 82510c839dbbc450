"""Building and pruning a chain, beside a tenth of it, and the search after a restore."""

import asyncio
import logging
import time
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import KEY, Store
from leasewright import App, Flow, NotSubmitted, Worker

SECONDS = 120
TARGET = Target("at most 12 times", "ratio", at_most=12)
STEPS = {
    "build": "Build a chain of {:,} with `client.enqueue`, half of it behind a cancelled head",
    "prune": "Prune a cancelled chain of {:,}",
}


def measure(bench):
    jobs = bench.size(3_000, 40)
    for database, postgres in [("SQLite", False), ("PostgreSQL", True)]:
        side = partial(_chain, bench, postgres)
        side(10)  # So that no measured run pays for the imports.
        runs = bench.paired(large=partial(side, jobs), small=partial(side, jobs // 10))
        for step, words in STEPS.items():
            large, small = ([run[step] for run in runs[size]] for size in ("large", "small"))
            work = f"{words.format(jobs)} on {database}, processor time"
            yield Figure(work, "s", large, "a tenth", small, TARGET)

    flows, profiles = bench.size(100, 6), bench.size(30, 3)
    with_history, without = (_search(bench, flows, profiles, each) for each in (True, False))
    work = f"Calls of a `recover` that gives its history, for {flows} flows on {profiles} profiles"
    yield Figure(work, "calls", [with_history], "one that does not", [without])


def _chain(bench, postgres, jobs):
    spent = {}
    with Store(bench, postgres=postgres) as store:
        client, (profile,) = store.client, store.add_profiles(1)
        ids = [client.enqueue("no_op", profile=profile).id]
        with _processor_time(store, spent, "build"):
            for number in range(1, jobs):
                if number == jobs // 2:
                    client.jobs.cancel(ids[0])
                job = client.enqueue("no_op", profile=profile, after=ids[-1])
                check((job.state == "blocked") == (number >= jobs // 2), job.detail)
                ids.append(job.id)
        client.jobs.cancel_many(ids)
        with _processor_time(store, spent, "prune"):
            pruned = client.prune(0)
        check(pruned.jobs == jobs, "Not every job was pruned.")
    return spent


@contextmanager
def _processor_time(store, spent, step):
    """That of this process, and on PostgreSQL of the server's process for its one connection."""
    remote = store.url.startswith("postgresql")
    servers = [psutil.Process(store.sql("SELECT pg_backend_pid()"))] if remote else []

    def used():
        return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in servers)

    before = used()
    yield
    spent[step] = used() - before


def _search(bench, flows, profiles, gives_history):
    """The site took one flow in ten after the backup, on profiles that are spread over the tag."""
    app, taken, calls = App(), {}, []

    @app.task(name="render", lock=None)
    class Render(Flow):
        async def submit(self, job):
            taken[job.profile.name].append(job.workspace)
            return job.workspace

        async def recover(self, job):
            calls.append(job.id)
            history = " ".join(taken[job.profile.name])
            if job.workspace in history:
                return job.workspace
            raise NotSubmitted(history=history if gives_history else None)

    with Store(bench) as store:
        client, names = store.client, store.add_profiles(profiles, tags=["pool"])
        taken |= {name: [] for name in names}
        _drain(store, app)
        ids = client.enqueue_many("render", [{"tag": "pool"}] * flows)
        for number, id in enumerate(ids[::10]):
            taken[names[number * 7 % profiles]].append(client.jobs.get(id).workspace)
        foretold = client.mark_restored(settle=0).recover_calls
        _drain(store, app)
        check(store.count("succeeded") == flows, "Not every flow succeeded.")
    check(sum(map(len, taken.values())) == flows, "A flow was paid for twice.")
    check(len(calls) <= foretold, "The search took more than the restore said.")
    return len(calls)


def _drain(store, app):
    folders = {name: store.folder / name for name in ("home", "blobs")}
    # A worker logs a warning for each profile that did not take a job.
    logging.disable(logging.WARNING)
    try:
        asyncio.run(Worker(app, db=store.url, key=KEY, **folders).run(drain=True))
    finally:
        logging.disable(logging.NOTSET)
