"""Pauses a task whose jobs fail one after another, as they do on the day that its site changes.

Failures are in a row if no job that started between them is doing well. The order in which they
fail says nothing: bad rows time out together, long after the good rows between them have ended.
"""

import dataclasses
import json
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from sqlalchemy import Row, or_, select

from leasewright.model import limits
from leasewright.model.gate import Mode, holds_submitted
from leasewright.model.records import AFTER_SUBMIT, Cause, Phase, State
from leasewright.model.values import count
from leasewright.model.work import AttemptOutcome
from leasewright.store.db import sql
from leasewright.store.db.schema import NEEDS_ANSWER, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import task_pauses

_REMEMBERED = 3 * limits.HALT_AFTER
# These say that one job is bad, and nothing of the task.
_OF_THE_JOB = (
    Cause.GAVE_UP,
    Cause.INVALID_ARGUMENTS,
    Cause.EDIT_LOST,
    Cause.INVALID_COST,
    Cause.WRONG_PHASE,
    Cause.INVALID_QUESTION,
)


def weigh(tx: Tx, job: Row[Any], ending: AttemptOutcome) -> AttemptOutcome:
    """Count the ending's failure. It costs nothing if the task's pause then holds the job back."""
    failure = ending.failure
    if job.foreground or job.cancel_requested or ending.excused or ending.interrupted:
        return ending
    if failure is None:
        if ending.halt_after and job.error and job.phase == Phase.POLL:
            _remember(tx, task_pauses.lock(tx, job.task), job.id, None)
        return ending
    if failure.cause in _OF_THE_JOB:
        return ending
    if not (ending.halt_after or task_pauses.find(tx, job.task)):
        return ending

    pause = task_pauses.lock(tx, job.task)
    mode, earlier = task_pauses.mode_of(pause), json.loads(pause.jobs)
    # A result that was lost with its tab does not come back with the mend.
    own = [] if ending.result_lost else [job.id]
    broken = pause.phase if mode is Mode.PAUSED else failure.phase
    if mode is Mode.TRIAL and pause.trial_job == job.id:
        cause = f"job {job.id} tried first, and failed in {failure.phase}: {failure.summary}"
        task_pauses.pause(tx, job.task, cause, failure.phase, {*earlier, *own})
    elif mode is not Mode.PAUSED:
        # Those that paused it last time have had their second chance, and may just be bad rows.
        if not ending.halt_after or job.id in earlier:
            return ending
        failed = _in_a_row(tx, job, failure.phase, _remember(tx, pause, job.id, failure.phase))
        if len(failed) < ending.halt_after:
            return ending
        cause = f"{count(len(failed), 'job')} in a row failed in {failure.phase}: {failure.summary}"
        task_pauses.pause(tx, job.task, cause, failure.phase, failed if own else ())
        if failure.phase is Phase.POLL:
            # Polls go on, and the site's trouble may pass with nobody there to resume the task.
            task_pauses.change(tx, job.task, trial_job=job.id)
    elif pause.phase is None:
        return ending
    if ending.result_lost or (job.phase in AFTER_SUBMIT and not holds_submitted(broken)):
        return ending
    blameless = {"spends_attempt": False, "no_retry": False, "needs_decision": False}
    return dataclasses.replace(ending, excused=True, **blameless)  # type: ignore[arg-type]


def forget(tx: Tx, job: Row[Any]) -> None:
    """The job's failures were not the task's, and count towards no pause."""
    if task_pauses.find(tx, job.task):
        _remember(tx, task_pauses.lock(tx, job.task), job.id, None)


def _remember(tx: Tx, pause: Row[Any], job: int, phase: Phase | None) -> list[int]:
    """Note the job's latest failure, or that it has none. Returns all who failed in that phase."""
    failures = json.loads(pause.failures)
    failures.pop(str(job), None)
    latest = [*failures.items(), *([(str(job), phase)] if phase else [])][-_REMEMBERED:]
    task_pauses.change(tx, pause.task, failures=json.dumps(dict(latest)))
    return [int(id) for id, its in latest if its == phase]


def _in_a_row(tx: Tx, job: Row[Any], phase: Phase, failed: Iterable[int]) -> list[int]:
    passed = jobs.c.state == State.SUCCEEDED.value
    if phase not in AFTER_SUBMIT:
        passed |= jobs.c.receipt.is_not(None)
    still_failing = select(jobs.c.started_at, jobs.c.id).where(
        sql.among(jobs.c.id, "ids"), ~passed, jobs.c.started_at.is_not(None)
    )
    order = sorted(map(tuple, tx.all(still_failing, ids=sql.pack_each(failed))))
    doing_well = or_(passed, (jobs.c.state == State.RUNNING.value) & jobs.c.error.is_(None))

    if phase not in (Phase.ENTER, Phase.SUBMIT):
        # It got as far as its question, which may be all that its phase can do for days.
        doing_well |= NEEDS_ANSWER & jobs.c.error.is_(None)

    def are_apart(*pair: tuple[Any, ...]) -> bool:
        (first, last), (low, high) = (sorted(values) for values in zip(*pair, strict=True))
        between = select(jobs.c.id).where(
            jobs.c.id > low, jobs.c.id < high, jobs.c.started_at.between(first, last)
        )
        return bool(tx.first(between.where(jobs.c.task == job.task, doing_well).limit(1)))

    place = [id for _, id in order].index(job.id)
    found = [job.id]
    for side in (order[place::-1], order[place:]):
        for nearer, further in pairwise(side):
            if are_apart(nearer, further):
                break
            found.append(further[1])
    return found
