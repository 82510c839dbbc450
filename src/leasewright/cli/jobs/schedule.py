"""`leasewright schedule`."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group, load

app = group("See when tasks run by the clock.")


@app.command("list")
def list_(
    source: Annotated[
        str | None,
        typer.Option("--app", metavar="FILE", help="Read this task file, and not the store."),
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", help="How many runs of each to show.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Show the schedules that workers have, with their next runs."""
    with connect() as client:
        found = client.schedules(None if source is None else load(source), runs=runs)
    if as_json:
        output.print_json(found)
        return
    output.print_table(
        ["Task", "Cron", "For", "Next runs", "Time zone", "Note"],
        (
            [
                each.task,
                each.cron,
                each.profile or f"tag {each.tag}",
                ", ".join(_spell(run, each.timezone) for run in each.next_runs),
                each.timezone,
                "No running worker has it, so it will not run."
                if each.offered is False
                else "Skips while its last job is unfinished." * each.skip_if_unfinished,
            ]
            for each in found
        ),
    )
    if not found and source is None:
        output.note("No worker has offered a schedule. To read a task file, add --app FILE.")
    elif not found:
        output.note(f"No task of {source} has a schedule.")


@app.command()
def dismiss(task: Annotated[str, typer.Argument(metavar="TASK", help="The task.")]) -> None:
    """Forget a task's schedules that no live worker has, until one offers them again."""
    with connect() as client:
        client.dismiss_schedules(task)
    output.say(f"Dismissed the schedules of task {task} that no live worker has.")


def _spell(run: datetime, zone: str) -> str:
    return f"{run.astimezone(ZoneInfo(zone)):%a %Y-%m-%d %H:%M:%S}".removesuffix(":00")
