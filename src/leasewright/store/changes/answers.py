"""Takes a person's answer to a question, and lets go on whatever waited for it."""

from typing import Any

from sqlalchemy import Row, update

from leasewright.model.questions import Answer, QuestionEnd
from leasewright.store import scope
from leasewright.store.changes import decisions
from leasewright.store.db.schema import questions
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import job_rows
from leasewright.store.jobs import questions as rows


def give(tx: Tx, question: Row[Any], answer: Answer, user: str) -> None:
    """The caller has the turn, and has found the question open. A token's name replaces `user`."""
    if question.until is None:
        (job,) = decisions.lock(tx, [question.job])
        scope.refuse_leaving(tx, job)
        job_rows.change(tx, [back_in_line(tx, job)])
    assert tx.cipher
    kept: dict[str, Any] = {"answer": answer.text, "choice": answer.choice}
    if question.secret:
        kept = {"answer_sealed": tx.cipher.seal(answer.text.encode(), rows.ANSWER)}
    by = tx.actor or user
    kept |= {"ending": QuestionEnd.ANSWERED.value, "answered_by": by, "picture": None}
    tx.run(update(questions).where(questions.c.id == question.id).values(kept))
    rows.unblock(tx, question)
    where = question.job, question.account, question.profile
    tx.emit("question_answered", *where, question=question.id, by=by)


def back_in_line(tx: Tx, job: Row[Any]) -> dict[str, Any]:
    """The columns of a job that waits for an answer no longer. Its wait was not the site's."""
    polling_since = None if job.receipt is None else tx.now
    columns = {"reason": None, "pending": job.intent_at is not None, "polling_since": polling_since}
    return {"id": job.id} | columns | job_rows.first_place(tx, job)
