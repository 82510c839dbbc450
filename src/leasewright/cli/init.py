"""`leasewright init`."""

import os
from importlib.resources import files
from pathlib import Path

from leasewright.cli.output import say
from leasewright.errors import Conflict

_STARTERS = ("tasks.py", "test_tasks.py")

_NEXT = """
Next:
  1. Run the test, against a small site that it starts by itself:
       pip install pytest && pytest test_tasks.py
  2. In tasks.py, set SITE and write your own site's steps.
  3. Add a profile, and sign it in:
       leasewright profile add main
       leasewright profile login main https://your.site/login
  4. Enqueue a job, and run it:
       leasewright enqueue generate --profile main --arg prompt="a fox"
       leasewright worker tasks.py --drain
  5. Before giving the profile more tabs, see what they share: leasewright probe --help"""


def command() -> None:
    """Write a starter task file and its test in this folder, and make the store."""
    from leasewright.backend import Backend
    from leasewright.blobs.disk import disk_errors
    from leasewright.settings import Settings

    if taken := [name for name in _STARTERS if os.path.lexists(name)]:
        raise Conflict(
            f"This folder already has {' and '.join(taken)}, so nothing was written. "
            "Run init in another folder."
        )
    backend = Backend(Settings.load(), create=True)
    backend.close()
    for name in _STARTERS:
        text = files("leasewright.cli").joinpath("starter", f"{name}.txt").read_bytes()
        with disk_errors(f"write {name}"), Path(name).open("xb") as file:
            file.write(text)
    say(f"Wrote {' and '.join(_STARTERS)}. The store is {backend.db}.")
    say(_NEXT)
