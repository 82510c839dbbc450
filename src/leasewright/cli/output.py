"""Everything that commands print. Text stays text: it is never markup, and holds no escapes."""

import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from leasewright.client.prompt import SCREENSHOTS as SCREENSHOTS
from leasewright.client.prompt import note as note
from leasewright.client.terminal import Styled as Styled
from leasewright.client.terminal import console as console
from leasewright.client.terminal import inert as inert
from leasewright.client.terminal import one_line as one_line
from leasewright.client.terminal import plain
from leasewright.client.terminal import rich_text as rich_text
from leasewright.client.terminal import state as state
from leasewright.client.terminal import value as value

if TYPE_CHECKING:
    from rich.table import Table


def say(text: object = "") -> None:
    """A line of a command's result, on standard output."""
    print(inert(text))


def print_json(value: Any) -> None:
    """Records, and lists, iterators and dicts of them. Times are ISO 8601."""
    from pydantic_core import to_jsonable_python

    if not isinstance(value, list | Iterator):
        print(json.dumps(to_jsonable_python(value), indent=2))
        return
    # An item at a time, so that a long list is never in memory as text.
    opening = "["
    for item in value:
        print(opening, json.dumps([to_jsonable_python(item)], indent=2)[1:-2], sep="", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


class CsvOutput(io.StringIO):
    """Passes CSV to standard output: exact UTF-8 to a pipe, and inert text to a terminal."""

    def __init__(self) -> None:
        self._terminal = sys.stdout.isatty()

    def write(self, text: str) -> int:
        if self._terminal:
            sys.stdout.write(inert(text.replace("\r\n", "\n")))
        else:
            sys.stdout.buffer.write(text.encode())
        return len(text)


def local_time(moment: datetime | None) -> str | None:
    return None if moment is None else f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 100:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def rich_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> "Table":
    """Where the terminal is too narrow, the widest columns wrap."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold")
    for header in headers:
        table.add_column(rich_text(header), overflow="fold")
    for row in rows:
        table.add_row(*map(rich_text, row))
    return table


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Leaves out columns that are empty. In a pipe, each row is one line however long."""
    from rich.cells import cell_len

    columns = [column for column in zip(headers, *rows, strict=True) if any(map(plain, column[1:]))]
    if not columns:
        return
    shown, *body = zip(*columns, strict=True)
    if sys.stdout.isatty():
        console().print(rich_table(shown, body))
        return
    widths = [max(cell_len(plain(cell)) for cell in column) for column in columns]
    for row in [shown, *body] if any(shown) else body:
        cells = zip(map(plain, row), widths, strict=True)
        print("  ".join(text + " " * (width - cell_len(text)) for text, width in cells).rstrip())


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Labels and values. Lines are not wrapped, so that a command or a path can be copied."""
    given = [(label, cell) for label, cell in fields if plain(cell)]
    width = max(len(label) for label, _ in given) + 2
    screen = console()
    for label, cell in given:
        line = rich_text("").append(label.ljust(width), "bold").append(rich_text(cell))
        screen.print(line, soft_wrap=True)


def print_heading(text: str) -> None:
    say()
    console().print(rich_text(Styled(text, "bold")), soft_wrap=True)
