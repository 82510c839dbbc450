"""How a running job stops running: the one place where retries and doubt are decided."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sqlalchemy import Row, Text, bindparam, delete, insert, select, update

from leasewright.model import limits, routes
from leasewright.model.records import (
    AGENT_TAB,
    BOUNDARY_OF,
    FINAL_STATES,
    NEEDS_DECISION,
    BlockReason,
    Cause,
    Failure,
    Phase,
    State,
)
from leasewright.model.values import clip
from leasewright.model.work import AttemptOutcome, NewJob, NewJobs, resting_state
from leasewright.store import files
from leasewright.store.db import sql
from leasewright.store.db.schema import Id, Name, accounts, jobs, starts
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import BatchedWrite, FencedTx
from leasewright.store.jobs import (
    batches,
    dependencies,
    enqueue,
    job_rows,
    questions,
    restored,
    submissions,
    workspaces,
)
from leasewright.store.money import charges
from leasewright.store.runs import followups, halts, job_warnings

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
        ~jobs.c.overruled,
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
    .returning(jobs.c.id, jobs.c.account, jobs.c.paced, jobs.c.awaited, jobs.c.batch)
)


class Success(NamedTuple):
    job: int
    result: str
    """JSON text."""
    followups: NewJobs | None = None
    sealed: bytes | None = None
    """The whole result, if `result` has masks in it."""


def _succeed(tx: Tx, calls: Sequence[tuple[FencedTx, Success]]) -> list[bool]:
    """For each, whether the success counts."""
    parents = {each.job: running(fenced, each.job) for fenced, each in calls if each.followups}
    done = sql.pack_in_parts(
        (success.job, fenced.lease.account, fenced.lease.token, success.result)
        for fenced, success in calls
    )
    rows = [row for part in done for row in tx.direct(_SUCCEED, done=part, finished_at=tx.now)]
    ended = {(row.id, row.account): row for row in rows}
    counted = []
    for fenced, success in calls:
        job = ended.pop((success.job, fenced.lease.account), None)
        counted.append(job is not None)
        if job is None:
            if overruled := _held(fenced, success.job):
                _drop_run(fenced, overruled)
            continue
        if job.paced:
            count_start(fenced, tx.now)
        if success.sealed:
            tx.run(_CHANGE_JOB, job=job.id, result_sealed=success.sealed)
        if success.followups and (parent := parents[success.job]):
            _add_followups(fenced, parent, success.followups)
        finish(fenced, success.job, State.SUCCEEDED)
    dependencies.release(tx, [row.id for row in rows if row.awaited])
    batches.unpark_followers(tx, {row.batch for row in rows if row.batch})
    return counted


def _add_followups(fenced: FencedTx, parent: Row[Any], asked: NewJobs) -> None:
    tx = fenced.tx
    added = followups.add(tx, parent, asked)
    refused = {id: job for id, job in added if job.refused}
    troubles = [f"{_refusal(job)} It is job {id}." for id, job in refused.items()]
    if troubles := troubles + enqueue.unrouted(tx, added):
        job_warnings.add(fenced, parent.id, troubles)
    # It ended before the request reached it. Work that was cancelled must not go on to pay.
    stopped = [id for id, _ in added] if parent.cancel_requested else [*refused]
    if stopped:
        rows = tx.all(select(jobs).where(sql.among(jobs.c.id, "ids")), ids=sql.pack_each(stopped))
        job_rows.change(
            tx,
            [
                _refuse(tx, row, refused[row.id]) if row.id in refused else cancel(tx, row, None)
                for row in rows
            ],
        )


def _refusal(job: NewJob) -> str:
    return clip(f"The follow-up {job.task} was refused. {job.refused}")


def _refuse(tx: Tx, row: Row[Any], job: NewJob) -> dict[str, Any]:
    failure = _failure(Phase.CONFIGURE, Cause.REFUSED, _refusal(job))
    finish(tx, row.id, State.FAILED, why=failure.message, cause=failure.cause)
    failed = _failed(tx, row, json.dumps(asdict(failure)))
    return {"id": row.id} | resting_place(row, None, None) | failed


succeed = BatchedWrite(_succeed, "succeed", order=0)


def running(fenced: FencedTx, job: int) -> Row[Any] | None:
    """The job's row, locked, if it is running under this lease and that run still counts."""
    row = _held(fenced, job)
    return None if row is None or row.overruled else row


