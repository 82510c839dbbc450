"""`leasewright demo`."""

import contextlib
import dataclasses
import json
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from leasewright.errors import InvalidInput

_MOST_JOBS = 1_000
_LONGEST_RENDER = 600


def command(
    jobs: Annotated[int, typer.Option(min=1, max=_MOST_JOBS, help="How many generations.")] = 12,
    render_seconds: Annotated[float, typer.Option(help="How long the site takes for each.")] = 10,
    compare: Annotated[
        bool, typer.Option("--compare", help="Also run with no lock, and with a whole-job lock.")
    ] = False,
    serve: Annotated[
        bool, typer.Option("--serve", help="Show the control room at work, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Port for --serve; 0 takes a free one.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Run a batch of jobs against a small site of its own, and check every file.

    It works in a new temporary folder, and leaves your profiles and jobs alone.
    """
    from rich.console import Console

    from leasewright.browser.chromium.finder import find_browser

    if not 0 <= render_seconds <= _LONGEST_RENDER:
        raise InvalidInput(
            f"--render-seconds must be from 0 to {_LONGEST_RENDER}, not {render_seconds:g}."
        )
    if serve and (compare or as_json):
        raise InvalidInput("--serve has no result to compare or to print as JSON. Use it alone.")
    find_browser(os.environ.get("LEASEWRIGHT_BROWSER"), headless=True)
    console = Console(stderr=as_json, markup=False, highlight=False, emoji=False, soft_wrap=True)
    folder = Path(tempfile.mkdtemp(prefix="leasewright-demo-"))
    try:
        with _stopping_as_on_ctrl_c():
            if serve:
                from leasewright.demo import control_room

                control_room.serve(folder, console, jobs, render_seconds, port)
            from leasewright.demo import tour

            outcome = tour.run(folder, console, jobs, render_seconds, compare)
    except KeyboardInterrupt:
        console.print(f"\nStopped. The demo's files are in {folder}")
        if serve:
            return
        raise
    if as_json:
        print(json.dumps(dataclasses.asdict(outcome), indent=2, default=str))
    if not outcome.ok:
        raise typer.Exit(1)


@contextlib.contextmanager
def _stopping_as_on_ctrl_c() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
