"""Reads the jobs of a batch file: JSON lines, or a table."""

import logging
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from leasewright.client.enqueueing import ROW_FIELDS, job_from_row
from leasewright.client.json_text import parse_json
from leasewright.client.table_header import quote
from leasewright.client.table_text import read_lines
from leasewright.client.tables import Row, Table, as_name, as_whole_number, column_name, read_table
from leasewright.errors import InvalidInput, NotFound
from leasewright.model import limits, routes, values
from leasewright.model.work import NewJob
from leasewright.store import standings

log = logging.getLogger("leasewright.client")

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")

_ROUTES = ("profile", "account")
# In a table these need the prefix `job.`, since tasks have arguments with the same names.
_OPTIONS = ("tag", "region", "key", "priority", "run_at")
_JSON_FIELDS = (*ROW_FIELDS, "files")


def from_json_lines(
    task: str, path: Path, defaults: Mapping[str, Any], encoding: str | None
) -> Iterator[NewJob]:
    locate = cache(lambda text: _locate(path.parent, text))
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        source = f"{path}, line {number}"
        try:
            row = parse_json(source, line.rstrip())
        except InvalidInput as error:
            raise InvalidInput(f"{error} Write one whole object on each line.") from None
        if isinstance(row, dict):
            if unknown := [name for name in row if name not in _JSON_FIELDS]:
                raise InvalidInput(
                    f"{source}: Unknown field {values.quoted(unknown[0])}. A row may have: "
                    f"{', '.join(_JSON_FIELDS)}. The task's arguments go in args."
                )
            files, args = row.pop("files", None), row.get("args")
            if files is not None and isinstance(args, dict | None):
                row["args"] = (args or {}) | {
                    name: [*map(locate, given)] if isinstance(given, list) else locate(given)
                    for name, given in _check_files(source, files, args or {}).items()
                }
        elif isinstance(row, list):
            raise InvalidInput(f"{source} is an array. Write one object on each line instead.")
        yield job_from_row(task, row, defaults, source)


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


def _locate(folder: Path, text: str) -> Path:
    return Path.home() / text[2:] if text.startswith("~/") else folder / text


class _Column(NamedTuple):
    header: str
    name: str
    kind: str
    """`option`, `text` or `file`."""


