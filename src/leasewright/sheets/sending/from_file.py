"""Reads a batch file, and enqueues its rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model import declared, rows
from leasewright.model.job_options import FileOptions
from leasewright.model.quotes import Quote
from leasewright.model.record_marks import key_of
from leasewright.model.records import BatchLike
from leasewright.model.references import InputFile
from leasewright.model.secrets import MASK
from leasewright.model.values import count
from leasewright.model.work import NewJob, map_files
from leasewright.sheets.sending import json_lines, memory, sending
from leasewright.sheets.sending.batch_rows import (
    BatchRow,
    prices_of,
    quote_of,
    told,
    with_stored_names,
)
from leasewright.sheets.sending.columns import ColumnOptions, Columns, column_options
from leasewright.sheets.sending.conventions import Conventions, refuse_open_cells
from leasewright.sheets.sending.input_files import InputFiles
from leasewright.sheets.sending.spool import Spool
from leasewright.sheets.sending.table_jobs import TableJobs
from leasewright.sheets.sending.workbook_copy import WorkbookCopy
from leasewright.store.leases import workers
from leasewright.store.profiles import profiles
from leasewright.store.sheets import corrections
from leasewright.store.sheets.sheet import Cap, FileFacts
from leasewright.tasks.app import App, registry_of


class Sender(NamedTuple):
    app: App | None = None
    uploads: Mapping[str, InputFile] | None = None
    """For a file that came over HTTP: by name, the only files that its rows can have."""
    vet: Callable[[NewJob], None] | None = None
    """It raises for a job that this sender may not ask for."""
    expect: rows.Counts | None = None
    """What the sender was shown. Nothing is sent if it no longer holds."""
    wants_rows: bool = True
    """Otherwise `Sent.rows` is empty, which for a large file saves most of the memory."""


class Sent(NamedTuple):
    rows: list[BatchRow]
    ids: Sequence[int]
    """Of each row's job. In a dry run, a row that has none yet has 0."""
    counts: rows.Counts
    left: Sequence[int]
    """The numbers of the failed or waiting rows that the file lacks, while it adds others."""
    held: bool
    """Its new rows wait until the batch is resumed."""
    quote: Quote
    """For the rows that are new or corrected."""
    notices: list[str]
    """What the sender would not expect of its budget, or of `resubmit`."""


def enqueue_file(
    backend: Backend,
    task: str,
    path: Path,
    args: Mapping[str, Any] | None,
    options: FileOptions,
    sender: Sender,
) -> Sent:
    given, trial = _defaults(task, args, options), options.get("trial")
    batch, prices = given.get("batch"), prices_of(backend, task, sender.app)
    cap = sending.check_cap(options.get("budget"), batch)
    earlier = memory.Memory(backend, batch, task)
    with ExitStack() as stack:
        files = stack.enter_context(closing(InputFiles(path, sender.uploads, earlier.exists)))
        jobs, file = _read(backend, task, path, given, options, sender, earlier, files)
        stack.callback(jobs.close)
        if not jobs:
            raise InvalidInput(f"{path} has no rows, so there is nothing to enqueue.")
        sent = sending.send_rows(
            backend,
            jobs,
            file=file,
            trial=trial,
            skip_sent=bool(options.get("skip_sent")),
            dry_run=bool(options.get("dry_run")),
            cap=(cap or Cap(batch))._replace(unit=prices.unit) if batch else None,
            resubmit=bool(options.get("resubmit")),
        )
        each, quote = told(sent, prices) if sender.wants_rows else ([], quote_of(sent, prices))
    each = [
        replace(row, files=map_files(row.files, files.lasting)) if row.files else row
        for row in each
    ]
    notices = sending.notices(batch, sent.capped, sent.unchanged_failures)
    held = sent.held and trial is None
    return Sent(each, sent.ids, sent.counts, sent.left, held, quote, notices)


def warn(sent: Sent, batch: BatchLike | None) -> None:
    for notice in [describe_left(sent.left)] * bool(sent.left) + sent.notices:
        sending.log.warning("%s", notice)
    if sent.held:
        name = key_of("batch", batch)
        sending.log.warning("New rows wait until you run: leasewright batch resume %s", name)


def describe_left(left: Sequence[int]) -> str:
    numbers = ", ".join(map(str, left[:10])) + ", ..." * (len(left) > 10)
    return (
        f"The file adds rows, and lacks {count(len(left), 'failed or waiting row')} of its batch "
        f"({numbers}). A row that is changed and has no key or job.id is a new row, beside the old "
        "one. To correct a row in its place, change it in the batch's export and send that."
    )


def _defaults(task: str, args: Mapping[str, Any] | None, options: FileOptions) -> dict[str, Any]:
    declared.checked(FileOptions, options)
    given = sending.for_all_rows(task, args, options)
    sending.check_trial(options.get("trial"), given.get("batch"))
    sending.check_resubmit(options.get("resubmit"), "batch" in given)
    if options.get("key_column") and "batch" not in given:
        raise InvalidInput("A key column names a row within its batch.", hint="Add --batch NAME.")
    return given


