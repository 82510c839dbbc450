"""The command line as a tree, and what is piped into it."""

import io

from typer.main import get_command

from leasewright.cli.app import app, load_command


def whole_command():
    """With every command loaded, as if each had been named."""
    root = get_command(app)
    for name in list(root.commands):
        root.add_command(load_command(name))
    return root


def piped(data):
    """A standard input that has these bytes, or this text in UTF-8."""
    data = data.encode() if isinstance(data, str) else data
    return io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)), "ascii")
