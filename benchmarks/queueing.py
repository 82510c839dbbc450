"""One run of no-op jobs through a queue, timed by the ledger that its task keeps."""

import contextlib
import json

import psycopg

from benchmarks.bench import check
from benchmarks.program import Program

CONCURRENCY = 16
KEYS = 50


def jobs_in_a_run(bench):
    return bench.size(2_000, 100)


def starts(worker, ledger, jobs):
    """When each job started, by its number, once all have."""
    worker.until(ledger.exists)
    noted = sorted(json.loads(ledger.read_text()))
    check([number for number, _ in noted] == list(range(jobs)), "A job ran twice, or not at all.")
    return [time for _, time in noted]


def rate(times):
    return (len(times) - 1) / (max(times) - min(times))


def gather_statistics(url):
    """As autovacuum would within a minute. Without them Procrastinate is far slower."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("ANALYZE")


def leasewright_rate(bench, store):
    jobs, ledger = jobs_in_a_run(bench), store.folder / "ledger"
    with store:
        there = [each.name for each in store.client.profiles.list() if each.name.startswith("p")]
        ids = store.enqueue_numbered("no_op", jobs, there or store.add_profiles(KEYS))
        if store.url.startswith("postgresql"):
            gather_statistics(store.url)
        with store.worker("--concurrency", CONCURRENCY, ledger=ledger, jobs=jobs) as worker:
            times = starts(worker, ledger, jobs)
            store.succeeded(ids)
    return rate(times)


def rate_by_commands(bench, app, task, source, postgres=True):
    """So that each side makes its store with its own code."""
    jobs, folder = jobs_in_a_run(bench), bench.folder()
    url = bench.postgres.create_database() if postgres else f"sqlite:///{folder / 'store.db'}"
    variables = source | {"LEASEWRIGHT_DB": url, "LEASEWRIGHT_HOME": str(folder / "home")}
    variables["LEASEWRIGHT_KEY"] = "a key for benchmarks, which guards nothing"
    profiles, rows, ledger = folder / "profiles.csv", folder / "rows.jsonl", folder / "ledger"
    profiles.write_text("name\n" + "".join(f"p{n}\n" for n in range(KEYS)))
    lines = ({"profile": f"p{n % KEYS}", "args": {"number": n}} for n in range(jobs))
    rows.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    def command(*args, **plan):
        return Program(bench.folder(), "leasewright", *args, plan=plan, variables=variables)

    for args in [("profile", "add", "--from", profiles), ("enqueue", task, "--from", rows)]:
        with command(*args) as program:
            program.finish()
    if postgres:
        gather_statistics(url)
    options = "--concurrency", CONCURRENCY, "--drain"
    with command("worker", app, *options, ledger=ledger, jobs=jobs) as worker:
        worker.finish()
        times = starts(worker, ledger, jobs)
    with command("job", "list", "--state", "succeeded", "--limit", jobs, "--json") as listing:
        check(len(json.loads(listing.finish())) == jobs, "Not every job has succeeded.")
    if postgres:
        bench.postgres.drop_database(url)
    return rate(times)


@contextlib.contextmanager
def peer_worker(bench, peer, jobs, queued):
    """Yield its database, its worker and its ledger. It must then store every job as done."""
    url, folder = bench.postgres.create_database(), bench.folder()
    ledger = folder / "ledger"
    plan = {"url": url, "ledger": ledger, "jobs": jobs, "queued": queued}
    plan |= {"keys": KEYS, "concurrency": CONCURRENCY}
    with Program(folder, peer.__name__, "prepare", plan=plan) as preparing:
        preparing.finish()
    gather_statistics(url)
    with Program(folder, peer.__name__, "work", plan=plan) as worker:
        yield url, worker, ledger
        with psycopg.connect(url, autocommit=True) as connection:
            worker.until(lambda: connection.execute(peer.COUNT_DONE).fetchone() == (jobs,))
    bench.postgres.drop_database(url)


def peer_rate(bench, peer):
    jobs = jobs_in_a_run(bench)
    with peer_worker(bench, peer, jobs, queued=jobs) as (_, worker, ledger):
        return rate(starts(worker, ledger, jobs))
