"""Copies a sheet's XML, with the answers in their columns and masks for secrets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from xml.etree.ElementTree import Element

from leasewright.model.secrets import MASK
from leasewright.sheets.tables.workbook import Area, letters
from leasewright.sheets.tables.writing import excel_text, is_excel_number
from leasewright.sheets.workbooks.cells import cells_of, is_filled, rows_of
from leasewright.sheets.workbooks.survey import Survey
from leasewright.sheets.workbooks.xml_stream import (
    Node,
    as_text,
    end_tag,
    like,
    name_of,
    named,
    start_tag,
)

Answers = Iterable[tuple[int, Sequence[object]]]
"""Each row's number in the sheet with its values, from the top down."""

_WIDTHS = {"job.id": 9, "job.state": 12, "job.cost": 12}
_WIDTH = 24


class Worksheet:
    """`headers` has the name of each answer's column, in the order of a row's values."""

    def __init__(self, survey: Survey, headers: Mapping[int, str], answers: Answers) -> None:
        self._survey, self._placement, self._headers = survey, survey.placement, headers
        self._added = sorted(headers.keys() - self._placement.answered.keys())
        self._answers = chain([(self._placement.rows.start, [*headers.values()])], answers)
        self._names = [headers.get(column, "") for column in range(max(headers) + 1)]

    def rewritten(self, root: Node) -> Iterator[str]:
        yield start_tag(root.element)
        for node in root:
            if node.name == "sheetData":
                if self._added and not self._survey.has_widths:
                    yield as_text(self._with_widths(like(node.element, "cols")))
                yield start_tag(node.element)
                yield from map(as_text, self._rows(node))
                yield end_tag(node.element)
            elif node.name == "cols":
                yield as_text(self._with_widths(node.whole()))
            elif node.name == "dimension":
                size = Area.parse(node.element.get("ref", "A1"))
                bottom = max(size.bottom, self._placement.rows[-1])
                size = size._replace(right=max(size.right, *self._headers), bottom=bottom)
                yield as_text(like(node.element, "dimension", ref=str(size)))
            elif node.name == "autoFilter":
                widen(node.whole(), self._placement.rows.start, max(self._headers))
                yield as_text(node.element)
            else:
                yield from node.copied()
        yield end_tag(root.element)

    def _with_widths(self, columns: Element) -> Element:
        """The new columns are taken out of any span that would hide them, or make them narrow."""
        if not self._added:
            return columns
        first, last = self._added[0] + 1, self._added[-1] + 1
        spans = []
        for old in columns:
            low, high = int(old.attrib["min"]), int(old.attrib["max"])
            for start, end in ((low, min(high, first - 1)), (max(low, last + 1), high)):
                if start <= end:
                    spans.append(Element(old.tag, old.attrib, min=str(start), max=str(end)))
        for column in self._added:
            at, width = str(column + 1), str(_WIDTHS.get(self._headers[column], _WIDTH))
            spans.append(like(columns, "col", min=at, max=at, width=width, customWidth="1"))
        columns[:] = sorted(spans, key=lambda span: int(span.attrib["min"]))
        return columns

    def _rows(self, data: Node) -> Iterator[Element]:
        due = next(self._answers, None)
        for number, row in chain(rows_of(data), [(0, data.element)]):
            # A row that has only a picture, or a part of merged cells, may not be stored at all.
            while due and (due[0] < number or not number):
                yield self._filled(like(data.element, "row"), *due)
                due = next(self._answers, None)
            if due and due[0] == number:
                yield self._filled(row, *due)
                due = next(self._answers, None)
            elif number:
                yield self._filled(row, number, ())

    def _filled(self, row: Element, number: int, values: Sequence[object]) -> Element:
        placement, is_header = self._placement, number == self._placement.rows.start
        row.set("r", str(number))
        if number < placement.rows.start:
            return row
        cells = cells_of(row)
        new: dict[int, object] = {
            column: MASK
            for column in placement.secret
            if column in cells and self._survey.is_secret(number, column)
            if is_filled(cells[column])
        }
        if number in placement.rows and not is_header:
            new |= dict.fromkeys(placement.answered.keys() & cells.keys())
        new.update(zip(self._headers, values, strict=False))
        if not new:
            return row
        for column, value in new.items():
            old = cells.pop(column, None)
            # A format that was meant for something else could show an id as a date.
            style = None if old is None or column in self._added else old.get("s")
            if is_header and column in self._added:
                style = self._survey.header_style
            if style or value not in (None, ""):
                cells[column] = self._cell(row, number, column, value, style)
        for column, cell in cells.items():
            cell.set("r", f"{letters(column)}{number}")
        rest = [each for each in row if name_of(each) != "c"]
        row[:] = [*(cells[column] for column in sorted(cells)), *rest]
        row.attrib.pop("spans", None)
        return row

    def _cell(
        self, row: Element, number: int, column: int, value: object, style: str | None
    ) -> Element:
        cell = like(row, "c", r="", **({"s": style} if style else {}))
        if is_excel_number(value):
            cell.append(held := like(row, "v"))
            held.text = str(value)
        elif value not in (None, ""):
            cell.set("t", "inlineStr")
            cell.append(like(row, "is"))
            cell[0].append(held := like(row, "t", **{"xml:space": "preserve"}))
            held.text = excel_text(str(value), number, column, self._names)
        return cell


def widen(element: Element, header: int, right: int) -> None:
    """Take the answers into a filter or a table, or sorting there would leave them behind."""
    cells = Area.parse(element.get("ref", "A1"))
    if cells.top == header and cells.right < right:
        for each in (element, *named(element, "autoFilter"), *named(element, "sortState")):
            if "ref" in each.attrib:
                each.set("ref", str(Area.parse(each.attrib["ref"])._replace(right=right)))
