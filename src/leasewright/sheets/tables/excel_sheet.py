"""Gives the header and the rows that a workbook shows, and refuses one that shows two things."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from heapq import merge
from itertools import groupby
from pathlib import Path

from leasewright.errors import Hint, InvalidInput
from leasewright.sheets.tables.defined_tables import (
    CHOOSE_SHEET,
    DefinedTable,
    choose_table,
    defined_tables,
    without,
)
from leasewright.sheets.tables.excel import (
    SKIP_HIDDEN,
    Cell,
    Cells,
    Line,
    SharedTexts,
    former_text,
    noted,
    put,
    sheet_name,
)
from leasewright.sheets.tables.grid import Grid, Merges
from leasewright.sheets.tables.header import (
    Known,
    Record,
    column_key,
    describe_column,
    find_header,
    quote,
    take_sample,
)
from leasewright.sheets.tables.pictures import controls_over, pictures_over
from leasewright.sheets.tables.workbook import LAST_ROW, Area, Tab, Workbook, open_workbook

_ROWS_NAMED = 5
_ACROSS = (
    "it is merged across columns, so it could belong to one of them, to each, or be a heading. "
    "Unmerge it, or delete its row."
)
_PICTURE = "it holds a picture. Take its column as files, leave that out, or move the picture."
_PICTURE_HINT = "Take a column of pictures with --file-column, or leave it out with --keep."
_SLID = (
    "its picture may be that of the hidden row above it, since some programs move such pictures "
    "down when they save. Show or delete that row, and look at both."
)
_CONTROL = (
    "it is empty, but a check box or another control lies over it. "
    "Link the control to the cell, or type the value."
)


class ExcelSheet:
    """`wanted` and `prefer` name a sheet, or a defined table."""

    separator = ","

    def __init__(
        self,
        path: Path,
        wanted: str | None,
        prefer: str | None,
        hidden_rows: str | None,
        known: Known,
    ) -> None:
        self._path, self._hidden_rows = path, hidden_rows
        self.file_columns: Collection[int] = ()
        with open_workbook(path) as book:
            self._contents = _contents(book)
            cells = Cells(book)
            self._texts: SharedTexts | None = cells.texts
            self._tab, table = _choose(book, cells, wanted, prefer, known)
            self.title, self.source = self._tab.title, sheet_name(book, self._tab)
            self.chosen = table or self.title
            self._grid = Grid(book, self._tab)
            sample = _sample(self._uncovered(cells.lines(self._tab)))
            tables = defined_tables(book, self._tab)
            self._table = None
            if tables:
                lines = cells.lines(self._tab)
                self._table = choose_table(self.source, tables, table, lines, sample, known)
        self._aside = [each.area for each in tables if any(each.header)]
        self.doubts: dict[int, str] = {}
        """By index, why a column may not be meant."""
        self.header = (
            self._of_table(self._table, known) if self._table else self._find(sample, known)
        )
        self._named = {at for at, name in enumerate(self.header.cells) if name.strip()}
        self.doubts |= {at: "it is hidden" for at in self._named if not self._grid.width(at)}

    def _of_table(self, table: DefinedTable, known: Known) -> Record:
        apart = table.columns_apart(self._aside, known)
        self.doubts = dict.fromkeys(apart, f"it stands apart from the table {quote(table.name)}")
        names = [
            name if at in apart or table.area.has(table.area.top, at) else ""
            for at, name in enumerate(table.header)
        ]
        return Record(table.area.top, table.area.top, names)

    def _find(self, sample: Sequence[Record], known: Known) -> Record:
        rows = {row.number: without(self._aside, row.number, row.cells) for row in sample}
        sample = take_sample(Record(number, number, cells) for number, cells in rows.items())
        number = find_header(self.source, {"": sample}, known)[1].number
        names = [*rows[number]]
        merged = Merges(self._grid).at(number)
        # A header of several rows: a name is merged down through them, or stands under a group's.
        last = max([number, *(a.bottom for a in merged if a.top == number and _at(names, a.left))])
        for area in merged:
            if area.top < number and area.bottom <= last:
                put(names, area.left, _at(rows.get(area.top, ()), area.left))
        groups = {area.left for area in merged if area.right > area.left}
        for lower in (each for each in rows if number < each <= last):
            for column in _filled(rows[lower]):
                if _at(names, column) and column not in groups:
                    raise InvalidInput(
                        f"{self.source}: the header in row {number} is merged with row {lower}, "
                        f"which has a value under {describe_column(column, names)}. Unmerge it."
                    )
                put(names, column, rows[lower][column])
        return Record(last, last, names)

    def records(self) -> Generator[Record, None, None]:
        """The rows under the header."""
        with open_workbook(self._path) as book:
            if _contents(book) != self._contents:
                raise InvalidInput(f"{self._path} was saved while it was read. Send it again.")
            lines = self._shown(book)
            for line in self._within(self._table, lines) if self._table else lines:
                if self._hidden_rows != "send" and not self._grid.height(line.number):
                    if self._hidden_rows is None:
                        raise self._refuse_hidden(line, lines)
                elif line.is_total:
                    raise InvalidInput(
                        f"{self.source}, row {line.number} is a total of the rows above it. "
                        "Delete it, or hide it and skip hidden rows.",
                        hint=SKIP_HIDDEN,
                    )
                else:
                    yield Record(line.number, line.number, line.cells)

    def _uncovered(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Without what a merge covers: a file may keep it, and no program shows it."""
        merges = Merges(self._grid)
        for line in lines:
            for area in merges.at(line.number):
                first = area.left + (area.top == line.number)
                for column in range(first, min(area.right + 1, len(line.cells))):
                    if (cell := line.cells[column]) or isinstance(cell, Cell):
                        line.cells[column] = noted("", former=former_text(cell))
            yield line

    def _shown(self, book: Workbook) -> Iterator[Line]:
        """The rows that have something of their own, with their pictures and merged cells."""
        floating, controls = pictures_over(book, self._tab, self._grid), controls_over(self._grid)
        merges = Merges(self._grid)
        merged: dict[Area, str] = {}
        lines = self._uncovered(Cells(book, self._texts).lines(self._tab))
        # They are slow to read, and too large to keep beyond the first reading of the rows.
        self._texts = None
        for line in _with_rows(lines, floating) if floating else lines:
            if (number := line.number) <= self.header.number:
                continue
            cells = self._own(line)
            for column, pictures in floating.get(number, {}).items():
                if column in self._named:
                    slid = self._is_hidden(number - 1) and column not in floating.get(
                        number - 1, ()
                    )
                    problem = _SLID if slid and column in self.file_columns else None
                    under = _at(cells, column)
                    put(cells, column, noted(under, pictures=(*pictures,), problem=problem))
            for column in self.file_columns:
                if isinstance(cell := _at(cells, column), Cell) and cell.pictures:
                    cells[column] = _as_files(cell)
            # Cells that are all merged down over several rows are one tall row.
            is_row = not Record(number, number, cells).is_empty
            if (crossing := merges.at(number)) or merged:
                merged = {
                    area: _at(cells, area.left) if area.top == number else merged.get(area, "")
                    for area in crossing
                }
            if is_row:
                for area, cell in merged.items():
                    self._spread(cells, area, cell, number)
                self._note_unread(cells, number, controls)
                yield Line(number, cells, line.is_total)

    def _is_hidden(self, number: int) -> bool:
        return number > self.header.number and not self._grid.height(number)

    def _own(self, line: Line) -> list[str]:
        if self._table:
            return [cell if at in self._named else "" for at, cell in enumerate(line.cells)]
        return without(self._aside, line.number, line.cells) if self._aside else line.cells

    def _spread(self, cells: list[str], area: Area, cell: str, number: int) -> None:
        if not _filled([cell]) and not (isinstance(cell, Cell) and cell.pictures):
            return
        under = range(area.left, min(area.right + 1, len(self.header.cells)))
        columns = [column for column in under if column in self._named] or [area.left]
        for column in columns:
            former = former_text(_at(cells, column))
            problem = _ACROSS if len(columns) > 1 else None
            put(cells, column, noted(cell, problem=problem, former=former))
        if number == area.top and area.left not in columns:
            cells[area.left] = ""

    def _note_unread(self, cells: list[str], number: int, controls: set[tuple[int, int]]) -> None:
        """An empty cell leaves its argument out, which is wrong if something shows there."""
        for column in self._named:
            if not (cell := _at(cells, column)).strip():
                if getattr(cell, "pictures", ()) and column not in self.file_columns:
                    cells[column] = noted(cell, problem=_PICTURE, hint=_PICTURE_HINT)
                elif (number, column) in controls:
                    put(cells, column, noted(cell, problem=_CONTROL))

    def _within(self, table: DefinedTable, lines: Iterable[Line]) -> Iterator[Line]:
        """What is under a table is a note, unless it continues the table's rows."""
        always, before = set(self._named), table.area.top
        for line in lines:
            filled = _filled(line.cells)
            if line.number <= table.last_row:
                always, before = always & filled, line.number
                yield line
                continue
            # Only Excel extends a table when a row is typed under it.
            follows = before == table.area.bottom == line.number - 1
            is_other = any(area.top == line.number for area in self._aside)
            is_heading = any(getattr(cell, "problem", "") == _ACROSS for cell in line.cells)
            is_like = len(filled) > 1 or always <= filled
            if follows and is_like and not (is_other or is_heading or line.is_total):
                raise InvalidInput(
                    f"{self.source}, row {line.number} is right under the table "
                    f"{quote(table.name)}, but not in it. If it is a row, extend the table over "
                    "it. If it is a note, leave an empty row above it."
                )
            return

    def _refuse_hidden(self, first: Line, rest: Iterable[Line]) -> InvalidInput:
        last = self._table.last_row if self._table else LAST_ROW
        numbers = (line.number for line in rest if line.number <= last)
        hidden = [first.number, *(each for each in numbers if not self._grid.height(each))]
        named = ", ".join(map(str, hidden[:_ROWS_NAMED]))
        if len(hidden) > _ROWS_NAMED:
            named += f" and {len(hidden) - _ROWS_NAMED:,} more"
        rows, them = (f"rows {named} are", "them") if hidden[1:] else (f"row {named} is", "it")
        return InvalidInput(
            f"{self.source}: {rows} hidden or filtered out.",
            hint=Hint(
                f"Leave {them} out with --hidden-rows skip, "
                f"or include {them} with --hidden-rows send.",
                "Choose “Skip them” or “Send them too”.",
                ["hidden_rows"],
            ),
        )


