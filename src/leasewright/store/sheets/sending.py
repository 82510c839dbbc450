"""Sends rows, of which their batches, or with `--skip-sent` the whole store, may have some."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import func, select

from leasewright.model import routes, rows
from leasewright.model.gate import Mode
from leasewright.model.records import State
from leasewright.model.work import NewJob
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, enqueue, job_rows, secret_arguments
from leasewright.store.sheets import budgets, corrections
from leasewright.store.sheets.budgets import Capped
from leasewright.store.sheets.planning import Plan, make_plan
from leasewright.store.sheets.remembering import remember
from leasewright.store.sheets.sheet import Cap, Sheet


class Outcome(NamedTuple):
    id: int | None
    job: NewJob
    """With what the row kept from its earlier job, if it corrects that."""
    new: bool
    replaced: bool = False
    resubmitted: bool = False
    runs: bool = False
    """The send gives it a job that is yet to run. A corrected one that was cancelled stays so."""


class Outcomes(NamedTuple):
    rows: list[Outcome]
    secrets: set[str]
    """The task's secret arguments. A row may have one from its batch, which its sender lacks."""
    had: int = 0
    """How many rows a file's batch had before."""
    left: Sequence[int] = ()
    """The numbers of the failed or waiting rows that the file lacks, while it adds others."""
    held: bool = False
    """The file adds rows to a batch that was paused or in a trial, even a finished one."""
    capped: Capped | None = None
    unchanged_failures: int = 0
    """With `resubmit`, how many rows failed after their receipt and were sent as they had been."""


def rehearse(tx: Tx, sheet: Sheet) -> Outcomes:
    """Refuse what `send` would, and store nothing."""
    plan = make_plan(tx, sheet, lock=False)
    corrected, unsent = [each.new for each in plan.corrections.values()], [*plan.unsent.values()]
    enqueue.check_routes(tx, corrected)
    secret_arguments.refuse_masks(tx, [*corrected, *unsent])
    batches.give_rows(tx, unsent, rehearse=True)
    keys, added = set[str | None](), {}
    owners = enqueue.check(tx, replace(sheet.new, jobs=unsent))
    for (index, job), id in zip(plan.unsent.items(), owners, strict=True):
        added[index] = id, id is None and (job.key is None or job.key not in keys)
        keys.add(job.key)
    return _with_budget(tx, sheet, _outcomes(tx, sheet, plan, added), budgets.rehearse)


def send(tx: Tx, sheet: Sheet) -> Outcomes:
    tx.lift_time_limits()
    every = sheet.new.jobs
    plan = make_plan(tx, sheet, lock=True)
    corrections.apply(tx, sheet, plan.corrections.values())

    unsent = [*plan.unsent.values()]
    if any(job.key for job in unsent):
        # So that rows which disagree on a key are named, and no job that is rolled back.
        enqueue.check(tx, replace(sheet.new, jobs=unsent))
    else:
        enqueue.refuse_endless_waits(tx, unsent)
    fresh = {i: plan.unsent.get(i, job) for i, job in enumerate(every) if i not in plan.known}
    placed = dict(zip(fresh, batches.give_rows(tx, [*fresh.values()]), strict=True))
    inserted = enqueue.insert(tx, replace(sheet.new, jobs=[placed[i] for i in plan.unsent]))
    outcomes = _outcomes(tx, sheet, plan, dict(zip(plan.unsent, inserted, strict=True)))
    if sheet.file and sheet.file.expect:
        sheet.file.expect.require(rows.Counts.of(outcomes.rows, outcomes.had, outcomes.left))
    # A file's row stays in its export, even if its key has a job elsewhere.
    placed = {
        i: job for i, job in placed.items() if job.batch and (sheet.file or outcomes.rows[i].new)
    }

    for batch in plan.batches.values():
        if sheet.trial is not None:
            _start_trial(tx, batch.name, [*plan.numbers(placed).values()][: sheet.trial])
        elif sheet.file and (plan.unsent or plan.corrections):
            batches.restart_clock(tx, batch.name)
    # Last, since whoever has the turn may be waiting for these rows.
    remember(tx, sheet, plan, placed, [row.id for row in outcomes.rows])
    return _with_budget(tx, sheet, outcomes, budgets.apply)


def _with_budget(
    tx: Tx, sheet: Sheet, outcomes: Outcomes, step: Callable[[Tx, Cap, bool], Capped]
) -> Outcomes:
    if sheet.cap is None:
        return outcomes
    return outcomes._replace(capped=step(tx, sheet.cap, any(row.runs for row in outcomes.rows)))


def _outcomes(
    tx: Tx, sheet: Sheet, plan: Plan, added: Mapping[int, tuple[int | None, bool]]
) -> Outcomes:
    def outcome(index: int, job: NewJob) -> Outcome:
        if correction := plan.corrections.get(index):
            runs = correction.old.state != State.CANCELLED
            return Outcome(correction.old.id, correction.new, False, True, correction.again, runs)
        if index in added:
            id, new = added[index]
            return Outcome(id, plan.unsent[index], new, runs=new)
        return Outcome(plan.elsewhere.get(index) or plan.known[index].job, job, False)

    each = [outcome(index, job) for index, job in enumerate(sheet.new.jobs)]
    secrets = secret_arguments.of_task(tx, sheet.new.jobs[0].task)
    found = Outcomes(each, secrets, unchanged_failures=_unchanged_failures(tx, sheet, plan))
    if not sheet.file:
        return found
    found = found._replace(had=len(plan.known) + len(plan.others))
    if not any(row.new for row in each):
        return found
    held = any(batch.mode != Mode.OPEN for batch in plan.batches.values())
    return found._replace(left=_left(tx, sheet, plan), held=held)


def _unchanged_failures(tx: Tx, sheet: Sheet, plan: Plan) -> int:
    if not sheet.resubmit:
        return 0
    failed = jobs.c.state + "" == State.FAILED.value, jobs.c.receipt.is_not(None)
    query = select(func.count()).where(sql.among(jobs.c.id, "ids"), *failed)
    same = ((row.job,) for index, row in plan.known.items() if index not in plan.corrections)
    return sum(tx.scalar(query, ids=part) for part in sql.pack_in_parts(same))


def _left(tx: Tx, sheet: Sheet, plan: Plan) -> list[int]:
    """With no key or job.id, a corrected row is a new one, and the row that it meant is left."""
    # A file that has none of the batch's rows is no copy of the one whose rows are waiting.
    states = [State.FAILED.value, *[State.QUEUED.value] * bool(plan.known)]
    query = select(jobs.c.id).where(
        sql.among(jobs.c.id, "ids"),
        jobs.c.task + "" == sheet.new.jobs[0].task,
        (jobs.c.state + "").in_(states),
    )
    parts = sql.pack_in_parts((row.job,) for row in plan.others)
    ids = {id for part in parts for (id,) in tx.all(query, ids=part)}
    return [row.row for row in plan.others if row.job in ids]


def _start_trial(tx: Tx, batch: str, numbers: Sequence[int]) -> None:
    chosen = select(*jobs.c["id", "task", "region", "lane"]).where(
        jobs.c.batch == batch, sql.among(jobs.c.row, "rows")
    )
    turns.take(tx)
    changed = []
    for job in tx.all(chosen, rows=sql.pack_each(numbers)):
        terms = routes.terms_of(job.lane)._replace(trial=True)
        changed.append({"id": job.id, "lane": routes.lane(job.task, job.region, terms)})
    job_rows.change(tx, changed)
    batches.set_mode(tx, batch, Mode.TRIAL)
