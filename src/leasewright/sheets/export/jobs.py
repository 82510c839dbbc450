"""The columns of an export of jobs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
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

    def parts(job: JobRecord) -> list[Any]:
        first, last = ([_plain(getattr(job, name)) for name in each] for each in (_FIRST, _LAST))
        files = [artifact.name for artifact in job.artifacts]
        given = args.see(job.args | job.files)
        return [first, given, job.receipt, results.see(job.result), files, last]

    def rows() -> Iterator[list[Any]]:
        for first, given, receipt, result, files, last in spool.rows(backwards=True):
            middle = [*args.cells(given), receipt, *results.cells(result)]
            yield [*first, *middle, writer.Lines(files), *last]

    with writer.spooled(parts(job) for page in pages for job in page) as spool:
        headers = [*_FIRST, *args.headers(), "receipt", *results.headers(), "artifacts", *_LAST]
        writer.write(target, headers, rows())
    return spool.count


def _plain(value: Any) -> Any:
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
