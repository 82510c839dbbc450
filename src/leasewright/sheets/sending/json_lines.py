"""Reads the jobs of a .jsonl file."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from leasewright.errors import InvalidInput, placed
from leasewright.model import values
from leasewright.model.references import InputFile
from leasewright.model.rows import BadRow
from leasewright.model.work import NewJob, SheetRow
from leasewright.sheets.sending.conventions import Conventions
from leasewright.sheets.sending.input_files import InputFiles
from leasewright.sheets.sending.json_text import parse_json
from leasewright.sheets.sending.sending import ROW_FIELDS, Read, job_from_row
from leasewright.sheets.tables import read_lines

SUFFIXES = (".jsonl", ".ndjson", ".json")

_FIELDS = (*ROW_FIELDS, "files")


def read(
    task: str,
    path: Path,
    defaults: Mapping[str, Any],
    encoding: str | None,
    conventions: Conventions,
    files: InputFiles,
) -> Iterator[Read]:
    def find(source: str, written: str) -> InputFile:
        try:
            return files.find(written)
        except InvalidInput as error:
            raise placed(source, error) from None

    def job_of(number: int, line: str) -> NewJob:
        source = f"{path}, line {number}"
        try:
            row = parse_json(source, line.rstrip())
        except InvalidInput as error:
            raise InvalidInput(f"{error} Write one whole object on each line.") from None
        said = json.dumps([task, row], sort_keys=True) if "batch" in defaults else None
        if isinstance(row, dict):
            _check_fields(source, row)
            named, args = row.pop("files", None), row.get("args")
            if named is not None and isinstance(args, dict | None):
                row["args"] = (args or {}) | {
                    name: [find(source, each) for each in given]
                    if isinstance(given, list)
                    else find(source, given)
                    for name, given in _check_files(source, named, args or {}).items()
                }
        elif isinstance(row, list):
            raise InvalidInput(f"{source} is an array. Write one object on each line instead.")
        job = job_from_row(task, row, defaults, source)
        job.unsettled = conventions.see_json(row.get("args") or {})
        if said is not None:
            job.sheet_row = SheetRow(number, None, hashlib.sha256(said.encode()).hexdigest()[:32])
        return job

    for number, line in enumerate(read_lines(path, encoding), 1):
        try:
            if line.strip():
                yield job_of(number, line)
        except InvalidInput as error:
            yield BadRow.of(f"{path}, line {number}", error)


def _check_fields(source: str, row: Mapping[str, Any]) -> None:
    if "job.state" in row:
        raise InvalidInput(
            f"{source} is of an export. To send a batch again, export it as a table."
        )
    if "batch" in row:
        raise InvalidInput(f"{source}: A file goes to one batch.", hint="Name it with --batch.")
    if unknown := [name for name in row if name not in _FIELDS]:
        raise InvalidInput(
            f"{source}: Unknown field {values.quoted(unknown[0])}. A row may have: "
            f"{', '.join(name for name in _FIELDS if name != 'batch')}. "
            "The task's arguments go in args."
        )


def _check_files(source: str, files: Any, args: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(files, dict) or not all(
        isinstance(path, str) and path
        for given in files.values()
        for path in (given if isinstance(given, list) else [given])
    ):
        raise InvalidInput(
            f'{source}: files must map arguments to paths, as in {{"reference": "fox.png"}}.'
        )
    if both := files.keys() & args.keys():
        raise InvalidInput(
            f"{source}: {values.quoted(min(both))} is in both args and files. Keep one."
        )
    return files
