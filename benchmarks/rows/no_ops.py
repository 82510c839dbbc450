"""No-op jobs over 50 profiles, beside Procrastinate, DBOS and PgQueuer."""

from benchmarks.figures import Figure, Target
from benchmarks.queueing import KEYS, jobs_in_a_run, leasewright_rate, peer_rate
from benchmarks.store import Store

SECONDS = 90


def measure(bench):
    from benchmarks.peers import with_dbos, with_pgqueuer, with_procrastinate

    runs = bench.paired(
        sqlite=lambda: leasewright_rate(bench, Store(bench)),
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
    yield Figure(f"{work}, SQLite", "jobs/s", runs["sqlite"])
