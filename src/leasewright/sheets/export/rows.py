"""Reads a batch row by row, in the order of the sheet that was sent."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from leasewright.model import limits
from leasewright.model.records import JobRecord
from leasewright.sheets.tables import column_name
from leasewright.store.db.database import Database
from leasewright.store.jobs import batches
from leasewright.store.views import batch_views

_PAGE_ROWS = 1_000
_PAGE_BYTES = 4 * limits.MB


class BatchLine(NamedTuple):
    number: int
    job: int
    cells: dict[int, Any]
    """By the index of their column in `BatchReader.headers`, as they are stored."""
    jobs: list[JobRecord]
    replaced: list[JobRecord]
    """The jobs that others came in place of, with their follow-ups."""


class BatchReader:
    """The files of one batch may have different columns. `headers` grows as rows are read."""

    def __init__(self, db: Database, name: str) -> None:
        self._db = db
        self.name: str = db.read(batches.one, name).name
        self.layouts = db.read(batches.layouts, name)
        self.headers: list[str] = []
        self.layout: dict[str, Any] = {}
        """That of the first row that came from a table."""
        self._columns: dict[tuple[str, int], int] = {}
        self._placed: dict[tuple[int, int], list[int]] = {}

    def __iter__(self) -> Iterator[BatchLine]:
        after, ask = 0, 10
        while page := self._db.read_indexed(batch_views.rows, self.name, after, ask):
            yield from self._lines(page)
            size = 1 + sum(len(row.cells or "") for row in page)
            size += sum(len(repr(job.result)) + 500 for row in page for job in row.jobs)
            after = page[-1].position
            ask = max(1, min(4 * ask, _PAGE_ROWS, len(page) * _PAGE_BYTES // size))

    def page(self, after: int, limit: int) -> tuple[list[BatchLine], int | None]:
        """The rows after that position, and where the next page begins if there is one."""
        found = self._db.read_indexed(batch_views.rows, self.name, after, limit + 1)
        return [*self._lines(found[:limit])], found[limit - 1].position if found[limit:] else None

    def _lines(self, page: list[batch_views.RowWithJobs]) -> Iterator[BatchLine]:
        for row in page:
            if row.cells is not None and row.layout is not None:
                cells = json.loads(row.cells)
                places = self._places(row.layout, len(cells))
            elif row.jobs:
                # It came from no table, so its arguments stand in for its cells.
                given = row.jobs[0].args | row.jobs[0].files | row.jobs[0].references
                cells, places = [{"value": each} for each in given.values()], self._place(given)
            else:
                continue
            placed = dict(zip(places, cells, strict=False))
            yield BatchLine(row.number, row.job, placed, row.jobs, row.replaced)

    def _places(self, layout: int, width: int) -> list[int]:
        if layout >= len(self.layouts):
            self.layouts = self._db.read(batches.layouts, self.name)
        self.layout = self.layout or self.layouts[layout]
        headers = self.layouts[layout]["headers"]
        # In Excel, a row can be wider than its header.
        if (key := (layout, max(width - len(headers), 0))) not in self._placed:
            self._placed[key] = self._place([*headers, *[""] * key[1]])
        return self._placed[key]

    def _place(self, headers: Sequence[str] | dict[str, Any]) -> list[int]:
        places, seen = [], Counter[str]()
        for header in headers:
            seen[name := column_name(header)] += 1
            places.append(self._columns.setdefault((name, seen[name]), len(self.headers)))
            if places[-1] == len(self.headers):
                self.headers.append(header)
        return places


def value_of(cell: Any) -> Any:
    """A stored cell as text or, if an argument stands in for it, as that argument's value."""
    return cell["value"] if isinstance(cell, dict) else cell[0] if isinstance(cell, list) else cell
