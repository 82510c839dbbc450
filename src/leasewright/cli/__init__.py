"""The `leasewright` command. Commands import what is heavy inside their functions."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from leasewright import errors

FAILED = 1
REFUSED = 2
UNAVAILABLE = 3
TIMED_OUT = 4
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + signal.SIGPIPE

_EXIT_CODES = (
    (errors.InvalidInput | errors.NotFound | errors.Conflict, REFUSED),
    (errors.StorageError | errors.BrowserError | errors.LeaseLost, UNAVAILABLE),
    (errors.TimedOut, TIMED_OUT),
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        code = _run(argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return code


def _run(argv: Sequence[str] | None) -> int:
    from typer.main import get_command

    from leasewright.cli.app import app
    from leasewright.cli.output import note

    try:
        get_command(app).main(argv, prog_name="leasewright")
    except SystemExit as leaving:
        if isinstance(leaving.__context__, BrokenPipeError):
            return PIPE_CLOSED
        return int(leaving.code or 0)
    except (errors.LeasewrightError, errors.LeaseLost) as error:
        note(f"Error: {error}")
        return next((code for kind, code in _EXIT_CODES if isinstance(error, kind)), FAILED)
    return 0
