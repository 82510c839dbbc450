"""`leasewright init`."""

import os
from importlib.resources import files
from pathlib import Path

from leasewright.cli import folder_app
from leasewright.cli.output import say

_TASKS, _TEST = folder_app.FILE, "test_tasks.py"

_RUN_THE_TEST = """Run the test, against a small site that it starts by itself:
       pip install pytest && pytest test_tasks.py"""
_STARTER_STEPS = (
    """Add a profile, with its password or by signing in yourself:
       leasewright profile add main
       leasewright profile secret set main password
       leasewright profile login main https://your.site/login""",
    """Record your site's steps, and put them in tasks.py:
       leasewright record https://your.site --profile main""",
    """Try the flow up to its submit, which costs nothing:
       leasewright run tasks.py generate --profile main --arg prompt="a fox" --rehearse""",
    """Enqueue a job, and run it:
       leasewright enqueue generate --profile main --arg prompt="a fox"
       leasewright worker tasks.py --reload""",
    "Before giving the profile more tabs, see what they share: leasewright probe --help",
)
_SIGN_IN = """Add a profile, and sign in:
       leasewright profile add main
       leasewright profile login main https://your.site/login"""
_RECORD = """Record your site's steps in a file of their own:
       leasewright record https://your.site --profile main --name TASK --to FILE"""
_RUN = """Enqueue a job, and run it:
       leasewright enqueue TASK --profile main --arg NAME=TEXT
       leasewright worker {} --reload"""


def command() -> None:
    """Make the store. In a folder with no tasks.py, also write a starter and its test.

    It overwrites nothing, so it is safe to run again.
    """
    from leasewright.cli.options import connect
    from leasewright.client.client import backend_of

    with connect() as client:
        store = str(backend_of(client, create=True).db)
    # Beside a package of that name, one of the two could no longer be imported.
    is_package = any(Path("tasks").glob("*.py"))
    written = [_TASKS] if not is_package and _write(_TASKS) else []
    # The starter's test fits no other file.
    if _is_starter(_TASKS):
        written += [_TEST] if _write(_TEST) else []
        steps = [_RUN_THE_TEST] * _is_starter(_TEST) + [*_STARTER_STEPS]
    elif folder_app.exists():
        steps = [_SIGN_IN, _RUN.format(_TASKS)]
    else:
        steps = [_SIGN_IN, _RECORD, _RUN.format("FILE")]
    found = ["tasks/"] * is_package + [name for name in (_TASKS, _TEST) if os.path.lexists(name)]
    kept = [name for name in found if name not in written]
    did = [("Wrote", written), ("Kept", kept)]
    said = "".join(f"{verb} {' and '.join(names)}. " for verb, names in did if names)
    say(f"{said}The store is {store}.\n\nNext:")
    for number, step in enumerate(steps, 1):
        say(f"  {number}. {step}")


def _starter(name: str) -> bytes:
    return files("leasewright.authoring").joinpath("starter", f"{name}.txt").read_bytes()


def _is_starter(name: str) -> bool:
    path = Path(name)
    try:
        return path.is_file() and path.read_bytes() == _starter(name)
    except OSError:
        return False


def _write(name: str) -> bool:
    """False if the name is taken."""
    from leasewright.blobs.disk import disk_errors

    if os.path.lexists(name):
        return False
    with disk_errors(f"write {name}"), Path(name).open("xb") as file:
        file.write(_starter(name))
    return True
