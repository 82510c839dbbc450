"""Pausing a batch, joining many jobs, and exporting, each beside a smaller size."""

import time
from functools import partial

import openpyxl

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.store import Store
from leasewright import result_of
from leasewright.store.db import schema

SECONDS = 240
PAUSES = 50


def measure(bench):
    jobs = bench.size(250_000, 1_000)
    with _batch_of(bench, jobs) as large, _batch_of(bench, 10) as small:
        runs = bench.paired(large=partial(_pause, large), small=partial(_pause, small))
    same = Target("at most 1.5 times", "ratio", at_most=1.5)
    yield Figure(f"Pause a batch of {jobs:,}", "ms", runs["large"], "of 10", runs["small"], same)

    jobs = bench.size(10_000, 200)
    runs = bench.paired(large=partial(_join, bench, jobs), small=partial(_join, bench, jobs // 10))
    work, linear = (
        f"Run {jobs:,} jobs and join their results",
        Target("10 times", "ratio", at_most=10),
    )
    yield Figure(work, "s", runs["large"], "a tenth", runs["small"], linear)

    rows = bench.size(50_000, 500)
    with _sheet_of(bench, rows) as large, _sheet_of(bench, rows // 10) as small:
        for suffix in ("csv", "xlsx"):
            runs = bench.paired(
                large=partial(_export, large, suffix), small=partial(_export, small, suffix)
            )
            work = f"Export {rows:,} rows as .{suffix}, peak memory"
            yield Figure(work, "MB", runs["large"], "a tenth", runs["small"], same)

    with _sheet_of(bench, rows, "xlsx") as large, _sheet_of(bench, rows // 10, "xlsx") as small:
        runs = bench.paired(
            large=partial(_export, large, "xlsx"), small=partial(_export, small, "xlsx")
        )
    work = f"Export {rows:,} rows in their own workbook, peak memory"
    yield Figure(work, "MB", runs["large"], "a tenth", runs["small"], same)


def _batch_of(bench, jobs):
    store = Store(bench, postgres=True)
    store.client.enqueue("no_op", {"number": 0}, profile=store.add_profiles(1)[0], batch="b")
    store.clone(schema.jobs, "id = 1", jobs - 1)
    return store


def _pause(store):
    batches, spent = store.client.batches, 0
    for _ in range(PAUSES):
        batches.resume("b")
        started = time.perf_counter()
        batches.pause("b")
        spent += time.perf_counter() - started
    check(set(batches.get("b").counts) == {"blocked"}, "Not every job is blocked.")
    return spent / PAUSES * 1000


def _join(bench, jobs):
    """The worker's start is left out, since it would flatter the larger run."""
    with Store(bench, postgres=True) as store:
        client, profiles = store.client, store.add_profiles(50)
        rows = [{"profile": profiles[n % 50], "args": {"number": n}} for n in range(jobs)]
        ids = client.enqueue_many("echo", rows)
        started = time.monotonic()
        joined = client.enqueue("add_up", {"numbers": [*map(result_of, ids)]}, profile=profiles[0])
        enqueueing = time.monotonic() - started
        with store.worker("--drain", "--concurrency", 16) as worker:
            worker.finish()
        first, last = store.succeeded([ids[0], joined.id])
    check(last.result == sum(range(jobs)), "The join did not get every result.")
    return enqueueing + (last.finished_at - first.started_at).total_seconds()


def _sheet_of(bench, rows, suffix="csv"):
    store = Store(bench, postgres=True)
    file = store.folder / "sheet.csv"
    lines = (f"{n},{n:07},Customer {n},23.11.2026,A note on order {n}" for n in range(rows))
    file.write_text("\n".join(["number,Order,Name,Due,Note", *lines]))
    if suffix == "xlsx":
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for line in file.read_text().splitlines():
            sheet.append(line.split(","))
        book.save(file := file.with_suffix(".xlsx"))
    options = {"batch": "b", "key_column": "Order", "keep": ["Name", "Due", "Note"]}
    store.client.enqueue_file("echo", file, profile=store.add_profiles(1)[0], **options)
    return store


def _export(store, suffix):
    to = store.folder / f"done.{suffix}"
    cost = store.command("batch", "export", "b", "--to", to)
    check(to.stat().st_size > 10 * store.client.batches.get("b").rows, "The export is too short.")
    return cost["megabytes"]
