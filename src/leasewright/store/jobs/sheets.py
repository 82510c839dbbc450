"""Sends a file's rows to a batch that may have some of them already."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from sqlalchemy import Row, delete, select, update

from leasewright.errors import Conflict
from leasewright.model import routes, workspaces
from leasewright.model.gate import Mode
from leasewright.model.records import FINAL_STATES, Cause, State
from leasewright.model.secret_arguments import carried, masked_cells, opened, secret_columns
from leasewright.model.secrets import MASK
from leasewright.model.values import each_problem, quoted, to_json
from leasewright.model.work import NewJob, NewJobs, SheetRow
from leasewright.store.db import schema, sql, turns
from leasewright.store.db.schema import batch_rows, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, dependencies, edits, enqueue, job_rows, secret_arguments

_KNOWN = select(*(column for column in batch_rows.c if column.name != "cells"))
_JOBS = select(jobs).where(sql.among(jobs.c.id, "ids")).order_by(jobs.c.id)
_NOTATIONS = select(jobs.c.id, jobs.c.notation).where(sql.among(jobs.c.id, "ids"))
_REMEMBERED = ("key", "fingerprint", "content", "layout", "cells_digest", "cells")
_KEPT_ON_REPLACING = ("parent", "unmet", "due_at", "wake_at")


class Sheet(NamedTuple):
    """The jobs all name one batch. The digests are worked out before the transaction."""

    new: NewJobs
    layout: dict[str, Any] | None
    fingerprints: list[str]
    contents: list[str]
    cells_digests: list[str]
    trial: int | None


class Outcome(NamedTuple):
    id: int | None
    new: bool
    replaced: bool = False


class _Plan(NamedTuple):
    known: dict[int, Row[Any]]
    """The batch's row for each of the sheet's that it has, by index."""
    replacing: dict[int, Row[Any]]
    """The job whose arguments each changed row replaces."""
    whole: bool
    """The sheet has every row of the batch."""


def rehearse(tx: Tx, sheet: Sheet) -> list[Outcome]:
    """Refuse what `send` would, and store nothing."""
    batches.refuse_if_foreign(tx, name := str(sheet.new.jobs[0].batch))
    batch = batches.find(tx, name)
    plan = _plan(tx, sheet, batch.name if batch else "", lock=False)
    outcomes = _of_known_rows(sheet, plan)
    rest = [index for index in range(len(sheet.new.jobs)) if index not in outcomes]
    taken = enqueue.check(tx, _some(sheet, rest))
    outcomes |= {index: Outcome(id, id is None) for index, id in zip(rest, taken, strict=True)}
    return [outcomes[index] for index in range(len(outcomes))]


def send(tx: Tx, sheet: Sheet) -> list[Outcome]:
    tx.lift_time_limits()
    every = sheet.new.jobs
    batch = batches.lock(tx, str(every[0].batch))
    batches.refuse_if_foreign(tx, batch.name)
    plan = _plan(tx, sheet, batch.name, lock=True)
    outcomes = _of_known_rows(sheet, plan)
    _replace(tx, sheet, plan)

    added = [index for index in range(len(every)) if index not in plan.known]
    enqueue.refuse_endless_waits(tx, [every[index] for index in added])
    placed = dict(zip(added, batches.give_rows(tx, [every[i] for i in added]), strict=True))
    unsent = [index for index in added if index not in outcomes]
    inserted = enqueue.insert(tx, replace(sheet.new, jobs=[placed[index] for index in unsent]))
    outcomes |= {index: Outcome(*each) for index, each in zip(unsent, inserted, strict=True)}

    remembered = _remembering(tx, sheet, batch)
    numbers = {index: row.row for index, row in plan.known.items()}
    numbers |= {index: job.row for index, job in placed.items()}
    batches.add_rows(
        tx,
        (
            {"batch": batch.name, "row": job.row, "position": job.row, "job": outcomes[index].id}
            | remembered(index)
            for index, job in placed.items()
        ),
    )
    changed = (
        (row.row, *now.values())
        for index, row in plan.known.items()
        for now in [remembered(index)]
        if any(now[name] != getattr(row, name) for name in _REMEMBERED[:-1])
    )
    _change_rows(tx, batch.name, _REMEMBERED, changed)
    in_order = [numbers[index] for index in range(len(every))]
    if plan.whole:
        was = {row.row: row.position for row in plan.known.values()}
        places = zip(in_order, sorted(in_order), strict=True)
        moved = (each for each in places if each[1] != was.get(each[0], each[0]))
        _change_rows(tx, batch.name, ["position"], moved)
    if sheet.trial is not None:
        _start_trial(tx, batch.name, in_order[: sheet.trial])
    elif unsent or plan.replacing:
        batches.restart_clock(tx, batch.name)
    return [outcomes[index] for index in range(len(every))]


def insert_as_trial(tx: Tx, new: NewJobs, trial: int) -> list[tuple[int, bool]]:
    """For jobs that come from no file. The first few run, and the rest of their batch waits."""
    added = enqueue.insert(tx, new)
    batch = batches.one(tx, str(new.jobs[0].batch)).name
    first = tx.all(_JOBS, ids=sql.pack_each(id for id, _ in added[:trial]))
    _start_trial(tx, batch, [job.row for job in first if job.batch == batch])
    return added


def with_secrets_back(tx: Tx, new: list[NewJob]) -> list[NewJob]:
    """An export has masks for secrets. Sent again, its rows keep the values of their jobs."""
    masked = {
        id: index
        for index, job in enumerate(new)
        if f'"{MASK}"' in job.args and (id := _row(job).exported_as)
    }
    query = select(*jobs.c["id", "task", "args", "batch"]).where(sql.among(jobs.c.id, "ids"))
    whole = list(new)
    for old in tx.all(query, ids=sql.pack_each(masked)) if masked else ():
        job = new[masked[old.id]]
        if old.task == job.task and str(old.batch).casefold() == str(job.batch).casefold():
            given, clear = json.loads(job.args), json.loads(opened(tx.cipher, old.task, old.args))
            kept = {n: clear[n] for n in given if given[n] == MASK and n in clear}
            args = to_json("The job's arguments", given | kept)
            secrets = carried(tx.cipher, old.task, old.args)
            whole[masked[old.id]] = replace(job, args=args, carried=secrets)
    return whole


def _start_trial(tx: Tx, batch: str, rows: Sequence[int]) -> None:
    chosen = select(*jobs.c["id", "task", "region", "lane"]).where(
        jobs.c.batch == batch, sql.among(jobs.c.row, "rows")
    )
    turns.take(tx)
    changed = []
    for job in tx.all(chosen, rows=sql.pack_each(rows)):
        terms = routes.terms_of(job.lane)._replace(trial=True)
        changed.append({"id": job.id, "lane": routes.lane(job.task, job.region, terms)})
    job_rows.change(tx, changed)
    batches.set_mode(tx, batch, Mode.TRIAL)


def _row(job: NewJob) -> SheetRow:
    return cast(SheetRow, job.sheet_row)


def _some(sheet: Sheet, indexes: Sequence[int]) -> NewJobs:
    return replace(sheet.new, jobs=[sheet.new.jobs[index] for index in indexes])


def _of_known_rows(sheet: Sheet, plan: _Plan) -> dict[int, Outcome]:
    sent = {index: _row(job).sent_as for index, job in enumerate(sheet.new.jobs)}
    sent |= {index: row.job for index, row in plan.known.items()}
    return {i: Outcome(id, False, i in plan.replacing) for i, id in sent.items() if id is not None}


def _plan(tx: Tx, sheet: Sheet, batch: str, *, lock: bool) -> _Plan:
    stored = tx.all(_KNOWN.where(batch_rows.c.batch == batch).order_by(batch_rows.c.row))
    known = _match(sheet, stored)
    every = sheet.new.jobs
    changed = {i for i, row in known.items() if row.fingerprint != sheet.fingerprints[i]}
    # The same cells may be read in another way now, as after --dates.
    edited = {row.job: i for i, row in known.items() if row.cells_digest != sheet.cells_digests[i]}
    notations = tx.all(_NOTATIONS, ids=sql.pack_each(edited))
    reread = {edited[id] for id, was in notations if was != every[edited[id]].notation}
    ids = sql.pack_each(known[index].job for index in changed | reread)
    if lock and (changed or reread):
        turns.take(tx)
    rows = tx.all(_JOBS.with_for_update(key_share=True) if lock else _JOBS, ids=ids)
    found = {job.id: job for job in rows}
    upstream = dependencies.upstream_of(tx, [job.id for job in rows if job.unmet is not None])
    replacing, problems = {}, []
    for index in sorted(changed | reread):
        job, id = every[index], known[index].job
        old = found.get(id)
        if old and old.edited and _leaves_edit(old, sheet.fingerprints[index], index in changed):
            continue
        if obstacle := _obstacle(old, job, batch, upstream.get(id, [])):
            if index in changed:
                what = (
                    f"the row has changed{_differences(tx, old, job)}, but its job {id} {obstacle}."
                )
                problems.append(job.complaint(what))
        elif old and (index in changed or old.reason in (None, Cause.INVALID_ARGUMENTS)):
            replacing[index] = old
    if problems:
        advice = "Undo those changes, or send them as new rows with keys of their own."
        raise Conflict(f"{each_problem(problems)}\nNothing was sent. {advice}")
    return _Plan(known, replacing, len(known) == len(stored))


def _leaves_edit(old: Row[Any], fingerprint: str, changed: bool) -> bool:
    """A row undoes `job edit` only if it has changed, and not to what the job has now."""
    return not changed or old.fingerprint.split()[-1] == fingerprint


def _match(sheet: Sheet, stored: Sequence[Row[Any]]) -> dict[int, Row[Any]]:
    """By the id in an exported sheet, then by key, then by what a row asks for."""
    rows = [_row(job) for job in sheet.new.jobs]
    known: dict[int, Row[Any]] = {}

    def match(old: Callable[[Row[Any]], Any], new: Callable[[int], Any]) -> None:
        taken = {row.row for row in known.values()}
        free: dict[Any, deque[Row[Any]]] = {}
        for row in stored:
            if row.row not in taken and (sign := old(row)) is not None:
                free.setdefault(sign, deque()).append(row)
        for index in range(len(rows)) if free else ():
            if index not in known and (alike := free.get(new(index))):
                known[index] = alike.popleft()

    match(lambda row: row.job, lambda index: rows[index].exported_as)
    _refuse_strangers(sheet, known)
    match(lambda row: row.key, lambda index: rows[index].key)
    _refuse_lost_zeros(sheet, stored, known)
    if any(row.key for row in rows):
        # Two rows with different keys are different rows, whatever they ask for.
        stored = [row for row in stored if row.key is None]
    work, cells = sheet.fingerprints, sheet.cells_digests
    match(lambda row: (row.fingerprint, row.cells_digest), lambda i: (work[i], cells[i]))
    match(lambda row: row.fingerprint, work.__getitem__)
    match(lambda row: row.content, sheet.contents.__getitem__)
    return known


def _refuse_strangers(sheet: Sheet, known: dict[int, Row[Any]]) -> None:
    if problems := [
        job.complaint(f"its job.id {id} is no row of batch {job.batch}, or stands in a row above.")
        for index, job in enumerate(sheet.new.jobs)
        if (id := _row(job).exported_as) is not None and index not in known
    ]:
        advice = "Send an export to its own batch, or empty job.id where a row is new work."
        raise Conflict(f"{each_problem(problems)}\nNothing was sent. {advice}")


def _refuse_lost_zeros(
    sheet: Sheet, stored: Sequence[Row[Any]], known: dict[int, Row[Any]]
) -> None:
    """Excel drops leading zeros from a CSV file that it saves, which would make its rows new."""
    taken = {row.row for row in known.values()}
    padded = {
        f"{task} {key.lstrip('0')}": key
        for row in stored
        if row.key and row.row not in taken
        for task, _, key in [row.key.partition(" ")]
        if key.startswith("0") and key.isdigit()
    }
    if problems := [
        job.complaint(f"its key differs from the batch's {quoted(key)} only in leading zeros.")
        for index, job in enumerate(sheet.new.jobs)
        if index not in known and (key := padded.get(_row(job).key or ""))
    ]:
        advice = "Put the zeros back or, if the rows are new, send the earlier ones with them."
        raise Conflict(f"{each_problem(problems)}\nNothing was sent. {advice}")


def _obstacle(old: Row[Any] | None, new: NewJob, batch: str, upstream: list[int]) -> str | None:
    """Why the job's arguments cannot be replaced."""
    if old is None:
        return "was pruned"
    if obstacle := edits.obstacle(old):
        return obstacle
    if old.edit_lost:
        return "was submitted after an edit that a restore lost: see leasewright job show"
    if (old.batch, old.task, old.key) != (batch, new.task, new.key):
        return "has another batch, task or key"
    awaited = {(name or "").casefold() for name in (old.after_batch, new.after_batch)}
    return None if len(awaited) == 1 and set(upstream) == set(new.after) else "waits for other jobs"


