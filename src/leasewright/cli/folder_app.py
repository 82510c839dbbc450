"""The working folder's `tasks.py`, in place of an `--app` that was not given.

A command takes it only where it would otherwise refuse, or could not tell a price. What works with
no `--app`, such as `serve`, `mcp` or a plain `enqueue`, means the same in every folder.
"""

import ast
import warnings
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from leasewright.cli import output
from leasewright.cli.options import load
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.tasks.app import App

FILE = "tasks.py"
_LARGEST = 2**20
_terms = attrgetter("arguments", "unit", "cost")


def exists(task: str | None = None) -> bool:
    """Whether the file makes an `App`, and mentions the task if one is given.

    It is read and not run, since Invoke and Celery have files of the same name.
    """
    path = Path(FILE)
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            return False
        text = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            nodes = [*_run_on_import(ast.parse(text))]
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    spellings = {name for node in nodes for name in _spellings_of_app(node)}
    return (task or "").encode(errors="replace") in text and any(
        isinstance(node, ast.Call) and ast.unparse(node.func) in spellings for node in nodes
    )


def take(task: str | None = None) -> str | None:
    """The file's name if it `exists`, in which case the user is told that it is used."""
    if not exists(task):
        return None
    output.note(f"Using this folder's {FILE}, since no task file was named.")
    return FILE


def as_offered(client: "Client", task: str | None) -> "App | None":
    """The app, for judging jobs that workers will run. It raises if they have other code."""
    from leasewright.tasks.app import registry_of

    if not take(task):
        return None
    app = load(FILE)
    registry = registry_of(app)
    specs = registry.tasks if task is None else {task: registry.find(task)}
    for offered in client.tasks():
        # A task that was only paused has no arguments on record.
        if offered.arguments and (spec := specs.get(offered.name)):
            own = spec.record()
            if _terms(own) != _terms(offered):
                raise InvalidInput(
                    f"Task {own.name} of {FILE} differs from the one that a worker has offered.",
                    hint=f"To use it all the same, add --app {FILE}.",
                )
    return app


def _run_on_import(module: ast.AST) -> Iterator[ast.AST]:
    waiting = [module]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            waiting += ast.iter_child_nodes(node)


def _spellings_of_app(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and (node.module, node.level) == ("leasewright", 0):
        return [each.asname or "App" for each in node.names if each.name in ("App", "*")]
    if isinstance(node, ast.Import):
        bound = [(each.asname, each.name) for each in node.names]
        return [
            f"{alias or 'leasewright'}.App"
            for alias, name in bound
            if (name if alias else name.partition(".")[0]) == "leasewright"
        ]
    return []
