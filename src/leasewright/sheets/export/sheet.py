"""Writes a batch as the sheet that was sent, with each row's answer beside it.

The header depends on every row, so the rows wait in a temporary file until the last is read.
"""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from leasewright.blobs.disk import disk_errors
from leasewright.errors import InvalidInput
from leasewright.model.records import JobRecord, State
from leasewright.sheets.export.parts import (
    CSV_ENCODING,
    Spread,
    as_cell,
    whole_or_not_at_all,
)
from leasewright.sheets.export.rows import BatchLine, BatchReader, value_of
from leasewright.sheets.tables import ExcelCell, OwnText, write_csv, write_workbook
from leasewright.store.db.database import Database

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")

# A row has the first of these states that any of its jobs has.
_WORST_FIRST = (
    *(State.FAILED, State.IN_DOUBT, State.CANCELLED, State.BLOCKED),
    *(State.RUNNING, State.WAITING, State.QUEUED, State.SUCCEEDED),
)


def export(db: Database, batch: str, to: Path | TextIO) -> int:
    """A stream gets CSV. Returns the number of rows."""
    suffix = to.suffix.lower() if isinstance(to, Path) else ".csv"
    if suffix not in SUFFIXES:
        raise InvalidInput(f"The name of {to} must end in one of: {', '.join(SUFFIXES)}.")
    reader, results, count = BatchReader(db, batch), Spread("result"), 0
    any_edited = False
    with tempfile.TemporaryFile("w+", encoding="ascii") as kept:
        with disk_errors("keep the export's rows in the temporary folder"):
            for line in reader:
                state, result, files = _answer(line)
                answer = [state, results.see(result), files, edited := _edited(line)]
                print(json.dumps([[*line.cells.items()], *answer]), file=kept)
                any_edited |= edited is not None
                count += 1
            kept.seek(0)
        added = [
            "job.id",
            "job.state",
            "job.detail",
            "job.receipt",
            *results.headers(),
            "job.files",
            *["job.edited"] * any_edited,
        ]
        headers = [*map(OwnText, reader.headers), *added]

        def rows() -> Iterator[list[Any]]:
            for pairs, state, result, files, edited in map(json.loads, kept):
                own = [*map(dict(pairs).get, range(len(reader.headers)))]
                answer = [*state, *results.cells(result)]
                last = [edited] * any_edited
                if suffix == ".jsonl":
                    yield [*(value_of(cell or "") for cell in own), *answer, files, *last]
                else:
                    listed = "\n".join(files)
                    yield [*map(_own_cell, own), *map(as_cell, answer), listed, *map(as_cell, last)]

        separator = "\t" if suffix == ".tsv" else reader.layout.get("separator", ",")
        if isinstance(to, Path):
            with whole_or_not_at_all(to) as draft:
                _write(draft, suffix, headers, rows(), separator, reader.layout.get("title"))
        else:
            write_csv(to, headers, rows(), separator)
    return count


def _write(
    path: Path,
    suffix: str,
    headers: Sequence[str],
    rows: Iterable[list[Any]],
    separator: str,
    title: str | None,
) -> None:
    if suffix == ".xlsx":
        with path.open("wb") as book:
            write_workbook(book, headers, rows, title)
    elif suffix == ".jsonl":
        names = _distinct(headers)
        with path.open("w", encoding="utf-8", newline="") as lines:
            for row in rows:
                print(
                    json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False), file=lines
                )
    else:
        with path.open("w", encoding=CSV_ENCODING, newline="") as table:
            write_csv(table, headers, rows, separator)


def _distinct(headers: Sequence[str]) -> list[str]:
    """A JSON object has each name once. The user's own give way to those that programs read."""
    taken = {header for header in headers if not isinstance(header, OwnText)}
    names = []
    for index, header in enumerate(headers, 1):
        name = str(header)
        while isinstance(header, OwnText) and (not name or name in taken):
            name = f"{name} (column {index})".lstrip()
        taken.add(name)
        names.append(name)
    return names


def _own_cell(cell: Any) -> Any:
    if isinstance(cell, list):
        return ExcelCell(*cell)
    if isinstance(cell, dict):
        return as_cell(cell["value"])
    return OwnText(cell) if cell else None


def _answer(line: BatchLine) -> tuple[list[Any], Any, list[str]]:
    """The cells from job.id to job.receipt, the result, and the files."""
    jobs = line.jobs
    if not jobs:
        return [line.job, None, f"Job {line.job} was pruned.", None], None, []
    decisive = decisive_job(jobs)
    receipt = _latest([(job, job.receipt) for job in jobs if job.receipt is not None])
    files = [artifact.name for job in jobs for artifact in job.artifacts]
    return [line.job, decisive.state, decisive.detail, receipt], result_of_row(jobs), files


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
