"""Shows what sending a file would do: its columns, its first rows, and what is wrong with them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.backend import Backend
from leasewright.errors import Conflict, InvalidInput, NotFound
from leasewright.model.values import header_key
from leasewright.sheets.sending import columns, from_file, json_lines
from leasewright.sheets.tables import column_name, read_table, unguarded
from leasewright.tasks.arguments import nearest_argument

ROWS_CHECKED = 1_000
JOB_OPTIONS = (*columns.ROUTES, *(f"job.{name}" for name in columns.OPTIONS))


class Sheet(NamedTuple):
    headers: list[str]
    """Empty if it is not a table."""
    rows: list[tuple[int, list[str]]]
    """The first, with their numbers."""


class Verdict(NamedTuple):
    problem: str | None
    """With the file as a whole."""
    rows: list[str | None]
    """What is wrong with each of the first rows."""


def look_at(path: Path, arguments: Iterable[str], encoding: str | None, sheet: str | None) -> Sheet:
    if path.suffix.lower() in json_lines.SUFFIXES:
        return Sheet([], [])
    known = [*arguments, *JOB_OPTIONS, *columns.EXPORTED]
    known += [name.replace("_", " ") for name in known]
    table = read_table(
        path, encoding=encoding, sheet=sheet, known=known, unread=lambda _, each: range(len(each))
    )
    headers = [unguarded(header).strip() for header in table.all_headers]
    while headers and not headers[-1]:
        headers.pop()
    rows = [(row.number, [*row.whole[: len(headers)]]) for row in islice(table, ROWS_CHECKED)]
    return Sheet(headers, rows)


def guess(
    headers: list[str], arguments: Iterable[str], earlier: columns.ColumnOptions
) -> dict[str, str]:
    """For each column that seems to give something, the argument or option that it gives."""
    mapped = {column_name(each): to.removeprefix("arg.") for each, to in earlier.map.items()}
    kept = {*map(column_name, earlier.keep)}
    own = [each for each in headers if each and column_name(each) not in kept]
    free = {header_key(name): name for name in (*arguments, *JOB_OPTIONS)}
    found = {}
    for header in own:
        if target := free.pop(header_key(mapped.get(column_name(header), header)), None):
            found[header] = target
    for header in own:
        left = [name for name in free.values() if name not in JOB_OPTIONS]
        if header not in found and (target := nearest_argument(header, left)):
            found[header] = free.pop(header_key(target))
    return found


def judge(
    backend: Backend,
    task: str,
    path: Path,
    defaults: Mapping[str, Any],
    options: from_file.FileOptions,
) -> Verdict:
    try:
        sent = from_file.enqueue_file(backend, task, path, defaults, replace(options, dry_run=True))
    except (InvalidInput, NotFound, Conflict) as error:
        return Verdict(str(error), [])
    return Verdict(None, [None] * len(sent.rows))
