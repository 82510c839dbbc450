"""The columns of an export of jobs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from leasewright.model.records import JobRecord
from leasewright.sheets.export import writer

_FIRST = ("id", "task", "profile", "account", "state", "reason", "detail", "attempts", "key")
_LAST = ("created_at", "submitted_at", "finished_at", "batch", "row")
_OTHER_FORMATS = (".xls", ".xlsm", ".ods", ".json")


def export(pages: Iterable[Sequence[JobRecord]], to: str | os.PathLike[str] | TextIO) -> int:
    """Given jobs newest first, write a row for each, oldest first, and return how many."""
    target = Path(to) if isinstance(to, str | os.PathLike) else to
    if isinstance(target, Path) and target.suffix.lower() in _OTHER_FORMATS:
        raise writer.bad_name(target)
    args, results = writer.Spread("args"), writer.Spread("result")
    any_cost = False

    def parts(job: JobRecord) -> list[Any]:
        nonlocal any_cost
        any_cost |= job.cost is not None
        first, last = ([_plain(getattr(job, name)) for name in each] for each in (_FIRST, _LAST))
        files = [artifact.name for artifact in job.artifacts]
        given = args.see(job.args | job.files)
        paid = None if job.cost is None else [str(job.cost), job.unit]
        return [first, given, job.receipt, results.see(job.result), files, last, paid]

    def rows() -> Iterator[list[Any]]:
        for first, given, receipt, result, files, last, paid in spool.rows(backwards=True):
            middle = [*args.cells(given), receipt, *results.cells(result)]
            cost = [Decimal(paid[0]), paid[1]] if paid else [None, None]
            yield [*first, *middle, writer.Lines(files), *last, *cost * any_cost]

    with writer.spooled(parts(job) for page in pages for job in page) as spool:
        headers = [*_FIRST, *args.headers(), "receipt", *results.headers(), "artifacts", *_LAST]
        writer.write(target, headers + ["cost", "unit"] * any_cost, rows())
    return spool.count


def _plain(value: Any) -> Any:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
