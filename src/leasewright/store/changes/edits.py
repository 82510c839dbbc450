"""Reads the arguments of many jobs, and changes those of jobs that the site knows nothing of."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, func, select

from leasewright.errors import Conflict
from leasewright.model import limits, routes
from leasewright.model.record_marks import shows
from leasewright.model.records import FINAL_STATES, OPEN_STATES, BlockReason, State
from leasewright.model.rows import stored_identity
from leasewright.model.work import NewJob, NewJobs, as_stored, stored_digests
from leasewright.store import files, scope
from leasewright.store.changes import answers, decisions
from leasewright.store.db import schema, sql, turns
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import (
    batches,
    dependencies,
    enqueue,
    job_rows,
    questions,
    secret_arguments,
    workspaces,
)

_PAGE_JOBS = 2_000
_PAGE_BYTES = 4 * limits.MB

_these = sql.among(jobs.c.id, "ids")
_lengths = (func.coalesce(func.length(each), 0) for each in jobs.c["args", "files", "refs"])
_SIZES = select(jobs.c.id, reduce(add, _lengths)).where(_these)
_READ = (
    select(
        jobs.c.route,
        jobs.c.lane,
        *job_rows.REQUEST,
        *jobs.c["state", "pruned", "intent_at", "restored", "unmet", "fingerprint", "edited"],
        *jobs.c["workspace", "edit_lost", "batch", "row", "parent", "replaced_by"],
        *jobs.c["reason", "created_at"],
        # Only whether it has one.
        func.substr(jobs.c.receipt, 1, 1).label("receipt"),
    )
    .where(_these)
    .order_by(jobs.c.id)
)


@shows("jobs", if_set=["need_retry", "unchanged", "passed_over"])
@dataclass(slots=True)
class Edited:
    """This counts what an edit of several jobs did to them."""

    jobs: int = 0
    """How many were changed."""
    need_retry: int = 0
    """Of those, the failed and cancelled ones, which stay so until they are retried."""
    unchanged: int = 0
    """They had those arguments already."""
    passed_over: int = 0
    """They fit the filters, and are running or may have been submitted."""


class Stored(NamedTuple):
    row: Row[Any]
    job: NewJob


Change = Callable[[int, NewJob], tuple[NewJob, list[str]]]
"""From a job's id and request, its new request and the names that differ."""


def obstacle(job: Row[Any]) -> str | None:
    """Why the job's arguments cannot be changed."""
    if job.pruned:
        return "was pruned"
    if job.replaced_by is not None:
        return f"was replaced by job {job.replaced_by}"
    if job.state == State.SUCCEEDED:
        return "has succeeded"
    if job.receipt is not None:
        return "was submitted"
    if job.edit_lost and job.state == State.IN_DOUBT:
        return None  # So that it can be given the arguments that it was submitted with.
    if job.intent_at is not None or job.restored:
        return "may have been submitted"
    return "is running" if job.state == State.RUNNING else None


def refuse_obstacles(page: Sequence[Stored], ids: Sequence[int]) -> None:
    if missing := set(ids).difference(row.id for row, _ in page):
        raise job_rows.no_job(min(missing))
    for row, _ in page:
        if why := obstacle(row):
            hint = ""
            if why == "may have been submitted":
                hint = f"Do so with: leasewright job resolve {row.id}"
            elif decisions.may_resubmit(row) and row.batch and row.parent is None:
                hint = (
                    "Or change its row in the batch's export, and send that with: "
                    f"leasewright enqueue {row.task} --from FILE --batch {row.batch} --resubmit"
                )
            advice = {
                "is running": "Try again once it has stopped.",
                "may have been submitted": "Look at the site, and resolve that first.",
                "was pruned": "For other arguments, enqueue a new job.",
                f"was replaced by job {row.replaced_by}": "Go on with that one.",
            }.get(why, 'Once it has ended, its page in the control room has "Edit and pay again".')
            raise Conflict(
                f"Job {row.id} cannot be edited: it {why}. Nothing was changed. {advice}",
                hint=hint,
            )


def unfinished(tx: Tx) -> list[int]:
    query = select(jobs.c.id).where(jobs.c.state.in_([state.value for state in OPEN_STATES]))
    return sorted(tx.run(query.execution_options(yield_per=_PAGE_JOBS)).scalars())


