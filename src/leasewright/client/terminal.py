"""Text for a terminal. It is never markup, and holds no escapes."""

import json
import re
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# Control characters, and those that reverse the text after them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "green": ("succeeded", "ready", "ok"),
    "red": ("failed", "problem"),
    "yellow": ("blocked", "paused", "cooldown", "warning", "needs_answer"),
    "magenta": ("in_doubt", "needs_review"),
    "cyan": ("running", "waiting"),
    "dim": ("cancelled",),
}
_COLOUR_OF = {word: colour for colour, words in _COLOURS.items() for word in words}


class Styled(NamedTuple):
    """A cell with a Rich style, which shows on a terminal only."""

    text: str
    style: str


def inert(text: object) -> str:
    """The text with its control characters spelled out. Line breaks and tabs stay."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object, length: int | None = None) -> str:
    line = re.sub(r"\s*[\n\t]\s*", " ", inert(text)).strip()
    return line if length is None or len(line) <= length else line[: length - 1] + "…"


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def state(word: str) -> Styled:
    return Styled(word, _COLOUR_OF.get(word, ""))


def value(data: Any) -> str:
    """A JSON value for people: text as it is."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def rich_text(cell: object) -> "Text":
    from rich.text import Text

    return Text(plain(cell), cell.style if isinstance(cell, Styled) else "")


def plain(cell: object) -> str:
    return "" if cell is None else one_line(cell.text if isinstance(cell, Styled) else cell)
