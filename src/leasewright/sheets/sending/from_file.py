"""Reads a batch file, and enqueues its rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model import routes, rows
from leasewright.model.job_options import ROUTE_FIELDS
from leasewright.model.references import InputFile
from leasewright.model.values import check_name, count
from leasewright.model.work import NewJob, map_files, new_job
from leasewright.sheets.sending import json_lines, memory, sending
from leasewright.sheets.sending.batch_rows import BatchRow, told, with_stored_names
from leasewright.sheets.sending.columns import ColumnOptions, Columns
from leasewright.sheets.sending.conventions import Conventions, refuse_open_cells
from leasewright.sheets.sending.input_files import InputFiles
from leasewright.sheets.sending.table_jobs import TableJobs
from leasewright.sheets.sending.workbook_copy import WorkbookCopy
from leasewright.store.leases import workers
from leasewright.store.profiles import profiles
from leasewright.store.sheets import corrections
from leasewright.store.sheets.sheet import FileFacts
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
    uploads: Mapping[str, InputFile] | None = None
    """For a file that came over HTTP: by name, the only files that its rows can have."""
    vet: Callable[[NewJob], None] | None = None
    """It raises for a job that this sender may not ask for."""
    expect: rows.Counts | None = None
    """What the sender was shown. Nothing is sent if it no longer holds."""


class Sent(NamedTuple):
    rows: list[BatchRow]
    had: int
    """How many rows the batch had before."""
    left: Sequence[int]
    """The numbers of the failed or waiting rows that the file lacks, while it adds others."""
    held: bool
    """Its new rows wait until the batch is resumed."""


def enqueue_file(
    backend: Backend, task: str, path: Path, given: Mapping[str, Any], options: FileOptions
) -> Sent:
    """`given` has the fields of a row, for rows that leave them out."""
    given = _checked(task, given, options)
    earlier = memory.Memory(backend, given.get("batch"), task)
    with closing(InputFiles(path, options.uploads, may_lack=earlier.exists)) as files:
        jobs, file = _read(backend, task, path, given, options, earlier, files)
        if not jobs:
            raise InvalidInput(f"{path} has no rows, so there is nothing to enqueue.")
        sent = sending.send_rows(
            backend,
            with_stored_names(backend, jobs),
            file=file,
            trial=options.trial,
            skip_sent=options.skip_sent,
            dry_run=options.dry_run,
        )
    each = [
        replace(row, files=map_files(row.files, files.lasting)) if row.files else row
        for row in told(sent)
    ]
    return Sent(each, sent.had, sent.left, sent.held and options.trial is None)


def describe_left(left: Sequence[int]) -> str:
    numbers = ", ".join(map(str, left[:10])) + ", ..." * (len(left) > 10)
    return (
        f"The file adds rows, and lacks {count(len(left), 'failed or waiting row')} of its batch "
        f"({numbers}). A row that is changed and has no key or job.id is a new row, beside the old "
        "one. To correct a row in its place, change it in the batch's export and send that."
    )


def _checked(task: str, given: Mapping[str, Any], options: FileOptions) -> dict[str, Any]:
    """A bad default is not the fault of the first row that uses it."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(given.get("after"), Iterator):
        given["after"] = list(given["after"])
    _bare_job(check_name("task", task), given)
    sending.check_trial(options.trial, given.get("batch"))
    if options.columns.key_column and "batch" not in given:
        raise InvalidInput("A key column names a row within its batch.", hint="Add --batch NAME.")
    return given


def _bare_job(task: str, defaults: Mapping[str, Any]) -> NewJob:
    fields = dict(defaults)
    if not any(name in fields for name in ROUTE_FIELDS):
        fields.update([routes.split_route(rows.NOWHERE)])
    return new_job(task, fields.pop("args", None), **fields)


def _read(
    backend: Backend,
    task: str,
    path: Path,
    given: dict[str, Any],
    options: FileOptions,
    earlier: memory.Memory,
    files: InputFiles,
) -> tuple[list[NewJob], FileFacts]:
    defaults = earlier.defaults(given, files)
    said = {name: getattr(options, name) for name in ("dates", "decimal", "hidden_rows")}
    reading = {**earlier.reading, **{name: value for name, value in said.items() if value}}
    conventions = Conventions(reading.get("dates"), reading.get("decimal"))
    check = None if options.app is None else sending.checker(options.app)
    table = workbook = None
    if path.suffix.lower() in json_lines.SUFFIXES:
        if options.columns != ColumnOptions() or options.sheet is not None:
            raise InvalidInput(
                f"{path} has no columns or sheets. Name a row's files in its files field, and "
                "its identity in key."
            )
        each = json_lines.read(task, path, defaults, options.encoding, conventions, files)
    else:
        columns = Columns(task, options.columns, earlier.columns, _schema(backend, task, options))
        table = TableJobs(
            task,
            path,
            columns,
            existing=backend.db.read(profiles.route_spellings),
            files=files,
            encoding=options.encoding,
            sheet=options.sheet,
            prefer_sheet=earlier.sheet,
            hidden_rows=reading.get("hidden_rows"),
        )
        columns.check(table.table, table.columns, strict=bool(check or "batch" in given))
        if table.table.title and "batch" in given:
            workbook = WorkbookCopy(backend, path, table, columns, reading.get("hidden_rows"))
        each = table.read(defaults, conventions)
        check = check or partial(refuse_open_cells, columns.kind_of)
    read = sending.within_limits(_vetted(each, options.vet) if options.vet else each)
    jobs = [job for job in read if isinstance(job, NewJob)]
    if "batch" in given:
        jobs = backend.db.read(corrections.with_secrets_back, jobs)
    whole: Iterator[NewJob] = map(conventions.settle, jobs)
    whole = map(table.with_key, whole) if table else whole
    jobs = sending.checked((next(whole) if isinstance(j, NewJob) else j for j in read), check)
    # Sending what is not shown costs money, so that must be said each time.
    reading = {name: value for name, value in reading.items() if value != "send"}
    return jobs, FileFacts(
        layout=table.layout if table else None,
        columns=earlier.in_columns(table.layout) if table else None,
        expect=options.expect,
        restated=memory.restated(given),
        absent=files.absent,
        defaults=_bare_job(task, defaults),
        reading=reading,
        store_workbook=workbook,
    )


def _vetted(each: Iterable[sending.Read], vet: Callable[[NewJob], None]) -> Iterator[sending.Read]:
    for job in each:
        try:
            if isinstance(job, NewJob):
                vet(job)
            yield job
        except InvalidInput as error:
            yield rows.BadRow.of(str(job.source), error)


def _schema(backend: Backend, task: str, options: FileOptions) -> Mapping[str, Any] | None:
    if options.app is not None:
        return registry_of(options.app).find(task).arguments.schema()
    offered = backend.db.read(workers.described_tasks)
    return {each.name: each.arguments for each in offered}.get(task)
