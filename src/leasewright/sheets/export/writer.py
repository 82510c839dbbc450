"""Writes the rows of any export, as CSV, TSV, a plain workbook or JSON lines."""

import json
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TextIO

from leasewright.blobs.disk import disk_errors, remove, replace
from leasewright.errors import InvalidInput
from leasewright.sheets.tables import OwnText, write_csv, write_workbook

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")
# Without the byte-order mark, Excel takes UTF-8 for its local encoding.
_CSV_ENCODING = "utf-8-sig"
_PAGE_ROWS = 20


class Lines(list[str]):
    """It is a list in JSON, and in a cell it has one item on each line."""


class Spread:
    """A column for each name in the values that are objects, and one for those that are not.

    Past `most` distinct names, they are data and not headers.
    """

    def __init__(self, prefix: str, most: int = 200) -> None:
        self._prefix, self._most = prefix, most
        self._names: dict[str, None] = {}
        self._has_others = False

    def see(self, value: Any) -> Any:
        if not isinstance(value, dict):
            self._has_others |= value is not None
        elif len(self._names) <= self._most:
            self._names |= dict.fromkeys(value)
        return value

    def headers(self) -> list[str]:
        if not 0 < len(self._names) <= self._most:
            return [self._prefix]
        named = [f"{self._prefix}.{name}" for name in self._names]
        return [*named, self._prefix] if self._has_others else named

    def cells(self, value: Any) -> list[Any]:
        if not 0 < len(self._names) <= self._most:
            return [value]
        members, other = (value, None) if isinstance(value, dict) else ({}, value)
        named = [*map(members.get, self._names)]
        return [*named, other] if self._has_others else named


class Spool:
    """Rows that wait in a temporary file, since the header depends on every one of them."""

    def __init__(self, file: IO[bytes], rows: Iterator[Any]) -> None:
        self._file, self.count = file, 0
        self._starts: list[int] = []
        while page := [*islice(rows, _PAGE_ROWS)]:
            self._starts.append(file.tell())
            file.write(json.dumps(page).encode() + b"\n")
            self.count += len(page)
        file.flush()

    def rows(self, *, backwards: bool = False) -> Iterator[Any]:
        step = -1 if backwards else 1
        for start in self._starts[::step]:
            self._file.seek(start)
            yield from json.loads(self._file.readline())[::step]


@contextmanager
def spooled(rows: Iterator[Any]) -> Iterator[Spool]:
    with tempfile.TemporaryFile() as file:
        with disk_errors("keep the export's rows in the temporary folder"):
            spool = Spool(file, rows)
        yield spool


def bad_name(path: Path) -> InvalidInput:
    return InvalidInput(f"The name of {path} must end in one of: {', '.join(SUFFIXES)}.")


def write(
    to: Path | TextIO,
    headers: Sequence[str],
    rows: Iterable[Sequence[Any]],
    separator: str = ",",
    title: str | None = None,
) -> None:
    """The path's ending chooses the format. A stream, or any other ending, gets CSV."""
    cells = ([*map(as_cell, row)] for row in rows)
    if not isinstance(to, Path):
        write_csv(to, headers, cells, separator)
        return
    suffix = to.suffix.lower()
    with whole_or_not_at_all(to) as draft:
        if suffix == ".xlsx":
            with draft.open("wb") as book:
                write_workbook(book, headers, cells, title)
        elif suffix == ".jsonl":
            names = _distinct(headers)
            with draft.open("w", encoding="utf-8", newline="") as lines:
                for row in rows:
                    named = dict(zip(names, row, strict=True))
                    # An amount is decimal text, as in all our JSON.
                    print(json.dumps(named, ensure_ascii=False, default=str), file=lines)
        else:
            with draft.open("w", encoding=_CSV_ENCODING, newline="") as table:
                write_csv(table, headers, cells, "\t" if suffix == ".tsv" else separator)


def as_cell(value: Any) -> Any:
    if isinstance(value, Lines):
        return "\n".join(value)
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False)
    return value


def _distinct(headers: Sequence[str]) -> list[str]:
    """A JSON object has each name once. The user's own give way to those that programs read."""
    taken = {header for header in headers if not isinstance(header, OwnText)}
    names = []
    for index, header in enumerate(headers, 1):
        name = str(header)
        while isinstance(header, OwnText) and (not name or name in taken):
            name = f"{name} (column {index})".lstrip()
        taken.add(name)
        names.append(name)
    return names


@contextmanager
def whole_or_not_at_all(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the path's place."""
    with disk_errors(f"write {path}"):
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is not a regular file. Give a name such as results.csv.")
        target = path.resolve()
        # Not in a temporary folder, whose private access list it would keep on Windows.
        draft = target.with_name(f".export-{secrets.token_hex(8)}")
        draft.touch(exist_ok=False)
        try:
            yield draft
            replace(draft, target)
        finally:
            remove(draft)