def _held(fenced: FencedTx, job: int) -> Row[Any] | None:
    lease = fenced.lease
    return fenced.tx.run(_ONE_RUNNING, job=job, account=lease.account, token=lease.token).first()


def end(fenced: FencedTx, job: int, ending: AttemptOutcome) -> State | None:
    """The job's new state, or None if this ending did not decide it."""
    row = _held(fenced, job)
    return None if row is None else _end(fenced, row, ending)


def end_all(fenced: FencedTx, ending: AttemptOutcome) -> None:
    lease = fenced.lease
    for row in fenced.tx.all(_ALL_RUNNING, account=lease.account, token=lease.token):
        _end(fenced, row, ending)


def _end(fenced: FencedTx, job: Row[Any], ending: AttemptOutcome) -> State | None:
    if job.overruled:
        _drop_run(fenced, job)
        return None
    tx = fenced.tx
    last_try = job.last_try and ending.begun
    if job.receipt is not None and (ending.resubmit or ending.refunded):
        again = ending.resubmit and _may_resubmit(tx, job, ending)
        _end_submission(fenced, job, ending)
        if again:
            return _resubmit(fenced, job, ending)
        ending = replace(ending, no_retry=True, result_lost=True)
    ending = halts.weigh(tx, job, ending)
    intent_at = job.intent_at
    if ending.not_submitted and intent_at is not None and job.receipt is None:
        intent_at = None
        fenced.emit("intent_cleared", job.id)
        if job.price is not None:
            charges.void(fenced, [job.id])
        if job.restored and restored.ask_next_profile(fenced, job, ending.history):
            return State.IN_DOUBT
    resting = resting_state(intent_at, job.receipt)
    settle_until = _settle(fenced, job, ending, resting)
    if job.paced and (job.phase == Phase.RUN or resting is not State.QUEUED):
        count_start(fenced, max(tx.now, settle_until))

    failures = ending.max_attempts if ending.no_retry else job.failures + ending.spends_attempt
    # A job that kills its worker in `submit` passes through doubt and `recover` between kills.
    undecided = ending.interrupted or ending.excused or job.phase == Phase.RECOVER
    interruptions = job.interruptions + ending.interrupted if undecided else 0
    failure = ending.failure
    poisonous = interruptions >= limits.INTERRUPTIONS and not ending.excused
    if poisonous and ending.interrupted:
        message = f"It was cut short {interruptions} times in a row. The last time, {ending.why}."
        failure = _failure(Phase(job.phase), Cause.INTERRUPTED, message)
    elif last_try and failure is None:
        message = (
            f"It was cut short, since {ending.why}. It has one attempt, and may have done its "
            "work. Look at the site before you retry it."
        )
        failure = _failure(Phase.RUN, Cause.INTERRUPTED, message)
    recover_kills = poisonous and ending.interrupted and job.phase == Phase.RECOVER
    tried = ending.spends_attempt or ending.no_retry or ending.not_submitted
    exhausted = poisonous or last_try or (tried and failures >= ending.max_attempts)

    changes: dict[str, Any] = resting_place(job, intent_at, job.receipt) | {
        "failures": failures,
        "interruptions": interruptions,
        "settle_until": settle_until,
        "last_try": last_try,
        "uncounted": job.uncounted and intent_at is not None and not ending.under_way,
    }
    if failure:
        changes["error"] = json.dumps(asdict(failure))
        changes["trace_next"] = job.trace_next or ending.trace_next
        if failure.cause is Cause.EDIT_LOST:
            changes |= {"edit_lost": True, "workspace": workspaces.after_edit(job.workspace)}
        files.set_only(tx, job.id, files.SCREENSHOT, ending.screenshot)
        files.set_only(tx, job.id, files.EVIDENCE, ending.evidence)
    if ending.excused and job.phase in _FIRST_RUN and job.receipt is None and not last_try:
        changes["attempts"] = job.attempts - 1
    if ending.begun and job.phase in _FIRST_RUN and not job.target.startswith(routes.PROFILE):
        changes["lane"] = routes.begun_on(job.lane, job.profile)
    if ending.moves_on:
        changes["lane"] = routes.begun_on(job.lane, "")

    if job.cancel_requested:
        changes |= final(tx, State.CANCELLED)
    elif ending.question:
        questions.withdraw(tx, [job.id])
        questions.add(fenced, job.id, ending.question)
        changes |= {"reason": BlockReason.NEEDS_ANSWER.value, "pending": False}
    elif resting is State.IN_DOUBT and (ending.needs_decision or recover_kills):
        changes["reason"] = NEEDS_DECISION
    elif resting is State.IN_DOUBT:
        at = max(tx.now + ending.delay, settle_until)
        changes |= job_rows.first_place(tx, job) if at <= tx.now else due(tx, at)
    elif exhausted:
        changes |= _failed(tx, job, changes.get("error", job.error))
    elif resting is State.QUEUED and (job.foreground or _is_lost_tab(job, ending)):
        changes |= final(tx, State.CANCELLED)
    elif not ending.delay and (ending.interrupted or ending.stopped or _was_not_taken(ending)):
        # Not every excused job: one that always sets off a cooldown would hold up all the rest.
        changes |= job_rows.first_place(tx, job)
    else:
        changes |= due(tx, tx.now + ending.delay)
        if resting is State.WAITING and ending.spends_attempt:
            changes["attempts"] = job.attempts + 1
    tx.run(_CHANGE_JOB, job=job.id, **changes)

    state = State(changes["state"])
    facts = {"why": ending.why, "phase": job.phase}
    facts |= {"cause": failure.cause} if failure else {}
    facts |= {"reason": changes["reason"]} if changes["reason"] else {}
    if state is State.QUEUED:
        facts |= _what_holds_it(tx, job, changes)
    if state in FINAL_STATES:
        finish(fenced, job.id, state, **facts)
        batches.unpark_followers(tx, [job.batch] if job.batch else [])
    else:
        fenced.emit("requeued" if state is State.QUEUED else state.value, job.id, **facts)
    if state is State.QUEUED:
        tx.notify()
    return state


