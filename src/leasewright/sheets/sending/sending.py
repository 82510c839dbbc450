"""Takes checked requests to the store: all of them, or none."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from leasewright.backend import Backend
from leasewright.errors import InvalidInput, placed
from leasewright.model import declared, limits, routes
from leasewright.model.job_options import ROUTE_FIELDS, JobOptions, SharedOptions
from leasewright.model.money import check_budgets, spell
from leasewright.model.rows import NOWHERE, BadRow, refusal
from leasewright.model.values import check_integer, check_name, count, quoted
from leasewright.model.work import NewJob, NewJobs, each_file, new_job
from leasewright.store.jobs import enqueue

if TYPE_CHECKING:
    from leasewright.store.sheets.budgets import Capped
    from leasewright.store.sheets.sending import Outcomes
    from leasewright.store.sheets.sheet import Cap, FileFacts, Marks
    from leasewright.tasks.app import App

log = logging.getLogger("leasewright.client")

ROW_FIELDS = ("args", *declared.fields(JobOptions))
TOO_MANY_JOBS = f"One call may send up to {limits.BATCH_JOBS:,} jobs. Send them in parts."

Read = NewJob | BadRow
"""A row's job, or what is wrong with the row."""
Check = Callable[[NewJob], frozenset[str] | None]
"""It raises if the job is bad, and returns its secret arguments if it knows them."""


def for_all_rows(
    task: str, args: Mapping[str, Any] | None, options: SharedOptions
) -> dict[str, Any]:
    """The fields for rows that leave them out. A bad one is not the first such row's fault."""
    shared = {name: options.get(name) for name in declared.fields(SharedOptions)}
    given: dict[str, Any] = {k: v for k, v in {"args": args, **shared}.items() if v is not None}
    if isinstance(given.get("after"), Iterator):
        given["after"] = list(given["after"])
    bare = bare_job(check_name("task", task), given)
    return given | {"batch": bare.batch} if bare.batch else given


def bare_job(task: str, defaults: Mapping[str, Any]) -> NewJob:
    """What a row that says nothing would ask for."""
    fields = dict(defaults)
    if not any(name in fields for name in ROUTE_FIELDS):
        fields.update([routes.split_route(NOWHERE)])
    return new_job(task, fields.pop("args", None), **fields)


def job_from_row(
    task: str, row: Mapping[str, Any], defaults: Mapping[str, Any], source: str, **extra: Any
) -> NewJob:
    """A row's own route replaces the default one. Its arguments add to the default ones."""
    try:
        if not isinstance(row, Mapping):
            raise InvalidInput(f'Expected an object such as {{"args": ...}}, not {quoted(row)}.')
        if unknown := [name for name in row if name not in ROW_FIELDS]:
            raise InvalidInput(
                f"Unknown field {quoted(unknown[0])}. A row may have: {', '.join(ROW_FIELDS)}. "
                "The task's arguments go in args."
            )
        given = {name: value for name, value in row.items() if value is not None}
        routed = any(name in given for name in ROUTE_FIELDS)
        fields = {k: v for k, v in defaults.items() if not (routed and k in ROUTE_FIELDS)} | given
        if defaults.get("args") and isinstance(given.get("args"), Mapping):
            fields["args"] = {**defaults["args"], **given["args"]}
        return new_job(task, fields.pop("args", None), {"source": source, **extra}, **fields)
    except InvalidInput as error:
        raise placed(source, error) from None


def from_rows(task: str, rows: Iterable[Any], defaults: Mapping[str, Any]) -> Iterator[Read]:
    for number, row in enumerate(rows, 1):
        try:
            yield job_from_row(task, row, defaults, f"Row {number}")
        except InvalidInput as error:
            yield BadRow.of(f"Row {number}", error)


def gather(each: Iterable[Read], app: App | None) -> list[NewJob]:
    """Read all the jobs and, given the app, check their arguments."""
    return [*checked([*within_limits(each)], None if app is None else checker(app))]


def checker(app: App) -> Check:
    from leasewright.sheets.sending import prices
    from leasewright.tasks.app import registry_of

    def check(job: NewJob) -> frozenset[str]:
        spec = registry_of(app).find(job.task)
        spec.arguments.check(job)
        prices.declared(spec, job)
        return spec.arguments.secrets

    return check


