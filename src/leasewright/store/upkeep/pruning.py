"""The steps of pruning. Each is one small transaction, and checks again under its own locks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, delete, exists, func, or_, select, update

from leasewright.model import limits
from leasewright.model.records import State
from leasewright.store.db import sql
from leasewright.store.db.schema import (
    Id,
    batch_rows,
    blobs,
    dependencies,
    events,
    files,
    jobs,
    question_files,
    questions,
    snapshots,
    submissions,
    workbooks,
    workers,
)
from leasewright.store.db.transaction import Tx

JOBS_AT_A_TIME = 100
ROWS_AT_A_TIME = 2_000

_SLIM = (
    {"pruned": True, "awaited": False, "args": "{}"}
    | dict.fromkeys(("files", "refs", "notation", "batch", "row", "intent_at", "receipt"))
    | dict.fromkeys(("progress", "progress_text", "result", "error", "warnings"))
    | {"result_sealed": None}
)
_other = jobs.alias()
_its_state = select(_other.c.state).where(_other.c.id == dependencies.c.job).scalar_subquery()
# A dependent that failed or was cancelled can still be retried.
_MAY_RUN = _its_state != State.SUCCEEDED.value
_NEEDED_ELSEWHERE = exists().where(
    dependencies.c.upstream == jobs.c.id,
    dependencies.c.job.not_in(select(sql.rows("ids", id=Id))),
    _MAY_RUN,
)
_NEEDS = select(*dependencies.c["job", "upstream"]).where(
    sql.among(dependencies.c.job, "ids"), _MAY_RUN
)
_HOLD_BLOBS = files, question_files, snapshots, workbooks
UNREFERENCED = and_(*(~exists().where(table.c.blob == blobs.c.key) for table in _HOLD_BLOBS))


class Start(NamedTuple):
    now: float
    last_event: int
    """A later event may follow one that is not yet committed, and so must outlive this pruning."""


def start(tx: Tx) -> Start:
    return Start(tx.now, tx.scalar(select(func.max(events.c.id))) or 0)


def _is_old(before: float) -> ColumnElement[bool]:
    # A cancelled job in doubt is the only trace of what the site may have been sent.
    settled = or_(jobs.c.intent_at.is_(None), jobs.c.receipt.is_not(None))
    # A batch goes as a whole, or its export would lose rows.
    sibling = exists().where(_other.c.batch == jobs.c.batch)
    ended = _other.c.finished_at
    in_use = sibling.where(ended.is_(None)) | sibling.where(ended >= before)
    return (jobs.c.finished_at < before) & ~jobs.c.pruned & settled & ~in_use


def old_jobs(tx: Tx, before: float, last: int) -> list[int]:
    """The page after the one that ended at `last`, or with 0 the first.

    The newest come first, so that a job has gone by the turn of those that it was keeping.
    """
    query = select(jobs.c.id).where(jobs.c.id < (last or limits.JOB_ID), _is_old(before))
    return [id for (id,) in tx.all(query.order_by(jobs.c.id.desc()).limit(JOBS_AT_A_TIME))]


def _prunable(tx: Tx, before: float, ids: Sequence[int]) -> list[Any]:
    """Those of these locked jobs that are old, and that no job which stays may need."""
    packed = sql.pack_each(ids)
    query = select(*jobs.c["id", "batch", "row"]).where(sql.among(jobs.c.id, "ids"))
    going = {
        job.id: job for job in tx.all(query.where(_is_old(before), ~_NEEDED_ELSEWHERE), ids=packed)
    }
    staying = [id for id in ids if id not in going]
    needs: dict[int, list[int]] = {}
    for job, upstream in tx.all(_NEEDS, ids=packed) if going and staying else ():
        needs.setdefault(job, []).append(upstream)
    for job in staying:
        staying += [each for each in needs.get(job, ()) if going.pop(each, None)]
    return [*going.values()]


def remove_jobs(tx: Tx, before: float, ids: Sequence[int]) -> tuple[int, int]:
    """How many jobs and events went. A job with a key stays as a slim row."""
    chosen = sql.among(jobs.c.id, "ids")
    free = tx.run(
        select(jobs.c.id).where(chosen).with_for_update(skip_locked=True), ids=sql.pack_each(ids)
    )
    # A second statement, so that it sees the dependencies of whoever held one of those locks.
    if not (locked := _prunable(tx, before, free.scalars().all())):
        return 0, 0
    packed = sql.pack_each(job.id for job in locked)
    for batch in {job.batch for job in locked if job.batch}:
        rows = batch_rows.c.batch == batch, sql.among(batch_rows.c.row, "rows")
        numbers = sql.pack_each(job.row for job in locked if job.batch == batch)
        tx.run(update(batch_rows).where(*rows), rows=numbers, cells=None, cells_digest=None)
    tx.run(delete(dependencies).where(sql.among(dependencies.c.job, "ids")), ids=packed)
    tx.run(delete(files).where(sql.among(files.c.job, "ids")), ids=packed)
    _remove_questions(tx, sql.among(questions.c.job, "ids"), ids=packed)
    theirs = update(submissions).where(sql.among(submissions.c.job, "ids"))
    tx.run(theirs.values(receipt=None, why=None), ids=packed)
    gone = tx.run(delete(events).where(sql.among(events.c.job, "ids")), ids=packed).rowcount
    # Spelled so that the index of keys cannot serve it.
    tx.run(delete(jobs).where(chosen, func.length(jobs.c.key).is_(None)), ids=packed)
    tx.run(update(jobs).where(chosen).values(_SLIM), ids=packed)
    return len(locked), gone


def _remove_questions(tx: Tx, which: ColumnElement[bool], **given: str) -> None:
    theirs = question_files.c.question.in_(select(questions.c.id).where(which))
    tx.run(delete(question_files).where(theirs), **given)
    tx.run(delete(questions).where(which), **given)


def remove_questions(tx: Tx, before: float) -> None:
    """Those that no job has asked. The others go with their jobs."""
    _remove_questions(tx, questions.c.job.is_(None) & (questions.c.until < before))


def old_events(tx: Tx, before: float, after: int, last: int) -> int:
    """The id up to which the next events are all old. The audit needs them to go in order."""
    query = select(events.c.id, events.c.at).where(events.c.id > after, events.c.id <= last)
    for id, at in tx.all(query.order_by(events.c.id).limit(ROWS_AT_A_TIME)):
        if at >= before:
            break
        after = id
    return after


def remove_events(tx: Tx, after: int, until: int) -> int:
    """A job that stays keeps its whole timeline."""
    pruned = select(jobs.c.pruned).where(jobs.c.id == events.c.job).scalar_subquery()
    span = events.c.id > after, events.c.id <= until
    return tx.run(delete(events).where(*span, func.coalesce(pruned, True))).rowcount


def remove_workers(tx: Tx, before: float) -> int:
    return tx.run(delete(workers).where(workers.c.expires_at < before)).rowcount


def idle_workbooks(tx: Tx) -> list[str]:
    """The blobs of those whose batches have no job left, of their own or for one of their rows."""
    own = exists().where(jobs.c.batch == workbooks.c.batch)
    alive = jobs.c.id == batch_rows.c.job, jobs.c.pruned.is_(False)
    elsewhere = exists().where(batch_rows.c.batch == workbooks.c.batch, *alive)
    return [key for (key,) in tx.all(select(workbooks.c.blob).where(~own, ~elsewhere))]


def remove_workbooks(tx: Tx, keys: Sequence[str]) -> None:
    """By their blobs, so that one which has been sent since is left."""
    tx.run(delete(workbooks).where(sql.among(workbooks.c.blob, "keys")), keys=sql.pack_each(keys))


def unused_blobs(tx: Tx, before: float, after: str) -> list[str]:
    """With those that an earlier pruning condemned and did not get to delete."""
    query = select(blobs.c.key).where(
        blobs.c.key > after,
        or_(blobs.c.digest.is_(None), blobs.c.touched_at < before),
        UNREFERENCED,
    )
    return [key for (key,) in tx.all(query.order_by(blobs.c.key).limit(JOBS_AT_A_TIME))]


def condemn(tx: Tx, before: float, keys: Sequence[str]) -> list[str]:
    """The keys that nothing can point to from now on. `store.files` has the other half."""
    chosen = sql.among(blobs.c.key, "keys")
    free = select(blobs.c.key).where(chosen).with_for_update(skip_locked=True)
    locked = [key for (key,) in tx.all(free, keys=sql.pack_each(keys))]
    # A second statement, so that it sees the rows of every writer that held one of those locks.
    idle = or_(blobs.c.digest.is_(None), blobs.c.touched_at < before)
    statement = update(blobs).where(chosen, idle, UNREFERENCED).values(digest=None)
    return [key for (key,) in tx.all(statement.returning(blobs.c.key), keys=sql.pack_each(locked))]


def forget(tx: Tx, keys: Sequence[str]) -> int:
    statement = delete(blobs).where(sql.among(blobs.c.key, "keys"))
    return tx.run(statement, keys=sql.pack_each(keys)).rowcount