def read(tx: Tx, ids: Sequence[int], start: int, lock: bool = False) -> tuple[list[Stored], int]:
    """A page of these jobs from that index on, less any that have gone, and where it ends."""
    some = ids[start : start + _PAGE_JOBS]
    sizes, total = dict(tx.all(_SIZES, ids=sql.pack_each(some))), 0
    for taken, id in enumerate(some, 1):
        if (total := total + sizes.get(id, 0)) > _PAGE_BYTES:
            some = some[:taken]
            break
    query = _READ.where(scope.jobs(tx))
    rows = tx.all(query.with_for_update(key_share=True) if lock else query, ids=sql.pack_each(some))
    after = dependencies.upstream_of(tx, [row.id for row in rows if row.unmet is not None])
    page = [Stored(row, as_stored(row, tx.cipher, after.get(row.id, ()))) for row in rows]
    return page, start + len(some)


def edit(tx: Tx, ids: Sequence[int], change: Change, strict: bool) -> Edited:
    """The ids rise. Unless `strict`, a job that cannot be edited is passed over.

    A claim waits for its turn, so it gets the new arguments, or we see that the job runs.
    """
    tx.lift_time_limits()
    turns.take(tx)
    done, end = Edited(), 0
    while (start := end) < len(ids):
        page, end = read(tx, ids, start, lock=True)
        if strict:
            refuse_obstacles(page, ids[start:end])
        edited, with_new_files = [], []
        for row, old in page:
            if strict:
                scope.refuse_leaving(tx, row)
            if obstacle(row) or not scope.stays_within(tx, row):
                done.passed_over += 1
                continue
            new, names = change(row.id, old)
            if not names:
                done.unchanged += 1
                continue
            edited.append((row, old, new, names))
            with_new_files += [(row.id, new)] if new.files != old.files else []
            done.need_retry += row.state in FINAL_STATES
            tx.emit("edited", row.id, names=names)
        hidden = secret_arguments.of_jobs(tx, [new for _, _, new, _ in edited])
        changed = [
            _columns(tx, row, old, new, names) | {"args": secret_arguments.stored(tx, new, hidden)}
            for row, old, new, names in edited
        ]
        job_rows.change(tx, changed)
        # What a person was asked, or has approved, was about the old arguments.
        questions.forget(tx, [row.id for row, *_ in edited])
        asking = [row for row, *_ in edited if row.reason == BlockReason.NEEDS_ANSWER]
        job_rows.change(tx, [answers.back_in_line(tx, row) for row in asking])
        # A sheet that is corrected in the same way must find the row too.
        batches.add_versions(
            tx,
            [
                (row, stored_identity(old, tx.cipher), [stored_identity(new, tx.cipher)])
                for row, old, new, _ in edited
            ],
        )
        _replace_inputs(tx, with_new_files)
        done.jobs += len(changed)
        tx.flush()
    return done


def _columns(tx: Tx, row: Row[Any], old: NewJob, new: NewJob, names: list[str]) -> dict[str, Any]:
    # Whoever sends the original again must get this job, by its key or by `--skip-sent`.
    as_sent = (row.fingerprint or stored_identity(old, tx.cipher)).split()[0]
    return {
        "id": row.id,
        "files": enqueue.describe_files(new, _uploaded([new])),
        "refs": new.stored_references(lambda id: id),
        "notation": new.notation,
        "lane": routes.priced(row.lane, None),
        "workspace": workspaces.after_edit(row.workspace),
        "fingerprint": f"{as_sent} {new.fingerprint(stored_digests(new), tx.cipher)}",
        "edited": json.dumps(sorted({*names, *json.loads(row.edited or "[]")})),
    }


def _replace_inputs(tx: Tx, changed: list[tuple[int, NewJob]]) -> None:
    if changed:
        theirs = sql.among(schema.files.c.job, "ids"), schema.files.c.role == files.INPUT
        tx.run(delete(schema.files).where(*theirs), ids=sql.pack_each(id for id, _ in changed))
        enqueue.attach_inputs(tx, changed, _uploaded([job for _, job in changed]))


def _uploaded(new: list[NewJob]) -> NewJobs:
    stored: dict[Any, Any] = {file: file for job in new for file in stored_digests(job)}
    return NewJobs(new, {}, stored)
