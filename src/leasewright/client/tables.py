"""Read the CSV, TSV and Excel files that people keep batches in, and write CSV safely.

Limits: 1,000,000 rows, 1,000 columns and 20 title rows; in a text file, 131,072 characters a
cell and 4,000,000 a line; a workbook may unpack to 1 GiB.
"""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import TextIO

from leasewright.client.table_excel import ExcelSheet
from leasewright.client.table_header import (
    Record,
    column_key,
    describe_column,
    describe_row,
    quote,
    trim_header,
)
from leasewright.client.table_text import TextSheet
from leasewright.errors import InvalidInput

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000

_EXCEL = {".xlsx", ".xlsm"}
_OTHER_SPREADSHEETS = {".xls", ".xlsb", ".ods", ".numbers"}
_TOTAL = re.compile(r"(grand )?totals?:?\t[\s.,-]*\d[\d\s.,-]*", re.IGNORECASE)
# Where the list separator is a semicolon, Excel ignores our quotes and starts a cell after each
# semicolon and line break, so those places need the guard as much as the start does.
_FORMULA_START = re.compile(
    r'^(?=[\t\r\n])|(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|["\0\ufeff])*+'
    r"[-=+@\uff0d\uff1d\uff0b\uff20])"
)


@dataclass(frozen=True, slots=True)
class Row:
    """`number` is the row in a spreadsheet program, and `line` where it starts in an editor."""

    number: int
    line: int
    cells: dict[str, str]


class Table:
    """The headers of a file. Each iteration reads its rows afresh, one at a time.

    A row has a cell for every header, "" where it is empty. Empty rows are left out. A faulty row
    raises `InvalidInput` when it is reached, so read to the end before acting on any.
    """

    def __init__(self, sheet: TextSheet | ExcelSheet) -> None:
        self._sheet = sheet
        self.source = sheet.source
        self._columns = [trim_header(name) for name in sheet.header.cells]
        self.headers = tuple(name for name in self._columns if name)
        self.header_row = sheet.header.number
        if len(self.headers) > MAX_COLUMNS:
            raise InvalidInput(
                f"{sheet.source} has {len(self.headers):,} columns, and the limit is "
                f"{MAX_COLUMNS:,}. Delete those that are not needed."
            )
        self._index: dict[str, int] = {}
        for index, name in enumerate(self._columns):
            if name and (first := self._index.setdefault(column_key(name), index)) != index:
                raise InvalidInput(
                    f"{self._place(sheet.header, index)}: column {first + 1} has the same header. "
                    "Rename or delete one of them."
                )

    def find(self, name: str) -> str | None:
        """The header that equals `name`, without regard to case or stray spaces."""
        index = self._index.get(column_key(name))
        return None if index is None else self._columns[index]

    def place(self, row: Row, header: str | None = None) -> str:
        """The start of an error message, such as "jobs.csv, row 4, column 2 ('prompt')"."""
        return self._place(row, None if header is None else self._index[column_key(header)])

    def place_of_header(self, header: str) -> str:
        return self._place(self._sheet.header, self._index[column_key(header)])

    def __iter__(self) -> Iterator[Row]:
        count = 0
        with closing(self._sheet.records()) as records:
            for count, record in enumerate((row for row in records if not row.is_empty), 1):
                if count > MAX_ROWS:
                    raise InvalidInput(
                        f"{self._sheet.source} has more than {MAX_ROWS:,} rows. Split it."
                    )
                yield self._row(record)
        if count > 1 and _TOTAL.fullmatch("\t".join(record.cells).strip()):
            raise InvalidInput(
                f"{self._place(record, None)} looks like a total of the rows above it. "
                "Delete it, or move it up if it is a row like the others."
            )

    def _row(self, record: Record) -> Row:
        cells = {}
        for index, (name, cell) in enumerate(
            zip_longest(self._columns, record.cells, fillvalue="")
        ):
            if name:
                cells[name] = cell if cell.strip() else ""
            elif cell.strip():
                # The value stays out of the message: it may be part of a proxy's password.
                raise InvalidInput(
                    f"{self._place(record, index)}: there is a value, but row {self.header_row} "
                    "has no header above it. Name the column, or if the value belongs to the cell "
                    "before it, put that whole cell in double quotes."
                )
        return Row(record.number, record.line, cells)

    def _place(self, row: Row | Record, index: int | None) -> str:
        place = f"{self._sheet.source}, {describe_row(row.number, row.line)}"
        return place if index is None else f"{place}, {describe_column(index, self._columns)}"


def column_name(header: str) -> str:
    """The header as an identifier: `First Name` is `first_name`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", trim_header(header)).lower())


def as_name(cell: str) -> str:
    """A cell that names something, with its accents composed as a keyboard types them."""
    return unicodedata.normalize("NFC", trim_header(cell))


def as_whole_number(cell: str) -> int | str:
    """Spreadsheets may write 4 as `4.0`. Anything else stays text, for the caller to refuse."""
    found = re.fullmatch(r"([-+]?\d{1,18})(\.0+)?", cell.strip())
    return int(found[1]) if found else cell


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    known: Collection[str] = (),
) -> Table:
    """Open a table. `known` names columns that it may have, which tells a header from a title."""
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        reason = "it is not a regular file" if path.exists() else "there is no such file"
        raise InvalidInput(f"Cannot read {path}: {reason}. Give the path of a CSV or Excel file.")
    if suffix in _OTHER_SPREADSHEETS:
        raise InvalidInput(f"Cannot read {path}: save it as .xlsx or CSV UTF-8, not {suffix}.")
    if suffix in _EXCEL:
        return Table(ExcelSheet(path, sheet, known))
    if sheet is not None:
        raise InvalidInput(f"{path} is a text file and has no sheet {quote(sheet)}. Drop --sheet.")
    return Table(TextSheet(path, encoding, known))


def write_csv(stream: TextIO, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which an apostrophe stands before any text that could run as a formula.

    Numbers stay numbers, and `None` is an empty cell. Open a file for it with `newline=""`.
    """
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, headers))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    return _FORMULA_START.sub("'", str(value))
