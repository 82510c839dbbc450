"""Rows from Excel workbooks, with each cell as the text that its author meant."""

import re
from collections.abc import Generator, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, Self

from leasewright.errors import InvalidInput
from leasewright.sheets.tables.header import (
    MAX_ROW_CHARS,
    Known,
    Record,
    column_key,
    find_header,
    quote,
    row_too_long,
    take_sample,
)
from leasewright.sheets.tables.workbook import open_workbook

_LAST_EXCEL_ROW = 1_048_576
# How a workbook spells the characters that XML cannot hold.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


class ExcelCell(str):
    """The text of a cell that Excel holds as a number, a date, a truth value or an error."""

    stored: float | None
    number_format: str
    problem: str | None

    def __new__(
        cls, text: str, stored: float | None, number_format: str, problem: str | None = None
    ) -> Self:
        self = super().__new__(cls, text)
        self.stored, self.number_format, self.problem = stored, number_format, problem
        return self


class ExcelSheet:
    separator = ","

    def __init__(self, path: Path, sheet: str | None, prefer: str | None, known: Known) -> None:
        self._path = path
        with open_workbook(path) as book:
            sheets = book.load().worksheets
            if sheet is None and prefer in [each.title for each in sheets]:
                sheet = prefer
            chosen = self._choose(sheets, sheet, known)
            sample = self._sample(chosen)
        self.title, self.source = chosen.title, self._name(chosen)
        _, self.header = find_header(self.source, {"": sample}, known)

    def records(self) -> Generator[Record, None, None]:
        """The rows under the header."""
        with open_workbook(self._path) as book:
            sheet, formulas = book.load()[self.title], book.load(formulas=True)[self.title]
            rows = zip(_rows(sheet), _rows(formulas), strict=True)
            for number, (cells, sources) in islice(enumerate(rows, 1), self.header.number, None):
                texts = self._record(sheet, number, cells).cells
                yield Record(number, number, [*map(_with_type, texts, cells, sources)])

    def _choose(self, sheets: list[Any], wanted: str | None, known: Known) -> Any:
        if wanted is not None:
            for sheet in sheets:
                if column_key(sheet.title) == column_key(wanted):
                    return sheet
            raise InvalidInput(
                f"{self._path} has no sheet {quote(wanted)}. It has {_titles(sheets)}."
            )
        filled = {
            sheet: any(column_key(cell) in known for row in sample for cell in row.cells)
            for sheet in sheets
            if sheet.sheet_state == "visible" and (sample := self._sample(sheet))
        }
        if not filled:
            raise InvalidInput(f"{self._path} is empty. It needs a header row, then the rows.")
        fitting = [sheet for sheet, fits in filled.items() if fits] or list(filled)
        if len(fitting) > 1:
            raise InvalidInput(
                f"{self._path} has rows in {_titles(fitting)}. Choose one with --sheet."
            )
        return fitting[0]

    def _sample(self, sheet: Any) -> list[Record]:
        return take_sample(self._record(sheet, *row) for row in enumerate(_rows(sheet), 1))

    def _record(self, sheet: Any, number: int, cells: Any) -> Record:
        # Before any copy is made: every cell may point to one long text.
        if sum(len(cell.value) for cell in cells if isinstance(cell.value, str)) > MAX_ROW_CHARS:
            raise row_too_long(f"{self._name(sheet)}, row {number}")
        return Record(number, number, [_text(cell) for cell in cells])

    def _name(self, sheet: Any) -> str:
        return f"{self._path}, sheet {quote(sheet.title)}"


def _titles(sheets: list[Any]) -> str:
    return ", ".join(quote(sheet.title) for sheet in sheets)


def _rows(sheet: Any) -> Iterator[Any]:
    # Some programs store a wrong size, which would cut rows and columns off.
    sheet.reset_dimensions()
    return islice(sheet.iter_rows(), _LAST_EXCEL_ROW)


def _with_type(text: str, cell: Any, source: Any) -> str:
    if problem := _problem(cell, source):
        return ExcelCell(text, None, "", problem)
    if isinstance(stored := cell.value, date | time | timedelta):
        from openpyxl.utils.datetime import to_excel

        stored = to_excel(stored)  # type: ignore[no-untyped-call]
    return ExcelCell(text, stored, cell.number_format) if isinstance(stored, int | float) else text


def _problem(cell: Any, source: Any) -> str | None:
    if cell.data_type == "e":
        return f"the cell shows the error {quote(str(cell.value))}. Correct it or clear it."
    # A formula that came out as "" has no value either, but its type says that it was worked out.
    if source.data_type == "f" and cell.value is None and cell.data_type != "str":
        return "the formula has no saved value. Open the file in a spreadsheet program and save it."
    return None


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float():
            return _number(value, cell.number_format)
        case datetime() if value.time() == time() and "h" not in cell.number_format.lower():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return f"PT{_number(value.total_seconds(), '')}S"
    text = _ESCAPED.sub(lambda found: chr(int(found[1], 16)), str(value))
    return re.sub(r"\r\n?", "\n", text)


def _number(value: float, number_format: str) -> str:
    # Excel shows 15 digits. What follows them is binary noise, as in 0.30000000000000004.
    text = str(value) if isinstance(value, int) else format(Decimal(f"{value:.15g}"), "f")
    # A format of zeros, such as 000 or 00000-0000, is how a code keeps its leading zeros.
    mask = re.sub(r'[\\"]', "", number_format.partition(";")[0])
    if not (text.isdigit() and re.fullmatch(r"0([0 -]*0)?", mask)):
        return text
    digits = list(text.zfill(mask.count("0")))
    tail = [digits.pop() if mark == "0" else mark for mark in reversed(mask)]
    return "".join(digits + tail[::-1])
