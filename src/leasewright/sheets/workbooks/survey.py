"""Reads a sheet once before it is written, to find where its answers can go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from leasewright.sheets.tables import column_name
from leasewright.sheets.tables.workbook import COLUMNS, Area
from leasewright.sheets.workbooks import Unfit
from leasewright.sheets.workbooks.cells import cells_of, is_filled, rows_of
from leasewright.sheets.workbooks.secrets import Secrets
from leasewright.sheets.workbooks.xml_stream import Node, name_of


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Where a batch's rows stand in its workbook."""

    title: str
    rows: range
    """From the header to the last row."""
    own: Collection[int]
    """The user's columns."""
    answered: Mapping[int, str]
    """The columns that an earlier export added, with their names."""
    secret: Mapping[int, str]
    """Those of the user's that hold secret arguments, with their headers."""


class Survey:
    def __init__(
        self,
        root: Node,
        placement: Placement,
        tables: Mapping[str, Element],
        secrets: Secrets | None,
    ) -> None:
        self.placement, self._secrets = placement, secrets
        self._used = {*placement.own, *placement.answered}
        self.table: str | None = None
        """The part of the defined table that the rows are in."""
        self._edge = self._totals = -1
        self.header_style: str | None = None
        self.has_widths = self.loses_formulas = False
        for part, table in tables.items():
            self._see_table(part, table)
        for node in root:
            self.has_widths |= node.name == "cols"
            if node.name == "sheetData":
                for number, row in rows_of(node):
                    self._see_row(number, row)
            elif node.name == "mergeCells":
                for merged in node:
                    self._see_range(Area.parse(merged.element.attrib["ref"]))
            elif secrets:
                secrets.check_all(node)
            else:
                for _ in node:
                    pass

    def _see_table(self, part: str, table: Element) -> None:
        cells = Area.parse(table.attrib["ref"])
        self._see_range(cells)
        if cells.top == self.placement.rows.start and any(
            at in self.placement.own for at in cells.columns
        ):
            self.table, self._edge = part, cells.right
            self._totals = cells.bottom if table.get("totalsRowCount", "0") != "0" else -1

    def _see_range(self, cells: Area) -> None:
        if cells.meets(self.placement.rows):
            self._used.update(cells.columns)

    def _see_row(self, number: int, row: Element) -> None:
        placement, inside = self.placement, number in self.placement.rows
        for column, cell in cells_of(row).items():
            if not is_filled(cell):
                continue
            if inside:
                self._used.add(column)
            if number == placement.rows.start and column in placement.own:
                self.header_style = cell.get("s")
            secret = self.is_secret(number, column)
            if secret or (inside and column in placement.answered):
                self._see_replaced(cell)
            # A header may be merged down from a row above.
            heads = number < placement.rows.start and column in placement.secret
            if self._secrets and heads and self._secrets.is_header(cell):
                continue
            if self._secrets and (secret or (inside and column in placement.own)):
                self._secrets.see(cell, secret=secret)
            elif self._secrets and not (inside and column in placement.answered):
                self._secrets.check(cell)

    def _see_replaced(self, cell: Element) -> None:
        for formula in (each for each in cell if name_of(each) == "f"):
            self.loses_formulas = True
            if len(Area.parse(formula.get("ref", "A1")).columns) > 1:
                raise Unfit("other columns share a formula with one that must be written over")

    def is_secret(self, number: int, column: int) -> bool:
        below = number > self.placement.rows.start and number != self._totals
        return below and column in self.placement.secret

    def place(self, headers: Sequence[str]) -> list[int]:
        """A column for each header. One that is there already stays, since formulas may name it."""
        free = dict(sorted(self.placement.answered.items()))
        places = []
        for header in headers:
            same = [at for at, name in free.items() if name == column_name(header)]
            places.append(same[0] if same else -1)
            free.pop(places[-1], None)
        # Formulas know a table's columns by their names, so those cannot be given new ones.
        spare = [] if self.table else [*free]
        wanted = max(places.count(-1) - len(spare), 0)
        start = self._edge + 1
        if not self.table or not self._used.isdisjoint(range(start, start + wanted)):
            # Not right beside a note or another table, where they would be read as a part of that.
            last = max(self._used)
            start = last + (
                1 if last in self.placement.own or last in self.placement.answered else 2
            )
        if start + wanted > COLUMNS:
            raise Unfit("its sheet has no room for more columns")
        others = iter([*spare, *range(start, start + wanted)])
        return [next(others) if at < 0 else at for at in places]
