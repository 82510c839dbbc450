"""Judges a file's dates and numbers by their whole columns, and tells each job what it found.

A job keeps its cells as written, so that it is the same row whatever is known of its types.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from leasewright.errors import InvalidInput, message_of
from leasewright.model.rows import conventions
from leasewright.model.work import NewJob
from leasewright.tasks import notation
from leasewright.tasks.typed_text import leaves


class Conventions:
    def __init__(self, dates: str | None, decimal: str | None) -> None:
        notation.check_option("--dates", dates, notation.DATE_ORDERS)
        notation.check_option("--decimal", decimal, notation.DECIMAL_MARKS)
        self._columns = defaultdict[str, notation.Column](lambda: notation.Column(dates, decimal))

    def see(self, name: str, cell: str) -> list[str]:
        """Returns its texts that need a convention, for the job's `unsettled`.

        A cell may be JSON, with dates and numbers as text inside it.
        """
        if cell.isalnum():
            return []
        column = self._columns[name]
        if not cell.lstrip().startswith(("[", "{")):
            return [cell] if column.see(cell) else []
        return [*filter(column.see, _texts_in(cell))]

    def see_json(self, args: Mapping[str, Any]) -> dict[str, list[str]] | None:
        """A job with a notation, even an empty one, has its text shown in its errors."""
        unsettled: dict[str, list[str]] = {}
        for name, value in args.items():
            texts = (each for each in leaves(value) if isinstance(each, str))
            if needy := [each for text in texts for each in self.see(name, text)]:
                unsettled[name] = needy
        shown = any(
            isinstance(each, str) and notation.needs_reading(each) for each in args.values()
        )
        return unsettled if unsettled or shown else None

    def settle(self, job: NewJob) -> NewJob:
        """Once the whole file is read, give the job the conventions that its cells need."""
        if job.unsettled is None:
            return job
        found = {}
        for name, texts in job.unsettled.items():
            said = {self._columns[name].convention(text) for text in texts}
            if job.from_table or said != {notation.POINT} or not all(map(_is_decimal, texts)):
                agreed = notation.UNSETTLED not in said and not said >= {*notation.DATE_ORDERS}
                found[name] = " ".join(sorted(said)) if agreed else notation.UNSETTLED
        job.notation, job.unsettled = json.dumps(found), None
        return job


def _is_decimal(text: str) -> bool:
    """Whether a worker would read it with a decimal point unless it were told otherwise."""
    return not (notation.needs_reading(text) or text.rstrip().endswith(".000"))


def _texts_in(cell: str) -> list[str]:
    try:
        return [each for each in leaves(json.loads(cell)) if isinstance(each, str)]
    except (ValueError, RecursionError):
        return []


def refuse_open_cells(kind_of: Callable[[str], notation.Kind | None], job: NewJob) -> None:
    """Without the task's code, this much can still be told from its schema."""
    for name, said in conventions(job).items():
        if (kind := kind_of(name)) and isinstance(cell := json.loads(job.args)[name], str):
            try:
                notation.read(kind, cell.strip(), said)
            except InvalidInput as error:
                # The task's own validator may know what to do with any other text.
                if isinstance(error, notation.Ambiguous):
                    raise InvalidInput(
                        f"{name}: {message_of(error).rstrip('.')}.", hint=error.hint
                    ) from None
