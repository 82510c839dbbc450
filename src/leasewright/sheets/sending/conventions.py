"""Judges a file's dates and numbers by their whole columns, and tells each job what it found.

A job keeps its cells as written, so that it is the same row whatever is known of its types.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from leasewright.errors import InvalidInput
from leasewright.model import notation
from leasewright.model.rows import conventions
from leasewright.model.work import NewJob


class Conventions:
    def __init__(self, dates: str | None, decimal: str | None) -> None:
        notation.check_option("--dates", dates, notation.DATE_ORDERS)
        notation.check_option("--decimal", decimal, notation.DECIMAL_MARKS)
        self._columns = defaultdict[str, notation.Column](lambda: notation.Column(dates, decimal))
        self._undecided: dict[str | None, list[str]] = {}
        """By the place of their row, the arguments that need a convention."""

    def see(self, source: str, name: str, cell: str) -> None:
        if self._columns[name].see(cell):
            self._undecided.setdefault(source, []).append(name)

    def see_json(self, source: str, name: str, text: str) -> None:
        """A worker reads the cells of every table, but JSON text only if its job says so."""
        self.see(source, name, text)
        if notation.needs_reading(text):
            self._undecided.setdefault(source, [])

    def settle(self, job: NewJob) -> NewJob:
        """Once the whole file is read: the job, with the conventions that its cells need."""
        if (names := self._undecided.get(job.source)) is None:
            return job
        args = json.loads(job.args)
        found = {name: self._columns[name].convention(args[name]) for name in names}
        if not job.from_table:
            # "1.200" is how a program writes a decimal in JSON.
            found = {
                name: said
                for name, said in found.items()
                if said == notation.COMMA or notation.needs_reading(args[name])
            }
        return replace(job, notation=json.dumps(found))


def refuse_open_cells(kind_of: Callable[[str], notation.Kind | None], job: NewJob) -> None:
    """Without the task's code, this much can still be told from its schema."""
    for name, said in conventions(job).items():
        cell = json.loads(job.args)[name]
        if (kind := kind_of(name)) and notation.is_open(kind, cell, said):
            try:
                notation.read(kind, cell, said)
            except InvalidInput as error:
                raise InvalidInput(f"{name}: {error}.") from None