def _choose(
    book: Workbook, cells: Cells, wanted: str | None, prefer: str | None, known: Known
) -> tuple[Tab, str | None]:
    """The sheet, and the name of its table if that was asked for."""
    tabs = book.tabs()
    if name := prefer if wanted is None else wanted:
        usable = [tab for tab in tabs if tab.visible or wanted is not None]
        for tab in usable:
            if column_key(tab.title) == column_key(name):
                return tab, None
        for tab in usable:
            for table in defined_tables(book, tab):
                if column_key(table.name) == column_key(name):
                    return tab, table.name
    if wanted is not None:
        raise InvalidInput(f"{book.path} has no sheet {quote(wanted)}. It has {_titles(tabs)}.")
    filled = {
        tab: any(column_key(cell) in known for row in sample for cell in row.cells)
        for tab in tabs
        if tab.visible and (sample := _sample(cells.lines(tab)))
    }
    if not filled:
        raise InvalidInput(f"{book.path} is empty. It needs a header row, then the rows.")
    fitting = [tab for tab, fits in filled.items() if fits] or list(filled)
    if len(fitting) > 1:
        raise InvalidInput(f"{book.path} has rows in {_titles(fitting)}.", hint=CHOOSE_SHEET)
    return fitting[0], None


def _titles(tabs: list[Tab]) -> str:
    return ", ".join(quote(tab.title) for tab in tabs)


def _contents(book: Workbook) -> list[int]:
    return [part.CRC for part in book.infolist()]


def _sample(lines: Iterable[Line]) -> list[Record]:
    return take_sample(Record(line.number, line.number, line.cells) for line in lines)


def _with_rows(lines: Iterable[Line], numbers: Iterable[int]) -> Iterator[Line]:
    """A file leaves out a row that has only a picture over it."""
    every = merge(lines, (Line(each, []) for each in sorted(numbers)), key=_number)
    return (next(same) for _, same in groupby(every, key=_number))


def _number(line: Line) -> int:
    return line.number


def _at(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _filled(cells: Sequence[str]) -> set[int]:
    return {at for at, cell in enumerate(cells) if cell.strip() or getattr(cell, "problem", None)}


def _as_files(cell: Cell) -> Cell:
    """A file column's cell that has no text of its own gets its pictures' names."""
    if problem := next(filter(None, (each.problem for each in cell.pictures)), None):
        return noted(cell, problem=problem)
    if cell.strip() or cell.problem == _SLID:
        return cell
    pictures = {each.name: each for each in cell.pictures}
    return noted("\n".join(pictures), former=cell.former, pictures=(*pictures.values(),))
