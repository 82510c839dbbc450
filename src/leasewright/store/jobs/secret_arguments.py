"""Which arguments of each task are secrets, and encrypting those of jobs that came earlier.

A sender need not have the task's code. So whoever has it declares the secrets here: a worker or
a server as it starts, and a sender that was given the app or a `SecretStr`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Row, select, update

from leasewright.errors import InvalidInput, placed
from leasewright.model import secret_arguments as secrets
from leasewright.model.secrets import MASK
from leasewright.model.work import NewJob
from leasewright.store.db import sql, turns
from leasewright.store.db.database import Database
from leasewright.store.db.schema import batch_rows, jobs, secret_arguments
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, job_rows

_AT_A_TIME = 500
_DECLARED = select(*secret_arguments.c["task", "name"]).where(
    sql.among(secret_arguments.c.task, "tasks")
)


def of_jobs(tx: Tx, new: Sequence[NewJob]) -> dict[str, set[str]]:
    """The secrets of their tasks, with those that the jobs themselves declare."""
    declared = {(job.task, name) for job in new for name in job.secrets}
    # A secret is text, so a job that has none needs no question.
    if not declared and not any(_may_have_text(job.args) for job in new):
        return {}
    found: dict[str, set[str]] = {}
    for task, name in tx.direct(_DECLARED, tasks=sql.pack_each({job.task for job in new})):
        found.setdefault(task, set()).add(name)
    for task, name in sorted(declared):
        if name not in found.setdefault(task, set()):
            found[task].add(name)
            _declare(tx, task, name)
    return found


def of_task(tx: Tx, task: str) -> set[str]:
    return {name for _, name in tx.all(_DECLARED, tasks=sql.pack_each([task]))}


def _may_have_text(args: str) -> bool:
    return ':"' in args or "[" in args


def stored(tx: Tx, job: NewJob, by_task: Mapping[str, Collection[str]]) -> str:
    """The job's arguments, with its secrets encrypted."""
    if not ((names := by_task.get(job.task, ())) or job.carried):
        return job.args
    _refuse_mask(job, names)
    return secrets.sealed(tx.cipher, job.task, job.args, names, job.carried)


def refuse_masks(tx: Tx, new: Sequence[NewJob]) -> None:
    """As `stored` would, with no write."""
    masked = [job for job in new if MASK in job.args]
    declared = {task: of_task(tx, task) for task in {job.task for job in masked}}
    for job in masked:
        _refuse_mask(job, declared[job.task] | job.secrets)


def _refuse_mask(job: NewJob, names: Collection[str]) -> None:
    try:
        secrets.refuse_mask(job.args, names)
    except InvalidInput as error:
        raise placed(job.source, error) from None


def protect(db: Database, by_task: Mapping[str, Collection[str]]) -> None:
    """Declare these, and encrypt whatever is declared in the jobs that still have it in clear."""
    known = db.read(lambda tx: tx.all(select(secret_arguments)))
    wanted = {(task, name) for task, names in by_task.items() for name in names}
    done = {(row.task, row.name) for row in known if row.swept}
    for task, name in sorted((wanted | {(row.task, row.name) for row in known}) - done):
        db.write(_declare, task, name)
        after: int | None = 0
        while after is not None:
            after = db.write_and_yield(_sweep, task, name, after)


def _declare(tx: Tx, task: str, name: str) -> None:
    tx.run(tx.upsert(secret_arguments).on_conflict_do_nothing(), task=task, name=name)


def _sweep(tx: Tx, task: str, name: str, after: int) -> int | None:
    """Returns where to go on, or None at the end."""
    turns.take(tx)
    later = select(*jobs.c["id", "args", "batch", "row"]).where(
        jobs.c.task == task, jobs.c.id > after, jobs.c.pruned.is_(False)
    )
    page = tx.all(later.order_by(jobs.c.id).limit(_AT_A_TIME).with_for_update(key_share=True))
    changed = []
    for job in page:
        values = secrets.values_of(job.args, [name])
        if all(value is None or secrets.is_sealed(value) for value in values):
            continue
        changed.append({"id": job.id, "args": secrets.sealed(tx.cipher, task, job.args, [name])})
        if job.batch:
            _mask_row(tx, job, name)
    job_rows.change(tx, changed)
    if len(page) == _AT_A_TIME:
        return int(page[-1].id)
    tx.put(secret_arguments, task=task, name=name, swept=True)
    return None


def _mask_row(tx: Tx, job: Row[Any], name: str) -> None:
    its_row = batch_rows.c.batch == job.batch, batch_rows.c.row == job.row
    row = tx.first(select(*batch_rows.c["cells", "layout"]).where(*its_row))
    if row and row.cells:
        columns = secrets.secret_columns(batches.layouts(tx, job.batch)[row.layout], [name])
        tx.run(update(batch_rows).where(*its_row), cells=secrets.masked_cells(row.cells, columns))
