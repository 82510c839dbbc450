"""A user can name, in an annotation, every type that the client takes or returns."""

import inspect
import subprocess
import sys
import typing

import pytest

import leasewright
import leasewright.testing

pytestmark = pytest.mark.quick

PUBLIC = {name: getattr(leasewright, name) for name in leasewright.__all__}


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("leasewright")


def annotations_of(thing):
    """Those of a function, or of a class's public fields, methods and properties."""
    if isinstance(thing, property):
        thing = thing.fget
    # Names that are imported only for type checkers resolve if, and only if, they are public.
    hints = typing.get_type_hints(thing, localns=PUBLIC)
    yield from (hint for name, hint in hints.items() if not name.startswith("_"))
    if inspect.isclass(thing):
        for name, member in inspect.getmembers(thing):
            function = member.fget if isinstance(member, property) else member
            if not name.startswith("_") and inspect.isfunction(function) and is_ours(function):
                yield from annotations_of(function)


def types_reached(*starts):
    found, waiting = set(), [hint for start in starts for hint in annotations_of(start)]
    while waiting:
        hint = waiting.pop()
        waiting += hint if isinstance(hint, list) else typing.get_args(hint)
        kind = typing.get_origin(hint) or hint
        if inspect.isclass(kind) and is_ours(kind) and kind not in found:
            found.add(kind)
            waiting += annotations_of(kind)
    return found


def test_every_type_in_a_public_signature_is_exported():
    clients = [leasewright.Client(), leasewright.AsyncClient()]
    parts = [part for each in clients for name, part in vars(each).items() if name[0] != "_"]
    reached = types_reached(*map(type, clients + parts), leasewright.file_of)

    assert {leasewright.Boundary, leasewright.SyncProfile, leasewright.ProfileSettings} < reached
    assert [kind for kind in reached if PUBLIC.get(kind.__name__) is not kind] == []
    # A dataclass without a docstring is given its signature as one.
    documented = {kind.__name__: vars(kind).get("__doc__") or "" for kind in reached}
    assert [name for name, text in documented.items() if not text.strip().endswith(".")] == []


def test_every_name_of_the_test_kit_loads():
    assert "probe_flow" in leasewright.testing.__all__
    assert all(is_ours(getattr(leasewright.testing, name)) for name in leasewright.testing.__all__)


IMPORTS = [
    "from leasewright.receipts import from_element, from_redirect, from_response",
    "from leasewright.receipts import *; from_redirect",
    "import leasewright.receipts; leasewright.receipts.from_redirect",
    "import leasewright.receipts as module; module.from_redirect",
    "from leasewright import receipts; receipts.from_redirect",
    "import leasewright; leasewright.receipts.from_redirect",
    "from leasewright.testing import Sandbox, probe_flow",
    "from leasewright import testing; testing.Sandbox",
    "import leasewright; leasewright.testing.Sandbox",
    "from leasewright import *; App, receipts.from_redirect",
]
EACH_FIRST = """
import sys
lines = sys.argv[1:]
for first in lines:
    # Other packages stay loaded, and the three public modules are as in a new interpreter.
    for name in ("leasewright", "leasewright.receipts", "leasewright.testing"):
        sys.modules.pop(name, None)
    for line in [first, *lines]:
        exec(line, {})
"""


@pytest.mark.parametrize("order", [1, -1])
def test_the_public_modules_are_imported_by_any_spelling_in_any_order(order):
    subprocess.run([sys.executable, "-c", EACH_FIRST, *IMPORTS[::order]], check=True)


def test_the_package_calls_its_public_modules_public():
    public = leasewright.__doc__.partition("are public")[0]
    modules = [module.__name__ for module in PUBLIC.values() if inspect.ismodule(module)]
    assert modules and all(f"`{name}`" in public for name in modules)


def test_a_task_file_loads_neither_the_store_nor_the_browser():
    script = (
        "from leasewright import App, Fail, File, Flow, Job, Schedule, TaskOptions, receipts; "
        "import leasewright.testing, sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "leasewright.receipts" in loaded
    assert not {"sqlalchemy", "playwright"} & set(loaded)
