"""What becomes of a row that its batch knows: it stays, corrects its job, or is refused."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Row, delete, select

from leasewright.errors import Conflict, Hint, InvalidInput
from leasewright.model import routes, rows
from leasewright.model.records import FINAL_STATES, Cause, State
from leasewright.model.secret_arguments import carried, opened
from leasewright.model.secrets import MASK
from leasewright.model.values import header_key, to_json
from leasewright.model.work import ARGUMENTS, NewJob, NewJobs, as_stored, each_file
from leasewright.store.changes import decisions, edits
from leasewright.store.db import schema, sql, turns
from leasewright.store.db.schema import batch_rows, jobs
from leasewright.store.db.transaction import CHUNK, Tx
from leasewright.store.jobs import (
    dependencies,
    enqueue,
    job_rows,
    questions,
    restored,
    secret_arguments,
    workspaces,
)
from leasewright.store.sheets.matching import Known
from leasewright.store.sheets.sheet import Sheet

_JOBS = select(jobs).where(sql.among(jobs.c.id, "ids")).order_by(jobs.c.id)
_KEPT_ON_REPLACING = ("unmet", "due_at", "wake_at")
_OUTDATED = (
    "the batch has another version of this row, as job {}. Make it the same here, or correct the "
    "row in an export, which has its job.id."
)
_RESUBMIT = Hint(
    "To pay again for changed rows whose jobs failed after their receipt, add --resubmit.",
    "Changed rows whose jobs failed after their receipt are sent only if you choose to pay again.",
    ["resubmit"],
)


class Correction(NamedTuple):
    old: Row[Any]
    new: NewJob
    identity: str
    former: str
    """The identity of its job until now."""
    again: bool = False
    """Its job failed after its receipt, and is to be paid for again."""


def with_secrets_back(tx: Tx, new: list[NewJob]) -> list[NewJob]:
    """An export has masks for secrets. Sent again, its rows keep the values of their jobs."""
    masked: dict[int, list[int]] = {}
    for index, job in enumerate(new):
        if f'"{MASK}"' in job.args and job.sheet_row and (id := job.sheet_row.exported_as):
            masked.setdefault(id, []).append(index)
    query = select(*jobs.c["id", "task", "args", "batch"]).where(sql.among(jobs.c.id, "ids"))
    whole = list(new)
    found = tx.all(query, ids=sql.pack_each(masked)) if masked else ()
    for old, index in ((each, at) for each in found for at in masked[each.id]):
        job = new[index]
        if old.task == job.task and str(old.batch).casefold() == str(job.batch).casefold():
            given, clear = json.loads(job.args), json.loads(opened(tx.cipher, old.task, old.args))
            values = {header_key(name): value for name, value in clear.items()}
            kept = {n: values.get(header_key(n), MASK) for n in given if given[n] == MASK}
            args = to_json(ARGUMENTS, given | kept)
            whole[index] = replace(job, args=args, carried=carried(tx.cipher, old.task, old.args))
    return whole


def judge(
    tx: Tx, sheet: Sheet, known: Mapping[int, Known], outdated: Collection[int], *, lock: bool
) -> tuple[dict[int, Correction], list[rows.BadRow]]:
    """The corrections by index, and the rows that have changed and must not."""
    looked_at = [
        index
        for index, row in sorted(known.items())
        if row.cells_digest != sheet.marks[index].cells or not sheet.is_row(index, row.fingerprint)
    ]
    verdicts = dict(_verdicts(tx, sheet, known, outdated, looked_at))
    if lock and verdicts and all(isinstance(each, Correction) for each in verdicts.values()):
        # Only now are the workers held up. They may have started some of these jobs meanwhile.
        turns.take(tx)
        if tx.postgresql:
            verdicts = dict(_verdicts(tx, sheet, known, outdated, [*verdicts]))
    corrections = {i: each for i, each in verdicts.items() if isinstance(each, Correction)}
    return corrections, [each for each in verdicts.values() if isinstance(each, rows.BadRow)]


def _verdicts(
    tx: Tx, sheet: Sheet, known: Mapping[int, Known], outdated: Collection[int], indexes: list[int]
) -> Iterator[tuple[int, Correction | rows.BadRow]]:
    query = _JOBS.with_for_update(key_share=True) if tx.turn else _JOBS
    for start in range(0, len(indexes), CHUNK):
        part = indexes[start : start + CHUNK]
        page = tx.all(query, ids=sql.pack_each(known[index].job for index in part))
        after = dependencies.upstream_of(tx, [job.id for job in page if job.unmet is not None])
        found = {job.id: job for job in page if not job.pruned}
        for index in part:
            row, verdict = known[index], None
            old = found.get(row.job)
            is_settled = not old or old.edited or edits.obstacle(old)
            if is_settled and sheet.was_sent_bare(index, row.fingerprint):
                # Only the reading has changed since release 1.1 sent it, and nobody can undo that.
                continue
            if old:
                was = as_stored(old, tx.cipher, after.get(old.id, ()))
                verdict = _verdict(tx, sheet, index, row, old, was)
            elif not _is_pruned_row(sheet, index, row):
                why = f"the row has changed, but its job {row.job} was pruned."
                verdict = rows.bad(sheet.new.jobs[index], Conflict, why)
            if isinstance(verdict, Correction) and index in outdated:
                # An old copy of the sheet would undo a correction, and new work would replace it.
                verdict = rows.bad(verdict.new, Conflict, _OUTDATED.format(row.job))
            if verdict:
                yield index, verdict


def _says_the_same(sheet: Sheet, index: int, row: Known) -> bool:
    return row.content is not None and row.content == sheet.marks[index].content


def _is_pruned_row(sheet: Sheet, index: int, row: Known) -> bool:
    """Only its digests are left to judge by."""
    if any(sheet.is_row(index, digest) for digest in (row.fingerprint, *row.aliases)):
        return True
    job = sheet.new.jobs[index]
    if not (sheet.file and sheet.marks[index].content in (row.content, *row.aliases)):
        return False
    files = [*each_file(job.files)]
    incomplete = job.route == rows.NOWHERE or any(map(rows.is_absent, files))
    return incomplete or not (files or sheet.file.restated)


def _verdict(
    tx: Tx, sheet: Sheet, index: int, row: Known, old: Row[Any], was: NewJob
) -> Correction | rows.BadRow | None:
    new = rows.offered_like(_completed(sheet, index, row, was), was)
    if complaint := _missing_file(tx, sheet, index, row, new):
        return rows.bad(new, InvalidInput, complaint)
    identity, former = sheet.identity(new), sheet.identity(was)
    obstacle = edits.obstacle(old) or _mismatch(old, was, new, row.batch)
    same = {row.fingerprint, former, *sheet.other_forms(was)}
    if same & {identity, *sheet.other_forms(new)} or sheet.is_row(index, row.fingerprint):
        # The same work may be spelled or read in another way now, as after --dates.
        comparable = was.from_table == new.from_table and not (old.edited or new.references)
        mendable = not obstacle and old.reason in (None, Cause.INVALID_ARGUMENTS)
        if not (comparable and mendable and rows.spelling(new) != rows.spelling(was)):
            return None
    elif obstacle:
        hint = ""
        if decisions.may_resubmit(old):
            if not (mismatch := _mismatch(old, was, new, row.batch)) and sheet.resubmit:
                return Correction(old, new, identity, former, again=True)
            obstacle, hint = (mismatch, "") if mismatch else (obstacle, _RESUBMIT)
        what = (
            f"the row has changed{_differences(sheet, was, new)}, but its job {old.id} {obstacle}."
        )
        return rows.bad(new, Conflict, what, hint)
    return Correction(old, new, identity, former)


def _completed(sheet: Sheet, index: int, row: Known, was: NewJob) -> NewJob:
    new, file = sheet.new.jobs[index], sheet.file
    if file is None:
        return replace(new, key=new.key or was.key)
    given = file.columns
    if _says_the_same(sheet, index, row):
        # Then only the bytes of the files that it brings can be new.
        given = frozenset(
            header_key(name)
            for name, files in new.files.items()
            if files != file.defaults.files.get(name)
            and not all(map(rows.is_absent, each_file({name: files})))
        )
    return rows.completed(
        new, was, lambda name: not (given is None or name in given or name in file.restated)
    )


def _missing_file(tx: Tx, sheet: Sheet, index: int, row: Known, completed: NewJob) -> str | None:
    """A row takes a file from its job only if it still names it by the same path."""
    if sheet.file is None:
        return None
    lacking = [file for file in each_file(completed.files) if rows.is_absent(file)]
    if not (lacking or _says_the_same(sheet, index, row)):
        named = filter(rows.is_absent, each_file(sheet.new.jobs[index].files))
        paths = {f: path for f in named if (path := sheet.file.absent[f].written) != f.name}
        its = batch_rows.c.batch == row.batch, batch_rows.c.row == row.row
        if paths and (cells := tx.scalar(select(batch_rows.c.cells).where(*its))):
            lines = {line.strip() for cell in json.loads(cells) for line in str(cell).splitlines()}
            lacking = [file for file, path in paths.items() if path not in lines]
    return sheet.file.absent[lacking[0]].complaint if lacking else None


def _mismatch(old: Row[Any], was: NewJob, new: NewJob, batch: str) -> str | None:
    """Why the job cannot take the row's arguments, even if the site has none of its work."""
    if old.edit_lost:
        return "was submitted after an edit that a restore lost"
    if (old.batch, old.task, old.key) != (batch, new.task, new.key):
        return "has another batch, task or key"
    awaited = {(name or "").casefold() for name in (old.after_batch, new.after_batch)}
    return None if len(awaited) == 1 and {*was.after} == {*new.after} else "waits for other jobs"


