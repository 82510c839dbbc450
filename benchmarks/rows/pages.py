"""The control room's pages with 10,000 profiles and a batch of 250,000, beside a small store.

It also has the memory that the server needs to list jobs with large results.
"""

import threading
import time
from contextlib import contextmanager
from functools import partial
from statistics import median

from benchmarks.bench import check
from benchmarks.figures import Figure, Target
from benchmarks.program import Program
from benchmarks.store import Store
from leasewright.store.db import schema
from leasewright.web.server import Server
from tests.support.servers import free_port, is_listening
from tests.web.serving import BEARER, TOKEN, caller

SECONDS = 90
CALLS = 3
TARGET = Target("at most 5 times", "ratio", at_most=5)
PAGES = {
    "The overview": ("/", TARGET),
    "The list of profiles": ("/profiles", None),
    "The list of jobs": ("/jobs", None),
    "The batch's page": ("/batches/b", TARGET),
    "A search of jobs that finds nothing": ("/jobs?search=nothing", None),
}
RESULT_BYTES = 900_000
MEMORY_TARGET = Target("at most 1.5 times", "ratio", at_most=1.5)


def measure(bench):
    profiles, rows = bench.size(10_000, 100), bench.size(250_000, 1_000)
    with _served(bench, profiles, rows) as large, _served(bench, 100, 250) as small:
        for name, (path, target) in PAGES.items():
            runs = bench.paired(
                large=partial(_time, large, path), small=partial(_time, small, path)
            )
            work = f"{name} with {profiles:,} profiles and a batch of {rows:,}"
            yield Figure(work, "ms", runs["large"], "100 and 250", runs["small"], target)
    results = bench.size(300, 20)
    runs = bench.paired(
        1, many=partial(_peak, bench, results), few=partial(_peak, bench, results // 10)
    )
    work = f"The server's peak memory while it lists {results} results of 0.9 MB"
    yield Figure(work, "MB", runs["many"], "a tenth", runs["few"], MEMORY_TARGET)


def fill(store, profiles, rows):
    """Copies of a row that ran and one that is queued, spread over all the profiles."""
    store.add_profiles(profiles, tags=["all"])
    sheet = store.folder / "sheet.csv"
    sheet.write_text("seconds,client\n0,Acme\n0,Birch\n")
    store.client.enqueue_file("wait", sheet, profile="p0", batch="b", keep=["client"], trial=1)
    with store.worker("--drain") as worker:
        worker.finish()
    store.client.batches.resume("b")
    moved = {
        column: f"replace({column}, 'p0', 'p' || (n % {profiles}))"
        for column in ("profile", "account", "target", "route")
    }
    copies = rows // 2 - 1
    for seed in (1, 2):
        place = f"{2 + (seed - 1) * copies} + n"
        store.clone(schema.jobs, f"id = {seed}", copies, row=f"1 + {place}", **moved)
        rows_of = {"row": f"1 + {place}", "position": place, "job": place}
        store.clone(schema.batch_rows, f"job = {seed}", copies, **rows_of)
    check(store.client.batches.get("b").total == rows, "The batch was not loaded.")


@contextmanager
def _served(bench, profiles, rows):
    with Store(bench, postgres=True) as store:
        fill(store, profiles, rows)
        _vacuum(store)
        with (
            Server(store.client, token=TOKEN) as server,
            caller(server.url, headers=BEARER) as http,
        ):
            yield http


def _vacuum(store):
    """Autovacuum would do this within a minute of the load, and so in the middle of the runs."""
    with store.client._connection.db.engine.connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")


def _peak(bench, results):
    """Of a server in a process of its own, while a caller follows `next` from `limit=1000`."""
    with Store(bench, postgres=True) as store:
        ids = store.enqueue_numbered("no_op", results, store.add_profiles(1))
        store.sql(
            f"UPDATE {schema.jobs.name} SET state = 'succeeded', due_at = NULL, "
            f"finished_at = created_at, result = to_json(repeat('x', {RESULT_BYTES}))"
        )
        port, listed, path = free_port(), [], "/api/v1/jobs?limit=1000"
        command = "leasewright", "serve", "--port", port
        variables = store.variables() | {"LEASEWRIGHT_TOKEN": TOKEN}
        with Program(bench.folder(), *command, variables=variables) as server:
            server.until(lambda: is_listening(port))
            with (
                _sampled(server.process) as sizes,
                caller(f"http://127.0.0.1:{port}", headers=BEARER) as http,
            ):
                while path:
                    page = http.get(path).raise_for_status().json()
                    listed += [(job["id"], len(job["result"])) for job in page["items"]]
                    path = page["next"]
        check(listed == [(id, RESULT_BYTES) for id in ids[::-1]], "Not every result was listed.")
    return max(sizes) / 2**20


@contextmanager
def _sampled(process):
    sizes, done = [process.memory_info().rss], threading.Event()

    def sample():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    (thread := threading.Thread(target=sample)).start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


def _time(http, path):
    times = []
    for _ in range(CALLS):
        started = time.perf_counter()
        http.get(path).raise_for_status()
        times.append(time.perf_counter() - started)
    return median(times) * 1000