def checked(each: Iterable[Read], check: Check | None) -> Iterator[NewJob]:
    """Tells the jobs their secrets. If any row is bad, it raises at the end."""
    errors: list[BadRow] = []
    for job in each:
        if not isinstance(job, NewJob):
            errors.append(job)
            continue
        try:
            if check and (secrets := check(job)):
                job.secrets |= secrets
        except InvalidInput as error:
            errors.append(BadRow(job.source or "", placed(job.source, error)))
        if not errors:
            yield job
    if errors:
        raise refusal(
            errors, f"{len(errors):,} rows cannot be sent, so none was." * (len(errors) > 1)
        )


def within_limits(each: Iterable[Read]) -> Iterator[Read]:
    size = cells = dependencies = 0
    for number, job in enumerate(each, 1):
        if number > limits.BATCH_JOBS:
            raise InvalidInput(TOO_MANY_JOBS)
        yield job
        if not isinstance(job, NewJob):
            continue
        size += len(job.args)
        if job.files:
            size += limits.FILE_ENTRY_BYTES * sum(1 for _ in each_file(job.files))
        cells += len(job.sheet_row.cells or "") if job.sheet_row else 0
        dependencies += len(job.after)
        if size > limits.BATCH_BYTES:
            problem = (
                f"The batch's arguments pass the limit of {limits.BATCH_BYTES // limits.MB} "
                "MiB here. Split the batch, or pass long text as a file argument."
            )
        elif cells > limits.BATCH_CELL_BYTES:
            most = limits.BATCH_CELL_BYTES // limits.MB
            problem = f"The file's cells pass the limit of {most:,} MiB here. Send it in parts."
        elif dependencies > limits.BATCH_DEPENDENCIES:
            most = limits.BATCH_DEPENDENCIES
            problem = f"The jobs pass the limit of {most:,} dependencies here. Use after_batch."
        else:
            continue
        raise InvalidInput(job.complaint(problem))


def check_trial(trial: int | None, batch: str | None) -> None:
    if trial is not None:
        check_integer("The trial's number of rows", trial, 0, limits.BATCH_JOBS)
        if batch is None:
            raise InvalidInput("A trial pauses the rest of its batch.", hint="Add --batch NAME.")


def check_cap(budget: object, batch: str | None) -> Cap | None:
    if budget is None or not (given := check_budgets(budget, periodic=False)):
        return None
    if batch is None:
        raise InvalidInput("A budget is for a batch.", hint="Add --batch NAME.")
    from leasewright.store.sheets.sheet import Cap

    return Cap(check_name("batch", batch), given)


def check_resubmit(resubmit: object, in_batch: bool) -> None:
    # Text such as "no" must not pass for the word to pay again.
    if not isinstance(resubmit, bool | None):
        raise InvalidInput(f"resubmit must be true or false, not {quoted(resubmit)}.")
    if resubmit and not in_batch:
        raise InvalidInput(
            "Only a batch knows which job a changed row has, and can submit that again.",
            hint="Add --batch NAME.",
        )


def notices(batch: str | None, capped: Capped | None, unchanged_failures: int = 0) -> list[str]:
    """What a sender would not expect of its budget, or of `resubmit`."""
    said = []
    for unit, amount in capped.kept.items() if capped else ():
        now = "lifted" if amount is None else f"at {spell(amount, unit)}"
        said += [
            f"The budget of batch {batch} stays {now}: it was changed after the batch was sent "
            "with this one. To change it again, set it on the batch."
        ]
    for unit, amount in capped.replaced.items() if capped else ():
        was = "one that had been lifted" if amount is None else f"one of {spell(amount, unit)}"
        said += [f"This budget takes the place of {was} in batch {batch}."]
    if unchanged_failures:
        said += [
            f"No new submission is made for {count(unchanged_failures, 'unchanged row')} that "
            "failed after the receipt. For that, retry the batch with resubmit."
        ]
    return said


