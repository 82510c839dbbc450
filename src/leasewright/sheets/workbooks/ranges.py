"""Where rows and cells stand. Columns count from 0, and rows from 1, as a table's reader has it."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element

from leasewright.sheets.workbooks import Unfit
from leasewright.sheets.workbooks.xml_stream import Node, name_of

COLUMNS = 16_384
_ROWS = 1_048_576
_RANGE = re.compile(r"([A-Z]*)(\d*)(?::([A-Z]*)(\d*))?")


class Range(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, text: str) -> Self:
        if not (found := _RANGE.fullmatch(text.replace("$", "").upper())):
            raise ValueError(f"{text} is no range of cells.")
        left, top, right, bottom = found.groups()
        right, bottom = (left, top) if right is None else (right, bottom)
        last = _column(right) if right else COLUMNS - 1
        return cls(_column(left or "A"), int(top or 1), last, int(bottom or _ROWS))

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    def meets(self, rows: range) -> bool:
        return self.top < rows.stop and self.bottom >= rows.start

    def __str__(self) -> str:
        return f"{letters(self.left)}{self.top}:{letters(self.right)}{self.bottom}"


@cache
def letters(column: int) -> str:
    return (letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


@cache
def _column(name: str) -> int:
    return (26 * (_column(name[:-1]) + 1) if name[1:] else 0) + ord(name[-1].upper()) - ord("A")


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
