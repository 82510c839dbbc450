"""`leasewright run`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs, output
from leasewright.cli.exit_codes import FAILED, INTERRUPTED
from leasewright.cli.options import connect, seconds
from leasewright.errors import InvalidInput, with_hint
from leasewright.model import limits
from leasewright.model.records import Cause, JobRecord, State

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.tasks.app import App
    from leasewright.worker.foreground.rehearsal import Rehearsed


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
    from leasewright.model.work import new_job
    from leasewright.tasks.loading import importing, load_app
    from leasewright.worker import process
    from leasewright.worker.foreground.runner import Foreground, Order

    if job is not None and (task or profile or arg or args or file):
        raise InvalidInput(
            f"Job {job} has its own task, profile and arguments. To change an argument: "
            f"leasewright job edit {job} --arg NAME=VALUE"
        )
    if job is None and not (task and profile):
        raise InvalidInput("Name a task and a --profile, or a stored job with --job ID.")
    if trace and (trace.is_dir() or not trace.absolute().parent.is_dir()):
        raise InvalidInput(
            f"Cannot write the trace to {trace}. Name a file in a folder that exists."
        )
    given = arguments(args, arg or [], file or [], [], [])
    order = Order(
        job=new_job(str(task), given, profile=profile) if job is None else job,
        rehearse=rehearse,
        action_timeout=None if timeout is None else max(seconds("--timeout", timeout), 0.001),
        trace_to=trace and trace.absolute(),
    )
    logs.configure("brief")
    # What the task prints must not end up in the JSON. A debugger needs the terminal as it is.
    with contextlib.redirect_stdout(sys.stdout if sys.stdout.isatty() else sys.stderr):
        with importing():
            app = load_app(source)
        ttl = seconds("--lease-ttl", lease_ttl)
        runner = Foreground(app, order, lease_ttl=ttl, headless=not headed)
        with connect() as client, at_the_terminal(client):
            stopped = process.run(runner, drain=False)
    with connect() as client:
        if runner.rehearsed:
            well = _report_rehearsal(client, runner.rehearsed)
        else:
            ran = runner.job_id is not None and not rehearse
            well = ran and _report_job(client, int(runner.job_id or 0), source, app)
    if not well:
        raise typer.Exit(INTERRUPTED if stopped else FAILED)


def _report_rehearsal(client: "Client", found: "Rehearsed") -> bool:
    from leasewright.cli.jobs import failure_report
    from leasewright.model.money import exact, spell

    files = failure_report.save(client, "rehearsal", found.screenshot, found.evidence)
    with contextlib.redirect_stdout(sys.stderr):
        if found.failure:
            why = with_hint(found.failure.summary, found.failure.hint)
            output.say(f"The rehearsal failed in {found.failure.phase}: {why}\n")
            failure_report.print_failure(found.failure, found.evidence, files)
            return False
        output.say("The rehearsal stopped before submit. Nothing was submitted.")
        price = {}
        if cost := found.cost:
            output.say(f"Nothing was paid. The job would cost {spell(cost.amount, cost.unit)}.")
            price = {"cost": str(exact(cost.amount)), "unit": cost.unit}
    output.print_json({"rehearsed": True, "url": found.url, **files._asdict(), **price})
    return True


def _report_job(client: "Client", id: int, source: str, app: "App") -> bool:
    from leasewright.cli.jobs import failure_report
    from leasewright.tasks.app import registry_of

    job = client.jobs.get(id)
    if job.state is State.SUCCEEDED:
        _say_cost(job)
        if names := ", ".join(artifact.name for artifact in job.artifacts):
            output.note(f"It kept {names}. Get that with: leasewright job fetch {id}")
        output.print_json(job.result)
        return True
    with contextlib.redirect_stdout(sys.stderr):
        if job.error:
            output.say()
            failure_report.print_failure(job.error, *failure_report.fetch(client, job))
            output.say()
        output.say(job.detail or _why_unsent(client, job) or f"Job {id} is {job.state}.")
        _say_cost(job)
        if not job.submissions and registry_of(app).find(job.task).flags.unit:
            output.say("Nothing was paid.")
        if (
            job.final
            and job.receipt is not None
            and job.error
            and job.error.cause is Cause.NO_RESULT
        ):
            output.say("It was not submitted again, since run makes one attempt.")
        else:
            also = "" if job.final else "A worker will go on with it. "
            output.say(f"{also}To go on here: leasewright run {source} --job {id}")
    return False


def _why_unsent(client: "Client", job: JobRecord) -> str | None:
    """A job that a worker would put back is cancelled, and only its history says why."""
    last = client.jobs.events(job.id)[-1]
    if job.intent_at or last.kind != State.CANCELLED or not (why := last.data.get("why")):
        return None
    return f"Job {job.id} was stopped, and no worker will run it: {why.rstrip('.')}."


def _say_cost(job: JobRecord) -> None:
    from leasewright.model.money import spell

    if job.cost:
        doubt = job.intent_at and job.receipt is None
        output.note(f"It {'may have cost' if doubt else 'cost'} {spell(job.cost, job.unit or '')}.")
    elif any(each.refunded for each in job.submissions):
        output.note("The site gave its price back.")
