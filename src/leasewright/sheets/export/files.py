"""Names a batch's files after their rows, and writes them to a folder."""

import itertools
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from leasewright import system
from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.blobs.files import digest_file
from leasewright.errors import Conflict, InvalidInput
from leasewright.model.artifact_names import folded
from leasewright.model.record_marks import shows
from leasewright.model.records import Artifact, State
from leasewright.model.values import clip, quoted, safe_file_name
from leasewright.sheets.export import DEFAULT_PATTERN
from leasewright.sheets.export.rows import BatchLine, BatchReader, value_of
from leasewright.sheets.tables import column_name
from leasewright.store import files
from leasewright.store.db.database import Database

_OWN_FIELDS = ("id", "row", "name", "stem", "suffix")
_SLASH = re.compile(r"[/\\]")
_DEEPEST = 10

_Pattern = list[list[tuple[str, str | None]]]
"""For each folder and then the file: its pieces of text, each with the field that follows."""


@shows("path", "job", "row", "new")
@dataclass(frozen=True, slots=True, kw_only=True)
class FetchedFile:
    """This says where `batches.fetch` put one file, and which job and row it belongs to."""

    path: Path
    job: int
    row: int
    new: bool
    """False if the folder had it already."""


class NamedFile(NamedTuple):
    path: PurePosixPath
    """No other file of the batch has it, even where letter case does not count."""
    wanted: PurePosixPath
    """As the pattern spells it. Another file may want it too."""
    job: int
    row: int
    artifact: Artifact


def named_files(db: Database, batch: str, pattern: str) -> Iterator[NamedFile]:
    """Those of the jobs that succeeded. A bad pattern is refused at once."""
    reader = BatchReader(db, batch)
    parts = _DEFAULT if pattern == DEFAULT_PATTERN else _parse(pattern)
    headers = {column_name(h): h for layout in reader.layouts for h in layout["headers"] if h}
    fields = {field for part in parts for _, field in part if field not in (None, *_OWN_FIELDS)}
    if any(column_name(str(field)) not in headers for field in fields):
        # Jobs that came from no table have their arguments for columns.
        for line in reader:
            headers |= {name: name for name, _ in line.named if name and name not in headers}
    for field in fields:
        if column_name(str(field)) not in headers:
            known = clip(", ".join(f"{{{name}}}" for name in (*_OWN_FIELDS, *headers.values())))
            raise InvalidInput(f"Batch {batch} has no column {quoted(field)}. Use: {known}.")
    names = _Names(reader, parts)
    return (each for line in reader for each in names.of_row(line))


def default_paths(reader: BatchReader, line: BatchLine) -> list[str]:
    return [str(file.path) for file in _Names(reader, _DEFAULT).of_row(line)]


def _parse(pattern: str) -> _Pattern:
    parts: _Pattern = [[]]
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


_DEFAULT = _parse(DEFAULT_PATTERN)


class _Names:
    """Gives each file a path of its own. The zip, `fetch` and `job.files` all ask here."""

    def __init__(self, reader: BatchReader, parts: _Pattern) -> None:
        self._reader, self._parts = reader, parts
        self._taken: set[str] = set()
        self._copies: dict[PurePosixPath, Iterator[PurePosixPath]] = {}

    def of_row(self, line: BatchLine) -> Iterator[NamedFile]:
        """Jobs choose in the order in which they finished, so a fetched path keeps its file."""
        if self._parts is _DEFAULT:
            # Each row has a folder of its own, so memory need not grow with the batch.
            self._taken, self._copies = set(), {}
        done = (job for job in line.jobs if job.state is State.SUCCEEDED)
        for job in sorted(done, key=lambda job: (job.finished_at, job.id)):
            for artifact in job.artifacts:
                wanted = self._spelled(line, job.id, PurePosixPath(artifact.name))
                copies = self._copies.setdefault(wanted, _numbered(wanted))
                path = next(each for each in copies if folded(str(each)) not in self._taken)
                self._taken.add(folded(str(path)))
                yield NamedFile(path, wanted, job.id, line.number, artifact)

    def _spelled(self, line: BatchLine, job: int, file: PurePosixPath) -> PurePosixPath:
        own = dict(
            zip(_OWN_FIELDS, (job, line.number, file.name, file.stem, file.suffix), strict=True)
        )

        def value(field: str | None) -> object:
            if field is None or field in own:
                return own.get(field or "", "")
            wanted, headers = column_name(field), self._reader.headers
            cells = (c for i, c in line.cells.items() if column_name(headers[i]) == wanted)
            return value_of(line.named.get((wanted, 1)) or next(cells, ""))

        names = ("".join(f"{text}{value(field)}" for text, field in part) for part in self._parts)
        safe = (_SLASH.sub("_", name) if name.strip(". ") else "_" for name in names)
        return PurePosixPath(*(system.files.local_name(safe_file_name(name)) for name in safe))


def _numbered(path: PurePosixPath) -> Iterator[PurePosixPath]:
    """The path, and then the names for other files that want it."""
    yield path
    for copy in itertools.count(2):
        yield path.with_name(safe_file_name(path.name, f" ({copy})"))


def fetch(backend: Backend, batch: str, folder: Path, pattern: str) -> list[FetchedFile]:
    """A file that is there is never changed. If it has the same bytes, it counts as written."""
    places, planned = _Places(folder), []
    for file in named_files(backend.db, batch, pattern):
        with disk_errors(f"write {folder / file.path}"):
            path, new = places.take(file)
        if pattern == DEFAULT_PATTERN and path != folder / file.path:
            raise Conflict(
                f"{folder / file.path} is there with other contents, so job.files would lead row "
                f"{file.row} to the wrong file. Nothing was written. Move it away, give the batch "
                "a folder of its own, or name the files in another way.",
                hint="The option for that is --name.",
            )
        planned.append((FetchedFile(path=path, job=file.job, row=file.row, new=new), file.artifact))
    for fetched, artifact in planned:
        if fetched.new:
            with disk_errors(f"write {fetched.path}"):
                system.files.long_path(fetched.path.parent).mkdir(parents=True, exist_ok=True)
            stored = backend.db.read_indexed(files.find, fetched.job, files.ARTIFACT, artifact.name)
            backend.blobs.get(stored.blob, fetched.path)
    return [fetched for fetched, _ in planned]


class _Places:
    """Finds each file's place in a folder that may have files already, its own or others."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._real = folder, folder.resolve()
        self._taken: set[str] = set()
        self._names: dict[PurePosixPath, Iterator[PurePosixPath]] = {}
        self._passed: dict[tuple[PurePosixPath, str], list[PurePosixPath]] = {}
        """By wanted path and digest, the files that were there with other bytes than wanted."""

    def take(self, file: NamedFile) -> tuple[Path, bool]:
        """Where the file belongs, and whether it must be written there."""
        if not (self._folder / file.path.parent).resolve().is_relative_to(self._real):
            raise InvalidInput(f"{self._folder / file.path.parent} is a link out of the folder.")
        passed = self._passed.get((file.wanted, file.artifact.sha256), [])
        earlier = (passed.pop(0) for _ in range(len(passed)))
        names = self._names.setdefault(file.wanted, _numbered(file.wanted))
        for name in itertools.chain(earlier, [file.path], names):
            path = system.files.long_path(self._folder / name)
            if folded(str(name)) in self._taken or path.is_symlink() or path.is_dir():
                continue
            there = digest_file(path)[0] if path.exists() else None
            if there in (None, file.artifact.sha256):
                break
            self._passed.setdefault((file.wanted, there), []).append(name)
        self._taken.add(folded(str(name)))
        return self._folder / name, there is None
