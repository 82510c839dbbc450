"""Finds the App in a user's file or module."""

import contextlib
import importlib
import importlib.util
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from pydantic_core import SchemaError

from leasewright.errors import InvalidInput, LeasewrightError
from leasewright.model.secrets import redact
from leasewright.settings import Settings
from leasewright.system import console
from leasewright.tasks import sources
from leasewright.tasks.app import App, registry_of

log = logging.getLogger("leasewright.worker")

_OURS = str(Path(__file__).parent.parent)


def load_app(reference: str) -> App:
    """`reference` is `tasks.py` or `package.module`, with `:name` if it has several apps."""
    source, _, attribute = reference.rpartition(":")
    if not source or not attribute.isidentifier():
        source, attribute = reference, ""
    is_file = source.endswith(".py") or "/" in source or os.sep in source
    if is_file and not Path(source).is_file():
        raise InvalidInput(f"The task file {source} does not exist.")
    sources.remember_imports()
    try:
        module = _import_file(Path(source).resolve()) if is_file else _import_module(source)
    except (Exception, SystemExit) as error:
        raise cannot_import(source, error) from None
    apps = {name: value for name, value in vars(module).items() if isinstance(value, App)}
    found = apps.get(attribute or "app")
    if not (found or attribute) and len(set(map(id, apps.values()))) == 1:
        found = next(iter(apps.values()))
    if found:
        for spec in registry_of(found).tasks.values():
            spec.arguments.resolve()
        return found
    if apps:
        raise InvalidInput(f"Say which app of {source} to use, as {source}:{next(iter(apps))}.")
    raise InvalidInput(f"{source} has no app. Give it one: app = leasewright.App()")


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Around the import of the user's file, which may begin as a script does."""
    handlers = {number: signal.getsignal(number) for number in console.FRAGILE_SIGNALS}
    home = Settings.load().home
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)
    if (moved := Settings.load().home) != home:
        log.warning(
            "Importing the tasks moved the home from %s to %s. Other commands use the first, "
            "unless LEASEWRIGHT_HOME is set to the second.",
            home,
            moved,
        )


def cannot_import(source: str, error: BaseException) -> InvalidInput:
    return InvalidInput(f"Cannot import {source}{_where(error)}: {_what(error)}")


def _import_module(name: str) -> ModuleType:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, here)
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    # As when Python runs a script, its neighbours can be imported.
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    name = path.stem
    if (loaded := sys.modules.get(name)) is not None:
        if getattr(loaded, "__file__", None) == str(path):
            return loaded
        name = f"leasewright_app_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    if path.suffix == ".py":
        spec.loader = sources.Loader(name, str(path))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _where(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f" ({Path(error.filename or '').name}, line {error.lineno})"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.name == "<module>" and not frame.filename.startswith(_OURS):
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


def _what(error: BaseException) -> str:
    if isinstance(error, LeasewrightError):
        return str(error)
    message = error.msg if isinstance(error, SyntaxError) else str(error)
    first, *rest = f"{type(error).__name__}: {message.strip()}".split("\n")
    # pydantic's builder gives the cause last, under lines that only lead to it.
    cause = rest[-1:] if isinstance(error, SchemaError) else []
    return redact(" ".join([first, *map(str.strip, cause)]))
