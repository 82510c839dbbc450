"""Rows from Excel workbooks, with each cell as the text that its author meant."""

import re
import warnings
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from leasewright.client.table_header import (
    SAMPLE_ROWS,
    Record,
    column_key,
    describe_column,
    find_header,
    quote,
    trim_header,
)
from leasewright.errors import InvalidInput

MAX_UNPACKED_BYTES = 1024**3
_LAST_EXCEL_ROW = 1_048_576


class ExcelSheet:
    def __init__(self, path: Path, sheet: str | None, known: Collection[str]) -> None:
        self._path = path
        with self._workbook(values=True) as book:
            self._title, sample = self._choose(book, sheet, known)
        self.source = f"{path}, sheet {quote(self._title)}"
        _, self.header = find_header(self.source, {"": sample}, known)

    def records(self) -> Generator[Record, None, None]:
        """The rows under the header."""
        # One pass shows a formula or its saved value, never both.
        with self._workbook(values=True) as values, self._workbook(values=False) as formulas:
            rows = zip(_rows(values[self._title]), _rows(formulas[self._title]), strict=True)
            for number, (cells, sources) in islice(enumerate(rows, 1), self.header.number, None):
                for column, (cell, source) in enumerate(zip(cells, sources, strict=True)):
                    if problem := _problem(cell, source):
                        headers = [trim_header(name) for name in self.header.cells]
                        place = f"{self.source}, row {number}, {describe_column(column, headers)}"
                        raise InvalidInput(f"{place}: {problem}")
                yield Record(number, number, [_text(cell) for cell in cells])

    def _choose(
        self, book: Any, wanted: str | None, known: Collection[str]
    ) -> tuple[str, list[Record]]:
        if wanted is not None:
            for sheet in book.worksheets:
                if column_key(sheet.title) == column_key(wanted):
                    return sheet.title, _sample(sheet)
            titles = ", ".join(quote(sheet.title) for sheet in book.worksheets)
            raise InvalidInput(f"{self._path} has no sheet {quote(wanted)}. It has {titles}.")
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        filled = [(sheet.title, sample) for sheet in visible if (sample := _sample(sheet))]
        if not filled:
            raise InvalidInput(f"{self._path} is empty. It needs a header row, then the rows.")
        keys = {column_key(name) for name in known}
        fitting = [
            (title, sample)
            for title, sample in filled
            if any(column_key(cell) in keys for row in sample for cell in row.cells)
        ] or filled
        if len(fitting) > 1:
            titles = ", ".join(quote(title) for title, _ in fitting)
            raise InvalidInput(f"{self._path} has rows in {titles}. Choose one with --sheet.")
        return fitting[0]

    @contextmanager
    def _workbook(self, *, values: bool) -> Iterator[Any]:
        try:
            from openpyxl import load_workbook
        except ImportError:
            raise InvalidInput(
                f"Reading {self._path} needs the xlsx extra. "
                "Run pip install 'leasewright[xlsx]', or save the sheet as CSV UTF-8."
            ) from None
        try:
            with ZipFile(self._path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise InvalidInput(
                        f"{self._path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Split it."
                    )
            # It warns of styles and extensions that would be lost on a save, and we never save.
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(self._path, read_only=True, data_only=values, keep_links=False)
            with closing(book):
                yield book
        except InvalidInput:
            raise
        except PermissionError as error:
            raise InvalidInput(f"Cannot read {self._path}: {error.strerror}.") from None
        except Exception as error:  # openpyxl lets the errors of zip, XML and its own checks out.
            raise InvalidInput(
                f"{self._path} is damaged, has a password or is not an Excel workbook. "
                "Save it again as .xlsx or CSV UTF-8."
            ) from error


def _rows(sheet: Any) -> Iterator[Any]:
    # Some programs store a wrong size, which would cut rows and columns off.
    sheet.reset_dimensions()
    return islice(sheet.iter_rows(), _LAST_EXCEL_ROW)


def _sample(sheet: Any) -> list[Record]:
    rows = (Record(n, n, [_text(cell) for cell in row]) for n, row in enumerate(_rows(sheet), 1))
    return list(islice((row for row in rows if not row.is_empty), SAMPLE_ROWS))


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
    return re.sub(r"(?:_x000D_|\r)\n?", "\n", str(value))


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
