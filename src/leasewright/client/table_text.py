"""Rows from CSV and TSV files."""

import csv
import re
from collections.abc import Collection, Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from leasewright.client.table_header import (
    SAMPLE_ROWS,
    Record,
    describe_column,
    describe_row,
    find_header,
    trim_header,
)
from leasewright.errors import InvalidInput

MAX_LINE_CHARS = 4_000_000

_SEPARATORS = ",;\t"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\w\n])"?[,;\t ]*\n?', re.IGNORECASE)
# `read_lines` refuses this character, so as a separator it never splits a row.
_ONE_COLUMN = "\0"


def read_lines(path: Path, encoding: str | None) -> Generator[str, None, None]:
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARS), ""), 1):
                if "\0" in line:
                    raise _wrong_encoding(path, encoding, f" (line {number} has a NUL character)")
                if len(line) == MAX_LINE_CHARS:
                    raise InvalidInput(
                        f"{path}, line {number} is longer than {MAX_LINE_CHARS:,} "
                        "characters. Pass long text as a file argument."
                    )
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except LookupError:
        raise InvalidInput(
            f"{encoding!r} is not a text encoding. "
            "Give --encoding a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def _wrong_encoding(path: Path, encoding: str | None, sign: str = "") -> InvalidInput:
    return InvalidInput(
        f"{path} is not text in the {encoding or 'UTF-8'} encoding{sign}. Save it as UTF-8, "
        "or name its encoding with --encoding, such as --encoding cp1252 or --encoding utf-16."
    )


class TextSheet:
    def __init__(self, path: Path, encoding: str | None, known: Collection[str]) -> None:
        self.source = str(path)
        self._path = path
        self._encoding = encoding
        with closing(self._lines()) as lines:
            first_line = next(lines, "")
        if first_line.startswith("```"):
            raise InvalidInput(f"{path} is in a Markdown code block. Delete the ``` lines.")
        declared = _SEPARATOR_LINE.fullmatch(first_line)
        # Excel hides the sep= line, so it is a line and not a row.
        self._hidden_lines = 1 if declared else 0
        samples = {sep: self._sample(sep) for sep in (declared[1] if declared else _SEPARATORS)}
        separator, self.header = find_header(self.source, samples, known)
        # Under a lone name, commas and semicolons belong to the value, quoted or not.
        self._separator = separator if declared or len(self.header.cells) > 1 else _ONE_COLUMN

    def records(self) -> Generator[Record, None, None]:
        """The rows under the header."""
        number, line = self.header.number, self.header.line
        taken: list[str] = []

        def remembered(lines: Generator[str, None, None]) -> Generator[str, None, None]:
            for text in islice(lines, self.header.line - 1, None):
                taken.append(text)
                yield text

        spaced = any(cell.startswith(" ") for cell in self.header.cells[1:])
        with closing(self._lines()) as lines:
            reader = csv.reader(
                remembered(lines), delimiter=self._separator, strict=True, skipinitialspace=spaced
            )
            try:
                for cells in reader:
                    if number > self.header.number:
                        yield Record(number, line, cells)
                    number, line = number + 1, line + len(taken)
                    taken.clear()
            except csv.Error as error:
                raise self._unreadable(number, line, "".join(taken), error) from None

    def _sample(self, separator: str) -> list[Record]:
        sample: list[Record] = []
        # A wrong separator can make quotes look broken. `records` reports those that really are.
        with closing(self._lines()) as lines, suppress(csv.Error):
            reader = csv.reader(islice(lines, self._hidden_lines, None), delimiter=separator)
            line = self._hidden_lines + 1
            for number, cells in enumerate(reader, 1):
                record = Record(number, line, cells)
                line = self._hidden_lines + reader.line_num + 1
                if not record.is_empty:
                    sample.append(record)
                if len(sample) == SAMPLE_ROWS:
                    break
        return sample

    def _lines(self) -> Generator[str, None, None]:
        return read_lines(self._path, self._encoding)

    def _unreadable(self, number: int, line: int, text: str, error: csv.Error) -> InvalidInput:
        separator = re.escape(self._separator)
        limit = csv.field_size_limit()
        sound_cell = re.compile(rf'(?: *"(?:[^"]|"")*+"|(?!")[^{separator}\n]*){separator}')
        column = position = 0
        while (cell := sound_cell.match(text, position)) and len(cell[0]) <= limit:
            column, position = column + 1, cell.end()
        headers = [trim_header(name) for name in self.header.cells]
        problem = (
            f"the value is longer than {limit:,} characters, or its quote is never closed. "
            "Close the quote, or pass long text as a file argument."
            if "field limit" in str(error)
            else "a quoted value is not closed, or has text after its closing quote. "
            'Put the whole value in double quotes, and write a quote inside it as "".'
        )
        return InvalidInput(
            f"{self.source}, {describe_row(number, line)}, "
            f"{describe_column(column, headers)}: {problem}"
        )
