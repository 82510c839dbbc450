"""`leasewright task`."""

from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import output
from leasewright.cli.authoring import task_check
from leasewright.cli.options import AsJson, connect, group

if TYPE_CHECKING:
    from leasewright.model.records import TaskRecord

app = group("Pause and resume tasks, and check new code against the jobs that wait.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The task.")]


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show the tasks that workers have offered, what they cost, and why any is paused."""
    with connect() as client:
        tasks = client.tasks()
    if as_json:
        output.print_json(tasks)
        return
    output.print_table(
        ["Task", "Kind", "Cost", "State", "Why"],
        (
            [
                task.name,
                "flow" if task.flow else "task" if task.arguments else None,
                _cost(task),
                output.state("paused" if task.paused else "trial" if task.trial else "ready"),
                "One job tries before the rest." if task.trial else task.cause,
            ]
            for task in tasks
        ),
    )
    if not tasks:
        output.note("No worker has offered a task. Start one with: leasewright worker FILE")
    for task in (task for task in tasks if task.paused):
        if task.failed_jobs:
            output.note(f"See what the page showed: leasewright job show {task.failed_jobs[-1]}")
        output.note(f"Go on with: leasewright task resume {task.name}")


def _cost(task: "TaskRecord") -> str | None:
    from leasewright.model.money import spell

    if task.unit is None:
        return None
    return f"varies, in {task.unit}" if task.cost is None else spell(task.cost, task.unit)


@app.command()
def pause(
    name: Name,
    why: Annotated[
        str, typer.Option(metavar="TEXT", help="The cause that its jobs show.")
    ] = "an operator asked for it",
) -> None:
    """Start none of its jobs, and let none begin to submit. Receipts are kept."""
    with connect() as client:
        client.pause_task(name, why)
    output.say(f"Paused task {name}.")


@app.command()
def resume(
    name: Name,
    all: Annotated[bool, typer.Option("--all", help="Let every job go, with no trial.")] = False,
) -> None:
    """Let one job try, and the rest follow if it works. Those that paused it run again."""
    with connect() as client:
        task = client.resume_task(name, all=all)
    then = " One job tries first, and the rest follow if it works." if task.trial else ""
    output.say(f"Resumed task {name}.{then}")


app.command()(task_check.check)
