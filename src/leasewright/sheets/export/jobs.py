"""Writes jobs and their results as CSV.

The header depends on every job, so the rows wait in a temporary file until the last is read.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from leasewright.blobs.disk import disk_errors
from leasewright.errors import InvalidInput
from leasewright.model.records import JobRecord
from leasewright.sheets.export.parts import (
    CSV_ENCODING,
    Spread,
    as_cell,
    whole_or_not_at_all,
)
from leasewright.sheets.tables import write_csv

_FIRST = ("id", "task", "profile", "account", "state", "reason", "detail", "attempts", "key")
_LAST = ("created_at", "submitted_at", "finished_at", "batch", "row")


def export(pages: Iterable[Sequence[JobRecord]], to: str | os.PathLike[str] | TextIO) -> int:
    """Given jobs newest first, write a row for each, oldest first, and return how many."""
    if isinstance(to, str | os.PathLike):
        if (suffix := Path(to).suffix).lower() in (".xlsx", ".xls", ".json", ".jsonl"):
            raise InvalidInput(
                f"An export of jobs is CSV, so name the file .csv, not {suffix}. "
                "For other formats, use: leasewright batch export"
            )
        with (
            whole_or_not_at_all(Path(to)) as draft,
            draft.open("w", encoding=CSV_ENCODING, newline="") as stream,
        ):
            return export(pages, stream)
    args, results = Spread("args"), Spread("result")

    def parts(job: JobRecord) -> list[Any]:
        first, last = ([as_cell(getattr(job, name)) for name in each] for each in (_FIRST, _LAST))
        last.insert(0, "\n".join(artifact.name for artifact in job.artifacts))
        return [first, args.see(job.args | job.files), job.receipt, results.see(job.result), last]

    def rows() -> Iterator[list[Any]]:
        for start in reversed(starts):
            kept.seek(start)
            for first, given, receipt, result, last in reversed(json.loads(kept.readline())):
                middle = [*args.cells(given), receipt, *results.cells(result)]
                yield [*first, *map(as_cell, middle), *last]

    starts, count = [], 0
    with tempfile.TemporaryFile() as kept:
        with disk_errors("keep the export's rows in the temporary folder"):
            for page in pages:
                starts.append(kept.tell())
                kept.write(json.dumps([*map(parts, page)]).encode() + b"\n")
                count += len(page)
            kept.flush()
        headers = [*_FIRST, *args.headers(), "receipt", *results.headers(), "artifacts", *_LAST]
        write_csv(to, headers, rows())
    return count
