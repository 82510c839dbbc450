"""Sends rows, of which their batches, or with `--skip-sent` the whole store, may have some."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import Any, NamedTuple

from sqlalchemy import func, select

from leasewright.model import routes, rows
from leasewright.model.gate import Mode
from leasewright.model.records import State
from leasewright.model.secrets import MASK
from leasewright.model.work import NewJob
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, enqueue, job_rows, secret_arguments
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
    rows: Sequence[Outcome]
    """They are read from the sheet's jobs, and last as long as those do."""
    ids: Sequence[int]
    """Of each row's job. In a rehearsal, a row that has none yet has 0."""
    counts: rows.Counts
    runs: int
    """How many rows have `runs`."""
    resubmitted: list[int]
    secrets: set[str]
    """The task's secret arguments. A row may have one from its batch, which its sender lacks."""
    left: Sequence[int] = ()
    """The numbers of the failed or waiting rows that the file lacks, while it adds others."""
    held: bool = False
    """The file adds rows to a batch that was paused or in a trial, even a finished one."""
    capped: Capped | None = None
    unchanged_failures: int = 0
    """With `resubmit`, how many rows failed after their receipt and were sent as they had been."""


class _Each(Sequence[Any]):
    """What the function gives for each of these indexes, made whenever it is read."""

    def __init__(self, make: Callable[[int], Any], indexes: Sequence[int]) -> None:
        self._make, self._indexes = make, indexes

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, at: Any) -> Any:
        return self._make(self._indexes[at])

    def __iter__(self) -> Iterator[Any]:
        return map(self._make, self._indexes)


def rehearse(tx: Tx, sheet: Sheet) -> Outcomes:
    """Refuse what `send` would, and store nothing."""
    plan = make_plan(tx, sheet, lock=False)
    corrected, samples = (
        [each.new for each in plan.corrections.values()],
        sheet.samples(plan.unsent),
    )
    unsent, new = _unsent(sheet, plan), bytearray(len(sheet.marks))
    enqueue.check_routes(tx, corrected)
    masked = unsent if any(MASK in job.args for job in samples) else ()
    secret_arguments.refuse_masks(tx, [*corrected, *(job for job in masked if MASK in job.args)])
    numbering = batches.Numbering(tx, samples, rehearse=True)
    owners, keys = _check(tx, sheet, plan, samples), set[str | None]()
    for at, (index, job) in enumerate(zip(plan.unsent, unsent, strict=True)):
        numbering.row_for(job)
        plan.places.jobs[index] = id = (owners and owners[at]) or 0
        new[index] = not id and (job.key is None or job.key not in keys)
        keys.add(job.key)
    return _with_budget(tx, sheet, _outcomes(tx, sheet, plan, new), budgets.rehearse)


def send(tx: Tx, sheet: Sheet) -> Outcomes:
    tx.lift_time_limits()
    plan = make_plan(tx, sheet, lock=True)
    corrections.apply(tx, sheet, plan.corrections.values())

    samples, places = sheet.samples(plan.unsent), plan.places
    _check(tx, sheet, plan, samples)
    numbering = batches.Numbering(tx, sheet.samples(plan.fresh))
    new = _insert(tx, sheet, plan, samples, numbering)
    outcomes = _outcomes(tx, sheet, plan, new)
    if sheet.file and sheet.file.expect:
        sheet.file.expect.require(outcomes.counts)
    # A file's row stays in its export, even if its key has a job elsewhere.
    for index in () if sheet.file else plan.fresh:
        places.rows[index] *= new[index]

    for batch in plan.batches.values():
        if sheet.trial is not None:
            _start_trial(tx, batch.name, [*islice(filter(None, places.rows), sheet.trial)])
        elif sheet.file and (plan.unsent or plan.corrections):
            batches.restart_clock(tx, batch.name)
    # Last, since whoever has the turn may be waiting for these rows.
    added = array("i", (index for index in plan.fresh if places.rows[index]))
    remember(tx, sheet, plan, added, numbering.names)
    enqueue.record_added(tx, compress(places.jobs, new))
    return _with_budget(tx, sheet, outcomes, budgets.apply)


