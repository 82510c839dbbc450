"""Where rows and cells stand. Columns count from 0, and rows from 1, as a table's reader has it."""

from collections.abc import Iterator
from functools import cache
from xml.etree.ElementTree import Element

from leasewright.sheets.tables.workbook import column_index
from leasewright.sheets.workbooks import Unfit
from leasewright.sheets.workbooks.xml_stream import Node, name_of

_column = cache(column_index)


def rows_of(data: Node) -> Iterator[tuple[int, Element]]:
    """A row or a cell that does not say where it stands follows the one before it."""
    number = 0
    for node in data:
        row = node.whole()
        before, number = number, int(row.get("r") or number + 1)
        if number <= before:
            raise Unfit("its rows are not stored in their order")
        yield number, row


def cells_of(row: Element) -> dict[int, Element]:
    cells, column = {}, -1
    for cell in row:
        if name_of(cell) == "c":
            address = cell.get("r")
            column = _column(address.rstrip("0123456789")) if address else column + 1
            cells[column] = cell
    return cells


def is_filled(cell: Element) -> bool:
    """Whether it has a value or a formula, and not just a format."""
    return any(each.text or name_of(each) != "v" for each in cell)
