"""Pairs a batch's rows with those of its workbook, and writes that with their answers.

A row is paired only with cells that say what it was last sent with. So it does not matter by which
ways, or in how many turns, the rows came: either the workbook has them all, or it is not used.
"""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.errors import DamagedData, StorageError
from leasewright.model.secret_arguments import secret_columns
from leasewright.sheets.export import writer
from leasewright.sheets.export.rows import (
    BatchLine,
    BatchReader,
    ColumnName,
    distinct_names,
    value_of,
)
from leasewright.sheets.tables import column_name
from leasewright.sheets.tables.workbook import COLUMNS
from leasewright.sheets.workbooks import Unfit, stored
from leasewright.sheets.workbooks.answering import write_answered
from leasewright.sheets.workbooks.survey import Placement
from leasewright.store.jobs import secret_arguments

_Counted = tuple[ColumnName, ...] | None
"""The columns in which two rows must agree, or None for all."""


class SameWorkbook:
    """The rows come in one order and go in another, so they wait in a scratch file on disk."""

    def __init__(
        self, book: stored.StoredWorkbook, secrets: Collection[str], scratch: sqlite3.Connection
    ) -> None:
        self._book, self._scratch, facts = book, scratch, book.facts
        self._layout, self._last = facts.layout, facts.header_row
        self._own = {index for index, header in enumerate(self._layout["headers"]) if header}
        self._secret = secret_columns(self._layout, secrets)
        names = distinct_names(self._layout["headers"])
        # The batch has only masks for these.
        self._unseen = {names[index] for index in self._secret}
        self._asking = [names[index] for index in facts.asking]
        self._ways: dict[_Counted, None] = {None: None}
        scratch.execute(
            "CREATE TABLE free (sign, skipped, number, PRIMARY KEY (sign, skipped, number)) "
            "WITHOUT ROWID"
        )
        scratch.execute("CREATE TABLE answers (number INTEGER PRIMARY KEY, answer)")
        scratch.executemany("INSERT INTO free VALUES (?, ?, ?)", self._signed(names))

    def _signed(self, names: list[ColumnName]) -> Iterator[tuple[bytes, bool, int]]:
        for row in self._book.rows():
            self._last = max(self._last, row.number)
            self._own.update(index for index, cell in enumerate(row.cells) if cell)
            if len(row.cells) > len(names):
                names = distinct_names([*self._layout["headers"], *[""] * len(row.cells)])
            cells, counted = dict(zip(names, row.cells, strict=False)), None
            # What a hidden row only carries along may have changed, if the row is known otherwise.
            if row.skipped and (row.exported_as or self._layout["options"]["key_column"]):
                counted = tuple(name for name in self._asking if cells.get(name, "") is not None)
                self._ways[counted] = None
            yield self._sign(cells, row.exported_as, counted), row.skipped, row.number

    def _sign(self, cells: Mapping[ColumnName, Any], id: int | None, counted: _Counted) -> bytes:
        names = cells if counted is None else counted
        said = sorted((n, cells[n]) for n in names if cells.get(n) and n not in self._unseen)
        return hashlib.sha256(json.dumps([id, counted, said]).encode()).digest()[:16]

    def add(self, line: BatchLine, answer: Any) -> None:
        cells = {name: value_of(cell) for name, cell in line.named.items()}
        ids = [line.job, *(job.id for job in line.replaced), None]
        for sign in (self._sign(cells, id, way) for id in ids for way in self._ways):
            first = "SELECT * FROM free WHERE sign = ? ORDER BY skipped, number LIMIT 1"
            if found := self._scratch.execute(first, [sign]).fetchone():
                self._scratch.execute(
                    "DELETE FROM free WHERE (sign, skipped, number) = (?, ?, ?)", found
                )
                self._scratch.execute(
                    "INSERT INTO answers VALUES (?, ?)", [found[2], json.dumps(answer)]
                )
                return
        raise Unfit(f"it does not have the row of job {line.job} as that was last sent")

    def write(self, to: Path, headers: Sequence[str], cells: Callable[[Any], list[Any]]) -> None:
        """`cells` makes a row's values of what was added as its answer."""
        facts = self._book.facts
        answered = dict(facts.exported)
        places = [column for column in range(COLUMNS) if column not in answered]
        for index, name in enumerate(map(column_name, self._layout["headers"])):
            # It is read as the user's once the columns before it have been deleted.
            if name.startswith("result.") and index not in facts.asking:
                answered[places[index]] = name
        placement = Placement(
            title=self._layout["title"],
            rows=range(facts.header_row, self._last + 1),
            own={places[index] for index in self._own} - answered.keys(),
            answered=answered,
            secret={places[index]: self._layout["headers"][index] for index in self._secret},
        )
        rows = self._book.rows() if self._secret else ()
        secrets = (c for row in rows for at, c in enumerate(row.cells) if c and at in self._secret)
        answers = (
            (number, [*map(writer.as_cell, cells(json.loads(answer)))])
            for number, answer in self._scratch.execute("SELECT * FROM answers ORDER BY number")
        )
        macros = to.suffix.lower() == ".xlsm"
        with writer.whole_or_not_at_all(to) as draft, draft.open("wb") as file:
            write_answered(
                self._book.package,
                file,
                placement,
                headers,
                answers,
                secrets=secrets,
                macros=macros,
            )


@contextmanager
def opened(backend: Backend, reader: BatchReader, blob: str) -> Iterator[SameWorkbook]:
    tasks = {layout["task"] for layout in reader.layouts}
    secrets = {name for task in tasks for name in backend.db.read(secret_arguments.of_task, task)}
    try:
        with stored.opened(backend, blob) as book, closing(sqlite3.connect("")) as scratch:
            yield SameWorkbook(book, secrets, scratch)
    except DamagedData as error:
        raise Unfit("its stored copy is missing or damaged") from error
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"Cannot keep the export's rows in the temporary folder: {error}."
        ) from None
