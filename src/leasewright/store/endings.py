"""How a running job stops running: the one place where retries and doubt are decided."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Row, Text, bindparam, delete, insert, select, update

from leasewright.model import limits, routes
from leasewright.model.records import (
    BOUNDARY_OF,
    NEEDS_DECISION,
    Cause,
    Failure,
    Phase,
    State,
)
from leasewright.model.work import Batch, Ending, resting_state
from leasewright.store import enqueue, files, sql
from leasewright.store.fence import Fenced, Together
from leasewright.store.schema import Id, Name, accounts, jobs, starts
from leasewright.store.transaction import Tx

_FIRST_RUN = (Phase.RUN, Phase.CONFIGURE, Phase.ENTER, Phase.SUBMIT)

_under_lease = select(jobs).where(
    jobs.c.state == State.RUNNING.value,
    jobs.c.account == bindparam("account"),
    jobs.c.token == bindparam("token"),
)
_ALL_RUNNING = _under_lease.with_for_update(key_share=True)
_ONE_RUNNING = _ALL_RUNNING.where(jobs.c.id == bindparam("job"))
_CHANGE_JOB = update(jobs).where(jobs.c.id == bindparam("job"))

_done = sql.rows("done", id=Id, account=Name, token=Id, result=Text)
_SUCCEED = (
    update(jobs)
    # No test of the state here: it would tempt the planner to the wrong index. Only a running
    # job has a token, and two accounts may well have the same one.
    .where(
        sql.looked_up(jobs.c.id, _done.c.id),
        jobs.c.account == _done.c.account,
        jobs.c.token == _done.c.token,
    )
    .values(
        state=State.SUCCEEDED.value,
        result=_done.c.result,
        token=None,
        phase=None,
        error=None,
        pending=False,
        cancel_requested=False,
    )
    .returning(jobs.c.id, jobs.c.account, jobs.c.paced)
)


class Success(NamedTuple):
    job: int
    result: str
    """JSON text."""
    followups: Batch | None = None


def _succeed(tx: Tx, calls: Sequence[tuple[Fenced, Success]]) -> list[None]:
    done = sql.pack(
        (success.job, fenced.lease.account, fenced.lease.token, success.result)
        for fenced, success in calls
    )
    rows = tx.all(_SUCCEED, done=done, finished_at=tx.now)
    ended = {(job, account): paced for job, account, paced in rows}
    for fenced, success in calls:
        paced = ended.pop((success.job, fenced.lease.account), None)
        if paced is None:
            continue
        if paced:
            count_start(fenced, tx.now)
        if success.followups:
            enqueue.insert(tx, success.followups, parent=success.job)
        fenced.emit("succeeded", success.job)
    return [None] * len(calls)


succeed = Together(_succeed, "succeed", order=0)


def running(fenced: Fenced, job: int) -> Row[Any] | None:
    """The job's row, locked, if it is running under this lease."""
    lease = fenced.lease
    return fenced.tx.run(_ONE_RUNNING, job=job, account=lease.account, token=lease.token).first()


def end(fenced: Fenced, job: int, ending: Ending) -> State | None:
    row = running(fenced, job)
    return None if row is None else _end(fenced, row, ending)


def end_all(fenced: Fenced, ending: Ending) -> None:
    lease = fenced.lease
    for row in fenced.tx.all(_ALL_RUNNING, account=lease.account, token=lease.token):
        _end(fenced, row, ending)


