"""What a person may decide about jobs: cancel, retry, resolve, and resume their task."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Row, func, or_, select

from leasewright.errors import Conflict, InvalidInput
from leasewright.model import causes, routes
from leasewright.model.gate import Mode
from leasewright.model.quotes import Quote
from leasewright.model.record_marks import shows
from leasewright.model.records import FINAL_STATES, NEEDS_DECISION, Cause, Phase, State
from leasewright.model.values import clip, moment
from leasewright.store import scope
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import events, jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import job_rows, questions, receipts, restored, submissions, task_pauses
from leasewright.store.money import charges
from leasewright.store.money.charges import Charge
from leasewright.store.profiles import profile_states
from leasewright.store.runs import transitions

RETRIABLE = (State.FAILED, State.CANCELLED, State.IN_DOUBT)

_LOCK = (
    select(jobs)
    .where(sql.among(jobs.c.id, "ids"))
    .order_by(jobs.c.id)
    .with_for_update(key_share=True)
)
FRESH_START = {"failures": 0, "interruptions": 0, "foreground": False}
NOT_RESTORED = {"restored": False, "uncounted": False}
_RECEIPT_KINDS = ("receipt", "resolved")
_PLACE = ("id", "state", "target", "profile", "account", "intent_at", "run_at")


def lock(tx: Tx, ids: Sequence[int], only: Collection[State] = ()) -> Sequence[Row[Any]]:
    """With `only`, a job that has gone, was replaced or has left those states is passed over."""
    turns.take(tx)
    rows = [row for row in tx.all(_LOCK, ids=sql.pack_each(ids)) if scope.has_job(tx, row)]
    if only:
        rows = [row for row in rows if row.state in only and not (row.pruned or row.replaced_by)]
    elif missing := set(ids) - {row.id for row in rows}:
        raise job_rows.no_job(min(missing))
    tx.notify()
    return rows


def cancel(tx: Tx, ids: Sequence[int], only: Collection[State] = ()) -> int:
    changed: list[dict[str, Any]] = []
    for job in lock(tx, ids, only):
        if job.state in (State.SUCCEEDED, State.FAILED):
            raise Conflict(f"Job {job.id} cannot be cancelled: it has already {job.state}.")
        if job.state == State.RUNNING:
            changed.append({"id": job.id, "cancel_requested": True})
            tx.emit("cancel_requested", job.id)
        elif job.state != State.CANCELLED:
            changed.append(transitions.cancel(tx, job, job.receipt))
    job_rows.change(tx, changed)
    questions.withdraw(tx, [each["id"] for each in changed])
    return len(changed)


def retry(
    tx: Tx,
    ids: Sequence[int],
    only: Collection[State] = (),
    *,
    trace: bool = False,
    resubmit: bool | Quote = False,
) -> int:
    """Start again from what is stored: with a receipt, poll; with an intent alone, recover.

    With `resubmit`, a job that failed after its receipt submits and pays again. Given a quote,
    such a job is left as it is unless the quote covers that very failure.
    """
    locked, changed = scope.restartable(tx, lock(tx, ids, only), strict=not only), []
    if resubmit:
        # It leaves the profile that submitted it, for any of its route.
        leaving = {j.id for j in locked if may_resubmit(j) and not scope.has_route(tx, j.target)}
        if leaving and not only:
            raise scope.left_by(min(leaving))
        locked = [job for job in locked if job.id not in leaving]
    if isinstance(resubmit, Quote):
        quoted, latest = {*resubmit.resubmitted}, resubmit.last_failed_at
        locked = [
            job
            for job in locked
            if not may_resubmit(job)
            or (job.id in quoted and latest and moment(job.finished_at) <= latest)
        ]
    profiles = profile_states.named(tx, {job.profile for job in locked if job.profile})
    for job in locked:
        if job.state not in RETRIABLE:
            raise Conflict(
                f"Job {job.id} cannot be retried: its state is {job.state}. "
                "Only a job that failed, was cancelled or is in doubt can be."
            )
        refuse_closed(job)
        if again := resubmit and may_resubmit(job):
            changes = start_over(tx, job)
        else:
            changes = transitions.resting_place(job, job.intent_at, job.receipt)
        changes |= FRESH_START | {"trace_next": trace or job.trace_next}
        in_doubt = changes["state"] == State.IN_DOUBT
        if not job.unmet:
            changes |= transitions.due(tx, (job.settle_until if in_doubt else job.run_at) or 0)
        if job.receipt is not None and not again:
            changes |= {"polling_since": tx.now, "attempts": job.attempts + 1}
        # The profile may have moved to another account while the job was final.
        if profile := profiles.get(changes["profile"]):
            changes["account"] = profile.account
        changed.append({"id": job.id} | changes)
        tx.emit("retried", job.id)
    job_rows.change(tx, changed)
    _ask_again(tx, locked)
    restored.intercept(
        tx, [job.id for job in locked if resubmit and job.restored and may_resubmit(job)]
    )
    return len(changed)


def _ask_again(tx: Tx, retried: Sequence[Row[Any]]) -> None:
    """Forget the answers that may be why these jobs stopped. A choice cannot be mistyped."""
    ended = [job for job in retried if job.state in FINAL_STATES and job.started_at is not None]
    of_them = Cause.GAVE_UP, Cause.INVALID_QUESTION
    questions.forget(tx, [j.id for j in ended if j.state == State.CANCELLED or j.reason in of_them])
    questions.forget(tx, [job.id for job in ended], only_typed=True)


def may_resubmit(job: Any) -> bool:
    return bool(job.state == State.FAILED and job.receipt is not None and not job.replaced_by)


def start_over(tx: Tx, job: Row[Any]) -> dict[str, Any]:
    """The columns of a job that a person pays for again, but for its place in line."""
    failure = json.loads(job.error)
    ending = Cause.NO_RESULT if job.reason == Cause.NO_RESULT else State.FAILED
    submissions.end(tx, job, ending.value, causes.summary(failure["message"]), by_hand=True)
    tx.emit(submissions.EVENT, job.id, by_hand=True)
    return transitions.resting_place(job, None, None) | submissions.start_over(tx, job)


def resume_task(tx: Tx, task: str, every: bool) -> None:
    """The jobs whose failures paused it start afresh. Unless `every`, one job tries first."""
    turns.take(tx)
    pause = task_pauses.lock_known(tx, task)
    mode = task_pauses.mode_of(pause)
    if mode is Mode.OPEN or (mode is Mode.TRIAL and not every):
        return
    every = every or pause.phase is None
    blamed = _blamed(tx, pause)
    retry(tx, [job.id for job in retried_at_resume(tx, pause)], RETRIABLE)
    fresh = [
        {"id": job.id, "polling_since": job.polling_since and tx.now} | FRESH_START
        for job in lock(tx, [j.id for j in blamed], (State.QUEUED, State.WAITING, State.IN_DOUBT))
    ]
    job_rows.change(tx, fresh)
    task_pauses.change(tx, task, mode=(Mode.OPEN if every else Mode.TRIAL).value, trial_job=None)
    tx.emit("task_resumed", task=task, trial=not every)


def retried_at_resume(tx: Tx, pause: Row[Any]) -> list[Row[Any]]:
    """The jobs that have stopped, and that start again when this pause ends."""
    states = (State.FAILED, State.IN_DOUBT) if pause.phase == Phase.RECOVER else (State.FAILED,)
    stopped = [job for job in _blamed(tx, pause) if job.state in states]
    return scope.restartable(tx, [j for j in stopped if not (j.pruned or j.replaced_by)], False)


def _blamed(tx: Tx, pause: Row[Any]) -> Sequence[Row[Any]]:
    ids = json.loads(pause.jobs) if task_pauses.mode_of(pause) is Mode.PAUSED else []
    # Not those that run: a holder locks its job before the task's row.
    resting = select(jobs).where(sql.among(jobs.c.id, "ids"), jobs.c.token.is_(None))
    # A last try is started again only by name.
    return tx.all(resting.where(~jobs.c.last_try), ids=sql.pack_each(ids))


def resolve(tx: Tx, id: int, receipt: str | None, profile: str | None = None) -> None:
    """Settle a doubt with the receipt (JSON text), or with None for "not submitted"."""
    (job,) = lock(tx, [id])
    refuse_closed(job)
    scope.refuse_leaving(tx, job)
    if receipt is None and _is_only_restored(job):
        job_rows.change(tx, [{"id": id} | NOT_RESTORED])
        tx.emit("resolved", id, submitted=False)
        return
    if job.intent_at is None or job.receipt is not None:
        hint = "To correct its receipt, add --replace." * has_receipt_by_hand(tx, job)
        raise Conflict(
            f"Job {id} is not in doubt: its state is {job.state}. Nothing was changed.", hint=hint
        )
    if job.state == State.RUNNING and job.phase != Phase.RECOVER:
        raise Conflict(f"Job {id} is in its {job.phase} phase right now. Look again in a moment.")
    if job.state == State.RUNNING and receipt is None:
        # If it is about to find the submission, starting again would pay twice.
        raise Conflict(
            f"A worker is looking for job {id} on the site right now, and may find it. Nothing was "
            "changed. Look again in a moment."
        )
    if job.edit_lost and receipt is None:
        raise Conflict(f"Job {id} was submitted: recover has found it. Give its receipt instead.")
    intent_at = None if receipt is None else job.intent_at
    changes = transitions.resolved(job, intent_at, receipt) | FRESH_START
    changes["edit_lost"] = False
    if receipt is None:
        changes |= NOT_RESTORED
        charges.void(tx, [id])
    else:
        changes |= _submitter(tx, job, profile)
        receipts.refuse_if_held(tx, job, str(changes["account"]), receipt)
        if job.price is not None:
            _confirm_charge(tx, job, str(changes["account"]))
        changes |= {
            "receipt": receipt,
            "submitted_at": job.intent_at,
            "polling_since": tx.now,
            "attempts": max(job.attempts, 1),
        }
    if job.state in FINAL_STATES:
        changes |= transitions.final(tx, State(job.state))
    elif job.state != State.RUNNING:
        changes |= transitions.due(tx, tx.now)
    job_rows.change(tx, [{"id": id} | changes])
    questions.withdraw(tx, [id])
    tx.emit("resolved", id, submitted=receipt is not None)


def _confirm_charge(tx: Tx, job: Row[Any], account: str) -> None:
    taken_at = max(job.intent_at, job.settle_until or 0)
    if account == job.account:
        charges.confirm(tx, job.id, taken_at)
        return
    charges.void(tx, [job.id])
    charge = Charge(job.id, job.resubmits, account, job.batch, job.unit, job.price, job.intent_at)
    charges.add(tx, charge._replace(agent=routes.spender(job.lane)), "found", taken_at)


def _is_only_restored(job: Row[Any]) -> bool:
    """Whether it may have run since the backup, and would be in doubt only at its next start."""
    resting = job.state not in (State.RUNNING, State.SUCCEEDED)
    return bool(job.restored and job.intent_at is None and resting)


def has_receipt_by_hand(tx: Tx, job: Any) -> bool:
    """Whether a person gave its receipt, and no result has shown that to be right."""
    if job.receipt is None or job.state == State.SUCCEEDED or job.replaced_by:
        return False
    its = select(events.c.kind).where(events.c.job == job.id, events.c.kind.in_(_RECEIPT_KINDS))
    return bool(tx.scalar(its.order_by(events.c.id.desc()).limit(1)) == "resolved")


def _submitter(tx: Tx, job: Row[Any], name: str | None) -> dict[str, Any]:
    """After a restore, only the person who found the submission knows which profile made it."""
    possible = {job.profile: job.account}
    if job.restored and not job.edit_lost:
        others = restored.possible_profiles(tx, job)
        others = [each for each in others if tx.scope is None or each.name in tx.scope.profiles]
        possible |= {each.name: each.account for each in others}
    name = job.profile if name is None and len(possible) == 1 else name
    if name not in possible:
        raise InvalidInput(
            f"Say which profile submitted job {job.id}. "
            f"It can be: {clip(', '.join(sorted(possible)))}.",
            hint="Name it with --profile.",
        )
    if job.state == State.RUNNING and name != job.profile:
        # Only the holder of its present account can end that run.
        raise Conflict(
            f"A worker is looking for job {job.id} on profile {job.profile} right now. Nothing was "
            "changed. Try again in a moment."
        )
    route = routes.route(routes.SUBMITTED, str(name))
    return {"profile": name, "account": possible[name], "route": route}


@shows("resolved", "left")
@dataclass(frozen=True, slots=True, kw_only=True)
class Resolved:
    """This counts the jobs that `resolve_restored` settled, and those that are still in doubt."""

    resolved: int
    left: int
    """How many jobs of the store are still in doubt."""


class Scope(NamedTuple):
    every: bool
    """Also those that `recover` could still settle, and those that would be in doubt later."""
    task: str | None
    after: int


def resolve_restored(tx: Tx, scope: Scope, not_submitted: bool) -> Resolved:
    """Queue or cancel the jobs that are in doubt only because the store was restored."""
    tx.lift_time_limits()
    turns.take(tx)
    query = select(*(jobs.c[name] for name in _PLACE)).where(*_restored_doubts(scope))
    if not not_submitted:
        query = query.where(jobs.c.state.not_in([state.value for state in FINAL_STATES]))
    query = query.order_by(jobs.c.id).limit(CHUNK).with_for_update(key_share=True)
    resolved, after = 0, scope.after
    while page := tx.all(query.where(jobs.c.id > after)):
        job_rows.change(tx, [_verdict(tx, job, not_submitted) for job in page])
        charges.void(tx, [job.id for job in page if not_submitted])
        tx.flush()
        resolved, after = resolved + len(page), page[-1].id
    tx.notify()
    left = tx.scalar(select(func.count()).where(jobs.c.state == State.IN_DOUBT.value))
    return Resolved(resolved=resolved, left=left)


def _restored_doubts(scope: Scope) -> Iterator[Any]:
    yield restored.IS_GUESS
    yield jobs.c.restored & jobs.c.receipt.is_(None) & ~jobs.c.pruned & ~jobs.c.edit_lost
    yield jobs.c.state.not_in([State.RUNNING.value, State.SUCCEEDED.value])
    yield or_(jobs.c.intent_at.is_not(None), ~restored.IS_REPEATABLE)
    if not scope.every:
        yield jobs.c.reason == NEEDS_DECISION
    if scope.task is not None:
        yield jobs.c.task == scope.task


def _verdict(tx: Tx, job: Row[Any], not_submitted: bool) -> dict[str, Any]:
    if not not_submitted:
        return transitions.cancel(tx, job, None)
    changes: dict[str, Any] = {"id": job.id} | NOT_RESTORED
    tx.emit("resolved", job.id, submitted=False)
    if job.intent_at is None:
        return changes
    changes |= transitions.resting_place(job, None, None) | FRESH_START
    if job.state in FINAL_STATES:
        return changes | transitions.final(tx, State(job.state))
    return changes | transitions.due(tx, job.run_at or 0)


def refuse_closed(job: Row[Any]) -> None:
    """Refuse a job about which nothing is left to decide."""
    if job.replaced_by is not None:
        raise Conflict(
            f"Job {job.id} was replaced by job {job.replaced_by}, and will not run again. "
            f"Nothing was changed. Go on with job {job.replaced_by}."
        )
    if job.pruned:
        raise Conflict(f"Job {job.id} was pruned, and only its key remains. Enqueue a new job.")
