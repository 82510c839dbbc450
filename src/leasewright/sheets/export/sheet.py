"""The columns of a batch's export: the sheet that was sent, and each row's answer beside it."""

import logging
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model.records import JobRecord, State
from leasewright.sheets.export import same_workbook, writer
from leasewright.sheets.export.files import default_paths
from leasewright.sheets.export.rows import BatchLine, BatchReader
from leasewright.sheets.tables import ExcelCell, OwnText
from leasewright.sheets.workbooks import Unfit
from leasewright.store.sheets import workbooks

log = logging.getLogger("leasewright.client")

# A row has the first of these states that any of its jobs has.
_WORST_FIRST = (
    *(State.FAILED, State.IN_DOUBT, State.CANCELLED, State.BLOCKED),
    *(State.RUNNING, State.WAITING, State.QUEUED, State.SUCCEEDED),
)


def export(backend: Backend, batch: str, to: Path | TextIO) -> int:
    """A stream gets CSV. Returns the number of rows."""
    if isinstance(to, Path) and (suffix := to.suffix.lower()) in (".xlsx", ".xlsm"):
        reader, why = BatchReader(backend.db, batch), "it has none"
        try:
            if blob := backend.db.read(workbooks.of_batch, reader.name):
                return _same_workbook(backend, reader, blob, to)
        except Unfit as error:
            why = str(error)
        cannot = f"Batch {reader.name} cannot be given back in its own workbook, because {why}."
        if suffix == ".xlsm":
            raise InvalidInput(f"{cannot} For a plain table, use a name that ends in .xlsx.")
        if blob:
            log.warning("%s The export is a plain table.", cannot)
    elif isinstance(to, Path) and suffix not in writer.SUFFIXES:
        raise writer.bad_name(to)
    return _plain_table(BatchReader(backend.db, batch), to)


def _same_workbook(backend: Backend, reader: BatchReader, blob: str, to: Path) -> int:
    answers, count = _Answers(reader), 0
    with same_workbook.opened(backend, reader, blob) as book:
        for line in reader:
            book.add(line, answers.see(line))
            count += 1
        book.write(to, answers.headers(), answers.cells)
    return count


def _plain_table(reader: BatchReader, to: Path | TextIO) -> int:
    answers = _Answers(reader)
    with writer.spooled([[*line.cells.items()], answers.see(line)] for line in reader) as spool:

        def rows() -> Iterator[list[Any]]:
            for pairs, answer in spool.rows():
                own = map(dict(pairs).get, range(len(reader.headers)))
                yield [*map(_own_cell, own), *answers.cells(answer)]

        headers = [*map(OwnText, reader.headers), *answers.headers()]
        form = reader.layout.get("separator", ","), reader.layout.get("title")
        writer.write(to, headers, rows(), *form)
    return spool.count


class _Answers:
    """The columns that an export adds. They are known once every row has been seen."""

    def __init__(self, reader: BatchReader) -> None:
        self._reader, self._results = reader, writer.Spread("result")
        self._any_edited = False
        self._units: list[str] = []

    def see(self, line: BatchLine) -> list[Any]:
        """What `cells` will need, as JSON values."""
        jobs, paid = line.jobs, {unit: str(amount) for unit, amount in line.paid.items()}
        self._units = sorted({*self._units, *paid})
        if not jobs:
            return [[line.job, None, f"Job {line.job} was pruned.", None], paid, None, [], None]
        decisive, edited = decisive_job(jobs), _edited(line)
        self._any_edited |= edited is not None
        receipt = _latest([(job, job.receipt) for job in jobs if job.receipt is not None])
        state = [line.job, decisive.state, decisive.detail, receipt]
        result = self._results.see(result_of_row(jobs))
        return [state, paid, result, default_paths(self._reader, line), edited]

    def headers(self) -> list[str]:
        state = ("job.id", "job.state", "job.detail", "job.receipt")
        costs = ["job.cost" + f".{unit}" * (len(self._units) > 1) for unit in self._units]
        return [
            *state,
            *costs,
            *self._results.headers(),
            "job.files",
            *["job.edited"] * self._any_edited,
        ]

    def cells(self, seen: list[Any]) -> list[Any]:
        state, paid, result, files, edited = seen
        costs = [Decimal(paid.get(unit, 0)) for unit in self._units]
        last = [writer.Lines(files), *[edited] * self._any_edited]
        return [*state, *costs, *self._results.cells(result), *last]


def _own_cell(cell: Any) -> Any:
    if isinstance(cell, list):
        return ExcelCell(*cell)
    return cell["value"] if isinstance(cell, dict) else OwnText(cell or "")


def _edited(line: BatchLine) -> dict[str, Any] | None:
    """What `job edit` has changed. The cells stay as they were sent, so that the row is known."""
    for job in line.jobs[:1]:
        if job.edited:
            given = job.args | job.files | job.references
            return {name: given.get(name) for name in job.edited}
    return None


def decisive_job(jobs: list[JobRecord]) -> JobRecord:
    """The one of a row's jobs whose state is the row's."""
    return min(jobs, key=lambda job: (_WORST_FIRST.index(job.state), job.detail is None))


def result_of_row(jobs: list[JobRecord]) -> Any:
    """Objects add up along the chain. Among them, a plain result is named after its task."""
    given = [(job, job.result) for job in jobs if job.result is not None]
    if not any(isinstance(result, dict) for _, result in given):
        return _latest(given)
    by_name: dict[str, list[tuple[JobRecord, Any]]] = {}
    for job, result in given:
        for name, value in (result if isinstance(result, dict) else {job.task: result}).items():
            by_name.setdefault(name, []).append((job, value))
    return {name: _latest(values) for name, values in by_name.items()}


def _latest(values: list[tuple[JobRecord, Any]]) -> Any:
    """The last job's value or, where its parent fanned out to several like it, a list of theirs."""
    if not values:
        return None
    last = values[-1][0]
    alike = [value for job, value in values if (job.task, job.parent) == (last.task, last.parent)]
    return alike if len(alike) > 1 else alike[0]
