"""The form in which a batch keeps its workbook: with what was read from it, and encrypted.

It is encrypted since a task may declare at any time that a column holds secrets. What was read is
kept so that an export can pair rows with their cells, and need not read the workbook in memory.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.sheets.workbooks.package import Package

# These are part of the stored format.
_PURPOSE = "workbook"
_READ = "leasewright/read.jsonl"


@dataclass(frozen=True, kw_only=True)
class Facts:
    layout: dict[str, Any]
    header_row: int
    exported: list[tuple[int, str]]
    """The columns of the sheet that an export added, which the layout leaves out."""
    asking: list[int]
    """The columns of the layout that say what a row's job is, with the key column."""


class ReadRow(NamedTuple):
    number: int
    cells: list[str | None]
    """In the layout's columns. None is a cell of a skipped row that could not be read."""
    exported_as: int | None
    skipped: bool = False


def store(backend: Backend, path: Path, facts: Facts, rows: Iterable[ReadRow]) -> str:
    """Returns the blob's key. Pruning takes it unless a batch soon points to it."""
    with (
        disk_errors(f"keep a copy of {path} in the temporary folder"),
        tempfile.TemporaryDirectory() as folder,
    ):
        clear, sealed = Path(folder, "clear"), Path(folder, "sealed")
        shutil.copyfile(path, clear)
        with (
            ZipFile(clear, "a", ZIP_DEFLATED, compresslevel=1) as archive,
            TextIOWrapper(archive.open(_READ, "w", force_zip64=True), encoding="ascii") as lines,
        ):
            print(json.dumps(asdict(facts)), file=lines)
            lines.writelines(f"{json.dumps(row)}\n" for row in rows)
        backend.cipher.seal_file(clear, sealed, _PURPOSE)
        return backend.store_file(sealed, path.name).blob


class StoredWorkbook:
    def __init__(self, archive: ZipFile) -> None:
        self._archive, self.package = archive, Package(archive)
        del self.package.parts[_READ]
        with archive.open(_READ) as lines:
            self.facts = Facts(**json.loads(lines.readline()))

    def rows(self) -> Iterator[ReadRow]:
        with self._archive.open(_READ) as lines:
            lines.readline()
            yield from (ReadRow(*json.loads(line)) for line in lines)


@contextmanager
def opened(backend: Backend, blob: str) -> Iterator[StoredWorkbook]:
    # The clear copy has no name, so it goes even if the process is killed.
    with tempfile.TemporaryFile() as clear:
        with (
            disk_errors("keep the workbook in the temporary folder"),
            tempfile.TemporaryDirectory() as folder,
        ):
            backend.blobs.get(blob, sealed := Path(folder, "sealed"))
            clear.writelines(backend.cipher.unsealed_chunks(sealed, _PURPOSE))
        with ZipFile(clear) as archive:
            yield StoredWorkbook(archive)