def _what_holds_it(tx: Tx, job: Row[Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Its row will soon say something else, so the timeline reads these from the event."""
    facts = {
        "retry_in": changes["wake_at"] and round(changes["wake_at"] - tx.now, 3),
        "begun_on": routes.terms_of(changes.get("lane", job.lane)).begun_on,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _drop_run(fenced: FencedTx, job: Row[Any]) -> None:
    """End a run that a person has overruled. The job goes on from what they said, and at once."""
    tx, changes = fenced.tx, resting_place(job, job.intent_at, job.receipt)
    facts = {"why": "a person resolved it meanwhile", "phase": job.phase}
    if job.cancel_requested:
        changes |= final(tx, State.CANCELLED)
    else:
        changes |= job_rows.first_place(tx, job)
    tx.run(_CHANGE_JOB, job=job.id, **changes)
    if job.cancel_requested:
        finish(fenced, job.id, State.CANCELLED, **facts)
        batches.unpark_followers(tx, [job.batch] if job.batch else [])
    else:
        fenced.emit("requeued" if job.receipt is None else State.WAITING.value, job.id, **facts)
        tx.notify()


def _was_not_taken(ending: AttemptOutcome) -> bool:
    """A job that the site itself turned away may be the one that it always turns away."""
    return ending.not_submitted and not ending.turned_away


def _end_submission(fenced: FencedTx, job: Row[Any], ending: AttemptOutcome) -> None:
    how = Cause.NO_RESULT if ending.resubmit else State.FAILED
    submissions.end(fenced.tx, job, how.value, ending.why, refunded=ending.refunded)
    if ending.refunded:
        charges.correct(fenced, job.id, job.resubmits, 0, "refunded")


def _may_resubmit(tx: Tx, job: Row[Any], ending: AttemptOutcome) -> bool:
    """A retry gives a job its attempts back, but never more submissions."""
    if submissions.has_ended(tx, job):
        return False  # It failed of this very submission, and was only retried.
    spent = max(job.failures + 1, submissions.made(tx, job))
    return spent < ending.max_attempts and not (ending.no_retry or job.cancel_requested)


def _resubmit(fenced: FencedTx, job: Row[Any], ending: AttemptOutcome) -> State:
    tx = fenced.tx
    assert ending.failure
    changes = resting_place(job, None, None) | submissions.start_over(tx, job)
    changes |= {"failures": job.failures + 1, "error": json.dumps(asdict(ending.failure))}
    tx.run(_CHANGE_JOB, job=job.id, **changes | job_rows.first_place(tx, job))
    files.set_only(tx, job.id, files.SCREENSHOT, ending.screenshot)
    files.set_only(tx, job.id, files.EVIDENCE, ending.evidence)
    fenced.emit(submissions.EVENT, job.id, refunded=ending.refunded)
    fenced.emit("requeued", job.id, why=ending.why, phase=job.phase, cause=ending.failure.cause)
    tx.notify()
    # It may have come this far before the restore too.
    restored.intercept(tx, [job.id] if job.restored else [])
    return State.QUEUED


def _is_lost_tab(job: Row[Any], ending: AttemptOutcome) -> bool:
    """The next holder would open it again, for an agent that has been told that it is gone."""
    return bool(job.task.startswith(AGENT_TAB)) and (ending.stopped or ending.interrupted)


def _settle(fenced: FencedTx, job: Row[Any], ending: AttemptOutcome, resting: State) -> float:
    """Keep the account's locks shut while a request from the closed tab may still land."""
    if job.phase == Phase.SUBMIT:
        on_the_wire = resting is State.IN_DOUBT
    else:
        on_the_wire = job.phase == Phase.ENTER and (ending.interrupted or ending.unsettled)
    if not on_the_wire:
        return float(job.settle_until or 0)
    return shut_locks(fenced, float(job.settle))


def shut_locks(fenced: FencedTx, seconds: float) -> float:
    """Whoever holds the account next takes none of its locks until the time that is returned."""
    until = fenced.tx.now + seconds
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
        "last_try": False,
        "cancel_requested": False,
        "overruled": False,
        "token": None,
        "phase": None,
        "reason": None,
        "due_at": None,
        "wake_at": None,
        "finished_at": None,
    } | ({} if submitted else {"price": None})


def resolved(job: Row[Any], intent_at: float | None, receipt: str | None) -> dict[str, Any]:
    """The columns of a job of which a person has said whether it was submitted.

    One that runs stays with its worker until that has stopped it, since a second run under the same
    lease could not be told from the first. Nothing that the run still reports is stored.
    """
    place = resting_place(job, intent_at, receipt)
    if job.state != State.RUNNING:
        return place
    facts = ("intent_at", "pending", "price")
    return {name: place[name] for name in facts if name in place} | {"overruled": True}


def due(tx: Tx, at: float) -> dict[str, Any]:
    return {"due_at": tx.now} if at <= tx.now else {"wake_at": at}


def finish(by: FencedTx | Tx, job: int, state: State, **facts: Any) -> None:
    """Every job that becomes final passes here, in the transaction that makes it so."""
    by.emit(state.value, job, **facts)


def cancel(tx: Tx, job: Row[Any], receipt: str | None) -> dict[str, Any]:
    """For a job that is not running. Returns its new columns."""
    finish(tx, job.id, State.CANCELLED)
    return {"id": job.id} | resting_place(job, job.intent_at, receipt) | final(tx, State.CANCELLED)


def final(tx: Tx, state: State) -> dict[str, Any]:
    return {"state": state.value, "pending": False, "finished_at": tx.now, "dismissed": False}


def count_start(fenced: FencedTx, at: float) -> None:
    """Count a start against the account's pace, at the latest time the site can have seen it."""
    tx, account = fenced.tx, fenced.lease.account
    pace = select(accounts.c.rate_period, accounts.c.gap).where(accounts.c.name == account)
    remembered = max(span or 0 for span in tx.all(pace)[0])
    tx.run(delete(starts).where(starts.c.account == account, starts.c.at < tx.now - remembered))
    tx.run(insert(starts), account=account, at=at)
