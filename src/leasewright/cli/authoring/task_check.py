"""`leasewright task check`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import folder_app, output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.options import AsJson, connect, load
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.authoring.task_check import TaskProblem
    from leasewright.tasks.app import App

_IDS_SHOWN = 20


def check(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE_OR_MODULE]",
            help="The new code, as `worker` takes it. By default, this folder's tasks.py.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say which unfinished jobs this code would refuse. Exits 1 if there are any."""
    from leasewright.model.values import count

    if not (source := source or folder_app.take()):
        raise InvalidInput("Name the code to check, as in: leasewright task check FILE")
    app = load(source)
    with connect() as client:
        found = client.check_tasks(app)
    if as_json:
        output.print_json(found)
    else:
        for problem in found.problems:
            ids = ", ".join(map(str, problem.jobs[:_IDS_SHOWN]))
            more = len(problem.jobs) - _IDS_SHOWN
            what = count(len(problem.jobs), "submitted job" if problem.submitted else "job")
            output.say(f"{what}: {output.one_line(problem.message)}")
            output.say(f"  Ids: {ids}" + f" and {more:,} more, which --json lists" * (more > 0))
            output.say(f"  {_advice(problem, source, app)}\n")
        for task, jobs in found.elsewhere.items():
            output.say(f"Not checked: {count(jobs, 'job')} of task {task}, which another app runs.")
        for warning in found.warnings:
            output.say(f"Warning: {warning}")
        refused = sum(len(problem.jobs) for problem in found.problems)
        checked = count(found.checked - sum(found.elsewhere.values()), "unfinished job")
        output.say(f"{source} would refuse {f'{refused:,}' if refused else 'none'} of {checked}.")
    if found.problems:
        raise typer.Exit(FAILED)


def _advice(problem: "TaskProblem", source: str, app: "App") -> str:
    from leasewright.tasks.app import registry_of

    task = problem.task
    if problem.kind == "no_longer_a_flow":
        return "Keep the flow until they have finished, and give the plain task another name."
    if problem.kind == "unknown_task":
        keep = f"Keep it until they have finished; if it was renamed, give it name={task!r}."
        cancel = f" Or cancel them: leasewright job cancel --task {task}"
        return keep if problem.submitted else keep + cancel
    if problem.submitted:
        return (
            "A submitted job cannot be edited, so the code must accept it until it has finished: "
            "give a new field a default, and keep an old field and its type."
        )
    few = len(problem.jobs) <= _IDS_SHOWN
    words = [*map(str, problem.jobs)] if few else ["--task", task, "--if-refused"]
    takes_files = registry_of(app).find(task).arguments.takes_files
    for name in problem.to_set or ([] if problem.to_unset else ["NAME"]):
        words += ["--file", f"{name}=PATH"] if takes_files(name) else ["--arg", f"{name}=VALUE"]
    for name in problem.to_unset:
        words += ["--unset", name]
    mend = "Mend the task's cost, or the jobs" if problem.kind == "invalid_cost" else "Mend"
    return f"{mend} with: leasewright job edit {shlex.join([*words, '--app', source])}"
