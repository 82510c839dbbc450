"""Reads a batch file, and enqueues its rows."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model.values import check_name
from leasewright.model.work import NewJob, new_job
from leasewright.sheets.sending import json_lines, sending
from leasewright.sheets.sending.batch_rows import (
    BatchRow,
    batch_row,
    enqueue_jobs,
    with_stored_names,
)
from leasewright.sheets.sending.columns import ColumnOptions, Columns
from leasewright.sheets.sending.conventions import Conventions, refuse_open_cells
from leasewright.sheets.sending.table_jobs import TableJobs
from leasewright.store.jobs import batches, sheets
from leasewright.store.leases import workers
from leasewright.store.profiles import profiles
from leasewright.tasks.app import App, registry_of


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    columns: ColumnOptions
    encoding: str | None = None
    sheet: str | None = None
    hidden_rows: str | None = None
    dates: str | None = None
    decimal: str | None = None
    app: App | None = None
    trial: int | None = None
    skip_sent: bool = False
    dry_run: bool = False
    bind_uploads: Callable[[NewJob], NewJob] | None = None
    """For a file that came over HTTP. It replaces the paths in a job, which are never looked at."""


def enqueue_file(
    backend: Backend, task: str, path: Path, defaults: Mapping[str, Any], options: FileOptions
) -> list[BatchRow]:
    """`defaults` has the fields of a row, for rows that leave them out."""
    rows, check, layout = read_rows(backend, task, path, defaults, options)
    jobs = sending.checked(rows, check)
    if not jobs:
        raise InvalidInput(f"{path} has no rows, so there is nothing to enqueue.")
    if defaults.get("batch") is None:
        return enqueue_jobs(backend, jobs, skip_sent=options.skip_sent, dry_run=options.dry_run)
    jobs = with_stored_names(backend, jobs)
    outcomes = _send_to_batch(backend, jobs, layout, options)
    return [batch_row(job, *outcome) for job, outcome in zip(jobs, outcomes, strict=True)]


def read_rows(
    backend: Backend,
    task: str,
    path: Path,
    defaults: Mapping[str, Any],
    options: FileOptions,
    most: int | None = None,
) -> tuple[Iterator[sending.Read], sending.Check | None, dict[str, Any] | None]:
    """Each row's job or error, how to check the jobs, and the layout if the file is a table."""
    defaults = {name: value for name, value in defaults.items() if value is not None}
    if isinstance(defaults.get("after"), Iterator):
        defaults["after"] = list(defaults["after"])
    _check_defaults(task, defaults)
    sending.check_trial(options.trial, defaults.get("batch"))
    if options.columns.key_column and "batch" not in defaults:
        raise InvalidInput("--key-column names a row within its batch. Add --batch NAME.")
    conventions = Conventions(options.dates, options.decimal)
    check = None if options.app is None else sending.checker(options.app)
    if path.suffix.lower() in json_lines.SUFFIXES:
        if options.columns != ColumnOptions() or options.sheet is not None:
            raise InvalidInput(
                f"{path} has no columns or sheets. Name a row's files in its files field, and "
                "its identity in key."
            )
        each, layout = json_lines.read(task, path, defaults, options.encoding, conventions), None
    else:
        columns = _columns(backend, task, defaults.get("batch"), options)
        table = _open_table(backend, task, path, columns, options)
        columns.check(table.table, table.columns, strict=bool(check or "batch" in defaults))
        each, layout = table.read(defaults, conventions), table.layout
        check = check or partial(refuse_open_cells, columns.kind_of)
    if bind := options.bind_uploads:
        each = (_bound(bind, job) if isinstance(job, NewJob) else job for job in each)
    read = sending.within_limits(islice(each, most))
    if "batch" in defaults:
        read = _with_secrets_back(backend, read)
    return (conventions.settle(j) if isinstance(j, NewJob) else j for j in read), check, layout


def _bound(bind: Callable[[NewJob], NewJob], job: NewJob) -> sending.Read:
    try:
        return bind(job)
    except InvalidInput as error:
        return error


def _with_secrets_back(backend: Backend, read: list[sending.Read]) -> list[sending.Read]:
    jobs = [each for each in read if isinstance(each, NewJob)]
    whole = iter(backend.db.read(sheets.with_secrets_back, jobs))
    return [next(whole) if isinstance(each, NewJob) else each for each in read]


def _columns(backend: Backend, task: str, batch: str | None, options: FileOptions) -> Columns:
    if options.app is None:
        offered = backend.db.read(workers.described_tasks)
        schema = {each.name: each.arguments for each in offered}.get(task)
    else:
        schema = registry_of(options.app).find(task).arguments.schema()
    return Columns(task, options.columns, remembered(backend, batch, task), schema)


def remembered(backend: Backend, batch: str | None, task: str) -> ColumnOptions:
    """What was said of the columns when the batch was last sent a file."""
    layouts = backend.db.read(batches.layouts, batch) if batch else []
    earlier = [layout["options"] for layout in layouts if layout["task"] == task]
    return ColumnOptions(**earlier[-1] if earlier else {})


def _open_table(
    backend: Backend, task: str, path: Path, columns: Columns, options: FileOptions
) -> TableJobs:
    return TableJobs(
        task,
        path,
        columns,
        encoding=options.encoding,
        sheet=options.sheet,
        hidden_rows=options.hidden_rows,
        existing=backend.db.read(profiles.route_spellings),
        look_for_files=options.bind_uploads is None,
    )


def _send_to_batch(
    backend: Backend, jobs: list[NewJob], layout: dict[str, Any] | None, options: FileOptions
) -> list[sheets.Outcome]:
    if options.skip_sent:
        earlier = enqueue_jobs(backend, jobs, skip_sent=True, dry_run=True)
        jobs = [
            replace(job, sheet_row=job.sheet_row and job.sheet_row._replace(sent_as=row.id))
            for job, row in zip(jobs, earlier, strict=True)
        ]
    new = backend.read_batch(jobs)
    fingerprints = [job.fingerprint(new.digests, backend.cipher) for job in jobs]
    cells = (f"{job.notation} {job.sheet_row and job.sheet_row.cells}".encode() for job in jobs)
    digests = [backend.cipher.keyed(hashlib.sha256(each).hexdigest()[:16]) for each in cells]
    contents = [backend.cipher.keyed(job.sheet_row.content) for job in jobs if job.sheet_row]
    sheet = sheets.Sheet(new, layout, fingerprints, contents, digests, options.trial)
    if options.dry_run or new.digests:
        # Before any upload.
        outcomes = backend.db.read_indexed(sheets.rehearse, sheet)
        if options.dry_run:
            return outcomes
    return backend.db.write(sheets.send, sheet._replace(new=backend.upload_batch(new)))


def _check_defaults(task: str, defaults: Mapping[str, Any]) -> None:
    """A bad default is not the fault of the first row that uses it."""
    check_name("task", task)
    routed = any(name in defaults for name in sending.ROUTE_FIELDS)
    new_job(task, **(defaults if routed else {**defaults, "tag": "any"}))
