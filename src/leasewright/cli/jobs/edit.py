"""`leasewright job edit`."""

from typing import Annotated

import typer

from leasewright.cli import folder_app, output
from leasewright.cli.jobs import enqueue, job
from leasewright.cli.options import connect, load, with_options
from leasewright.errors import InvalidInput
from leasewright.model.job_options import JobFilter, task_name
from leasewright.model.values import count


@with_options
def edit(
    ids: job.IdsOrFilters = None,
    arg: enqueue.Arg = None,
    args: enqueue.Args = None,
    file: enqueue.File = None,
    file_of: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG=ID[/NAME]", help="A file of a job that it waits for."),
    ] = None,
    result_of: Annotated[
        list[str] | None,
        typer.Option(metavar="ARG=ID[/KEY...]", help="The result of a job that it waits for."),
    ] = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove an argument. Repeatable.")
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check the arguments against this task file.")
    ] = None,
    if_refused: Annotated[
        bool,
        typer.Option("--if-refused", help="Only jobs that --app refuses, and this edit mends."),
    ] = False,
    *,
    wanted: JobFilter,
) -> None:
    """Change the arguments of jobs that are not running and were not submitted.

    Given ids, it edits all of them or none. Given filters, it edits the queued, blocked and failed
    jobs that fit. A job keeps its state, so one that failed still needs `job retry`.
    """
    job.ids_or_filters(ids, wanted)
    if ids and if_refused:
        raise InvalidInput("--if-refused goes with filters, such as --task, and not with ids.")
    given = enqueue.arguments(args, arg or [], file or [], file_of or [], result_of or [])
    code = None if app is None else load(app)
    with connect() as client:
        if if_refused and code is None:
            code = folder_app.as_offered(client, task_name(wanted.get("task")))
        if ids:
            done = client.jobs.edit_many(ids, given, unset=unset or (), app=code)
        else:
            done = client.jobs.edit_all(
                given, unset=unset or (), app=code, if_refused=if_refused, **wanted
            )
    output.say(f"Edited {count(done.jobs, 'job')}.")
    if done.unchanged:
        output.note(f"{count(done.unchanged, 'job')} had those arguments already.")
    if done.passed_over:
        output.note(f"Passed over {count(done.passed_over, 'running or submitted job')}.")
    if done.need_retry:
        output.note(
            f"{count(done.need_retry, 'failed or cancelled job')} will run only after: "
            "leasewright job retry"
        )
