"""Opens a workbook with openpyxl, and stops it before a small file unpacks to fill the memory.

openpyxl lets go of each row once it has read it, and keeps everything else. So the XML is counted
on its way there, at about what it will cost.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat
from zipfile import ZipFile

from leasewright.errors import InvalidInput

MAX_UNPACKED_BYTES = 1024**3
MAX_HELD_BYTES = 512 * 1024**2
MAX_ROW_BYTES = 16 * 1024**2
_ELEMENT_BYTES = 90
_ATTRIBUTE_BYTES = 60


class Workbook(ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
        self.held = 0
        self._strings: Any = None

    def load(self, *, formulas: bool = False) -> Any:
        """An openpyxl workbook, which shows each formula or its saved value, never both."""
        from openpyxl.reader.excel import ExcelReader

        reader: Any = ExcelReader(
            self.path, read_only=True, data_only=not formulas, keep_links=False
        )
        reader.archive.close()
        reader.archive = self
        if self._strings is not None:
            reader.shared_strings, reader.read_strings = self._strings, lambda: None
        # It warns of styles and extensions that would be lost on a save, and we never save.
        with warnings.catch_warnings(action="ignore"):
            reader.read()
        self._strings = reader.shared_strings
        return reader.wb

    def open(self, name: Any, *args: Any, **options: Any) -> Any:
        return _CountedPart(self, super().open(name, *args, **options))

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        self.held += self.getinfo(name).file_size
        return super().read(name, pwd)


class _CountedPart(io.RawIOBase):
    def __init__(self, book: Workbook, part: IO[bytes]) -> None:
        self._book, self._part = book, part
        self._place = "a cell"
        # What the row or shared text that is being read costs so far, and how much of it is text.
        self._open: int | None = None
        self._characters = 0
        self._parser = expat.ParserCreate(namespace_separator="}")
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text

    def readinto(self, buffer: Any) -> int:
        chunk = self._part.read(len(buffer))
        # A picture is no XML, and openpyxl reports XML that is damaged.
        with suppress(expat.ExpatError):
            self._parser.Parse(chunk)
            unfinished_tag = self._part.tell() - self._parser.CurrentByteIndex
            if max(self._open or 0, unfinished_tag) > MAX_ROW_BYTES:
                raise InvalidInput(
                    f"{self._book.path}: {self._place} is larger than {MAX_ROW_BYTES >> 20} MiB. "
                    "Pass long text as a file argument."
                )
        if self._book.held > MAX_HELD_BYTES:
            raise _too_large(self._book.path)
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if name.endswith(("}row", "}si")):
            self._place = f"row {attributes['r'][:10]}" if "r" in attributes else "a cell"
            # Only a row with a height or a style has its attributes kept.
            if all(each in ("r", "spans") or "}" in each for each in attributes):
                attributes = {}
            self._book.held += _cost(attributes)
            self._open = self._characters = 0
        else:
            self._add(_cost(attributes))

    def _text(self, text: str) -> None:
        size = len(text) if text.isascii() else 2 * len(text)
        self._characters += size
        self._add(size)

    def _end(self, name: str) -> None:
        if name.endswith("}si"):
            self._book.held += _ATTRIBUTE_BYTES + self._characters
        if name.endswith(("}row", "}si")):
            self._open, self._place = None, "a cell"

    def _add(self, size: int) -> None:
        if self._open is None:
            self._book.held += size
        else:
            self._open += size


def _cost(attributes: dict[str, str]) -> int:
    return _ELEMENT_BYTES + _ATTRIBUTE_BYTES * len(attributes) + sum(map(len, attributes.values()))


def _too_large(path: Path) -> InvalidInput:
    return InvalidInput(
        f"{path} would take more than {MAX_HELD_BYTES >> 20} MiB of memory to read. "
        "Split it, or save the sheet as CSV UTF-8."
    )


@contextmanager
def open_workbook(path: Path) -> Iterator[Workbook]:
    try:
        with Workbook(path) as book:
            if sum(part.file_size for part in book.infolist()) > MAX_UNPACKED_BYTES:
                raise InvalidInput(
                    f"{path} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Split it."
                )
            yield book
    except PermissionError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except MemoryError:
        raise InvalidInput(
            f"The memory ran out while reading {path}. Split it, or save the sheet as CSV UTF-8."
        ) from None
    except Exception as error:  # openpyxl lets the errors of zip, XML and its own checks out.
        # It also wraps any ValueError, which ours are.
        for ours in (error, error.__cause__):
            if isinstance(ours, InvalidInput):
                raise ours from None
        raise InvalidInput(
            f"{path} is damaged, has a password or is not an Excel workbook. "
            "Save it again as .xlsx or CSV UTF-8."
        ) from error
