"""Changes many jobs in few statements, since heartbeats may be waiting for the transaction."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Select, exists, select, update

from leasewright.errors import NotFound
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx

# What `as_stored` reads.
REQUEST = (
    *jobs.c["id", "task", "args", "files", "refs", "from_table", "notation"],
    *jobs.c["target", "region", "key", "priority", "run_at", "after_batch"],
)
_new = jobs.alias().c
_REPLACED = select(*jobs.c["id", "replaced_by"]).where(
    sql.among(jobs.c.id, "ids"),
    jobs.c.replaced_by.is_not(None),
    # A follow-up that was closed with its row names the row's new job, which does other work.
    ~exists().where(_new.id == jobs.c.replaced_by, _new.parent.is_distinct_from(jobs.c.parent)),
)


def change(tx: Tx, changed: Iterable[dict[str, Any]]) -> None:
    """Each has a job's id and new columns."""
    alike: dict[tuple[str, ...], list[Any]] = {}
    for columns in changed:
        alike.setdefault(tuple(columns), []).append(list(columns.values()))
    for names, values in alike.items():
        new = sql.rows("changed", **{name: jobs.c[name].type for name in names})
        statement = update(jobs).where(sql.looked_up(jobs.c.id, new.c.id))
        statement = statement.values({name: new.c[name] for name in names if name != "id"})
        for part in sql.pack_in_parts(values):
            tx.run(statement, changed=part)


def due_from(tx: Tx, at: float) -> dict[str, Any]:
    """The columns of a job that stands in line from that time, which may be past or to come."""
    return {"due_at": at} if at <= tx.now else {"wake_at": at}


def first_place(tx: Tx, job: Any) -> dict[str, Any]:
    """The place in line that the job had when it was enqueued."""
    return due_from(tx, max(min(job.created_at, tx.now), job.run_at or 0))


def replacements(tx: Tx, ids: Iterable[int]) -> dict[int, int]:
    """For each of these jobs that was replaced, the one that has its place by now."""
    found = dict(tx.all(_REPLACED, ids=sql.pack_each(ids)))
    later = replacements(tx, found.values()) if found else {}
    return {id: later.get(new, new) for id, new in found.items()}


def of_row(query: Select[Any], batch: Any, row: Any) -> Select[Any]:
    """As a range in order, or PostgreSQL with no statistics may read all of the batch's jobs."""
    return query.where(jobs.c.batch == batch, jobs.c.row.between(row, row)).order_by(jobs.c.row)


def superseded(family: Iterable[Any]) -> set[int]:
    """Of the jobs of some rows, those that were replaced and all that followed from them."""
    gone: set[int] = set()
    for job in sorted(family, key=lambda job: job.id):
        if job.replaced_by is not None or job.parent in gone:
            gone.add(job.id)
    return gone


def no_job(id: int) -> NotFound:
    return NotFound(f"There is no job {id}.", hint="See them with: leasewright job list")
