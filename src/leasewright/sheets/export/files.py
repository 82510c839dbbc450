"""Names a batch's files after their rows, and writes them to a folder."""

import itertools
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from leasewright import system
from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.blobs.files import digest_file
from leasewright.errors import InvalidInput
from leasewright.model.records import Artifact, State
from leasewright.model.values import clip, quoted, safe_file_name
from leasewright.sheets.export.rows import BatchLine, BatchReader, value_of
from leasewright.sheets.tables import column_name
from leasewright.store import files
from leasewright.store.db.database import Database

_OWN_FIELDS = ("id", "row", "name", "stem", "suffix")
_SLASH = re.compile(r"[/\\]")
_DEEPEST = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class FetchedFile:
    path: Path
    job: int
    row: int
    new: bool
    """False if the folder had it already."""


class NamedFile(NamedTuple):
    path: PurePosixPath
    """As the pattern spells it. Another file may want it too."""
    job: int
    row: int
    artifact: Artifact


def named_files(db: Database, batch: str, pattern: str) -> Iterator[NamedFile]:
    """Those of the jobs that succeeded. A bad pattern is refused at once."""
    reader = BatchReader(db, batch)
    parts = _parse(pattern)
    headers = {column_name(h): h for layout in reader.layouts for h in layout["headers"] if h}
    fields = {field for part in parts for _, field in part if field not in (None, *_OWN_FIELDS)}
    if any(column_name(str(field)) not in headers for field in fields):
        # Jobs that came from no table have their arguments for columns.
        for _ in reader:
            pass
        headers |= {column_name(header): header for header in reader.headers if header}
    for field in fields:
        if column_name(str(field)) not in headers:
            known = clip(", ".join(f"{{{name}}}" for name in (*_OWN_FIELDS, *headers.values())))
            raise InvalidInput(f"Batch {batch} has no column {quoted(field)}. Use: {known}.")
    return (each for line in reader for each in _of_row(reader, line, parts))


def _parse(pattern: str) -> list[list[tuple[str, str | None]]]:
    """For each folder and then the file: its pieces of text, each with the field that follows."""
    parts: list[list[tuple[str, str | None]]] = [[]]
    try:
        for text, field, spec, conversion in string.Formatter().parse(pattern):
            *folders, rest = _SLASH.split(text)
            for folder in folders:
                parts[-1].append((folder, None))
                parts.append([])
            # A header may have the marks that Python would take for a format.
            tail = (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            parts[-1].append((rest, None if field is None else field + tail))
    except ValueError as error:
        raise InvalidInput(f"The pattern {quoted(pattern)} cannot be read: {error}.") from None
    fixed = ("".join(t for t, _ in part) for part in parts if all(f is None for _, f in part))
    if len(parts) > _DEEPEST or any(not text.strip(". ") for text in fixed):
        raise InvalidInput(
            f"The pattern {quoted(pattern)} must name a file inside the folder, at most "
            f"{_DEEPEST} levels down, such as {{row}}/{{name}}."
        )
    return parts


def _of_row(
    reader: BatchReader, line: BatchLine, parts: list[list[tuple[str, str | None]]]
) -> Iterator[NamedFile]:
    def column(field: str) -> object:
        wanted = column_name(field)
        cells = (c for i, c in line.cells.items() if column_name(reader.headers[i]) == wanted)
        return value_of(next(cells, ""))

    fields = {f: column(f) for part in parts for _, f in part if f and f not in _OWN_FIELDS}
    for job in line.jobs:
        for artifact in job.artifacts if job.state is State.SUCCEEDED else ():
            file = PurePosixPath(artifact.name)
            own = (job.id, line.number, file.name, file.stem, file.suffix)
            values: dict[Any, object] = fields | dict(zip(_OWN_FIELDS, own, strict=True))
            names = (
                "".join(f"{text}{values.get(field, '')}" for text, field in part) for part in parts
            )
            safe = (_SLASH.sub("_", name) if name.strip(". ") else "_" for name in names)
            path = PurePosixPath(*(system.files.local_name(safe_file_name(name)) for name in safe))
            yield NamedFile(path, job.id, line.number, artifact)


def numbered(path: PurePosixPath) -> Iterator[PurePosixPath]:
    """The path, and then the names for other files that want it."""
    yield path
    for copy in itertools.count(2):
        yield path.with_name(safe_file_name(path.name, f" ({copy})"))


def fetch(backend: Backend, batch: str, folder: Path, pattern: str) -> list[FetchedFile]:
    """A file that is there is never changed. If it has the same bytes, it counts as written."""
    places, fetched = _Places(folder), []
    for file in named_files(backend.db, batch, pattern):
        with disk_errors(f"write {folder / file.path}"):
            path, new = places.take(file)
            if new:
                system.files.long_path(path.parent).mkdir(parents=True, exist_ok=True)
        if new:
            stored = backend.db.read_indexed(
                files.find, file.job, files.ARTIFACT, file.artifact.name
            )
            backend.blobs.get(stored.blob, path)
        fetched.append(FetchedFile(path=path, job=file.job, row=file.row, new=new))
    return fetched


class _Places:
    def __init__(self, folder: Path) -> None:
        self._folder, self._real = folder, folder.resolve()
        self._taken: set[PurePosixPath] = set()
        self._names: dict[PurePosixPath, Iterator[PurePosixPath]] = {}
        self._passed: dict[tuple[PurePosixPath, str], list[PurePosixPath]] = {}
        """By wanted path and digest, the files that were there with other bytes than wanted."""

    def take(self, file: NamedFile) -> tuple[Path, bool]:
        """Where the file belongs, and whether it must be written there."""
        if not (self._folder / file.path.parent).resolve().is_relative_to(self._real):
            raise InvalidInput(f"{self._folder / file.path.parent} is a link out of the folder.")
        passed = self._passed.get((file.path, file.artifact.sha256), [])
        earlier = (passed.pop(0) for _ in range(len(passed)))
        names = self._names.setdefault(file.path, numbered(file.path))
        for name in itertools.chain(earlier, names):
            path = system.files.long_path(self._folder / name)
            if name in self._taken or path.is_symlink() or path.is_dir():
                continue
            there = digest_file(path)[0] if path.exists() else None
            if there in (None, file.artifact.sha256):
                break
            self._passed.setdefault((file.path, there), []).append(name)
        self._taken.add(name)
        return self._folder / name, there is None
