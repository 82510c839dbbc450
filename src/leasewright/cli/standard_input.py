"""Takes secrets from a pipe, or at a terminal asks for them without echo."""

import getpass
import io
import sys
from functools import cached_property
from typing import Any, cast

from leasewright.errors import InvalidInput
from leasewright.system.text import TextReader, one_value

# Far more than any value may have, so that an endless pipe ends in an error.
_MOST_CHARACTERS = 1_000_000


class StandardInput:
    """One for each command, since it reads ahead."""

    def __init__(self, data: io.BufferedReader | None = None) -> None:
        """`data` is read in place of `sys.stdin`."""
        self._data = data

    def whole(self, name: str) -> str:
        """All of it as one value, which may have several lines."""
        if _is_a_terminal():
            return _ask(name)
        return one_value(self._reader.read(_MOST_CHARACTERS))

    def line(self, name: str) -> str:
        """The next line that is not empty, or nothing at the end."""
        if _is_a_terminal():
            return _ask(name)
        while (line := self._reader.read(_MOST_CHARACTERS, line=True)) and not line.strip():
            pass
        return one_value(line)

    @cached_property
    def _reader(self) -> TextReader:
        data: Any = sys.stdin.buffer if sys.stdin else io.BufferedReader(cast(Any, io.BytesIO()))
        return TextReader("Standard input", self._data or data)


def _is_a_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _ask(name: str) -> str:
    try:
        return one_value(getpass.getpass(f"{name}: "))
    except EOFError:
        return ""
    except UnicodeDecodeError:
        raise InvalidInput(
            "The terminal sent text in another encoding than its locale names. Set both to UTF-8."
        ) from None
