"""Writes CSV and Excel files in which text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import IO, Any, TextIO

from leasewright.errors import InvalidInput
from leasewright.sheets.tables.excel import ExcelCell
from leasewright.sheets.tables.header import describe_column

_BLANKS = r'(?:[^\S\t\r\n]|["\0\ufeff])*+'
_SIGN = r"[-=+@\uff0d\uff1d\uff0b\uff20]"
# Where the list separator is a semicolon, Excel ignores our quotes and starts a cell after each
# semicolon and line break, so those places need the guard as much as the start does.
_FORMULA_START = re.compile(rf"^(?=[\t\r\n])|(?:^|(?<=[;\t\r\n]))(?={_BLANKS}{_SIGN})")
# Apostrophes that are there count as part of the start, so that `unguarded` is exact.
_NEEDS_GUARD = re.compile(rf"'*(?!\s*-[\d.,' ]*\Z)[\s\"\0\ufeff]*+{_SIGN}")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_LONGEST_EXCEL_TEXT = 32_767
_LAST_EXCEL_ROW = 1_048_576
_LARGEST_EXACT = 10**15


class OwnText(str):
    """A cell of the user's own file. It goes back as it came, unless it starts as a formula."""

    __slots__ = ()


def write_csv(
    stream: TextIO, headers: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    """Write CSV in which an apostrophe stands before any text that could run as a formula.

    Numbers stay numbers, and `None` is an empty cell. Open a file for it with `newline=""`.
    """
    writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, headers))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    if value is None or isinstance(value, int | float | Decimal):
        return value
    if isinstance(value, OwnText | ExcelCell):
        return f"'{value}" if _NEEDS_GUARD.match(value) else value
    return _FORMULA_START.sub("'", str(value))


def unguarded(cell: str) -> str:
    """A cell of the user's own as it was, before `write_csv` wrote it."""
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell, 1) else cell


def is_excel_number(value: object) -> bool:
    """A whole number with more digits than Excel keeps is written as text."""
    if isinstance(value, int):
        return abs(value) < _LARGEST_EXACT
    return isinstance(value, float | Decimal)


def excel_text(text: str, row: int, column: int, headers: Sequence[str]) -> str:
    """The text as a workbook spells it. The other arguments name its cell in an error."""
    text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > _LONGEST_EXCEL_TEXT:
        raise InvalidInput(
            f"Row {row}, {describe_column(column, headers)} has {len(text):,} characters, and "
            f"Excel holds {_LONGEST_EXCEL_TEXT:,} in a cell. Export to .csv or .jsonl instead."
        )
    return text


def write_workbook(
    stream: IO[bytes], headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font

    book = Workbook(write_only=True)
    sheet: Any = book.create_sheet(title)
    sheet.freeze_panes = "A2"

    def cell(value: object, row: int, column: int) -> Any:
        if isinstance(value, ExcelCell) and value.stored is not None:
            made = WriteOnlyCell(sheet, value.stored)
            made.number_format = value.number_format
            return made
        if is_excel_number(value):
            return value
        if value in (None, ""):
            return None
        text = excel_text(str(value), row, column, headers)
        made = WriteOnlyCell(sheet, text)
        # Or openpyxl would store =A1 as a formula, and Excel would take 007 for 7 once edited.
        made.data_type = "s"
        if re.match(r"[-+=@\d]", text) and len(text) < 256:
            made.number_format = "@"
        return made

    try:
        top = [cell(header, 1, column) for column, header in enumerate(headers)]
        for each in filter(None, top):
            each.font = Font(bold=True)
        sheet.append(top)
        for number, row in enumerate(rows, 2):
            if number > _LAST_EXCEL_ROW:
                raise InvalidInput(
                    f"Excel holds {_LAST_EXCEL_ROW:,} rows. Export to .csv or .jsonl instead."
                )
            sheet.append([cell(value, number, column) for column, value in enumerate(row)])
    finally:
        # Saving is also what deletes openpyxl's temporary file.
        book.save(stream)
