"""Finds a row's files: on the disk, among those that were uploaded with it, or in its workbook.

A name that is not there as written is looked for in any letter case and spelling of accents.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from leasewright import system
from leasewright.errors import InvalidInput
from leasewright.model import rows
from leasewright.model.artifact_names import folded
from leasewright.model.references import InputFile, StoredFile
from leasewright.model.values import quoted, safe_file_name
from leasewright.sheets.tables import Picture
from leasewright.store.sheets.sheet import Absent


class InputFiles:
    """With `uploads`, a name never reaches the disk, not even to see whether a file exists.

    With `may_lack`, the store is left to refuse a missing file, since a row's job may have it.
    The files of a workbook's pictures last until `close`.
    """

    def __init__(self, sheet: Path, uploads: Mapping[str, InputFile] | None, may_lack: bool):
        self._sheet, self._uploads, self._may_lack = sheet, uploads, may_lack
        self._uploaded = _by_folded_name(uploads or ())
        self._found: dict[str, InputFile] = {}
        self._listing = cache(_listing)
        self._digest = cache(_digest)
        self._pictures: TemporaryDirectory[str] | None = None
        self.absent: dict[StoredFile, Absent] = {}

    def close(self) -> None:
        if self._pictures:
            self._pictures.cleanup()

    def lasting(self, file: InputFile) -> Path:
        """To tell of after `close`, when a picture is left with only its name."""
        folder = self._pictures and Path(self._pictures.name)
        return file if isinstance(file, Path) and file.parent != folder else Path(file.name)

    def in_cell(self, text: str, pictures: Sequence[Picture]) -> list[InputFile]:
        """The files that a cell names, one on each line, or the pictures that are in it."""
        names = [line.strip() for line in text.splitlines() if line.strip()]
        if pictures and names == [picture.name for picture in pictures]:
            self._pictures = self._pictures or TemporaryDirectory(prefix="leasewright-")
            return [picture.save(Path(self._pictures.name)) for picture in pictures]
        files = [*map(self.find, names)]
        # The row's job may have a file that is absent, and the store refuses it otherwise.
        compared = pictures and not any(map(rows.is_absent, files))
        if compared and {*map(self._digest, files)} != {picture.digest for picture in pictures}:
            raise InvalidInput(
                f"It names {quoted(names[0])}, and holds a picture that is not that file. "
                "Delete the name or the picture."
            )
        return files

    def find(self, written: str) -> InputFile:
        if written not in self._found:
            on_disk = self._uploads is None
            self._found[written] = self._on_disk(written) if on_disk else self._upload(written)
        return self._found[written]

    def lacking(self, written: str, complaint: str) -> StoredFile:
        if not self._may_lack:
            raise InvalidInput(complaint)
        file = rows.absent(safe_file_name(written), len(self.absent))
        self.absent[file] = Absent(written, complaint)
        return file

    def _on_disk(self, written: str) -> InputFile:
        home = written.startswith("~/")
        path = Path.home() / written[2:] if home else self._sheet.parent / written
        return self._respelled(path, written) or self.lacking(
            written,
            f"The input file {path} does not exist. A path starts from the folder of "
            f"{self._sheet.name}.",
        )

    def _respelled(self, path: Path, written: str) -> Path | None:
        if _exists(path):
            return path
        found = Path(path.anchor)
        for part in path.relative_to(found).parts:
            if not _exists(found / part):
                alike = self._listing(found).get(folded(part), [])
                if not alike:
                    return None
                part = _only(alike, written)
            found /= part
        return found

    def _upload(self, written: str) -> InputFile:
        name = system.files.local_name(safe_file_name(written))
        alike = self._uploaded.get(folded(name), [])
        complaint = (
            f"{quoted(PurePath(written).name)} was not uploaded under that name. Send it among "
            "the files, and give its name alone, with no folder."
        )
        if not (alike and self._uploads):
            return self.lacking(written, complaint)
        if len(PurePath(written).parts) > 1:
            raise InvalidInput(complaint)
        return self._uploads[name if name in alike else _only(alike, written)]


def _digest(file: InputFile) -> str:
    if isinstance(file, StoredFile):
        return file.sha256
    if not file.is_file():
        return ""
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InvalidInput(f"Cannot read {file}: {error.strerror}.") from None


def _only(alike: list[str], written: str) -> str:
    if len(alike) > 1:
        raise InvalidInput(
            f"{quoted(written)} could be {' or '.join(map(quoted, sorted(alike)[:5]))}, which "
            "differ only in letter case or accents. Rename one of them."
        )
    return alike[0]


def _exists(path: Path) -> bool:
    try:
        path.stat()
    except (OSError, ValueError):
        return False
    return True


def _listing(folder: Path) -> dict[str, list[str]]:
    try:
        return _by_folded_name(each.name for each in folder.iterdir())
    except OSError:
        return {}


def _by_folded_name(names: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(folded(name), []).append(name)
    return found
