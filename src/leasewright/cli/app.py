"""Puts the commands together."""

from typing import Annotated

import typer

from leasewright.cli import account, enqueue, job, profile, worker
from leasewright.cli.options import group
from leasewright.cli.output import say

app = group("A job queue for Playwright work on logged-in browser profiles.", completion=True)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"leasewright {version('leasewright')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


app.command("enqueue")(enqueue.command)
app.command("worker")(worker.command)
app.add_typer(profile.app, name="profile")
app.add_typer(account.app, name="account")
app.add_typer(job.app, name="job")
