"""`leasewright enqueue`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from leasewright.cli import job, output
from leasewright.cli.options import connect, seconds

Name = Annotated[str | None, typer.Option(metavar="NAME")]


def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on this profile.")
    ] = None,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on any profile of this account.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on any profile with this tag.")
    ] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="An argument. Repeatable.")
    ] = None,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="Arguments, as a JSON object.")
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="A file to upload. Repeat a name to make a list."),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only on a profile in this region.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key gives the same job.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher runs first.")] = 0,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start no sooner than this ISO 8601 time.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check the arguments against this task file.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the jobs to finish.")] = False,
    timeout: job.WaitLimit = None,
) -> None:
    """Add a job, or a file of jobs, and print their ids."""
    from leasewright.tasks.loading import load_app

    limit = None if timeout is None else seconds("--timeout", timeout)
    with connect() as client:
        added = client.enqueue(
            task,
            _arguments(args, arg or [], file or []),
            profile=profile,
            account=account,
            tag=tag,
            region=region,
            key=key,
            priority=priority,
            run_at=at,
            app=None if app is None else load_app(app),
        )
        output.say(added.id)
        sys.stdout.flush()
        if wait:
            from leasewright.cli import progress

            job.exit_unless_succeeded(progress.wait(client, [added.id], limit))


def _arguments(as_json: str | None, texts: list[str], files: list[str]) -> dict[str, Any]:
    arguments = {} if as_json is None else json.loads(as_json)
    for pair in texts:
        name, _, text = pair.partition("=")
        arguments[name] = text
    for pair in files:
        name, _, text = pair.partition("=")
        arguments[name] = Path(text)
    return arguments
