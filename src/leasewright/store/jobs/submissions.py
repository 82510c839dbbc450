"""A job's submissions. The latest is in the job's own row, and the earlier ones are kept here."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, delete, func, select, update

from leasewright.model import money, routes
from leasewright.model.records import FINAL_STATES, Cause, State, Submission
from leasewright.model.values import moment
from leasewright.store import files
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import questions, workspaces

EVENT = "resubmitted"

_OF_JOBS = (
    select(submissions).where(sql.among(submissions.c.job, "ids")).order_by(submissions.c.number)
)


def end(tx: Tx, job: Row[Any], ending: str, why: str | None, **columns: Any) -> None:
    """Keep how the site ended the job's latest submission, which has a receipt."""
    facts = {name: getattr(job, name) for name in ("profile", "workspace", "receipt", "intent_at")}
    facts |= {"ending": ending, "why": why, **columns}
    # The account is that of the charge, if there is one: the profile may have moved since.
    new = tx.upsert(submissions).values(job=job.id, number=job.resubmits, account=job.account)
    tx.run(
        new.values(facts).on_conflict_do_update(index_elements=submissions.primary_key, set_=facts)
    )


def reopen(tx: Tx, job: Row[Any]) -> None:
    """Take back what `end` kept of the job's latest submission. Its cost stays as it is."""
    latest = submissions.c.job == job.id, submissions.c.number == job.resubmits
    tx.run(delete(submissions).where(*latest, submissions.c.unit.is_(None)))
    unended = dict.fromkeys(["ending", "why", "profile", "workspace", "receipt"])
    tx.run(update(submissions).where(*latest).values(**unended, refunded=False))


def has_ended(tx: Tx, job: Row[Any]) -> bool:
    latest = submissions.c.job == job.id, submissions.c.number == job.resubmits
    return tx.scalar(select(submissions.c.ending).where(*latest)) is not None


def made(tx: Tx, job: Row[Any]) -> int:
    """How many there have been since a person last asked for one, the latest included."""
    asked = select(func.max(submissions.c.number)).where(
        submissions.c.job == job.id, submissions.c.by_hand
    )
    last = tx.scalar(asked)
    return int(job.resubmits - (-1 if last is None else last))


def start_over(tx: Tx, job: Row[Any]) -> dict[str, Any]:
    """The columns with which a job leaves its ended submission behind.

    Its files go with that submission, and so do its answers, which may have approved one payment.
    """
    questions.forget(tx, [job.id])
    theirs = schema.files.c.job == job.id, schema.files.c.role == files.ARTIFACT
    tx.run(delete(schema.files).where(*theirs))
    polling = "polling_since", "not_ready_for", "due_soon_at"
    return dict.fromkeys(["receipt", "submitted_at", *polling]) | {
        "resubmits": job.resubmits + 1,
        "workspace": workspaces.after_resubmit(job.workspace),
        "lane": routes.begun_on(job.lane, ""),
        "progress": None,
        "progress_text": None,
        "interruptions": 0,
        "uncounted": job.restored,
    }


def of_jobs(tx: Tx, jobs: Sequence[Row[Any]]) -> dict[int, dict[int, Row[Any]]]:
    """By job and number. One that has had no price and has not failed has no row here."""
    ids = [job.id for job in jobs if job.unit or job.resubmits or (job.receipt and job.error)]
    found: dict[int, dict[int, Row[Any]]] = {}
    for row in tx.all(_OF_JOBS, ids=sql.pack_each(ids)) if ids else ():
        found.setdefault(row.job, {})[row.number] = row
    return found


def records(job: Row[Any], stored: Mapping[int, Row[Any]]) -> list[Submission]:
    found = [
        _record(row, row, row.ending) for number, row in stored.items() if number < job.resubmits
    ]
    if job.intent_at is not None:
        row = stored.get(job.resubmits)
        ending = job.state if job.state in FINAL_STATES and job.receipt is not None else None
        if ending == State.FAILED and row and row.ending == Cause.NO_RESULT:
            ending = row.ending
        found.append(_record(job, row, ending))
    return found


def _record(made: Row[Any], row: Row[Any] | None, ending: str | None) -> Submission:
    return Submission(
        profile=made.profile,
        workspace=made.workspace,
        receipt=json.loads(made.receipt or "null"),
        cost=money.exact(row.cost) if row and row.unit else None,
        unit=row.unit if row else None,
        refunded=bool(row and row.refunded),
        intent_at=moment(made.intent_at),
        end=ending,
        why=row.why if row and ending not in (None, State.SUCCEEDED) else None,
    )
