"""A file's rows, by the names of their columns. `docs/batches.md` lists the limits."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from leasewright.errors import Hint, InvalidInput
from leasewright.sheets.tables.excel import Cell
from leasewright.sheets.tables.excel_sheet import ExcelSheet
from leasewright.sheets.tables.header import (
    Record,
    column_key,
    describe_column,
    describe_row,
    quote,
    trim_header,
)
from leasewright.sheets.tables.text import TextSheet

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
HIDDEN_ROWS = ("skip", "send")

_EXCEL = {".xlsx", ".xlsm"}
_OTHER_SPREADSHEETS = {".xls", ".xlsb", ".ods", ".numbers"}
_TOTAL = re.compile(r"(grand )?totals?:?\t[\s.,-]*\d[\d\s.,-]*", re.IGNORECASE)


@dataclass(slots=True)
class Row:
    """`number` is the row in a spreadsheet program, and `line` where it starts in an editor."""

    number: int
    line: int
    cells: dict[str, str]
    whole: Sequence[str]
    """Every cell, as the file has it."""


Unread = Callable[[str, Sequence[str]], Collection[int]]
"""Given a file's name and headers, the columns that are only carried along, by index."""


class Table:
    """The headers of a file. Each iteration reads its rows afresh, one at a time.

    A row has a cell for every header, "" where it is empty. Empty rows are left out. A faulty row
    raises `InvalidInput` when it is reached, so read to the end before acting on any.

    An unread column may have any header, or none, and any cells. It is only in `Row.whole`.
    """

    def __init__(
        self,
        sheet: TextSheet | ExcelSheet,
        unread: Unread | None = None,
        named: Collection[str] = (),
    ) -> None:
        self._sheet = sheet
        self.source, self.separator, self.title = sheet.source, sheet.separator, sheet.title
        self.all_headers = list(sheet.header.cells)
        self.header_row = sheet.header.number
        names = [trim_header(name) for name in self.all_headers]
        if (width := sum(map(bool, names))) > MAX_COLUMNS:
            raise InvalidInput(
                f"{sheet.source} has {width:,} columns, and the limit is "
                f"{MAX_COLUMNS:,}. Delete those that are not needed."
            )
        self.chosen: str | None = None
        """What to give as `sheet` or `prefer_sheet` to read the same sheet or defined table."""
        meant = {*map(column_name, named)}
        self._named = {index for index, name in enumerate(names) if column_name(name) in meant}
        self.doubts: dict[int, str] = {}
        """By index, why a column that was not asked for by name may not be meant."""
        if isinstance(sheet, ExcelSheet):
            self.chosen = sheet.chosen
            self.doubts = {at: why for at, why in sheet.doubts.items() if at not in self._named}
            # Its header row ends at the last name. In a text file, what follows is a stray comma.
            names += [""] * (MAX_COLUMNS - len(names))
        self._unread = set(unread(self.source, names) if unread else ())
        read = ["" if index in self._unread else name for index, name in enumerate(names)]
        self._columns = read[: len(self.all_headers)]
        self.headers = tuple(name for name in self._columns if name)
        self._read = [(name, index) for index, name in enumerate(self._columns) if name]
        self._is_plain = not self.doubts and len(self._read) == sum(
            index not in self._unread for index in range(len(self._columns))
        )
        self._or_keep = "To carry it to the export unread, use --keep-extra." if unread else ""
        self._index: dict[str, int] = {}
        for index, name in enumerate(self._columns):
            if name and (first := self._index.setdefault(column_key(name), index)) != index:
                raise InvalidInput(
                    f"{self._place(sheet.header, index)}: column {first + 1} has the same header. "
                    "Rename or delete one of them.",
                    hint=self._or_keep,
                )

    def find(self, name: str) -> str | None:
        """The header that equals `name`, without regard to case or stray spaces."""
        index = self._index.get(column_key(name))
        return None if index is None else self._columns[index]

    def take_pictures(self, headers: Collection[str] | None = None) -> None:
        """Makes those columns, or all, give the pictures that are in their cells.

        Such a cell is a `Cell` with `pictures`. Unless it has text, it has their names, one a line.
        """
        if isinstance(self._sheet, ExcelSheet):
            self._sheet.file_columns = [
                index
                for index, header in enumerate(map(trim_header, self.all_headers))
                if header and (headers is None or header in headers)
            ]

    def place(self, row: Row, header: str | None = None) -> str:
        """The start of an error message, such as "jobs.csv, row 4, column 2 ('prompt')"."""
        return self._place(row, None if header is None else self._index[column_key(header)])

    def place_of_header(self, header: str) -> str:
        return self._place(self._sheet.header, self._index[column_key(header)])

    def __iter__(self) -> Iterator[Row]:
        return map(self.sound, self.unjudged())

    def sound(self, row: Row) -> Row:
        """The row, unless a cell of a workbook that it needs cannot be given to a job."""
        for index, cell in enumerate(row.whole if self.title else ()):
            is_needed = index not in self._unread or index in self._named
            if is_needed and isinstance(cell, Cell) and cell.problem:
                raise InvalidInput(f"{self._place(row, index)}: {cell.problem}", hint=cell.hint)
        return row

    def unjudged(self) -> Iterator[Row]:
        """For a caller that passes each row to `sound` itself, so as to name all the bad ones."""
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
        whole = record.cells
        if self._is_plain and len(whole) == len(self._columns):
            cells = {name: whole[index] for name, index in self._read}
            if not any(map(str.isspace, cells.values())):
                return Row(record.number, record.line, cells, whole)
        cells = {}
        for index, (name, cell) in enumerate(
            zip_longest(self._columns, record.cells, fillvalue="")
        ):
            if index in self._unread:
                continue
            if index in self.doubts and cell.strip():
                raise self._refuse_doubtful(index)
            if name:
                cells[name] = cell if cell.strip() or not cell else ""
            elif cell.strip():
                # The value stays out of the message: it may be part of a proxy's password.
                raise InvalidInput(
                    f"{self._place(record, index)}: there is a value, but row {self.header_row} "
                    "has no header above it. Name the column, or if the value belongs to the cell "
                    "before it, put that whole cell in double quotes.",
                    hint=self._or_keep if index < len(self._columns) or self.title else "",
                )
        return Row(record.number, record.line, cells, record.cells)

    def _refuse_doubtful(self, index: int) -> InvalidInput:
        name = self._columns[index]
        place = self._place(self._sheet.header, index)
        doubt = f"{place}: {self.doubts[index]}, so it may not be meant."
        if not self._or_keep:
            return InvalidInput(f"{doubt} Put it in sight with the others, or delete it.")
        use = f"Use it with --map {quote(f'{name}={column_name(name)}')}"
        either = f"{use}, or leave it out with --keep {quote(name)}."
        return InvalidInput(doubt, hint=Hint(either, "Choose what its column gives."))

    def _place(self, row: Row | Record, index: int | None) -> str:
        place = f"{self._sheet.source}, {describe_row(row.number, row.line)}"
        return place if index is None else f"{place}, {describe_column(index, self.all_headers)}"


