"""Puts one job in the hands of `run`, which holds the lease until it is done."""

from collections.abc import Mapping
from typing import Any, cast

from sqlalchemy import Row, select

from leasewright.errors import Conflict
from leasewright.model.profile_state import TaskFlags
from leasewright.model.records import NEEDS_DECISION, BlockReason, State
from leasewright.model.values import spell_time
from leasewright.model.work import NewJob, NewJobs
from leasewright.store.changes import answers, decisions
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.jobs import enqueue, job_rows, questions
from leasewright.store.money import purses
from leasewright.store.runs import claims


class NotYet(Conflict):
    """Only time stands in the way."""

    def __init__(self, what: str, until: float) -> None:
        super().__init__(f"{what}, until {spell_time(until)}.")
        self.until = until


def read(tx: Tx, id: int) -> Row[Any]:
    job = tx.run(select(jobs).where(jobs.c.id == id)).first()
    if job is None:
        raise job_rows.no_job(id)
    _refuse_if_not_free(job)
    return job


def refuse_unmet(tx: Tx, job: NewJob) -> None:
    """Nothing here would run the jobs whose files or results it takes."""
    for id in job.after:
        if (state := read(tx, cast(int, id)).state) != State.SUCCEEDED:
            raise Conflict(f"The job cannot start: it needs job {id}, whose state is {state}.")


def begin(
    fenced: FencedTx, job: NewJobs | int, tasks: Mapping[str, TaskFlags], revision: int
) -> claims.ClaimResult:
    """Add the job, or retry it, in the commit that claims it: no worker ever sees it queued."""
    tx = fenced.tx
    if isinstance(job, NewJobs):
        ((job, new),) = enqueue.insert(tx, job)
        if not new:
            raise Conflict(f"Job {job} was sent with the same key meanwhile. Try again.")
    else:
        _revive(tx, job)
    job_rows.change(tx, [{"id": job, "foreground": True}])
    want = claims.ClaimRequest(
        1, tasks, revision, alone=True, idle=True, only=job, prices=purses.prices_of(tasks)
    )
    (offer,) = claims.claim.work(tx, [(fenced, want)])
    if offer.contended:
        # The first claim of a restored flow only puts it in doubt.
        (offer,) = claims.claim.work(tx, [(fenced, want)])
    if offer.jobs:
        return offer
    if offer.obstacle and offer.obstacle.until is not None:
        raise NotYet(offer.obstacle.cause, offer.obstacle.until)
    why = offer.obstacle or "it has changed meanwhile. Try again."
    raise Conflict(f"The job cannot start: {why}")


def _revive(tx: Tx, id: int) -> None:
    """Make a stored job due now, whatever time it was set to wait for."""
    (job,) = decisions.lock(tx, [id])
    if job.state in (State.RUNNING, State.SUCCEEDED):
        raise Conflict(f"A worker took job {id} first.", hint=f"See: leasewright job show {id}")
    _refuse_if_not_free(job)
    if job.finished_at is not None or job.reason == NEEDS_DECISION:
        decisions.retry(tx, [id])
    elif job.reason == BlockReason.NEEDS_ANSWER:
        questions.withdraw(tx, [id])
        job_rows.change(tx, [answers.back_in_line(tx, job)])
    if job.intent_at is not None and job.receipt is None and (job.settle_until or 0) > tx.now:
        raise NotYet("a request of its submit may still land", job.settle_until)
    job_rows.change(tx, [{"id": id, "due_at": min(job.due_at or tx.now, tx.now), "wake_at": None}])


def _refuse_if_not_free(job: Row[Any]) -> None:
    decisions.refuse_closed(job)
    if job.unmet:
        see = f"See which: leasewright job show {job.id}"
        raise Conflict(f"Job {job.id} waits for other jobs.", hint=see)