def _read(
    backend: Backend,
    task: str,
    path: Path,
    given: dict[str, Any],
    options: FileOptions,
    sender: Sender,
    earlier: memory.Memory,
    files: InputFiles,
) -> tuple[Spool[NewJob], FileFacts]:
    defaults = earlier.defaults(given, files)
    said: dict[str, Any] = {name: options.get(name) for name in ("dates", "decimal", "hidden_rows")}
    reading = {**earlier.reading, **{name: value for name, value in said.items() if value}}
    conventions = Conventions(reading.get("dates"), reading.get("decimal"))
    check = None if sender.app is None else sending.checker(sender.app)
    table = workbook = None
    meanings, encoding, sheet = (
        column_options(options),
        options.get("encoding"),
        options.get("sheet"),
    )
    if path.suffix.lower() in json_lines.SUFFIXES:
        if meanings != ColumnOptions() or sheet is not None:
            raise InvalidInput(
                f"{path} has no columns or sheets. Name a row's files in its files field, and "
                "its identity in key."
            )
        each = json_lines.read(task, path, defaults, encoding, conventions, files)
    else:
        schema = _schema(backend, task, sender.app)
        columns = Columns(task, meanings, earlier.columns, schema, earlier.has_argument)
        table = TableJobs(
            task,
            path,
            columns,
            existing=backend.db.read(profiles.route_spellings),
            files=files,
            encoding=encoding,
            sheet=sheet,
            prefer_sheet=earlier.sheet,
            hidden_rows=reading.get("hidden_rows"),
        )
        columns.check(table.table, table.columns, strict=bool(check or "batch" in given))
        if table.table.title and "batch" in given:
            workbook = WorkbookCopy(backend, path, table, columns, reading.get("hidden_rows"))
        each = table.read(defaults, conventions)
        if schema and not check:
            check = partial(refuse_open_cells, columns.kind_of)
    read = sending.within_limits(_vetted(each, sender.vet) if sender.vet else each)
    whole = _settled(backend, read, conventions)
    if table:
        whole = (table.with_key(job) if isinstance(job, NewJob) else job for job in whole)
    jobs = Spool(with_stored_names(backend, sending.checked(whole, check)), _size)
    bare = sending.bare_job(task, defaults)
    # Sending what is not shown costs money, so that must be said each time.
    reading = {name: value for name, value in reading.items() if value != "send"}
    return jobs, FileFacts(
        layout=table.layout if table else None,
        columns=earlier.in_columns(table.layout) if table else None,
        expect=sender.expect,
        restated=memory.restated(given),
        absent=files.absent,
        defaults=bare,
        names_files=bool(bare.files or not table or any(c.kind == "file" for c in table.columns)),
        reading=reading,
        store_workbook=workbook,
    )


def _settled(
    backend: Backend, read: Iterator[sending.Read], conventions: Conventions
) -> Iterator[sending.Read]:
    """A cell may be judged by its whole column, so from the first such row on, all rows wait.

    So do those with masks, whose secrets are looked up many at a time.
    """
    for first in read:
        if isinstance(first, NewJob) and (first.unsettled is not None or MASK in first.args):
            break
        yield first
    else:
        return
    bad: dict[int, list[rows.BadRow]] = {}
    with closing(Spool(_sound(chain([first], read), bad), _size)) as waiting:
        parts = (backend.db.read(corrections.with_secrets_back, part) for part in waiting.parts())
        for index, job in enumerate(chain.from_iterable(parts)):
            yield from bad.pop(index, ())
            yield conventions.settle(job)
        yield from bad.pop(len(waiting), ())


def _sound(each: Iterable[sending.Read], bad: dict[int, list[rows.BadRow]]) -> Iterator[NewJob]:
    """The jobs. Each other row is put in `bad`, under the index of the job that follows it."""
    index = 0
    for job in each:
        if isinstance(job, NewJob):
            index += 1
            yield job
        else:
            bad.setdefault(index, []).append(job)


def _size(job: NewJob) -> int:
    return len(job.args) + len((job.sheet_row and job.sheet_row.cells) or "")


def _vetted(each: Iterable[sending.Read], vet: Callable[[NewJob], None]) -> Iterator[sending.Read]:
    for job in each:
        try:
            if isinstance(job, NewJob):
                vet(job)
            yield job
        except InvalidInput as error:
            yield rows.BadRow.of(str(job.source), error)


def _schema(backend: Backend, task: str, app: App | None) -> Mapping[str, Any] | None:
    if app is not None:
        return registry_of(app).find(task).arguments.schema()
    offered = backend.db.read(workers.described_tasks)
    return {each.name: each.arguments for each in offered}.get(task)