def _differences(tx: Tx, old: Row[Any] | None, new: NewJob) -> str:
    if old is None or old.pruned:
        return ""
    was, now = json.loads(opened(tx.cipher, old.task, old.args)), json.loads(new.args)
    names = [name for name in was | now if was.get(name) != now.get(name)]
    names = [name for name in names if name not in (new.references or ())]
    names += ["where it runs"] if old.target != new.route else []
    return f" in {', '.join(names or new.files)}" if names or new.files else ""


def _replace(tx: Tx, sheet: Sheet, plan: _Plan) -> None:
    """A job that had failed is queued again. One that was cancelled stays so."""
    if not plan.replacing:
        return
    corrected = _some(sheet, list(plan.replacing))
    accounts = enqueue.check_routes(tx, corrected.jobs)
    hidden, changed = secret_arguments.of_jobs(tx, corrected.jobs), []
    for old, job in zip(plan.replacing.values(), corrected.jobs, strict=True):
        place = {"batch": old.batch, "row": old.row, "after_batch": old.after_batch}
        job = replace(job, trial=routes.terms_of(old.lane).trial, **place)
        columns = enqueue.columns(tx, job, corrected, accounts, hidden)
        columns = {name: value for name, value in columns.items() if name not in _KEPT_ON_REPLACING}
        columns |= {"id": old.id, "error": None, "failures": 0, "interruptions": 0, "edited": None}
        if profile := routes.terms_of(old.lane).begun_on:
            columns["lane"] = routes.begun_on(columns["lane"], profile)
        columns |= {"workspace": workspaces.after_edit(old.workspace), "last_try": False}
        if old.state != State.CANCELLED:
            columns |= dict.fromkeys(["reason", "phase", "finished_at", "due_at", "wake_at"])
            columns["state"] = State.QUEUED.value
            if not old.unmet:
                columns |= job_rows.due_from(tx, job.run_at or old.created_at)
        changed.append(columns)
        tx.emit("replaced", old.id, **({"was": old.state} if old.state in FINAL_STATES else {}))
    ids = [old.id for old in plan.replacing.values()]
    theirs = sql.among(schema.files.c.job, "ids"), schema.files.c.role != "artifact"
    tx.run(delete(schema.files).where(*theirs), ids=sql.pack_each(ids))
    job_rows.change(tx, changed)
    enqueue.attach_inputs(tx, zip(ids, corrected.jobs, strict=True), corrected)
    tx.notify()


