"""What a worker writes when code asks a person. `transitions` stores a question that is kept."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import select, update

from leasewright.model.questions import Answer, NewQuestion, Offer, QuestionEnd
from leasewright.store.db.schema import jobs, profiles, questions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import questions as rows
from leasewright.store.runs import transitions

_REMEMBERED = questions.c.ending == QuestionEnd.ANSWERED.value, questions.c.marks.is_not(None)


class Recalled(NamedTuple):
    answer: Answer | None
    offers: Sequence[Offer] = ()
    """The choices as the person saw them."""
    in_vain: int = 0
    """How many answers the job was given to questions that it then did not ask again."""


def recall(fenced: FencedTx, job: int, marks: Sequence[str]) -> Recalled:
    """The answer that the job has had to the same question."""
    tx, its = fenced.tx, (questions.c.job == job, *_REMEMBERED)
    known = tx.all(select(*questions.c["id", "marks", "used"]).where(*its).order_by(questions.c.id))
    same = next((each.id for mark in marks for each in known if mark in each.marks.split()), None)
    if same is None:
        return Recalled(None, in_vain=sum(not each.used for each in known))
    tx.run(update(questions).where(*its, questions.c.id <= same).values(used=True))
    row = tx.first(select(questions).where(questions.c.id == same))
    return Recalled(Answer(row.answer, row.choice), rows.offers(row))


def has_unused(fenced: FencedTx, job: int) -> bool:
    unused = select(questions.c.id).where(questions.c.job == job, *_REMEMBERED, ~questions.c.used)
    return fenced.tx.first(unused) is not None


def hold(fenced: FencedTx, job: int | None, new: NewQuestion, wait: float) -> int | None:
    """Store a question for which code waits in place, unless its job is being cancelled."""
    tx = fenced.tx
    if job is not None and (
        (row := transitions.running(fenced, job)) is None or row.cancel_requested
    ):
        return None
    id = rows.add(fenced, job, new, wait)
    if job is None and new.secret:
        tx.run(update(profiles).where(profiles.c.name == fenced.lease.profile).values(question=id))
        tx.notify()
    return id


def is_over(tx: Tx, id: int) -> bool:
    """Not by `is_open`: during a long write, the lease may be renewed by a note alone."""
    waits = questions.c.id == id, questions.c.ending.is_(None), questions.c.until > tx.now
    return tx.first(select(questions.c.id).where(*waits)) is None


def take(fenced: FencedTx, id: int) -> Answer | QuestionEnd:
    """End the wait for a held question. An answer is either returned, or can no longer be given."""
    tx, this = fenced.tx, questions.c.id == id
    row = tx.first(select(questions).where(this).with_for_update(key_share=True))
    late = QuestionEnd.TIMED_OUT if row.until <= tx.now else QuestionEnd.WITHDRAWN
    rows.let_go(tx, late, this)
    rows.unblock(tx, row)
    if row.job is not None:
        later = jobs.c.polling_since + (tx.now - row.asked_at)
        running = jobs.c.id == row.job, jobs.c.token == fenced.lease.token
        tx.run(update(jobs).where(*running).values(polling_since=later))
    if row.ending != QuestionEnd.ANSWERED:
        return QuestionEnd(row.ending or late)
    tx.run(update(questions).where(this).values(used=True))
    if not row.secret:
        return Answer(row.answer, row.choice)
    assert tx.cipher
    return Answer(tx.cipher.unseal(row.answer_sealed, rows.ANSWER).decode())


def end_all(fenced: FencedTx) -> None:
    """The questions that were held under a lease which is lost."""
    held = questions.c.account == fenced.lease.account, questions.c.token.is_not(None)
    rows.let_go(fenced.tx, QuestionEnd.WITHDRAWN, *held)
