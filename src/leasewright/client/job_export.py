"""Writes jobs and their results as CSV."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from leasewright.blobs.disk import disk_errors
from leasewright.client.tables import write_csv
from leasewright.errors import InvalidInput
from leasewright.model.records import JobRecord

_FIRST = ("id", "task", "profile", "account", "state", "reason", "detail", "attempts", "key")
_LAST = ("created_at", "submitted_at", "finished_at")
# Past this many distinct names, they are data and not headers.
_MOST_NAMES = 200

_Column = tuple[str, Callable[[JobRecord], Any]]


def export(jobs: Sequence[JobRecord], to: str | os.PathLike[str] | TextIO) -> int:
    """Write a row for each job, oldest first, and return how many."""
    columns: list[_Column] = [
        *map(_field, _FIRST),
        *_spread("args", jobs, lambda job: job.args | job.files),
        _field("receipt"),
        *_spread("result", jobs, lambda job: job.result),
        ("artifacts", lambda job: "\n".join(artifact.name for artifact in job.artifacts)),
        *map(_field, _LAST),
    ]
    ordered = sorted(jobs, key=lambda job: job.id)
    rows = ([_cell(read(job)) for _, read in columns] for job in ordered)
    headers = [header for header, _ in columns]
    if isinstance(to, str | os.PathLike):
        with _whole_or_not_at_all(Path(to)) as stream:
            write_csv(stream, headers, rows)
    else:
        write_csv(to, headers, rows)
    return len(ordered)


def _field(name: str) -> _Column:
    return name, lambda job: getattr(job, name)


def _spread(
    prefix: str, jobs: Sequence[JobRecord], read: Callable[[JobRecord], Any]
) -> list[_Column]:
    """A column for each name in the values that are objects, and one for those that are not."""
    values = [read(job) for job in jobs]
    names = {name: None for value in values if isinstance(value, dict) for name in value}
    if not names or len(names) > _MOST_NAMES:
        return [(prefix, read)]

    def member(name: str) -> _Column:
        return (
            f"{prefix}.{name}",
            lambda job: value.get(name) if isinstance(value := read(job), dict) else None,
        )

    columns = [*map(member, names)]
    if any(not isinstance(value, dict | None) for value in values):
        columns.append((prefix, lambda job: None if isinstance(v := read(job), dict) else v))
    return columns


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    return value


@contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[TextIO]:
    with disk_errors(f"write {path}"):
        if path.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl"):
            raise InvalidInput(f"An export is CSV, so name the file .csv, not {path.suffix}.")
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is not a regular file. Give a name such as results.csv.")
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            # Without the byte-order mark, Excel takes UTF-8 for its local encoding.
            with draft.open("w", encoding="utf-8-sig", newline="") as stream:
                yield stream
            draft.replace(target)