def _differences(sheet: Sheet, was: NewJob, new: NewJob) -> str:
    def parts(job: NewJob) -> dict[str, Any]:
        digests = sheet.file_digests(job)
        files = {n: [(f.name, digests[f]) for f in each_file({n: v})] for n, v in job.files.items()}
        return {**json.loads(job.args), **files, "where it runs": (job.route, job.region)}

    before, now = parts(was), parts(new)
    names = [name for name in before | now if before.get(name) != now.get(name)]
    names = [name for name in names if name not in (new.references or ())]
    return f" in {', '.join(names)}" if names else ""


def apply(tx: Tx, sheet: Sheet, corrections: Collection[Correction]) -> None:
    """A job that had failed is queued again. One that was cancelled stays so."""
    if not corrections:
        return
    new = [each.new for each in corrections]
    digests = {file: digest for job in new for file, digest in sheet.file_digests(job).items()}
    corrected = NewJobs(new, digests, {file: sheet.new.stored.get(file, file) for file in digests})
    accounts = enqueue.check_routes(tx, new)
    hidden, changed = secret_arguments.of_jobs(tx, new), []
    for old, job, *_, again in corrections:
        place = {"batch": old.batch, "row": old.row, "after_batch": old.after_batch}
        terms = routes.terms_of(old.lane)
        job = replace(job, trial=terms.trial, agent=(terms.agent, terms.agent_budget), **place)
        columns = enqueue.columns(tx, job, corrected, accounts, hidden)
        columns = {name: value for name, value in columns.items() if name not in _KEPT_ON_REPLACING}
        columns |= {"id": old.id, "error": None, "failures": 0, "interruptions": 0, "edited": None}
        workspace = old.workspace
        if again:
            fresh = decisions.start_over(tx, old)
            columns, workspace = fresh | columns | {"foreground": False}, fresh["workspace"]
        elif profile := terms.begun_on:
            columns["lane"] = routes.begun_on(columns["lane"], profile)
        columns |= {"workspace": workspaces.after_edit(workspace), "last_try": False}
        if old.state != State.CANCELLED:
            columns |= dict.fromkeys(["reason", "phase", "finished_at", "due_at", "wake_at"])
            columns["state"] = State.QUEUED.value
            if not old.unmet:
                columns |= job_rows.due_from(tx, job.run_at or old.created_at)
        changed.append(columns)
        tx.emit("replaced", old.id, **({"was": old.state} if old.state in FINAL_STATES else {}))
    ids = [each.old.id for each in corrections]
    theirs = sql.among(schema.files.c.job, "ids"), schema.files.c.role != "artifact"
    tx.run(delete(schema.files).where(*theirs), ids=sql.pack_each(ids))
    job_rows.change(tx, changed)
    questions.forget(tx, ids)
    enqueue.attach_inputs(tx, zip(ids, new, strict=True), corrected)
    restored.intercept(tx, [old.id for old, *_, again in corrections if again and old.restored])
    tx.notify()
