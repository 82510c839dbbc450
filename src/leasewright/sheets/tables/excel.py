"""Reads the rows of a workbook's sheet, with each cell as the text that its author sees."""

import re
import sys
from array import array
from collections.abc import Iterator
from copy import copy
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any, NamedTuple, Self
from xml.etree.ElementTree import Element

from leasewright.errors import Hint
from leasewright.sheets.tables.header import MAX_ROW_CHARS, quote, row_too_long
from leasewright.sheets.tables.number_formats import (
    LOCAL_FORMATS,
    NumberFormat,
    Unclear,
    plain_number,
)
from leasewright.sheets.tables.pictures import CellPictures, Picture
from leasewright.sheets.tables.workbook import (
    LAST_ROW,
    Area,
    Tab,
    Workbook,
    column_index,
    is_set,
    row_number,
)

# How a workbook spells the characters that XML cannot hold.
_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")
_ESCAPED_IN_1_1 = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_SUM = re.compile(r"(?:SUM\(|SUBTOTAL\(\d+,)(\$?[A-Z]+\$?\d+:\$?[A-Z]+\$?\d+)\)", re.IGNORECASE)
# openpyxl has this format without its semicolons.
_ACCOUNTING = r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_("$"* "-"??_);_(@_)'
_LONGEST_FORMAT = 1_000
_WIDEST_BLANK = 1_000
_FORMAT_BYTES = 2_000

_RECALCULATE = (
    "Open the file in a spreadsheet program, recalculate it (Ctrl+Shift+F9 in LibreOffice) and "
    "save it."
)
_NO_VALUE = f"the formula has no saved value. {_RECALCULATE}"
_NOT_CALCULATED = f"the formula was never calculated, and its 0 only stands in. {_RECALCULATE}"
_STALE = (
    "the workbook is calculated only on request, so the formula's saved value may be out of date. "
    "Set its calculation to automatic, and save it."
)
SKIP_HIDDEN = Hint("Hidden rows are left out with --hidden-rows skip.", options=["hidden_rows"])
_STRUCK = (
    "it is struck through, so it may not be meant. Remove the line or what it strikes out, "
    "or hide the row and skip hidden rows."
)


class Cell(str):
    """The text of a workbook's cell, where there is more to know. Other cells are plain text."""

    problem: str | None = None
    """Why the cell cannot be given to a job, and what to do."""
    hint: str = ""
    pictures: tuple[Picture, ...] = ()
    _former: str | None = None

    @property
    def former(self) -> str:
        """The text that release 1.1 read there, by which its batches know their rows."""
        return str(self) if self._former is None else self._former


class ExcelCell(Cell):
    """The text of a cell that Excel holds as a number, a date, a truth value or an error."""

    stored: float | None
    number_format: str

    def __new__(cls, text: str, stored: float | None = None, number_format: str = "") -> Self:
        self = super().__new__(cls, text)
        self.stored, self.number_format = stored, number_format
        return self


def noted(
    cell: str,
    *,
    problem: str | None = None,
    hint: str = "",
    former: str | None = None,
    pictures: tuple[Picture, ...] = (),
) -> Cell:
    """A copy of the cell that has those facts too. Many cells may share one text."""
    made = copy(cell) if isinstance(cell, Cell) else Cell(cell)
    made.problem, made.pictures = problem or made.problem, (*made.pictures, *pictures)
    made.hint = hint if problem else made.hint
    if former is not None:
        made._former = former
    return made


def former_text(cell: str) -> str:
    return cell.former if isinstance(cell, Cell) else cell


class Line(NamedTuple):
    """A row as the sheet stores it."""

    number: int
    cells: list[str]
    is_total: bool = False
    """Whether it has a formula that adds up the cells above it."""


class _Style(NamedTuple):
    format: NumberFormat
    is_local: bool
    """Whether the format is one of `LOCAL_FORMATS`."""
    is_struck: bool


class SharedTexts:
    """They are kept as one run of bytes, which takes half the memory of a string for each."""

    def __init__(self, book: Workbook) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])
        self._noted: dict[int, Cell] = {}
        self.held = 0
        for index, each in enumerate(book.shared("sharedstrings", ["si"])):
            size = sys.getsizeof(text := _rich_text(each, shared=True))
            if isinstance(text, Cell):
                self._noted[index], size = text, 8 * size
            else:
                self._bytes += text.encode()
            self._ends.append(len(self._bytes))
            self.held += size
            book.hold(size)

    def __getitem__(self, index: int) -> str:
        if index < 0:
            raise IndexError(index)
        if index in self._noted:
            return self._noted[index]
        return self._bytes[self._ends[index] : self._ends[index + 1]].decode()


