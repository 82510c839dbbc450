"""What a sheet says of its grid: which rows and columns show, their sizes, and merged cells.

Much of it follows the rows in the file, so it takes a pass of its own.
"""

from array import array
from xml.etree.ElementTree import Element

from leasewright.sheets.tables.workbook import (
    COLUMNS,
    LAST_ROW,
    Area,
    Tab,
    Workbook,
    is_set,
    row_number,
)

# Drawings are measured in EMU. A row's height is in points, and a column's width in digits.
_POINT, _DIGIT = 12_700, 66_675
_LEAST_HEIGHT, _LEAST_WIDTH = 1.0, 0.2
_UNSAID = -1


class Grid:
    def __init__(self, book: Workbook, tab: Tab) -> None:
        self.merges: list[Area] = []
        self.controls: list[Element] = []
        self._height, self._width = 15.0, 9.14
        self._heights, self._widths = array("f"), array("f", [_UNSAID]) * COLUMNS
        number = 0
        bare = ("row", "col", "mergeCell", "sheetFormatPr")
        for each in book.elements(tab.part, ["control"], bare):
            if each.tag == "row":
                number = min(row_number(each, number), LAST_ROW)
                self._heights.extend([_UNSAID] * (number + 1 - len(self._heights)))
                self._heights[number] = _size(each, "ht", _LEAST_HEIGHT)
            elif each.tag == "col":
                first, last = int(each.attrib["min"]) - 1, min(int(each.attrib["max"]), COLUMNS)
                width = array("f", [_size(each, "width", _LEAST_WIDTH)])
                self._widths[first:last] = width * len(self._widths[first:last])
            elif each.tag == "mergeCell":
                self.merges.append(Area.parse(each.attrib["ref"]))
            elif each.tag == "control":
                self.controls.append(each)
            else:
                # `zeroHeight` alone hides only the rows that the file leaves out, which are empty.
                height = float(each.get("defaultRowHeight", 0))
                self._height = height or (0 if is_set(each, "zeroHeight") else self._height)
                self._width = float(each.get("defaultColWidth", 0)) or self._width
        self.merges.sort()

    def height(self, row: int) -> float:
        """In EMU, and 0 if the row does not show."""
        points = self._heights[row] if row < len(self._heights) else _UNSAID
        return _POINT * (self._height if points == _UNSAID else points)

    def width(self, column: int) -> float:
        """In EMU, and 0 if the column does not show."""
        digits = self._widths[column] if column < COLUMNS else _UNSAID
        return _DIGIT * (self._width if digits == _UNSAID else digits)


class Merges:
    """Gives the merges that cross a row. Ask for the rows from the top down."""

    def __init__(self, grid: Grid) -> None:
        self._ahead = grid.merges[::-1]
        self._crossing: list[Area] = []

    def at(self, row: int) -> list[Area]:
        while self._ahead and self._ahead[-1].top <= row:
            self._crossing.append(self._ahead.pop())
        if self._crossing:
            self._crossing = [area for area in self._crossing if area.bottom >= row]
            if sum(area.right - area.left + 1 for area in self._crossing) > COLUMNS:
                raise ValueError("The merges overlap.")
        return self._crossing


def _size(element: Element, attribute: str, least: float) -> float:
    if is_set(element, "hidden"):
        return 0
    size = float(element.get(attribute) or _UNSAID)
    return 0 if 0 <= size < least else size