class TableJobs:
    """`schema` describes the task's arguments, if its code is at hand.

    `existing` has the route of each profile and account, case-folded.
    """

    def __init__(
        self,
        task: str,
        path: Path,
        *,
        file_columns: Collection[str],
        encoding: str | None,
        sheet: str | None,
        schema: Mapping[str, Any] | None,
        existing: Collection[str],
    ) -> None:
        self._task = task
        self._path = path
        self._existing = existing
        self._found_files: dict[str, Path] = {}
        declared = list(schema.get("properties", ())) if schema else []
        known = [*_ROUTES, *(f"job.{name}" for name in _OPTIONS), *declared, *file_columns]
        known += [name.replace("_", " ") for name in known]
        self._table = read_table(path, encoding=encoding, sheet=sheet, known=known)
        self._columns = _name_columns(self._table, file_columns)
        for column in self._columns:
            if column.kind != "option":
                self._check_argument(column, schema)

    def read(self, defaults: Mapping[str, Any]) -> Iterator[NewJob]:
        shared = {column_name(name): value for name, value in defaults.get("args", {}).items()}
        defaults = {**defaults, "args": shared}
        for row in self._table:
            fields: dict[str, Any] = {"args": {}}
            for column in self._columns:
                if cell := row.cells[column.header]:
                    into = fields if column.kind == "option" else fields["args"]
                    into[column.name] = cell if column.kind == "text" else self._value(row, column)
            yield job_from_row(
                self._task, fields, defaults, self._table.place(row), from_table=True
            )

    def _value(self, row: Row, column: _Column) -> Any:
        cell = row.cells[column.header].strip()
        try:
            if column.kind == "option":
                return self._option(column.name, cell)
            paths = [self._file(line.strip()) for line in cell.splitlines() if line.strip()]
            return paths if len(paths) > 1 else paths[0]
        except (InvalidInput, NotFound) as error:
            raise type(error)(f"{self._table.place(row, column.header)}: {error}") from None

    def _option(self, name: str, cell: str) -> Any:
        if name in (*_ROUTES, "tag", "region"):
            cell = as_name(cell)
        if name in _ROUTES:
            route = routes.route(name, values.check_name(name, cell))
            if route.casefold() not in self._existing:
                raise (standings.no_profile if name == "profile" else standings.no_account)(cell)
        if name == "priority":
            number = as_whole_number(cell)
            return values.check_integer("The priority", number, -limits.PRIORITY, limits.PRIORITY)
        if name == "run_at":
            values.check_time("The start time", cell)
        elif name == "tag":
            values.check_name(name, cell)
        elif name in ("key", "region"):
            values.check_line(
                name, cell, limits.KEY_LENGTH if name == "key" else limits.NAME_LENGTH
            )
        return cell

    def _file(self, text: str) -> Path:
        if text not in self._found_files:
            path = _locate(self._path.parent, text)
            try:
                path.stat()
            except (OSError, ValueError):
                raise InvalidInput(
                    f"The input file {path} does not exist. A path starts from the folder of "
                    f"{self._path.name}."
                ) from None
            self._found_files[text] = path
        return self._found_files[text]

    def _check_argument(self, column: _Column, schema: Mapping[str, Any] | None) -> None:
        place = self._table.place_of_header(column.header)
        like_an_option = column_name(column.header) in _OPTIONS
        mend = f"To set the job's own {column.name}, name the column job.{column.name}."
        if schema is None:
            if like_an_option:
                log.warning("%s is passed to the task as an argument. %s", place, mend)
            return
        declared = {
            column_name(name).casefold(): each
            for name, each in schema.get("properties", {}).items()
        }
        described = declared.get(column.name.casefold())
        if described is None and schema.get("additionalProperties") is False:
            takes = ", ".join(schema.get("properties", ())) or "none"
            raise InvalidInput(
                f"{place}: task {self._task} has no such argument (it takes: {takes}). "
                + (mend if like_an_option else "Rename or delete the column.")
            )
        if described and column.kind == "text" and _takes_files(described):
            raise InvalidInput(
                f"{place}: task {self._task} takes a file there. "
                f"Say so with: --file-column {column.name}"
            )


def _takes_files(described: Mapping[str, Any]) -> bool:
    inner = [*described.get("anyOf", ()), described.get("items")]
    return described.get("format") == "binary" or any(
        _takes_files(each) for each in inner if isinstance(each, dict)
    )


def _name_columns(table: Table, file_columns: Collection[str]) -> list[_Column]:
    if table.headers[0].startswith(("{", "[{")):
        raise InvalidInput(f"{table.source} holds JSON. Give it a name that ends in .jsonl.")
    files = {column_name(name).removeprefix("arg."): name for name in file_columns}
    columns: dict[tuple[bool, str], _Column] = {}
    for header in table.headers:
        name, place = column_name(header), table.place_of_header(header)
        if name in _ROUTES or name.startswith("job."):
            column = _Column(header, name.removeprefix("job."), "option")
            if column.name not in (*_ROUTES, *_OPTIONS):
                options = ", ".join(f"job.{option}" for option in _OPTIONS)
                raise InvalidInput(f"{place}: a job has no such option. It has: {options}.")
        else:
            name = name.removeprefix("arg.")
            column = _Column(header, name, "file" if name in files else "text")
        first = columns.setdefault((column.kind == "option", column.name), column)
        if first is not column:
            raise InvalidInput(
                f"{place}: the column {quote(first.header)} means the same. Delete one of them."
            )
    if missing := [given for name, given in files.items() if (False, name) not in columns]:
        raise InvalidInput(
            f"{table.source} has no column {quote(missing[0])} to take files from. "
            f"It has: {', '.join(map(quote, table.headers[:20]))}."
        )
    return list(columns.values())