def _warn(batch: str | None, capped: Capped | None, unchanged_failures: int = 0) -> None:
    for notice in notices(batch, capped, unchanged_failures):
        log.warning("%s", notice)


def send_many(
    backend: Backend,
    jobs: list[NewJob],
    trial: int | None,
    cap: Cap | None = None,
    resubmit: bool = False,
) -> list[int]:
    """For a program's rows."""
    if not any(job.batch for job in jobs):
        return [id for id, _ in send(backend, jobs, cap)]
    outcomes = send_rows(backend, jobs, trial=trial, cap=cap, resubmit=resubmit)
    sent = [*outcomes.rows]
    _warn(cap.batch if cap else None, outcomes.capped, outcomes.unchanged_failures)
    if known := [row for row in sent if not row.new and (row.replaced or not row.job.key)]:
        log.warning(
            "Batch %s had %s already (%d now corrected), which got no new job.",
            known[0].job.batch,
            count(len(known), "row"),
            sum(row.replaced for row in known),
        )
    return [cast(int, row.id) for row in sent]


def rehearse(backend: Backend, jobs: list[NewJob]) -> list[int | None]:
    """Refuse what `send` would, storing nothing. Gives the id of each job whose key is stored."""
    return backend.db.read_indexed(enqueue.check, backend.read_batch(jobs))


def send(backend: Backend, jobs: list[NewJob], cap: Cap | None = None) -> list[tuple[int, bool]]:
    """For jobs that only their keys can repeat: each one's id, and whether it is new."""
    new = backend.read_batch(jobs)
    if new.digests or len(jobs) > 1:
        # Before any upload, and to name the rows that disagree on a key.
        backend.db.read_indexed(enqueue.check, new)
    if cap is None:
        return backend.db.write(enqueue.insert, backend.upload_batch(new))
    from leasewright.store.sheets import budgets

    added, capped = backend.db.write(budgets.insert, backend.upload_batch(new), cap)
    _warn(cap.batch, capped)
    return added


def send_rows(
    backend: Backend,
    jobs: Sequence[NewJob],
    *,
    file: FileFacts | None = None,
    trial: int | None = None,
    skip_sent: bool = False,
    dry_run: bool = False,
    cap: Cap | None = None,
    resubmit: bool = False,
) -> Outcomes:
    """The one way in for rows that may have been sent before. The jobs are of one task."""
    from leasewright.sheets.sending.spool import Spool
    from leasewright.store.sheets import sending
    from leasewright.store.sheets.sheet import Sheet

    # A file's rows cannot name a batch.
    if cap and not file and any(str(job.batch).casefold() != cap.batch.casefold() for job in jobs):
        raise InvalidInput("A budget is for one batch, so its rows cannot name another.")
    new = NewJobs(jobs, {}, {}) if file and not file.names_files else backend.read_batch(jobs)
    with ExitStack() as stack:

        def hold(marks: Iterator[Marks]) -> Sequence[Marks]:
            return stack.enter_context(closing(Spool(marks))) if file else [*marks]

        sheet = Sheet(new, backend.cipher, file, trial, skip_sent, resubmit, cap, hold)
        if skip_sent:
            wanted = {digest for index in range(len(jobs)) for digest in sheet.every_digest(index)}
            sheet.sent_before = _earlier_jobs(backend, jobs[0].task, wanted)
        store_workbook = file.store_workbook if file else None
        if dry_run or store_workbook or any(isinstance(each, Path) for each in sheet.new.digests):
            # Before any upload.
            outcomes = backend.db.read_indexed(sending.rehearse, sheet)
            if dry_run:
                return outcomes
        sheet.new = backend.upload_batch(sheet.new)
        sheet.workbook = store_workbook(jobs) if store_workbook else None
        return backend.db.write(sending.send, sheet)


def _earlier_jobs(backend: Backend, task: str, wanted: set[str]) -> dict[str, list[int]]:
    from leasewright.store.sheets import matching

    found: dict[str, list[int]] = {}
    after = 0
    while page := backend.db.read(matching.earlier_jobs, task, after):
        for id, digests in page:
            for digest in wanted.intersection(digests):
                found.setdefault(digest, []).append(id)
        after = page[-1][0]
    return found
