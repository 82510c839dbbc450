"""A Leasewright store for one run, and ways to fill one quickly."""

import json
import shlex
import shutil
from urllib.parse import urlsplit

from sqlalchemy import text

from benchmarks.bench import check
from benchmarks.plan import LOOPBACK_ONLY
from benchmarks.program import Program
from leasewright import Client
from leasewright.store.db import schema

KEY = "a key for benchmarks, which guards nothing"
SEED = "seed"


class Store:
    """On SQLite, on PostgreSQL, or on a copy of a `template` that is there."""

    def __init__(self, bench, postgres=False, template=None):
        self._bench = bench
        self.folder = bench.folder()
        self._blobs = template._blobs if template else self.folder / "blobs"
        if template:
            self.url = self._copy(template.url)
        elif postgres:
            self.url = bench.postgres.create_database()
        else:
            self.url = f"sqlite:///{self.folder / 'store.db'}"
        self.client = Client(self.url, home=self.folder / "home", blobs=self._blobs, key=KEY)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        if self.url.startswith("postgresql"):
            self._bench.postgres.drop_database(self.url)

    def remove_blobs(self):
        shutil.rmtree(self._blobs)

    def _copy(self, url):
        source, name = urlsplit(url).path[1:], f"copy_{self.folder.name}"
        self._bench.postgres.execute(f"CREATE DATABASE {name} TEMPLATE {source} STRATEGY FILE_COPY")
        return url.removesuffix(source) + name

    def add_profiles(self, count, prefix="p", site=None, **options):
        """With a site, each is signed in to it as a user of its own name."""
        names = [f"{prefix}{number}" for number in range(count)]
        self.client.profiles.add_many({"name": name, **options} for name in names)
        for name in names if site else ():
            state = self.folder / "state.json"
            state.write_text(json.dumps(site.storage_state(name)))
            self.client.profiles.import_login(name, state)
        return names

    def enqueue_numbered(self, task, count, profiles):
        rows = (
            {"profile": profiles[n % len(profiles)], "args": {"number": n}} for n in range(count)
        )
        return self.client.enqueue_many(task, rows)

    def variables(self, browser=None):
        return {
            "LEASEWRIGHT_DB": self.url,
            "LEASEWRIGHT_HOME": str(self.folder / "home"),
            "LEASEWRIGHT_BLOBS": str(self._blobs),
            "LEASEWRIGHT_KEY": KEY,
            "LEASEWRIGHT_BROWSER": str(browser or self._bench.browser),
            "LEASEWRIGHT_BROWSER_ARGS": shlex.quote(LOOPBACK_ONLY),
        }

    def worker(self, *options, **plan):
        command = ("leasewright", "worker", "benchmarks.tasks", *options)
        variables = self.variables(plan.get("browser"))
        return Program(self._bench.folder(), *command, plan=plan, variables=variables)

    def command(self, *args):
        """Its time, peak memory and output."""
        folder, variables = self._bench.folder(), self.variables()
        with Program(folder, "benchmarks.metered", *args, variables=variables) as program:
            return json.loads(program.finish())

    def succeeded(self, ids):
        """The jobs, once each has succeeded at its first attempt."""
        jobs = self.client.jobs.wait_all(ids, timeout=300)
        for job in jobs:
            outcome = f"Job {job.id} is {job.state} after {job.attempts} attempts. {job.detail}"
            check((job.state, job.attempts) == ("succeeded", 1), outcome)
        return jobs

    def sql(self, statement):
        with self.client._connection.db.engine.begin() as connection:
            result = connection.execute(text(statement))
            return result.scalar() if result.returns_rows else None

    def count(self, state):
        return self.sql(f"SELECT count(*) FROM {schema.jobs.name} WHERE state = '{state}'")

    def clone(self, table, where, copies, **changes):
        """Copy rows inside the database. `changes` are SQL, in which `n` counts from 1."""
        columns = {c.name: c.name for c in table.columns if c.name != "id"} | changes
        self.sql(
            "WITH RECURSIVE numbers(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {copies}) "
            f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT {', '.join(columns.values())} "
            f"FROM {table.name}, numbers WHERE {where}"
        )

    def seal(self):
        """Leave it as a template, in the state that autovacuum would in time."""
        with self.client._connection.db.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.execute(text("VACUUM ANALYZE"))
        self.client.close()
        return self


def with_history(bench, jobs):
    """A template: so many copies of a job that really ran, over a hundredth as many profiles."""
    if jobs not in bench.templates:
        store = Store(bench, postgres=True)
        profiles = len(store.add_profiles(jobs // 100, prefix="old"))
        store.client.profiles.add(SEED)
        seed = store.client.enqueue("wait", {"seconds": 0}, profile=SEED).id
        with store.worker("--drain") as worker:
            worker.finish()
        moved = {
            column: f"replace({column}, '{SEED}', 'old' || mod(n, {profiles}))"
            for column in ("profile", "account", "target", "route")
        }
        store.clone(schema.jobs, f"id = {seed}", jobs - 1, **moved)
        store.clone(
            schema.events,
            f"job = {seed} AND kind = 'succeeded'",
            jobs - 1,
            job=f"{seed} + n",
            profile=moved["profile"],
            account=moved["account"],
        )
        check(store.count("succeeded") == jobs, "The history was not loaded.")
        bench.templates[jobs] = store.seal()
    return bench.templates[jobs]