class Cells:
    """Holds what the sheets of a workbook share: its texts, its styles and its settings."""

    def __init__(self, book: Workbook, texts: SharedTexts | None = None) -> None:
        """`texts` are those that an earlier reading of the same file has found."""
        from openpyxl.utils import datetime as dates

        self._book = book
        self._dates: Any = dates
        self._epoch = dates.WINDOWS_EPOCH
        self._is_uncalculated = self._is_stale = False
        for each in book.elements(book.main, (), ["workbookPr", "calcPr"]):
            if is_set(each, "date1904"):
                self._epoch = dates.MAC_EPOCH
            self._is_uncalculated |= is_set(each, "fullCalcOnLoad")
            if each.get("calcMode") == "manual":
                self._is_stale = not is_set(each, "calcOnSave", True)
        self._styles = _styles(book)
        self._plain = _Style(NumberFormat("General"), False, False)
        self._pictures = CellPictures(book)
        self.texts = texts or SharedTexts(book)
        book.hold(texts.held if texts else 0)

    def lines(self, tab: Tab) -> Iterator[Line]:
        number, index = 0, cache(column_index)
        # Only the first cell of an array formula has the formula. By column: its last row.
        arrays: dict[int, int] = {}
        for row in self._book.elements(tab.part, ["row"]):
            before, number = number, row_number(row, number)
            if not before < number <= LAST_ROW:
                raise ValueError("The rows are out of order.")
            cells: list[str] = []
            column, size, is_total = -1, 0, False
            for each in row.findall("c"):
                place = each.get("r")
                column = index(place.rstrip("0123456789")) if place else column + 1
                if (formula := each.find("f")) is not None:
                    is_total = is_total or _adds_up(formula, number, column)
                    if formula.get("t") in ("array", "dataTable") and formula.get("ref"):
                        area = Area.parse(formula.attrib["ref"])
                        arrays |= dict.fromkeys(range(area.left, area.right + 1), area.bottom)
                cell = self._cell(each, formula is not None or arrays.get(column, 0) >= number)
                # Before many copies are made: every cell may point to one long text.
                if (size := size + len(cell)) > MAX_ROW_CHARS:
                    raise row_too_long(f"{sheet_name(self._book, tab)}, row {number}")
                if column < _WIDEST_BLANK or type(cell) is not str or cell:
                    put(cells, column, cell)
            for column, bottom in [*arrays.items()]:
                if bottom < number:
                    del arrays[column]
                elif column >= len(cells) or (type(cells[column]) is str and not cells[column]):
                    put(cells, column, noted("", problem=_NO_VALUE))
            yield Line(number, cells, is_total)

    def _cell(self, element: Element, is_formula: bool) -> str:
        kind, value = element.get("t", "n"), element.findtext("v")
        style = self._styles.get(element.get("s", "0"), self._plain)
        if (is_formula or "vm" in element.attrib) and (picture := self._pictures.find(element)):
            return noted("", pictures=(picture,), former=value)
        if kind == "inlineStr" and (inline := element.find("is")) is not None:
            cell = _text(_rich_text(inline), style)
        elif not value:
            # A formula that came out as "" has no value either, but has that type and the element.
            if is_formula and (kind != "str" or value is None):
                return noted("", problem=_NO_VALUE)
            cell = Cell() if is_formula else ""
        else:
            cell = self._value(kind, value, style)
        if is_formula and self._is_uncalculated and kind == "n" and value == "0":
            return noted(ExcelCell(cell), problem=_NOT_CALCULATED)
        if is_formula and self._is_stale:
            return noted(cell, problem=_STALE)
        return (
            noted(cell, problem=_STRUCK, hint=SKIP_HIDDEN)
            if style.is_struck and cell.strip()
            else cell
        )

    def _value(self, kind: str, value: str, style: _Style) -> str:
        match kind:
            case "s":
                return _text(self.texts[int(value)], style)
            case "n":
                return self._number(int(value) if value.isdigit() else _signed(value), style)
            case "b":
                truth = value.lower() not in ("0", "false")
                return ExcelCell("TRUE" if truth else "FALSE", truth, style.format.code)
            case "d":
                return self._iso_date(value, style)
            case "e":
                problem = f"the cell shows the error {quote(value)}. Correct it or clear it."
                return noted(ExcelCell(value), problem=problem)
        return _text(_unescaped(value), style)

    def _number(self, value: float, style: _Style) -> str:
        form = style.format
        if form.is_date:
            cell = self._serial_date(value, form)
            is_new = style.is_local or form.is_local_date
            return noted(cell, former=plain_number(value)) if is_new else cell
        if form.code == "General":
            return ExcelCell(plain_number(value), value, form.code)
        whole = form.unformatted(value)
        try:
            cell = ExcelCell(form.number(value), value, form.code)
        except Unclear as error:
            return noted(ExcelCell(whole, value, form.code), problem=str(error))
        return cell if cell == whole else noted(cell, former=whole)

    def _serial_date(self, value: float, form: NumberFormat) -> Cell:
        try:
            moment = self._dates.from_excel(value, self._epoch, form.is_duration)
        except (OverflowError, ValueError):
            text = plain_number(value)
            problem = f"it has a date's format, but {quote(text)} is no date. Type the date again."
            return noted(ExcelCell(text), problem=problem)
        return self._moment(moment, form.code)

    def _iso_date(self, value: str, style: _Style) -> Cell:
        cell = self._moment(self._dates.from_ISO8601(value), style.format.code)
        # Strict Open XML has 14:30 as 14:29:59.99999999999, and a duration as a date.
        if not (fraction := re.search(r"\.\d{4,}", value)) and not style.format.is_duration:
            return cell
        days = self._dates.to_excel(self._dates.from_ISO8601(re.sub(r"\.\d+", "", value)))
        days += float(fraction[0]) / 86_400 if fraction else 0
        moment = self._dates.from_excel(days, timedelta=style.format.is_duration)
        return noted(self._moment(moment, style.format.code), former=cell)

    def _moment(self, moment: date | time | timedelta, code: str) -> ExcelCell:
        if isinstance(moment, timedelta):
            text = f"PT{plain_number(moment.total_seconds())}S"
        elif isinstance(moment, datetime) and moment.time() == time() and "h" not in code.lower():
            text = moment.date().isoformat()
        else:
            text = moment.isoformat()
        return ExcelCell(text, self._dates.to_excel(moment), code)


