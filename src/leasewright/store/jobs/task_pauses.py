"""A task's pause: one row, however many jobs it holds back.

A pause for failures ends with a trial, in which one job at a time is let through. The trial is over
once one of them has passed the phase that was broken, which is read from that job's own row. A
pause for failing polls has such a job from the start, and so ends by itself if that job succeeds.
"""

import json
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Row, exists, literal_column, select, update

from leasewright.errors import NotFound
from leasewright.model.gate import Mode, TaskState
from leasewright.model.records import AFTER_SUBMIT, State
from leasewright.model.values import quoted
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import jobs, task_pauses, tasks
from leasewright.store.db.transaction import Tx

_NOT_OPEN = task_pauses.c.mode != literal_column(f"'{Mode.OPEN}'")
ANY_PAUSED = exists().where(_NOT_OPEN)
_WITH_TRIAL_JOB = select(
    task_pauses, jobs.c.state.label("trial_state"), jobs.c.receipt.is_not(None).label("submitted")
).outerjoin(jobs, jobs.c.id == task_pauses.c.trial_job)
_HELD = _WITH_TRIAL_JOB.where(_NOT_OPEN)


def mode_of(pause: Row[Any]) -> Mode:
    passed = pause.trial_state == State.SUCCEEDED or (
        pause.submitted and pause.phase not in AFTER_SUBMIT
    )
    nothing_to_show = pause.mode == Mode.TRIAL and pause.phase is None
    return Mode.OPEN if passed or nothing_to_show else Mode(pause.mode)


def states(tx: Tx) -> dict[str, TaskState]:
    """Of the tasks that are paused or on trial."""
    found = {}
    for pause in tx.direct(_HELD):
        if (mode := mode_of(pause)) is not Mode.OPEN:
            late = mode is Mode.TRIAL and pause.phase in AFTER_SUBMIT
            found[pause.task] = TaskState(
                mode,
                *_as_told(tx, pause),
                submitted_first=late and _has_submitted(tx, pause.task),
                trial_job=pause.trial_job,
                trying=pause.trial_state == State.RUNNING,
                phase=pause.phase,
            )
    return found


def _as_told(tx: Tx, pause: Row[Any]) -> tuple[str, list[int]]:
    """The cause and the failed jobs. The cause may quote the error of a job outside the scope."""
    failed = json.loads(pause.jobs)
    if tx.scope is None or pause.phase is None:
        return pause.cause, failed
    own = select(jobs.c.id).where(sql.among(jobs.c.id, "ids"), scope.jobs(tx))
    seen = tx.run(own, ids=sql.pack_each(failed)).scalars()
    return f"its jobs failed in {pause.phase}", sorted(seen)


def _has_submitted(tx: Tx, task: str) -> bool:
    # Spelled so that the small index of pending jobs serves it, and not the task's own.
    pending = jobs.c.pending.is_(True), jobs.c.account.is_not(None), jobs.c.task + "" == task
    can_move = jobs.c.intent_at.is_not(None), jobs.c.reason.is_(None)
    return tx.first(select(jobs.c.id).where(*pending, *can_move).limit(1)) is not None


def close_trials(tx: Tx) -> None:
    """Store that those which have passed are over, so that claims need not ask again."""
    for pause in tx.all(_HELD):
        if mode_of(pause) is not Mode.OPEN:
            continue
        closed = _change_if_same(tx, pause.task, pause.mode, pause.trial_job, mode=Mode.OPEN.value)
        if closed and pause.mode == Mode.PAUSED:
            tx.emit("task_resumed", task=pause.task, trial=False)


def take_turn(tx: Tx, task: str, state: TaskState, job: int) -> bool:
    """Make it the job that tries. False if another holder was first."""
    return _change_if_same(tx, task, Mode.TRIAL.value, state.trial_job, trial_job=job)


def _change_if_same(tx: Tx, task: str, was: str, seen: int | None, **columns: Any) -> bool:
    same = update(task_pauses).where(
        task_pauses.c.task == task,
        task_pauses.c.mode == was,
        task_pauses.c.trial_job.is_not_distinct_from(seen),
    )
    return bool(tx.run(same.values(columns)).rowcount)


def find(tx: Tx, task: str) -> Row[Any] | None:
    return tx.run(_WITH_TRIAL_JOB.where(task_pauses.c.task == task)).first()


def lock(tx: Tx, task: str) -> Row[Any]:
    """Make the row if it is new, and keep others from changing it until the commit."""
    new = {"task": task, "mode": Mode.OPEN.value, "jobs": "[]", "failures": "{}"}
    keep = {"task": task_pauses.c.task}
    tx.run(tx.upsert(task_pauses).on_conflict_do_update(index_elements=["task"], set_=keep), **new)
    return tx.run(_WITH_TRIAL_JOB.where(task_pauses.c.task == task)).one()


def lock_known(tx: Tx, task: str) -> Row[Any]:
    offered = select(tasks.c.name).where(tasks.c.name == task)
    sent = select(jobs.c.id).where(jobs.c.task == task, jobs.c.pruned.is_(False)).limit(1)
    if not (find(tx, task) or tx.first(offered) or tx.first(sent)):
        raise NotFound(
            f"There is no task {quoted(task)}.", hint="See them with: leasewright task list"
        )
    return lock(tx, task)


def change(tx: Tx, task: str, **columns: Any) -> None:
    tx.run(update(task_pauses).where(task_pauses.c.task == task).values(columns))


def pause(
    tx: Tx, task: str, cause: str, phase: str | None = None, failed: Iterable[int] = ()
) -> None:
    """The caller has locked the row. `failed` are the jobs whose failures in `phase` paused it."""
    ids = sorted(failed)
    facts = {"cause": cause, "phase": phase, "jobs": json.dumps(ids), "since": tx.now}
    change(tx, task, mode=Mode.PAUSED.value, trial_job=None, failures="{}", **facts)
    tx.emit("task_paused", task=task, why=cause, phase=phase, jobs=ids)
    tx.notify()


def pause_by_hand(tx: Tx, task: str, why: str) -> None:
    """What is known of an earlier failure stays, since it decides which job tries first."""
    found = lock_known(tx, task)
    if (mode := mode_of(found)) is Mode.OPEN:
        pause(tx, task, why)
    elif mode is Mode.TRIAL:
        pause(tx, task, why, found.phase, json.loads(found.jobs))
    else:
        change(tx, task, trial_job=None)
