"""Sends rows, of which their batches, or with `--skip-sent` the whole store, may have some."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from leasewright.errors import Conflict, InvalidInput
from leasewright.model import routes, rows
from leasewright.model.gate import Mode
from leasewright.model.records import State
from leasewright.model.secret_arguments import masked_cells, secret_columns
from leasewright.model.work import NO_ROUTE, NewJob, each_file
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, enqueue, job_rows, secret_arguments
from leasewright.store.sheets import corrections, defaults, matching, workbooks
from leasewright.store.sheets.corrections import Correction
from leasewright.store.sheets.matching import Known
from leasewright.store.sheets.sheet import Sheet

_SHOWN = ("content", "layout", "cells_digest", "cells")


class Outcome(NamedTuple):
    id: int | None
    job: NewJob
    """With what the row kept from its earlier job, if it corrects that."""
    new: bool
    replaced: bool = False


class Outcomes(NamedTuple):
    rows: list[Outcome]
    secrets: set[str]
    """The task's secret arguments. A row may have one from its batch, which its sender lacks."""
    had: int = 0
    """How many rows a file's batch had before."""
    left: Sequence[int] = ()
    """The numbers of the failed or waiting rows that the file lacks, while it adds others."""


@dataclass
class _Plan:
    batches: dict[str, Row[Any]] = field(default_factory=dict)
    """By case-folded name."""
    known: dict[int, Known] = field(default_factory=dict)
    """The batch's row for each of the sheet's that it has, by index."""
    others: list[Known] = field(default_factory=list)
    corrections: dict[int, Correction] = field(default_factory=dict)
    elsewhere: dict[int, int] = field(default_factory=dict)
    """The jobs outside their batch that rows have, by a key or by `--skip-sent`."""
    unsent: dict[int, NewJob] = field(default_factory=dict)


def rehearse(tx: Tx, sheet: Sheet) -> Outcomes:
    """Refuse what `send` would, and store nothing."""
    plan = _plan(tx, sheet, lock=False)
    corrected, unsent = [each.new for each in plan.corrections.values()], [*plan.unsent.values()]
    enqueue.check_routes(tx, corrected)
    secret_arguments.refuse_masks(tx, [*corrected, *unsent])
    batches.give_rows(tx, unsent, rehearse=True)
    keys, added = set[str | None](), {}
    owners = enqueue.check(tx, replace(sheet.new, jobs=unsent))
    for (index, job), id in zip(plan.unsent.items(), owners, strict=True):
        added[index] = id, id is None and (job.key is None or job.key not in keys)
        keys.add(job.key)
    return _outcomes(tx, sheet, plan, added)


def send(tx: Tx, sheet: Sheet) -> Outcomes:
    tx.lift_time_limits()
    every = sheet.new.jobs
    plan = _plan(tx, sheet, lock=True)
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

    numbers = {index: row.row for index, row in plan.known.items()}
    numbers |= {index: job.row for index, job in placed.items() if job.row}
    in_order = [numbers[index] for index in sorted(numbers)]
    for batch in plan.batches.values():
        if sheet.trial is not None:
            _start_trial(tx, batch.name, [numbers[i] for i in range(sheet.trial) if i in numbers])
        elif sheet.file and (plan.unsent or plan.corrections):
            batches.restart_clock(tx, batch.name)
    # Last, since whoever has the turn may be waiting for these rows.
    _remember(tx, sheet, plan, placed, outcomes.rows)
    if sheet.file and plan.batches:
        (batch,) = plan.batches.values()
        defaults.remember(tx, batch, sheet.file, sheet.new.stored)
        if sheet.workbook:
            workbooks.keep(tx, batch.name, sheet.workbook)
        if not plan.others:
            was = {row.row: row.position for row in plan.known.values()}
            places = zip(in_order, sorted(in_order), strict=True)
            moved = ((batch.name, row, at) for row, at in places if at != was.get(row, row))
            batches.change_rows(tx, ["position"], moved)
    return outcomes


def _plan(tx: Tx, sheet: Sheet, *, lock: bool) -> _Plan:
    plan, every, outdated = _Plan(), sheet.new.jobs, set[int]()
    if lock and sheet.skip_sent:
        turns.send_alone(tx, every[0].task)
    by_batch: dict[str, list[int]] = {}
    for index, job in enumerate(every):
        if job.batch:
            by_batch.setdefault(job.batch.casefold(), []).append(index)
    for folded, indexes in sorted(by_batch.items()):
        name = str(every[indexes[0]].batch)
        batch = batches.lock(tx, name) if lock else batches.find(tx, name)
        batches.refuse_if_foreign(tx, name)
        matches = matching.in_batch(tx, sheet, indexes, batch)
        plan.batches |= {folded: batch} if batch else {}
        plan.known |= matches.found
        plan.others += matches.free
        outdated |= matches.outdated
    plan.corrections, bad = corrections.judge(tx, sheet, plan.known, outdated, lock=lock)
    plan.unsent = {index: job for index, job in enumerate(every) if index not in plan.known}
    if bad := [*bad, *_incomplete(sheet, plan.unsent.values())]:
        changed = any(row.kind is Conflict for row in bad)
        advice = " Undo those changes, or send them as new rows with keys of their own." * changed
        raise rows.refusal(bad, advice=f"Nothing was sent.{advice}")
    plan.elsewhere, keys = matching.by_job_key(tx, sheet, plan.unsent), dict[int, str]()
    if sheet.skip_sent:
        spoken_for = {row.job for row in (*plan.known.values(), *plan.others)}
        found, keys = matching.anywhere(tx, sheet, [*plan.unsent], spoken_for)
        plan.elsewhere |= found
    plan.unsent = {
        index: replace(job, key=keys[index]) if index in keys and not job.batch else job
        for index, job in plan.unsent.items()
        if index not in plan.elsewhere
    }
    return plan