def _unsent(sheet: Sheet, plan: Plan) -> Sequence[NewJob]:
    return _Each(lambda index: plan.job(sheet, index), plan.unsent)


def _check(tx: Tx, sheet: Sheet, plan: Plan, samples: list[NewJob]) -> list[int | None]:
    """If any unsent row has a key, this gives for each the job that has it."""
    if plan.keys or any(job.key for job in samples):
        # So that rows which disagree on a key are named, and no job that is rolled back.
        return enqueue.check(tx, replace(sheet.new, jobs=_unsent(sheet, plan)))
    enqueue.check(tx, replace(sheet.new, jobs=samples))
    return []


def _insert(
    tx: Tx, sheet: Sheet, plan: Plan, samples: list[NewJob], numbering: batches.Numbering
) -> bytearray:
    """Put the rows' jobs and numbers in the plan's places. Gives for each row whether it is new."""
    places, new = plan.places, bytearray(len(sheet.marks))

    def placed() -> Iterator[NewJob]:
        for index in plan.fresh:
            job = numbering.place(plan.job(sheet, index))
            places.rows[index] = job.row or 0
            if index not in plan.elsewhere:
                yield job

    added = enqueue.add(tx, placed(), sheet.new, enqueue.check_routes(tx, samples))
    for index, (id, is_new) in zip(plan.unsent, added, strict=True):
        places.jobs[index], new[index] = id, is_new
    if any(job.after for job in samples):
        each = ((places.jobs[i], sheet.new.jobs[i]) for i in plan.unsent if new[i])
        if waiting := [(id, job) for id, job in each if job.after]:
            dependencies.add(tx, waiting, {})
    return new


def _with_budget(
    tx: Tx, sheet: Sheet, outcomes: Outcomes, step: Callable[[Tx, Cap, bool], Capped]
) -> Outcomes:
    if sheet.cap is None:
        return outcomes
    return outcomes._replace(capped=step(tx, sheet.cap, outcomes.runs > 0))


def _outcomes(tx: Tx, sheet: Sheet, plan: Plan, new: bytearray) -> Outcomes:
    def outcome(index: int) -> Outcome:
        if correction := plan.corrections.get(index):
            runs = correction.old.state != State.CANCELLED
            return Outcome(correction.old.id, correction.new, False, True, correction.again, runs)
        id, is_new = plan.places.jobs[index] or None, bool(new[index])
        return Outcome(id, plan.job(sheet, index), is_new, runs=is_new)

    corrected, added = [*map(outcome, sorted(plan.corrections))], new.count(True)
    again = [row.id for row in corrected if row.resubmitted and row.id]
    had = len(new) - len(plan.fresh) + len(plan.others) if sheet.file else 0
    adds = bool(sheet.file and added)
    left = _left(tx, sheet, plan) if adds else []
    return Outcomes(
        rows=_Each(outcome, range(len(new))),
        ids=plan.places.jobs,
        counts=rows.Counts(had, added, len(corrected), len(left), len(again)),
        runs=added + sum(row.runs for row in corrected),
        resubmitted=again,
        secrets=secret_arguments.of_task(tx, sheet.new.jobs[0].task),
        left=left,
        held=adds and any(batch.mode != Mode.OPEN for batch in plan.batches.values()),
        unchanged_failures=_unchanged_failures(tx, sheet, plan),
    )


def _unchanged_failures(tx: Tx, sheet: Sheet, plan: Plan) -> int:
    if not sheet.resubmit:
        return 0
    failed = jobs.c.state + "" == State.FAILED.value, jobs.c.receipt.is_not(None)
    query = select(func.count()).where(sql.among(jobs.c.id, "ids"), *failed)
    changed = {*plan.fresh, *plan.corrections}
    same = ((job,) for index, job in enumerate(plan.places.jobs) if index not in changed)
    return sum(tx.scalar(query, ids=part) for part in sql.pack_in_parts(same))


def _left(tx: Tx, sheet: Sheet, plan: Plan) -> list[int]:
    """With no key or job.id, a corrected row is a new one, and the row that it meant is left."""
    # A file that has none of the batch's rows is no copy of the one whose rows are waiting.
    states = [State.FAILED.value, *[State.QUEUED.value] * (len(plan.fresh) < len(sheet.marks))]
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