def column_name(header: str) -> str:
    """The header as an identifier: `First Name` is `first_name`."""
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", trim_header(header)).lower())


def as_name(cell: str) -> str:
    """A cell that names something, with its accents composed as a keyboard types them."""
    return unicodedata.normalize("NFC", trim_header(cell))


def as_whole_number(cell: str) -> int | str:
    """Spreadsheets may write 4 as `4.0`. Anything else stays text, for the caller to refuse."""
    # With three zeros, it may be 4000.
    found = re.fullmatch(r"([-+]?\d{1,18})(\.(?!000$)0+)?", cell.strip())
    return int(found[1]) if found else cell


def read_table(
    path: str | Path,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    prefer_sheet: str | None = None,
    hidden_rows: str | None = None,
    known: Collection[str] = (),
    choices: Mapping[str, Collection[str]] | None = None,
    unread: Unread | None = None,
    named: Collection[str] = (),
) -> Table:
    """Open a table. `known` names columns that it may have, which tells a header from a title.

    `choices` has all the values that some of them can hold, which tells a header from data.
    `prefer_sheet` is read if no `sheet` is given and the file has a sheet with that title.
    `named` has the columns that the user asked for by name. They may be hidden, and their cells
    must be sound even if they are unread.
    """
    if hidden_rows not in (None, *HIDDEN_ROWS):
        raise InvalidInput(f"--hidden-rows is skip or send, not {quote(str(hidden_rows))}.")
    keys: dict[str, set[str] | None] = dict.fromkeys(map(column_key, known))
    keys |= {column_key(name): {*map(column_key, each)} for name, each in (choices or {}).items()}
    path = Path(path)
    suffix = path.suffix.lower()
    if not path.is_file():
        reason = "it is not a regular file" if path.exists() else "there is no such file"
        raise InvalidInput(f"Cannot read {path}: {reason}. Give the path of a CSV or Excel file.")
    if suffix in _OTHER_SPREADSHEETS:
        raise InvalidInput(f"Cannot read {path}: save it as .xlsx or CSV UTF-8, not {suffix}.")
    if suffix in _EXCEL:
        return Table(ExcelSheet(path, sheet, prefer_sheet, hidden_rows, keys), unread, named)
    if sheet is not None:
        hint = Hint("Drop --sheet.", "Empty the sheet's name.", ["sheet"])
        raise InvalidInput(f"{path} is a text file and has no sheet {quote(sheet)}.", hint=hint)
    return Table(TextSheet(path, encoding, keys), unread)
