"""Counts of final jobs. Triggers keep them, so no statement that changes jobs can forget to."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

JOBS = "leasewright_jobs"
COUNTS = "leasewright_final_counts"
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")

# For each kind of statement, the versions of a job's row that count, and for how much.
SIDES = {"INSERT": {"new": 1}, "UPDATE": {"old": -1, "new": 1}, "DELETE": {"old": -1}}


def upgrade() -> None:
    # On PostgreSQL this also keeps writers out until the triggers are there.
    op.drop_index(f"{JOBS}_pruned", JOBS)
    op.create_table(
        COUNTS,
        sa.Column("id", Id, primary_key=True),
        sa.Column("state", Name, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("jobs", sa.BigInteger, nullable=False),
    )
    op.execute(
        f"INSERT INTO {COUNTS} (state, reason, jobs) SELECT state, reason, count(*) "
        f"FROM {JOBS} WHERE {_counted(JOBS)} GROUP BY state, reason"
    )
    add_triggers = _on_postgresql if op.get_bind().dialect.name == "postgresql" else _on_sqlite
    for change, sides in SIDES.items():
        add_triggers(f"{COUNTS}_{change.lower()}", change, sides)


def _counted(job: str) -> str:
    return f"{job}.state IN ('succeeded', 'failed', 'cancelled') AND NOT {job}.pruned"


def _on_sqlite(name: str, change: str, sides: dict[str, int]) -> None:
    columns = "OF state, reason, pruned" if change == "UPDATE" else ""
    for side, step in sides.items():
        same = f"state = {side}.state AND reason IS {side}.reason"
        op.execute(f"""
            CREATE TRIGGER {name}_{side} AFTER {change} {columns} ON {JOBS} WHEN {_counted(side)}
            BEGIN
                UPDATE {COUNTS} SET jobs = jobs + {step} WHERE {same};
                INSERT INTO {COUNTS} (state, reason, jobs)
                SELECT {side}.state, {side}.reason, {step}
                WHERE NOT EXISTS (SELECT 1 FROM {COUNTS} WHERE {same});
            END""")


def _on_postgresql(name: str, change: str, sides: dict[str, int]) -> None:
    """A writer takes a row that nobody has locked, or adds one, and so never waits.

    It does so once for a statement. Once for each job, a large change would pile up versions of
    that row, and read them all each time.
    """
    steps = " UNION ALL ".join(
        f"SELECT state, reason, {step} AS step FROM {side}_jobs WHERE {_counted(f'{side}_jobs')}"
        for side, step in sides.items()
    )
    op.execute(f"""
        CREATE OR REPLACE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$
        DECLARE
            changed record;
        BEGIN
            FOR changed IN
                SELECT state, reason, sum(step) AS jobs FROM ({steps}) AS steps
                GROUP BY state, reason HAVING sum(step) <> 0
            LOOP
                UPDATE {COUNTS} SET jobs = jobs + changed.jobs WHERE id = (
                    SELECT id FROM {COUNTS}
                    WHERE state = changed.state AND reason IS NOT DISTINCT FROM changed.reason
                    LIMIT 1 FOR UPDATE SKIP LOCKED
                );
                IF NOT FOUND THEN
                    INSERT INTO {COUNTS} (state, reason, jobs)
                    VALUES (changed.state, changed.reason, changed.jobs);
                END IF;
            END LOOP;
            RETURN NULL;
        END $$""")
    tables = " ".join(f"{side} TABLE AS {side}_jobs" for side in sides)
    op.execute(
        f"CREATE TRIGGER {name} AFTER {change} ON {JOBS} REFERENCING {tables} "
        f"FOR EACH STATEMENT EXECUTE FUNCTION {name}()"
    )