def _remembering(tx: Tx, sheet: Sheet, batch: Row[Any]) -> Callable[[int], dict[str, Any]]:
    layouts, layout = json.loads(batch.layouts), None
    if sheet.layout is not None:
        if sheet.layout not in layouts:
            layouts.append(sheet.layout)
            batches.change(tx, batch.name, layouts=json.dumps(layouts))
        layout = layouts.index(sheet.layout)

    hidden = secret_arguments.of_jobs(tx, sheet.new.jobs).get(sheet.new.jobs[0].task)
    columns = secret_columns(sheet.layout, hidden) if sheet.layout and hidden else ()

    def remembered(index: int) -> dict[str, Any]:
        row = _row(sheet.new.jobs[index])
        work = sheet.fingerprints[index], sheet.contents[index]
        cells = sheet.cells_digests[index], masked_cells(row.cells, columns)
        return dict(zip(_REMEMBERED, (row.key, *work, layout, *cells), strict=True))

    return remembered


def _change_rows(tx: Tx, batch: str, names: Sequence[str], rows: Any) -> None:
    # Were the batch a constant, SQLite would read the whole list for each row that it has.
    given = ("batch", "row", *names)
    new = sql.rows("changed", **{name: batch_rows.c[name].type for name in given})
    statement = update(batch_rows).where(
        batch_rows.c.batch == new.c.batch, sql.looked_up(batch_rows.c.row, new.c.row, batch=batch)
    )
    for part in sql.pack_in_parts((batch, *row) for row in rows):
        tx.run(statement.values({name: new.c[name] for name in names}), changed=part)
