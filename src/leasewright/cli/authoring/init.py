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
  2. Add a profile, with its password or by signing in yourself:
       leasewright profile add main
       leasewright profile secret set main password
       leasewright profile login main https://your.site/login
  3. Record your site's steps, and put them in tasks.py:
       leasewright record https://your.site --profile main
  4. Try the flow up to its submit, which costs nothing:
       leasewright run tasks.py generate --profile main --arg prompt="a fox" --rehearse
  5. Enqueue a job, and run it:
       leasewright enqueue generate --profile main --arg prompt="a fox"
       leasewright worker tasks.py --reload
  6. Before giving the profile more tabs, see what they share: leasewright probe --help"""


def command() -> None:
    """Write a starter task file and its test in this folder, and make the store."""
    from leasewright.blobs.disk import disk_errors
    from leasewright.cli.options import connect
    from leasewright.client.client import backend_of

    if taken := [name for name in _STARTERS if os.path.lexists(name)]:
        raise Conflict(
            f"This folder already has {' and '.join(taken)}, so nothing was written. "
            "Run init in another folder."
        )
    with connect() as client:
        store = str(backend_of(client, create=True).db)
    for name in _STARTERS:
        text = files("leasewright.authoring").joinpath("starter", f"{name}.txt").read_bytes()
        with disk_errors(f"write {name}"), Path(name).open("xb") as file:
            file.write(text)
    say(f"Wrote {' and '.join(_STARTERS)}. The store is {store}.")
    say(_NEXT)
