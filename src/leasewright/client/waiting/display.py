"""Draws how far a wait has come, at a terminal or in a notebook."""

import importlib
import io
import logging
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.file_proxy import FileProxy
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from leasewright.client import terminal
from leasewright.client.waiting.watches import Standing
from leasewright.client.words import activity, route, time_left
from leasewright.model.records import JobRecord, State

Draw = Callable[[RenderableType], None]

_NOTEBOOK_COLUMNS = 80

_screen = threading.Lock()


def tally(counts: Iterable[tuple[State, int]]) -> Text:
    totals: Counter[State] = Counter()
    for state, number in counts:
        totals[state] += number
    return Text(", ").join(
        Text(f"{totals[state]:,} {state}", terminal.state(state).style)
        for state in State
        if totals[state]
    )


def summary(found: Standing) -> Text:
    return tally(found.counts.items()) + (f", spent {found.spent}" if found.spent else "")


def remaining(found: Standing) -> str:
    return f", {left} left" if (left := time_left(found.seconds_left)) else ""


def progress(found: Standing, notes: Iterable[str] = ()) -> RenderableType:
    bar = Table.grid(padding=(0, 2))
    bar.add_row(
        ProgressBar(found.total, found.done, width=20),
        Text(f"{found.done:,}/{found.total:,}"),
        summary(found) + remaining(found),
    )
    return Group(bar, jobs_table(found.active), *lines([*found.asked, *notes]))


def lines(notes: Iterable[str]) -> Iterator[Text]:
    return (terminal.rich_text(terminal.Styled(line, "bold yellow")) for line in notes if line)


def jobs_table(jobs: Sequence[JobRecord]) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    for ratio in (None, None, None, None, 1):
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
    for job in jobs:
        cells = (job.id, job.task, route(job), terminal.state(job.state), activity(job))
        table.add_row(*map(terminal.rich_text, cells))
    return table


@contextmanager
def at_terminal() -> Iterator[Draw]:
    """What is printed or logged meanwhile goes above the drawing, which is erased at the end."""
    out, err = sys.stdout, sys.stderr
    live = Live(
        console=terminal.console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=bool(out and out.isatty()),
    )
    with live, ExitStack() as stack:
        # A program that is killed would leave it hidden.
        live.console.show_cursor()
        # A handler keeps the stream that it was made with, where a drawing would erase its lines.
        for handler in _stream_handlers():
            for before, now in (out, sys.stdout), (err, sys.stderr):
                if handler.stream is before and now is not before:
                    stack.callback(handler.setStream, before)
                    handler.setStream(now)
        yield partial(live.update, refresh=True)


def _stream_handlers() -> Iterator["logging.StreamHandler[Any]"]:
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        for handler in getattr(logger, "handlers", ()):
            if isinstance(handler, logging.StreamHandler):
                yield handler


@contextmanager
def _in_notebook() -> Iterator[Draw]:
    """Rich's own live display would need ipywidgets. This is one output that is updated."""
    shown, display = "", importlib.import_module("IPython.display").display
    output = display({"text/plain": shown}, raw=True, display_id=True)

    def draw(drawing: RenderableType) -> None:
        nonlocal shown
        text = io.StringIO()
        # With no colours, the part of the bar that is still to come would be blank.
        Console(
            file=text, width=_NOTEBOOK_COLUMNS, force_jupyter=False, color_system="standard"
        ).print(drawing)
        if text.getvalue() != shown:
            output.update({"text/plain": (shown := text.getvalue())}, raw=True)

    try:
        yield draw
    finally:
        output.update({"text/plain": ""}, raw=True)


@contextmanager
def if_free(notebook: bool) -> Iterator[Draw | None]:
    """None while another wait draws, or the program has a live display of its own."""
    if isinstance(sys.stderr, FileProxy) or not _screen.acquire(blocking=False):
        yield None
        return
    try:
        with _in_notebook() if notebook else at_terminal() as draw:
            yield draw
    finally:
        _screen.release()
