"""The rows of questions, and which of them are open.

A question is either *kept*: its job has let go of everything, and has the reason `needs_answer`
and no place in line. Or it is *held*: code waits in place for it, under the lease that it names.
"""

import json
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Row, case, false, func, insert, select, update

from leasewright.model.questions import NewQuestion, Offer, QuestionEnd
from leasewright.model.records import BlockReason
from leasewright.model.references import StoredFile
from leasewright.store import files
from leasewright.store.db import sql
from leasewright.store.db.schema import accounts, jobs, profiles, question_files, questions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx

PICTURE, ANSWER = "picture of a question", "answer to a question"

_OF_JOBS = sql.among(questions.c.job, "ids")
# Spelled so that the index of open questions cannot serve it.
_NOT_ENDED = func.length(questions.c.ending).is_(None)
_its_job = jobs.alias()


def is_open(tx: Tx) -> ColumnElement[bool]:
    """It asks the job or the lease, so that nothing which ends either must think of questions."""
    reason = select(_its_job.c.reason).where(_its_job.c.id == questions.c.job).scalar_subquery()
    lease = accounts.c.name == questions.c.account, accounts.c.token == questions.c.token
    leased_until = select(accounts.c.expires_at).where(*lease).scalar_subquery()
    return case(
        (questions.c.ending.is_not(None), false()),
        (questions.c.until.is_(None), reason == BlockReason.NEEDS_ANSWER.value),
        else_=(leased_until > tx.now) & (questions.c.until > tx.now),
    )


def add(fenced: FencedTx, job: int | None, new: NewQuestion, wait: float | None = None) -> int:
    """With `wait`, it is held."""
    tx, lease = fenced.tx, fenced.lease
    assert tx.cipher
    id: int = tx.scalar(
        insert(questions).returning(questions.c.id),
        job=job,
        profile=lease.profile,
        account=lease.account,
        token=None if wait is None else lease.token,
        secret=new.secret,
        marks=" ".join(new.marks) or None,
        text=new.text,
        choices=json.dumps(new.choices),
        shown=json.dumps(new.show),
        picture=new.picture and tx.cipher.seal(new.picture, PICTURE),
        asked_at=tx.now,
        until=None if wait is None else tx.now + wait,
    )
    if blobs := {file.blob for file in (*new.show, *(each.file for each in new.choices)) if file}:
        files.pin(tx, blobs)
        tx.run(insert(question_files).values([{"question": id, "blob": key} for key in blobs]))
    held_up = {"jobs": new.holds_up} if new.holds_up else {}
    fenced.emit("question_asked", job, question=id, **held_up)
    return id


def offers(row: Row[Any]) -> list[Offer]:
    return [Offer(text, file and StoredFile(*file)) for text, file in json.loads(row.choices)]


def shown(row: Row[Any]) -> list[StoredFile]:
    return [StoredFile(*file) for file in json.loads(row.shown)]


def close(tx: Tx, ending: QuestionEnd, *which: ColumnElement[bool], **given: Any) -> None:
    """End those of these questions that nobody has answered."""
    ended = update(questions).where(*which, _NOT_ENDED)
    ended = ended.values(ending=ending.value, picture=None, marks=None)
    for row in tx.all(ended.returning(*questions.c["id", "job", "account", "profile"]), **given):
        tx.emit(f"question_{ending}", row.job, row.account, row.profile, question=row.id)


def withdraw(tx: Tx, ids: Collection[int]) -> None:
    """The open questions of these jobs."""
    if ids:
        close(tx, QuestionEnd.WITHDRAWN, _OF_JOBS, ids=sql.pack_each(ids))


def forget(tx: Tx, ids: Collection[int], *, only_typed: bool = False) -> None:
    """These jobs ask again. Their answers stay on record."""
    if ids:
        kind = [questions.c.choice.is_(None)] if only_typed else []
        tx.run(update(questions).where(_OF_JOBS, *kind).values(marks=None), ids=sql.pack_each(ids))
        withdraw(tx, ids)


def let_go(tx: Tx, ending: QuestionEnd, *which: ColumnElement[bool]) -> None:
    """Nobody waits for these held questions any more, so a secret answer is wiped."""
    close(tx, ending, *which)
    tx.run(update(questions).where(*which).values(token=None, answer_sealed=None))


def unblock(tx: Tx, row: Row[Any]) -> None:
    """Open the gate of the profile, if this question had shut it."""
    its = profiles.c.name == row.profile, profiles.c.question == row.id
    tx.run(update(profiles).where(*its).values(question=None))
    tx.notify()