def sheet_name(book: Workbook, tab: Tab) -> str:
    return f"{book.path}, sheet {quote(tab.title)}"


def put(cells: list[str], column: int, cell: str) -> None:
    if column < len(cells):
        cells[column] = cell
    else:
        cells += [""] * (column - len(cells))
        cells.append(cell)


def _signed(value: str) -> float:
    return float(value) if re.search("[.eE]", value) else int(value)


def _adds_up(formula: Element, row: int, column: int) -> bool:
    if not (found := _SUM.fullmatch(formula.text or "")):
        return False
    area = Area.parse(found[1])
    return area.left == area.right == column and area.bottom < row


def _styles(book: Workbook) -> dict[str, _Style]:
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    lists = {each.tag: each for each in book.shared("styles", ["numFmts", "fonts", "cellXfs"])}
    own = {
        int(each.attrib["numFmtId"]): each.get("formatCode", "")[:_LONGEST_FORMAT]
        for each in lists.get("numFmts", ())
    }
    codes = BUILTIN_FORMATS | {44: _ACCOUNTING} | LOCAL_FORMATS | own
    struck = {index for index, font in enumerate(lists.get("fonts", ())) if _is_struck(font)}
    formats: dict[int, NumberFormat] = {}
    styles = {}
    for index, each in enumerate(lists.get("cellXfs", ())):
        if (id := int(each.get("numFmtId", 0))) not in formats:
            formats[id] = NumberFormat(codes.get(id, "General"))
            book.hold(_FORMAT_BYTES + 100 * len(formats[id].code))
        is_local = id in LOCAL_FORMATS and id not in own
        styles[str(index)] = _Style(formats[id], is_local, int(each.get("fontId", 0)) in struck)
    return styles


def _is_struck(font: Element | None) -> bool:
    strike = None if font is None else font.find("strike")
    return strike is not None and is_set(strike, "val", True)


def _rich_text(element: Element, *, shared: bool = False) -> str:
    """The text with its runs, but not the phonetic ones, which only say how it is read."""
    if element.find("r") is None:
        return _unescaped(element.findtext("t", ""), shared)
    runs = [(run.findtext("t", ""), _is_struck(run.find("rPr"))) for run in element.findall("r")]
    text = _unescaped(element.findtext("t", "") + "".join(text for text, _ in runs), shared)
    if any(is_struck and run.strip() for run, is_struck in runs):
        return noted(text, problem=_STRUCK, hint=SKIP_HIDDEN)
    return text


def _unescaped(stored: str, shared: bool = False) -> str:
    if "_" not in stored and "\r" not in stored:
        return stored
    text = _decoded(_ESCAPED, stored)
    former = _decoded(_ESCAPED_IN_1_1, stored.replace("x005F_", "") if shared else stored)
    return text if text == former else noted(text, former=former)


def _decoded(escapes: re.Pattern[str], stored: str) -> str:
    text = escapes.sub(lambda found: chr(int(found[1], 16)), stored)
    # An emoji is two escapes, and half of one is no text.
    return re.sub(
        r"\r\n?", "\n", text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def _text(cell: str, style: _Style) -> str:
    try:
        shown = style.format.text(cell)
    except Unclear as error:
        return noted(cell, problem=str(error))
    if shown is cell:
        return cell
    return noted(shown, problem=getattr(cell, "problem", None), former=former_text(cell))
