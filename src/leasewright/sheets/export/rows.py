"""Reads a batch row by row, in the order of the sheet that was sent."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from leasewright.model import money
from leasewright.model.records import JobRecord
from leasewright.sheets.tables import column_name
from leasewright.store.db.database import Database
from leasewright.store.jobs import batches
from leasewright.store.views import batch_views

_PAGE_ROWS = 1_000
# Before these two names, it tells an argument from where the job runs.
_PREFIX = re.compile(r"^arg\.(?!(profile|account)$)")

ColumnName = tuple[str, int]
"""A column's name, and which of that name it is."""
_Placed = tuple[list[int], list[ColumnName]]


class BatchLine(NamedTuple):
    number: int
    job: int
    cells: dict[int, Any]
    """By the index of their column in `BatchReader.headers`, as they are stored."""
    named: dict[ColumnName, Any]
    """The same, by the headers that the row itself came with."""
    jobs: list[JobRecord]
    replaced: list[JobRecord]
    """The jobs that others came in place of, with their follow-ups."""
    paid: dict[str, Decimal]
    """What the batch has spent on all of those, by unit. A job outside it costs it nothing."""


class BatchReader:
    """The files of one batch may have different columns. `headers` grows as rows are read."""

    def __init__(self, db: Database, name: str) -> None:
        self._db = db
        self.name: str = db.read(batches.one, name).name
        self.layouts = db.read(batches.layouts, name)
        self.headers: list[str] = []
        self.layout: dict[str, Any] = {}
        """That of the first row that came from a table."""
        self._columns: dict[ColumnName, int] = {}
        self._giving: dict[str, int] = {}
        self._placed: dict[tuple[int, int], _Placed] = {}

    def __iter__(self) -> Iterator[BatchLine]:
        after, ask, read = 0, _PAGE_ROWS, self._db.read_indexed
        while True:
            fitting = read(batch_views.rows_that_fit, self.name, after, ask)
            if not (page := read(batch_views.rows, self.name, after, fitting)):
                return
            yield from self._lines(page)
            # Where rows are large, do not measure a thousand of them to read a few.
            after, ask = page[-1].position, min(4 * len(page), _PAGE_ROWS)

    def at(self, positions: Sequence[int]) -> list[BatchLine]:
        """The rows at these positions, less those that were pruned."""
        page = self._db.read_indexed(batch_views.rows, self.name, 0, len(positions), positions)
        return [*self._lines(page)]

    def _lines(self, page: list[batch_views.RowWithJobs]) -> Iterator[BatchLine]:
        for row in page:
            if row.cells is not None and row.layout is not None:
                cells = json.loads(row.cells)
                placed = self._of_table(row.layout, len(cells))
            elif row.jobs:
                # It came from no table, so its arguments stand in for its cells.
                given = row.jobs[0].args | row.jobs[0].files | row.jobs[0].references
                cells, placed = [{"value": each} for each in given.values()], self._place([*given])
            else:
                continue
            by_place = dict(zip(placed[0], cells, strict=False))
            by_name = dict(zip(placed[1], cells, strict=False))
            paid = _paid(job for job in (*row.jobs, *row.replaced) if job.batch == self.name)
            yield BatchLine(row.number, row.job, by_place, by_name, row.jobs, row.replaced, paid)

    def _of_table(self, layout: int, width: int) -> _Placed:
        if layout >= len(self.layouts):
            self.layouts = self._db.read(batches.layouts, self.name)
        self.layout = self.layout or self.layouts[layout]
        headers, options = self.layouts[layout]["headers"], self.layouts[layout]["options"]
        # In Excel, a row can be wider than its header.
        if (key := (layout, max(width - len(headers), 0))) not in self._placed:
            self._placed[key] = self._place([*headers, *[""] * key[1]], options)
        return self._placed[key]

    def _place(self, headers: list[str], options: dict[str, Any] | None = None) -> _Placed:
        """Columns that give one argument are one, or the export could not be sent again."""
        mapped = {column_name(k): column_name(v) for k, v in (options or {}).get("map", {}).items()}
        kept = {*map(column_name, (options or {}).get("keep", ()))} - mapped.keys()
        names, places = distinct_names(headers), list[int]()
        for header, name in zip(headers, names, strict=True):
            gives = "" if name[0] in kept else _PREFIX.sub("", mapped.get(name[0], name[0]))
            known = (self._columns.get(name), self._giving.get(gives))
            free = (each for each in known if each is not None and each not in places)
            places.append(place := next(free, len(self.headers)))
            self._columns[name] = place
            if gives:
                self._giving.setdefault(gives, place)
            if place == len(self.headers):
                self.headers.append(header)
        return places, names


def _paid(jobs: Iterable[JobRecord]) -> dict[str, Decimal]:
    """By submission, since a task's unit may have changed between two of them."""
    sums = Counter[str]()
    for made in (each for job in jobs for each in job.submissions):
        if made.unit and made.cost is not None:
            sums[made.unit] += money.check_amount("A cost", made.cost)
    return {unit: money.exact(amount) for unit, amount in sums.items()}


def distinct_names(headers: Sequence[str]) -> list[ColumnName]:
    seen, names = Counter[str](), []
    for name in map(column_name, headers):
        seen[name] += 1
        names.append((name, seen[name]))
    return names


def value_of(cell: Any) -> Any:
    """A stored cell as text or, if an argument stands in for it, as that argument's value."""
    return cell["value"] if isinstance(cell, dict) else cell[0] if isinstance(cell, list) else cell
