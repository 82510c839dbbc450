"""`leasewright run`."""

import contextlib
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs, output
from leasewright.cli.exit_codes import FAILED, INTERRUPTED
from leasewright.cli.options import connect, seconds
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.records import State

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.tasks.app import App
    from leasewright.worker.foreground.rehearsal import Rehearsal

log = logging.getLogger("leasewright.worker")


def command(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_MODULE", help="As for worker.")],
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="The task's name.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="Run on this one.")] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="An argument. Repeatable.")
    ] = None,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="Arguments, as a JSON object.")
    ] = None,
    file: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A file to upload. Repeatable.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key gives the same job.")
    ] = None,
    job: Annotated[
        int | None,
        typer.Option(
            metavar="ID", min=0, max=limits.JOB_ID, help="A stored job, in place of TASK."
        ),
    ] = None,
    rehearse: Annotated[
        bool, typer.Option("--rehearse", help="Stop before submit, and store no job.")
    ] = False,
    headed: Annotated[bool, typer.Option("--headed", help="Show the browser's window.")] = False,
    timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="How long Playwright waits for an element or a page."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a Playwright trace. It has cookies.")
    ] = None,
    lease_ttl: Annotated[
        str, typer.Option(metavar="SECONDS", help="How long the lease outlives this process.")
    ] = "30",
) -> None:
    """Run one job here and now, and print its result as JSON.

    It gets one attempt and no time limit, so breakpoints and page.pause() are safe. Its questions
    are asked here, and may also be answered from elsewhere.
    """
    from leasewright.cli.jobs.enqueue import arguments
    from leasewright.cli.questions.prompt import at_the_terminal
    from leasewright.client.client import settings_of
    from leasewright.model.work import new_job
    from leasewright.tasks.loading import importing, load_app
    from leasewright.worker import process
    from leasewright.worker.foreground.runner import Foreground, Order

    if job is not None and (task or profile or arg or args or file or key):
        raise InvalidInput(
            f"Job {job} has its own task, profile and arguments. To change an argument: "
            f"leasewright job edit {job} --arg NAME=VALUE"
        )
    if job is None and not (task and profile):
        raise InvalidInput("Name a task and a --profile, or a stored job with --job ID.")
    given = arguments(args, arg or [], file or [], [], [])
    asked = new_job(str(task), given, profile=profile, key=key) if job is None else job
    wait = None if timeout is None else seconds("--timeout", timeout)
    order = Order.check(asked, rehearse, wait, trace)
    logs.configure("brief")
    # What the task prints must not end up in the JSON. A debugger needs the terminal as it is.
    with contextlib.redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr):
        with importing():
            app = load_app(source)
        ttl = seconds("--lease-ttl", lease_ttl)
        with connect() as client, at_the_terminal(client):
            runner = Foreground(
                app, order, settings_of(client), log.info, lease_ttl=ttl, headless=not headed
            )
            stopped = process.run(runner, drain=False)
    with connect() as client:
        if runner.rehearsed:
            well = _report_rehearsal(client, runner.rehearsed)
        else:
            ran = runner.job_id is not None and not rehearse
            well = ran and _report_job(client, int(runner.job_id or 0), source, app)
    if not well:
        raise typer.Exit(INTERRUPTED if stopped else FAILED)


def _report_rehearsal(client: "Client", found: "Rehearsal") -> bool:
    from leasewright.cli.jobs import failure_report
    from leasewright.client.running import report

    files = failure_report.save(client, "rehearsal", found.screenshot, found.evidence)
    output.note("\n".join(report.rehearsed(found)))
    if found.error:
        with contextlib.redirect_stdout(sys.stderr):
            output.say()
            failure_report.print_failure(found.error, found.evidence, files)
        return False
    price = {} if found.cost is None else {"cost": str(found.cost), "unit": found.unit}
    output.print_json({"rehearsed": True, "url": found.url, **files._asdict(), **price})
    return True


def _report_job(client: "Client", id: int, source: str, app: "App") -> bool:
    from leasewright.cli.jobs import failure_report
    from leasewright.client.running import report

    job = client.jobs.get(id)
    if job.state is State.SUCCEEDED:
        for line in report.cost(job):
            output.note(line)
        if names := ", ".join(artifact.name for artifact in job.artifacts):
            output.note(f"It kept {names}. Get that with: leasewright job fetch {id}")
        output.print_json(job.result)
        return True
    with contextlib.redirect_stdout(sys.stderr):
        if job.error:
            output.say()
            failure_report.print_failure(job.error, *failure_report.fetch(client, job))
            output.say()
        for line in report.unfinished(
            client.jobs, job, app, f"leasewright run {source} --job {id}"
        ):
            output.say(line)
    return False