def _end(fenced: Fenced, job: Row[Any], ending: Ending) -> State:
    tx = fenced.tx
    intent_at = job.intent_at
    if ending.not_submitted and intent_at is not None and job.receipt is None:
        intent_at = None
        fenced.emit("intent_cleared", job.id)
    resting = resting_state(intent_at, job.receipt)
    settle_until = _settle(fenced, job, ending, resting)
    if job.paced and (job.phase == Phase.RUN or resting is not State.QUEUED):
        count_start(fenced, max(tx.now, settle_until))

    failures = ending.max_attempts if ending.no_retry else job.failures + ending.spends_attempt
    interruptions = job.interruptions + 1 if ending.interrupted else 0
    failure = ending.failure
    if poisonous := interruptions >= limits.INTERRUPTIONS:
        message = f"It was cut short {interruptions} times in a row. The last time, {ending.why}."
        failure = _failure(Phase(job.phase), Cause.INTERRUPTED, message)
    tried = ending.spends_attempt or ending.no_retry or ending.not_submitted
    exhausted = poisonous or (tried and failures >= ending.max_attempts)

    changes: dict[str, Any] = resting_place(job, intent_at, job.receipt) | {
        "failures": failures,
        "interruptions": interruptions,
        "settle_until": settle_until,
    }
    if failure:
        changes["error"] = json.dumps(asdict(failure))
        files.set_screenshot(tx, job.id, ending.screenshot)
    if ending.excused and job.phase in _FIRST_RUN and job.receipt is None:
        changes["attempts"] = job.attempts - 1

    if job.cancel_requested:
        changes |= final(tx, State.CANCELLED)
    elif resting is State.IN_DOUBT and (ending.needs_decision or poisonous):
        changes["reason"] = NEEDS_DECISION
    elif resting is State.IN_DOUBT:
        changes |= due(tx, max(tx.now + ending.delay, settle_until))
    elif exhausted:
        changes |= _failed(tx, job, changes.get("error", job.error))
    else:
        changes |= due(tx, tx.now + ending.delay)
        if resting is State.WAITING and ending.spends_attempt:
            changes["attempts"] = job.attempts + 1
    tx.run(_CHANGE_JOB, job=job.id, **changes)

    state = State(changes["state"])
    facts = {"why": ending.why, "phase": job.phase}
    facts |= {"cause": failure.cause} if failure else {}
    facts |= {"reason": changes["reason"]} if changes["reason"] else {}
    fenced.emit("requeued" if state is State.QUEUED else state.value, job.id, **facts)
    if state is State.QUEUED:
        tx.notify()
    return state


def _settle(fenced: Fenced, job: Row[Any], ending: Ending, resting: State) -> float:
    """Keep the account's locks shut while a request from the closed tab may still land."""
    if job.phase == Phase.SUBMIT:
        on_the_wire = resting is State.IN_DOUBT
    else:
        on_the_wire = job.phase == Phase.ENTER and (ending.interrupted or ending.unsettled)
    if not on_the_wire:
        return float(job.settle_until or 0)
    until = fenced.tx.now + float(job.settle)
    account = accounts.c.name == fenced.lease.account
    fenced.tx.run(
        update(accounts).where(account, accounts.c.settle_until < until).values(settle_until=until)
    )
    return until


def _failure(phase: Phase, cause: Cause, message: str) -> Failure:
    return Failure(phase=phase, boundary=BOUNDARY_OF[phase], cause=cause, message=message)


def _failed(tx: Tx, job: Row[Any], error: str | None) -> dict[str, Any]:
    if error is None:
        message = "The site did not take the submission, and no attempt is left."
        error = json.dumps(asdict(_failure(Phase.SUBMIT, Cause.NOT_SUBMITTED, message)))
    failure = json.loads(error)
    return final(tx, State.FAILED) | {
        "error": error,
        "reason": failure["cause"],
        "phase": failure["phase"],
        "profile": job.profile,
        "account": job.account,
    }


def resting_place(job: Row[Any], intent_at: float | None, receipt: str | None) -> dict[str, Any]:
    """The columns of a job that nobody runs. From its intent on, it stays on its profile."""
    submitted = intent_at is not None
    kind, target = routes.split_route(job.target)
    sent_to = {routes.PROFILE: job.account, routes.ACCOUNT: target}.get(kind)
    return {
        "state": resting_state(intent_at, receipt).value,
        "intent_at": intent_at,
        "route": routes.route(routes.SUBMITTED, job.profile) if submitted else job.target,
        "profile": job.profile if submitted or kind == routes.PROFILE else None,
        "account": job.account if submitted else sent_to,
        "pending": submitted,
        "paced": False,
        "cancel_requested": False,
        "token": None,
        "phase": None,
        "reason": None,
        "due_at": None,
        "wake_at": None,
        "finished_at": None,
    }


def due(tx: Tx, at: float) -> dict[str, Any]:
    return {"due_at": tx.now} if at <= tx.now else {"wake_at": at}


def final(tx: Tx, state: State) -> dict[str, Any]:
    return {"state": state.value, "pending": False, "finished_at": tx.now}


def count_start(fenced: Fenced, at: float) -> None:
    """Count a start against the account's pace, at the latest time the site can have seen it."""
    tx, account = fenced.tx, fenced.lease.account
    pace = select(accounts.c.rate_period, accounts.c.gap).where(accounts.c.name == account)
    remembered = max(span or 0 for span in tx.all(pace)[0])
    tx.run(delete(starts).where(starts.c.account == account, starts.c.at < tx.now - remembered))
    tx.run(insert(starts), account=account, at=at)