def _incomplete(sheet: Sheet, new: Iterable[NewJob]) -> Iterator[rows.BadRow]:
    """A new row has no job to take a route or a file from."""
    for job in new if sheet.file else ():
        if job.route == rows.NOWHERE:
            yield rows.bad(job, InvalidInput, NO_ROUTE)
        elif sheet.file and (file := next(filter(rows.is_absent, each_file(job.files)), None)):
            yield rows.bad(job, InvalidInput, sheet.file.absent[file].complaint)


def _outcomes(
    tx: Tx, sheet: Sheet, plan: _Plan, added: Mapping[int, tuple[int | None, bool]]
) -> Outcomes:
    def outcome(index: int, job: NewJob) -> Outcome:
        if correction := plan.corrections.get(index):
            return Outcome(correction.old.id, correction.new, False, True)
        if index in added:
            return Outcome(added[index][0], plan.unsent[index], added[index][1])
        return Outcome(plan.elsewhere.get(index) or plan.known[index].job, job, False)

    each = [outcome(index, job) for index, job in enumerate(sheet.new.jobs)]
    secrets = secret_arguments.of_task(tx, sheet.new.jobs[0].task)
    if not sheet.file:
        return Outcomes(each, secrets)
    left = _left(tx, sheet, plan) if any(row.new for row in each) else []
    return Outcomes(each, secrets, len(plan.known) + len(plan.others), left)


def _left(tx: Tx, sheet: Sheet, plan: _Plan) -> list[int]:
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


def _remember(
    tx: Tx, sheet: Sheet, plan: _Plan, placed: dict[int, NewJob], outcomes: list[Outcome]
) -> None:
    layout, secret = _layout(tx, sheet, plan)

    def shown(index: int, content: str | None = None) -> tuple[Any, ...]:
        row = sheet.new.jobs[index].sheet_row
        cells = masked_cells(row.cells, secret) if row else None
        return content or sheet.contents[index], layout, sheet.cells[index], cells

    batches.add_rows(
        tx,
        (
            {"batch": job.batch, "row": job.row, "position": job.row, "job": outcomes[index].id}
            | {"key": sheet.key(index), "fingerprint": sheet.identities[index]}
            | {"aliases": " ".join(sheet.other_forms(job)) or None}
            | dict(zip(_SHOWN, shown(index), strict=True))
            for index, job in placed.items()
        ),
    )
    named = [
        (row.batch, row.row, row.key, row.fingerprint) for row in plan.others if not row.is_stored
    ]
    aliases, reworded = [], list[Any]()
    for index, row in plan.known.items():
        correction = plan.corrections.get(index)
        now = sheet.key(index) or row.key, correction.identity if correction else row.fingerprint
        if now != (row.key, row.fingerprint) or not row.is_stored:
            named.append((row.batch, row.row, *now))
        if correction and correction.identity != row.fingerprint:
            others = row.fingerprint, row.content, *sheet.other_forms(correction.new)
            aliases.append((row.batch, row.row, " ".join(filter(None, others))))
        # A table's cells stay until they are wrong, or another table has taken their place.
        outdated = correction or layout is not None or row.layout is None
        # The file that the row first came in must still find it after its export was sent.
        content = (not correction and row.content) or sheet.contents[index]
        was = row.content, row.layout, row.cells_digest
        if outdated and was != (content, layout, sheet.cells[index]):
            reworded.append((row, index, content))
    batches.change_rows(tx, ["key", "fingerprint"], named)
    batches.change_rows(tx, _SHOWN, ((row.batch, row.row, *shown(*now)) for row, *now in reworded))
    batches.add_aliases(tx, aliases)


def _layout(tx: Tx, sheet: Sheet, plan: _Plan) -> tuple[int | None, set[int]]:
    """The number of a table's layout in its batch, and its columns that hold secrets."""
    if not (sheet.file and (layout := sheet.file.layout) and plan.batches):
        return None, set()
    (batch,) = plan.batches.values()
    layouts = json.loads(batch.layouts)
    if layout not in layouts:
        layouts.append(layout)
        batches.change(tx, batch.name, layouts=json.dumps(layouts))
    hidden = secret_arguments.of_jobs(tx, sheet.new.jobs).get(layout["task"])
    return layouts.index(layout), secret_columns(layout, hidden) if hidden else set()
