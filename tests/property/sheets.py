"""The user's own sheet and an export of it, as they edit them and as files."""

import csv
import json
import shutil
from dataclasses import dataclass

import openpyxl

from tests.property.shop import Values

# The header of the column that tells the rows apart. The task takes only the first as an argument.
KEY_HEADERS = {None: None, "taken": "Order no", "kept": "Ref", "job.key": "job.key"}
PROMPT = "Scene text"


@dataclass(frozen=True)
class Habits:
    """What stays the same throughout a story."""

    key: str | None = None
    pictures: bool = False
    style: str | None = None
    """Given to every row by --arg."""
    profiles: bool = False
    """A column says where each row runs. Otherwise --profile does."""

    @property
    def headers(self):
        optional = [KEY_HEADERS[self.key], self.pictures and "photo", self.profiles and "profile"]
        return [PROMPT, "size", *filter(None, optional), "Note"]


@dataclass
class Line:
    """A row of a sheet."""

    order: int
    """Which of the user's orders it stands for. No file says so."""
    values: Values
    key: str | None
    job: int | None = None
    """Its job.id, in an export."""

    def cells(self):
        values = self.values
        return dict.fromkeys(filter(None, KEY_HEADERS.values()), self.key) | {
            PROMPT: values.prompt,
            "size": values.size,
            "photo": values.photo and values.photo.name,
            "profile": values.profile,
            "Note": f"for {values.subject}",
        }


class Original:
    """It can be saved in any format, or given to a program as rows."""

    suffix = None

    def __init__(self, habits, lines):
        self.habits, self.lines, self.headers = habits, lines, habits.headers

    def correct(self, line, values):
        line.values = values

    def add(self, line, place):
        self.lines.insert(place % (len(self.lines) + 1), line)

    def save(self, path):
        rows = [[line.cells()[header] for header in self.headers] for line in self.lines]
        if path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for row in [["Orders for March"], [], self.headers, *rows[:1], [], *rows[1:]]:
                book.active.append(row)
            book.save(path)
        elif path.suffix == ".jsonl":
            path.write_text("".join(f"{json.dumps(row)}\n" for row in self.rows(whole=False)))
        else:
            _write_text(path, [self.headers, *rows])

    def rows(self, whole):
        """Unless they are `whole`, the rows leave out what the options give."""
        for line in self.lines:
            values = line.values
            names = ["prompt", "size", "order_no", *["style"] * whole]
            row = {"args": {name: value for name in names if (value := getattr(values, name))}}
            row |= {"profile": values.profile} if whole or self.habits.profiles else {}
            row |= {"files": {"photo": values.photo.name}} if values.photo else {}
            yield row | ({"key": line.key} if self.habits.key == "job.key" else {})


class Export:
    """A file that `batch export` wrote. The judge says which line each of its rows is."""

    def __init__(self, path):
        self.path, self.suffix, self.lines = path, path.suffix, []
        self._read = _read(path)
        self._top = next(i for i, row in enumerate(self._read) if "job.id" in row) + 1
        self.headers = self._read[self._top - 1]
        self._places = [i for i in range(self._top, len(self._read)) if any(self._read[i])]
        self._cells = {}
        """By order, the cells of its row."""

    def records(self):
        return [dict(zip(self.headers, self._read[i], strict=True)) for i in self._places]

    def know(self, line, record):
        self.lines.append(line)
        self._cells[line.order] = [record[header] for header in self.headers]

    def correct(self, line, values):
        cells, before = self._cells[line.order], line.cells()
        line.values = values
        for header, cell in line.cells().items():
            if cell != before[header]:
                cells[self._column(cells, header)] = cell

    def add(self, line, place):
        self.lines.insert(place % (len(self.lines) + 1), line)
        self._cells[line.order] = [line.cells().get(header) for header in self.headers]

    def _column(self, cells, header):
        """A row that came from no table has its prompt under the argument's own name."""
        names = [PROMPT, "prompt"] if header == PROMPT else [header]
        places = [self.headers.index(name) for name in names if name in self.headers]
        return next((place for place in places if cells[place]), places[0])

    def save(self, path):
        grid = [*self._read[: self._top]]
        places = iter(self._places)
        for line in self.lines:
            grid += [[None] * len(self.headers)] * (next(places, 0) - len(grid))
            grid.append(self._cells[line.order])
        if grid == self._read:
            shutil.copy(self.path, path)
        elif self.suffix == ".xlsx":
            book = openpyxl.load_workbook(self.path)
            grid += [[None] * len(self.headers)] * (len(self._read) - len(grid))
            for number, row in enumerate(grid[self._top :], self._top + 1):
                for column, cell in enumerate(row, 1):
                    book.active.cell(number, column).value = cell
            book.save(path)
        else:
            _write_text(path, grid)


def _write_text(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)


def _read(path):
    if path.suffix == ".xlsx":
        return [[*row] for row in openpyxl.load_workbook(path).active.values]
    if path.suffix == ".jsonl":
        records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
        return [[*records[0]], *([*each.values()] for each in records)] if records else [["job.id"]]
    with path.open(encoding="utf-8-sig", newline="") as file:
        # A .csv export keeps the separator of the file that was sent.
        separator = "\t" if '\t"job.id"' in path.read_text("utf-8-sig") else ","
        return [*csv.reader(file, delimiter=separator)]
