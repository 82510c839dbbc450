"""Stores the workbook of a send, so that its batch can give it back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from leasewright.backend import Backend
from leasewright.errors import InvalidInput
from leasewright.model.values import from_json
from leasewright.model.work import NewJob
from leasewright.sheets.sending.columns import Columns
from leasewright.sheets.sending.table_jobs import TableJobs
from leasewright.sheets.tables import as_whole_number, read_table
from leasewright.sheets.tables.header import trim_header
from leasewright.sheets.workbooks import stored


class WorkbookCopy:
    """Make it before the rows are read, so that it can tell if the file is saved meanwhile."""

    def __init__(
        self,
        backend: Backend,
        path: Path,
        table: TableJobs,
        columns: Columns,
        hidden_rows: str | None,
    ) -> None:
        self._backend, self._path, self._stamp = backend, path, _stamp(path)
        self._jobs, self._table, self._columns = table, table.table, columns
        self._skips = hidden_rows == "skip"

    def __call__(self, jobs: Sequence[NewJob]) -> str:
        """Store it with the rows of these jobs, and return its blob's key."""
        exported, read = self._columns.exported, {column.header for column in self._jobs.columns}
        own = (each for each in enumerate(self._table.all_headers) if each[0] not in exported)
        facts = stored.Facts(
            layout=self._jobs.layout,
            header_row=self._table.header_row,
            exported=[*exported.items()],
            asking=[
                index
                for index, (column, header) in enumerate(own)
                if trim_header(header) in read or column == self._columns.key
            ],
        )
        sent = (job.sheet_row for job in jobs if job.sheet_row)
        rows = (stored.ReadRow(row.number, _texts(row.cells), row.exported_as) for row in sent)
        numbers = (job.sheet_row.number for job in jobs if job.sheet_row)
        skipped = self._skipped({*numbers}) if self._skips else ()
        blob = stored.store(self._backend, self._path, facts, chain(rows, skipped))
        if _stamp(self._path) != self._stamp:
            raise InvalidInput(f"{self._path} was saved while it was read. Send it again.")
        return blob

    def _skipped(self, sent: set[int]) -> Iterator[stored.ReadRow]:
        """The hidden rows, which an earlier turn may have sent. Nothing in them is judged."""
        exported = self._columns.exported
        ids = [column for column, name in exported.items() if name == "job.id"]
        with suppress(InvalidInput):
            table = read_table(
                self._path,
                sheet=self._table.chosen,
                hidden_rows="send",
                known=[*self._columns.known_names, *self._table.headers],
                unread=lambda _, headers: range(len(headers)),
            )
            table.take_pictures([each.header for each in self._jobs.columns if each.kind == "file"])
            for row in table if table.header_row == self._table.header_row else ():
                if row.number not in sent:
                    given = (as_whole_number(row.whole[at]) for at in ids if at < len(row.whole))
                    id = next((each for each in given if isinstance(each, int)), None)
                    own = (cell for at, cell in enumerate(row.whole) if at not in exported)
                    yield stored.ReadRow(row.number, [*map(_if_known, own)], id, skipped=True)


def _texts(cells: str | None) -> list[str | None]:
    return [cell[0] if isinstance(cell, list) else cell for cell in from_json(cells or "[]")]


def _if_known(cell: str) -> str | None:
    """None where something is there and cannot be read, such as a picture that is folded away."""
    return None if not cell and getattr(cell, "problem", None) else cell


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError):
        facts = path.stat()
        return facts.st_ino, facts.st_size, facts.st_mtime_ns
    return None
