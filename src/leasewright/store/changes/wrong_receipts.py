"""Corrects a receipt that a person gave, or takes it back, and undoes what it led to.

It may have been the receipt of someone else's work, so no file, price or verdict that came of it
stands. A run that is still using it is overruled, and can add no more.
"""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, delete, func, select

from leasewright.errors import Conflict
from leasewright.model import money
from leasewright.model.records import State
from leasewright.store import files, scope
from leasewright.store.changes import decisions
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import events
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import job_rows, questions, receipts, submissions, workspaces
from leasewright.store.money import charges
from leasewright.store.runs import halts, transitions

_LEARNED = ("corrected", "refunded")


def replace(tx: Tx, id: int, receipt: str | None) -> None:
    """The job is polled afresh, or with None starts again. One that was cancelled stays so."""
    (job,) = scope.restartable(tx, decisions.lock(tx, [id]), strict=True)
    decisions.refuse_closed(job)
    if not decisions.has_receipt_by_hand(tx, job):
        raise Conflict(
            f"Job {id} has no receipt that can be corrected. Only one that a person gave can be, "
            "until the job succeeds."
        )
    if receipt is None:
        _refuse_to_start_again(tx, job)
    else:
        receipts.refuse_if_held(tx, job, job.account, receipt)

    changes = {"id": id, "receipt": receipt, "polling_since": tx.now} | _undo(tx, job)
    if receipt is None:
        charges.void(tx, [id])
        changes |= {"submitted_at": None, "polling_since": None} | decisions.NOT_RESTORED
    intent_at = None if receipt is None else job.intent_at
    changes |= decisions.FRESH_START | transitions.resolved(job, intent_at, receipt)
    if job.state == State.CANCELLED:
        changes |= transitions.final(tx, State.CANCELLED) | {"finished_at": job.finished_at}
    elif job.state != State.RUNNING:
        changes |= job_rows.first_place(tx, job)
    job_rows.change(tx, [changes])
    tx.emit("resolved", id, submitted=receipt is not None, replaced=True)


def _refuse_to_start_again(tx: Tx, job: Row[Any]) -> None:
    if not scope.has_route(tx, job.target):
        raise scope.left_by(job.id)
    if job.restored and workspaces.is_edited(job.workspace):
        raise Conflict(
            f"Job {job.id} cannot be called not submitted, since recover may have found it after "
            "the restore. Give its right receipt, or cancel it."
        )


def _undo(tx: Tx, job: Row[Any]) -> dict[str, Any]:
    """Returns the job's columns as they were before anything was read with its receipt."""
    its = events.c.job == job.id
    given = tx.scalar(select(func.max(events.c.id)).where(its, events.c.kind == "resolved"))

    def since(kind: str) -> list[dict[str, Any]]:
        query = select(events.c.data).where(its, events.c.id > given, events.c.kind == kind)
        return [json.loads(data) for (data,) in tx.all(query)]

    _drop_files(tx, job.id, [each["name"] for each in since("artifact")])
    questions.forget(tx, [job.id])
    halts.forget(tx, job)
    submissions.reopen(tx, job)
    learned = (each["amount"] for each in since(charges.EVENT) if each["why"] in _LEARNED)
    if change := sum(money.check_amount("A charge", each, signed=True) for each in learned):
        cost = submissions.of_jobs(tx, [job])[job.id][job.resubmits].cost
        charges.correct(tx, job.id, job.resubmits, cost - change, "corrected")
    warned = {each["why"] for each in since("warning")}
    kept = [each for each in json.loads(job.warnings or "[]") if each not in warned]
    forgotten = dict.fromkeys(["error", "progress", "progress_text", "due_soon_at"])
    return forgotten | {"warnings": json.dumps(kept) if kept else None}


def _drop_files(tx: Tx, job: int, artifacts: Sequence[str]) -> None:
    file = schema.files.c
    named = file.job == job, file.role == files.ARTIFACT, sql.among(file.name, "names")
    tx.run(delete(schema.files).where(*named), names=sql.pack_each(artifacts))
    for role in (files.SCREENSHOT, files.EVIDENCE):
        files.set_only(tx, job, role, None)
