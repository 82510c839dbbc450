"""Reads CSV and TSV files."""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from leasewright.errors import Hint, InvalidInput
from leasewright.sheets.tables.header import (
    MAX_ROW_CHARS,
    Known,
    Record,
    describe_column,
    describe_row,
    find_header,
    row_too_long,
    take_sample,
)
from leasewright.system.text import encoding_of

_SEPARATORS = ",;\t"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\w\n])"?[,;\t ]*\n?', re.IGNORECASE)
# `read_lines` refuses this character, so as a separator it never splits a row.
_ONE_COLUMN = "\0"
_TOO_LONG = "the row is too long"

# The limit on a row is the only one. This setting is the process's, so it is never lowered.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
_NAMES = "a name such as utf-8, utf-16, cp1252 or shift_jis."
_NAME_IT = Hint(f"Give --encoding {_NAMES}", f"Give {_NAMES}", ["encoding"])


def read_lines(path: Path, encoding: str | None) -> Generator[str, None, None]:
    try:
        with path.open("rb") as data:
            encoding = encoding or encoding_of(data.peek())
            with io.TextIOWrapper(data, encoding) as file:
                lines = iter(partial(file.readline, MAX_ROW_CHARS + 1), "")
                for number, line in enumerate(lines, 1):
                    if "\0" in line:
                        sign = f" (line {number} has a NUL character)"
                        raise _wrong_encoding(path, encoding, sign)
                    if len(line) - line.endswith("\n") > MAX_ROW_CHARS:
                        raise row_too_long(f"{path}, line {number}")
                    yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except LookupError:
        raise InvalidInput(f"{encoding!r} is not a text encoding.", hint=_NAME_IT) from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _wrong_encoding(path: Path, encoding: str | None, sign: str = "") -> InvalidInput:
    return InvalidInput(
        f"{path} is not text in the {encoding} encoding{sign}. Save it as UTF-8, "
        "or name its encoding.",
        hint=_NAME_IT,
    )


class TextSheet:
    def __init__(self, path: Path, encoding: str | None, known: Known) -> None:
        self.source = str(path)
        self._path = path
        self._encoding = encoding
        with closing(read_lines(path, encoding)) as lines:
            first_line = next(lines, "")
        if first_line.startswith("```"):
            raise InvalidInput(f"{path} is in a Markdown code block. Delete the ``` lines.")
        declared = _SEPARATOR_LINE.fullmatch(first_line)
        # Excel hides the sep= line, so it is a line and not a row.
        samples = {
            separator: take_sample(self._read(separator, 1, 2 if declared else 1))
            for separator in (declared[1] if declared else _SEPARATORS)
        }
        separator, self.header = find_header(self.source, samples, known)
        # Under a lone name, commas and semicolons belong to the value, quoted or not.
        self._separator = separator if declared or len(self.header.cells) > 1 else _ONE_COLUMN
        self.separator = "," if self._separator == _ONE_COLUMN else separator
        self.title = None

    def records(self) -> Generator[Record, None, None]:
        """The rows under the header."""
        rows = self._read(self._separator, self.header.number, self.header.line, strict=True)
        next(rows, None)
        yield from rows

    def _read(
        self, separator: str, number: int, line: int, *, strict: bool = False
    ) -> Iterator[Record]:
        """From that row on. A wrong separator can make quotes look broken, so `strict` waits."""
        taken: list[str] = []
        size = 0

        def remembered(lines: Iterator[str]) -> Iterator[str]:
            nonlocal size
            for text in lines:
                taken.append(text)
                if (size := size + len(text)) - text.endswith("\n") > MAX_ROW_CHARS:
                    raise csv.Error(_TOO_LONG)
                yield text

        spaced = strict and any(cell.startswith(" ") for cell in self.header.cells[1:])
        with closing(read_lines(self._path, self._encoding)) as lines:
            rest = remembered(islice(lines, line - 1, None))
            try:
                for cells in csv.reader(
                    rest, delimiter=separator, strict=strict, skipinitialspace=spaced
                ):
                    yield Record(number, line, cells)
                    number, line, size = number + 1, line + len(taken), 0
                    taken.clear()
            except csv.Error as error:
                if strict and error.args == (_TOO_LONG,):
                    refusal = row_too_long(f"{self.source}, {describe_row(number, line)}")
                    raise InvalidInput(f"{refusal} If a quote is never closed, close it.") from None
                if strict:
                    raise self._unreadable(number, line, "".join(taken)) from None

    def _unreadable(self, number: int, line: int, text: str) -> InvalidInput:
        separator = re.escape(self._separator)
        sound_cell = re.compile(rf'(?: *"(?:[^"]|"")*+"|(?!")[^{separator}\n]*){separator}')
        column = position = 0
        while cell := sound_cell.match(text, position):
            column, position = column + 1, cell.end()
        return InvalidInput(
            f"{self.source}, {describe_row(number, line)}, "
            f"{describe_column(column, self.header.cells)}: a quoted value is not closed, or has "
            "text after its closing quote. Put the whole value in double quotes, and write a "
            'quote inside it as "".'
        )
