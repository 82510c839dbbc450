"""Finds the rows to read on a sheet that has defined tables (Excel's "Format as Table")."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from leasewright.errors import Hint, InvalidInput
from leasewright.sheets.tables.excel import Line
from leasewright.sheets.tables.header import Known, Record, column_key, quote
from leasewright.sheets.tables.workbook import Area, Tab, Workbook

CHOOSE_SHEET = Hint("Choose one with --sheet.", "Choose one by its name.", ["sheet"])


@dataclass
class DefinedTable:
    name: str
    area: Area
    """From its header to its totals."""
    last_row: int
    """The last of those between them."""
    header: list[str] = field(default_factory=list)
    """The sheet's whole row, once `choose_table` has read it."""

    def widen(self, others: Sequence[Area]) -> None:
        """Takes in the columns that have a header and adjoin it, as an export's answers do."""
        top, left, bottom, right = self.area
        while self._is_free_header(left - 1, others):
            left -= 1
        while self._is_free_header(right + 1, others):
            right += 1
        self.area = Area(top, left, bottom, right)

    def columns_apart(self, others: Sequence[Area], known: Known) -> set[int]:
        """The columns beyond a gap that seem to belong to it: those from a known header on."""
        own = {*map(column_key, self.header[self.area.left : self.area.right + 1])}
        apart = set()
        for column, key in enumerate(map(column_key, self.header)):
            if (
                not self.area.has(self.area.top, column)
                and self._is_free_header(column, others)
                and key not in own
                and (key in known or column - 1 in apart)
            ):
                apart.add(column)
        return apart

    def _is_free_header(self, column: int, others: Sequence[Area]) -> bool:
        if not 0 <= column < len(self.header) or not self.header[column].strip():
            return False
        return not any(area.has(self.area.top, column) for area in others)


def defined_tables(book: Workbook, tab: Tab) -> list[DefinedTable]:
    tables = []
    for part in book.linked(tab.part, "table"):
        for each in book.elements(part, (), ["table"]):
            if "ref" in each.attrib:
                area = Area.parse(each.attrib["ref"])
                if each.get("headerRowCount") == "0":
                    area = area._replace(top=area.top - 1)
                name = each.get("displayName") or each.get("name", "")
                last_row = area.bottom - int(each.get("totalsRowCount", 0))
                tables.append(DefinedTable(name, area, last_row))
    return sorted(tables, key=lambda table: table.area)


def without(areas: Sequence[Area], number: int, cells: Sequence[str]) -> list[str]:
    """The row's cells, with those in the areas emptied."""
    crossing = [area for area in areas if area.top <= number <= area.bottom]
    return [
        "" if any(area.has(number, column) for area in crossing) else cell
        for column, cell in enumerate(cells)
    ]


def choose_table(
    source: str,
    tables: Sequence[DefinedTable],
    wanted: str | None,
    lines: Iterable[Line],
    sample: Sequence[Record],
    known: Known,
) -> DefinedTable | None:
    """The table that has the rows, or None if they are outside every table."""
    tops = {table.area.top for table in tables}
    last = max(tops)
    headers = {
        line.number: line.cells
        for line in takewhile(lambda line: line.number <= last, lines)
        if line.number in tops
    }
    areas = [table.area for table in tables]
    for table in tables:
        table.header = headers.get(table.area.top, [])
        table.widen(areas)
    if wanted:
        return next(table for table in tables if table.name == wanted)

    def hits(cells: Sequence[str]) -> list[int]:
        # An option or an answer, such as job.id, may stand beside any table.
        keys = enumerate(map(column_key, cells))
        return [column for column, key in keys if key in known and not key.startswith("job.")]

    areas = [table.area for table in tables]
    scores = [len(hits(each.header[each.area.left : each.area.right + 1])) for each in tables]
    fitting = [table for table, score in zip(tables, scores, strict=True) if score] or tables
    names = ", ".join(quote(table.name) for table in fitting)
    for row in sample:
        if len(outside := hits(without(areas, row.number, row.cells))) > max(scores):
            if not any(area.left <= column <= area.right for area in areas for column in outside):
                return None
            raise InvalidInput(
                f"{source}: cannot tell whether the header is row {row.number}, or that of the "
                f"table {names}. Choose the table, or move it to another sheet.",
                hint=CHOOSE_SHEET,
            )
    if len(fitting) > 1:
        raise InvalidInput(f"{source} has the tables {names}.", hint=CHOOSE_SHEET)
    return fitting[0] if any(fitting[0].header) else None
