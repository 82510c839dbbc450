"""No-op jobs over 50 profiles, beside Procrastinate, DBOS, PgQueuer and earlier releases."""

from functools import partial

from benchmarks.figures import Figure, Target
from benchmarks.queueing import KEYS, jobs_in_a_run, leasewright_rate, peer_rate, rate_by_commands
from benchmarks.store import Store
from tests.support.releases import RELEASES, source_of

SECONDS = 180
# The releases differ by less than the machine's noise.
PAIRS = 5


def measure(bench):
    from benchmarks.peers import with_dbos, with_pgqueuer, with_procrastinate

    runs = bench.paired(
        ours=lambda: leasewright_rate(bench, Store(bench, postgres=True)),
        procrastinate=lambda: peer_rate(bench, with_procrastinate),
        dbos=lambda: peer_rate(bench, with_dbos),
        pgqueuer=lambda: peer_rate(bench, with_pgqueuer),
    )
    work = f"{jobs_in_a_run(bench):,} no-op jobs over {KEYS} profiles"
    for peer, side, target in [
        ("Procrastinate with locks", "procrastinate", Target("5 times", "ratio", at_least=5)),
        ("DBOS with partitions", "dbos", None),
        ("PgQueuer without keys", "pgqueuer", None),
    ]:
        yield Figure(
            f"{work}, PostgreSQL", "jobs/s", runs["ours"], peer, runs[side], target, charted=True
        )
    for database, release in [("SQLite", "1.0"), ("PostgreSQL", "1.1")]:
        run = partial(
            rate_by_commands, bench, "benchmarks.bare_app", "no_op", postgres=database != "SQLite"
        )
        source = {"PYTHONPATH": str(source_of(bench.folder(), RELEASES[release]))}
        runs = bench.paired(
            bench.size(PAIRS, 1), now=partial(run, {}), released=partial(run, source)
        )
        peer, target = f"release {release}", Target("no slower", "ratio", at_least=1)
        yield Figure(f"{work}, {database}", "jobs/s", runs["now"], peer, runs["released"], target)
