"""Processor time for many small batches, and for other work behind batches that are held."""

from datetime import UTC, datetime, timedelta
from functools import partial

import psutil

from benchmarks.figures import Figure, Target
from benchmarks.queueing import CONCURRENCY, gather_statistics, starts
from benchmarks.store import Store
from leasewright.model.money import Budget
from leasewright.store.db import schema
from leasewright.store.jobs import batches

SECONDS = 150
ROWS = 3
PROFILES = 10
GROWTH = Target("at most 12 times", "ratio", at_most=12)
HELD = Target("at most 1.15 times", "ratio", at_most=1.15)


def measure(bench):
    many = bench.size(2_000, 120)
    for postgres, database in [(False, "SQLite"), (True, "PostgreSQL")]:
        seconds = partial(processor_time, bench, postgres)
        for tagged, words in [(False, f"{PROFILES} profiles"), (True, f"{many // 4} tagged ones")]:
            runs = bench.paired(
                whole=partial(seconds, partial(live, many, tagged)),
                tenth=partial(seconds, partial(live, many // 10, tagged)),
            )
            work = f"Processor time for {many:,} batches of {ROWS} rows on {words}, {database}"
            yield Figure(work, "s", runs["whole"], "a tenth", runs["tenth"], GROWTH)
        runs = bench.paired(
            held=partial(seconds, partial(behind, many, many)),
            clean=partial(seconds, partial(behind, 0, many)),
        )
        work = (
            f"Processor time for {many:,} jobs behind {many:,} paused batches, {many // 10} that "
            f"wait for those and {many // 10} that are over budget, {database}"
        )
        yield Figure(work, "s", runs["held"], "a clean store", runs["clean"], HELD)


def live(count, tagged, store):
    """The rows of so many batches. With `tagged`, they go to a profile for every four batches."""
    profiles = store.add_profiles(count // 4 if tagged else PROFILES, tags=["pool"])
    rows = _rows(count, "live", profiles)
    return [{"batch": row["batch"], "tag": "pool"} for row in rows] if tagged else rows


def behind(count, jobs, store):
    """Rows of no batch, on profiles that have so many paused batches ahead of them."""
    client, profiles = store.client, store.add_profiles(PROFILES)
    if count:
        client.enqueue_many("echo", _numbered(_rows(count, "paused", profiles)))
        store.sql(f"UPDATE {schema.batches.name} SET mode = 'paused'")
        waiting = _rows(count // 10, "waiting", profiles)
        for row in waiting:
            row["after_batch"] = row["batch"].replace("waiting", "paused")
        client.enqueue_many("echo", _numbered(waiting))
        client.enqueue_many("fixed_cost", _numbered(_rows(count // 10, "dear", profiles)))

        def set_budgets(tx):
            for number in range(count // 10):
                batches.set_budget(tx, f"dear{number}", [Budget("credits", 1)])

        client._connection.db.write(set_budgets)
    return [{"profile": profiles[number % PROFILES]} for number in range(jobs)]


def _rows(count, prefix, profiles):
    return [
        {"batch": f"{prefix}{number}", "profile": profiles[number % len(profiles)]}
        for number in range(count)
        for _ in range(ROWS)
    ]


def _numbered(rows, **options):
    return [row | options | {"args": {"number": number}} for number, row in enumerate(rows)]


def processor_time(bench, postgres, fill):
    """Of a worker that has started, and of the server, from when the jobs are due to the last."""
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    with Store(bench, postgres) as store:
        ids = store.client.enqueue_many("no_op", _numbered(fill(store), run_at=tomorrow))
        if postgres:
            gather_statistics(store.url)
        ledger = store.folder / "ledger"
        plan = {"ledger": ledger, "jobs": len(ids), "costs": True}
        with store.worker("--concurrency", CONCURRENCY, **plan) as worker:
            store.succeeded([store.client.enqueue("echo", {"number": 0}, profile="p0").id])
            due = "due_at = created_at, wake_at = NULL"
            store.sql(f"UPDATE {schema.jobs.name} SET {due} WHERE task = 'no_op'")
            processes = [worker.process, *([_server(store)] if postgres else [])]
            before = sum(map(_seconds, processes))
            starts(worker, ledger, len(ids))
            spent = sum(map(_seconds, processes)) - before
            store.succeeded(ids)
    return spent


def _server(store):
    return psutil.Process(store.sql("SELECT pg_backend_pid()")).parent()


def _seconds(process):
    """With its children, both those that run and those that have ended."""
    try:
        return sum(process.cpu_times()[:4]) + sum(map(_seconds, process.children()))
    except psutil.NoSuchProcess:
        return 0
