"""Reads text that a person saved or piped in, as their editor showed it, whatever the locale."""

import io
import json
import re
from typing import cast

from leasewright.errors import InvalidInput

# Each file that was joined to another brings its own mark.
_MARKS = re.compile("(?m)^\ufeff+")


def encoding_of(start: bytes) -> str:
    """UTF-8, unless a byte-order mark names another. Without a mark, any other is a guess."""
    named = json.detect_encoding(start).upper()
    return named if named in ("UTF-16", "UTF-32") else "UTF-8"


class _Borrowing(io.TextIOWrapper):
    def close(self) -> None:
        """The stream is its owner's to close, and may be standard input."""


class TextReader:
    """Its lines end in `\\n`, and have no byte-order mark. No error repeats any of the text."""

    def __init__(self, source: str, data: io.BufferedReader) -> None:
        self._source = source
        self._file = _Borrowing(data, encoding_of(data.peek()))

    def read(self, most: int = -1, *, line: bool = False) -> str:
        """Up to `most` characters, and with `line` no more than the next line."""
        try:
            text = self._file.readline(most) if line else self._file.read(most)
        except UnicodeError:
            raise self._refusal(f"it has bytes that are not {self._file.encoding}") from None
        if "\0" in text:
            raise self._refusal("it has a NUL character, as UTF-16 without a byte-order mark does")
        return _MARKS.sub("", text)

    def _refusal(self, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._source} cannot be read as text: {cause}. Save it as UTF-8.")


def read_text(source: str, data: bytes) -> str:
    """`source` is how an error names it."""
    return TextReader(source, io.BufferedReader(cast(io.RawIOBase, io.BytesIO(data)))).read()


def one_value(text: str) -> str:
    """Without what an editor adds and does not show: a mark, and empty lines at either end."""
    lines = re.split(r"\r\n?|\n", _MARKS.sub("", text))
    filled = [at for at, line in enumerate(lines) if line.strip()]
    return "\n".join(lines[filled[0] : filled[-1] + 1]) if filled else ""
