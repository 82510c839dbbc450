"""Puts the commands together."""

from typing import Annotated

import typer

from leasewright.cli import account, demo, enqueue, init, job, probe, profile, serve, upkeep, worker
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


app.command("demo")(demo.command)
app.command("init")(init.command)
app.command("enqueue")(enqueue.command)
app.command("worker")(worker.command)
app.command("probe")(probe.command)
app.command("serve")(serve.command)
app.command()(upkeep.doctor)
app.command()(upkeep.audit)
app.command()(upkeep.prune)
app.add_typer(profile.app, name="profile")
app.add_typer(account.app, name="account")
app.add_typer(job.app, name="job")
