"""`leasewright job`."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from leasewright.cli import output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.jobs import paying
from leasewright.cli.options import AsJson, Yes, connect, group, seconds, with_options
from leasewright.client.words import activity, route
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.job_options import JobFilter
from leasewright.model.records import JobRecord, State
from leasewright.model.values import count

app = group("Follow jobs, act on them and fetch their files.")

_TABLE_ROWS = 50

Id = Annotated[int, typer.Argument(metavar="ID", min=0, max=limits.JOB_ID, help="The job.")]
Ids = Annotated[list[int], typer.Argument(metavar="ID...", help="The jobs.")]
IdsOrFilters = Annotated[
    list[int] | None, typer.Argument(metavar="[ID]...", help="If left out, all that fit.")
]
WaitLimit = Annotated[
    str | None,
    typer.Option("--timeout", metavar="TIME", help="Stop waiting after this long. The jobs go on."),
]


@app.command("list")
@with_options
def list_(
    *,
    wanted: JobFilter,
    before: Annotated[int | None, typer.Option(metavar="ID", help="Only older jobs.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=limits.PAGE_SIZE,
            help=f"At most this many. If left out: {_TABLE_ROWS} in a table, and all as JSON.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show jobs, newest first."""
    with connect() as client:
        cut = limit is None and not as_json
        most = _TABLE_ROWS + 1 if cut else limit
        jobs = client.jobs.iterate(**wanted, before=before, limit=most)
        first = list(islice(jobs, _TABLE_ROWS))
        _print_jobs(first if cut else chain(first, jobs), as_json)
        if cut and next(jobs, None):
            more = f"For more, use --limit or --before {first[-1].id}."
            output.note(f"Only the newest {_TABLE_ROWS}. {more}")
        elif not first and not as_json:
            output.note("No jobs found.")


@app.command()
def show(id: Id, as_json: AsJson = False) -> None:
    """Show what a job waits for, its timeline, and how it failed."""
    from leasewright.cli.jobs.report import print_report

    with connect() as client:
        print_report(client, id, as_json)


@app.command()
def wait(ids: Ids, timeout: WaitLimit = None, as_json: AsJson = False) -> None:
    """Wait until the jobs are final or need a person. Exits 1 unless all succeeded.

    It goes on while a question is open.
    """
    from leasewright.cli.jobs import progress

    limit = None if timeout is None else seconds("--timeout", timeout)
    with connect() as client:
        jobs = progress.wait(client, ids, limit)
    _print_jobs(jobs, as_json)
    exit_unless_succeeded(jobs)


@app.command()
@with_options
def cancel(ids: IdsOrFilters = None, *, wanted: JobFilter) -> None:
    """Cancel jobs, or the unfinished ones that fit. A submit that has started finishes first.

    Given ids, it cancels all of them or none.
    """
    ids_or_filters(ids, wanted)
    with connect() as client:
        if ids:
            _print_outcomes(client.jobs.cancel_many(ids))
        else:
            output.say(f"Cancelled {count(client.jobs.cancel_all(**wanted), 'job')}.")


@app.command()
@with_options
def retry(
    ids: IdsOrFilters = None,
    *,
    wanted: JobFilter,
    trace: Annotated[
        bool, typer.Option("--trace", help="Run each alone in its browser, and keep a trace.")
    ] = False,
    resubmit: paying.Resubmit = False,
    yes: Yes = False,
) -> None:
    """Run jobs again, or the failed ones that fit. One that was submitted is only polled.

    Given ids, it retries all of them or none. For cancelled jobs, say --state cancelled. With
    --resubmit, it first says how many jobs it will pay for again, and what that costs.
    """
    ids_or_filters(ids, wanted)
    with connect() as client:
        agreed = resubmit and paying.confirm(client.jobs.quote(ids or None, **wanted), yes)
        if ids:
            _print_outcomes(client.jobs.retry_many(ids, trace=trace, resubmit=agreed))
        else:
            retried = client.jobs.retry_all(**wanted, trace=trace, resubmit=agreed)
            output.say(f"Retried {count(retried, 'job')}.")


@app.command()
def trace(
    id: Id, to: Annotated[Path, typer.Option(metavar="FILE", help="Such as trace.zip.")]
) -> None:
    """Write a job's latest Playwright trace, unencrypted. It has the profile's cookies."""
    with connect() as client:
        client.jobs.trace(id, to)
    output.note(f"It has the profile's cookies. Open it with: playwright show-trace {to}")


@app.command()
def resolve(
    id: Id,
    receipt: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The site took it, under this receipt.")
    ] = None,
    receipt_json: Annotated[
        str | None, typer.Option(metavar="JSON", help="The same, for a receipt that is not text.")
    ] = None,
    not_submitted: Annotated[
        bool, typer.Option("--not-submitted", help="The site did not take it: start again.")
    ] = False,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="After a restore: the one that submitted it.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Correct or take back a receipt given here.")
    ] = False,
) -> None:
    """Settle a job that is in doubt, once you have looked at the site."""
    from leasewright.sheets.sending.json_text import parse_json

    if (receipt is not None) + (receipt_json is not None) + not_submitted != 1:
        raise InvalidInput("Give one of --receipt VALUE, --receipt-json JSON or --not-submitted.")
    given = receipt if receipt_json is None else parse_json("--receipt-json", receipt_json)
    with connect() as client:
        job = client.jobs.resolve(
            id, receipt=given, not_submitted=not_submitted, profile=profile, replace=replace
        )
        _print_outcomes([job])


@app.command()
@with_options
def fetch(
    ids: IdsOrFilters = None,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Writes DIR/ID/NAME.")] = Path(),
    *,
    wanted: JobFilter,
) -> None:
    """Write the jobs' artifacts to a folder, and print their paths."""
    ids_or_filters(ids, wanted)
    with connect() as client:
        if not ids:
            fitting = (job.id for job in client.jobs.iterate(**wanted) if job.artifacts)
            ids = sorted(fitting)
            if not ids:
                output.note("No job that fits has an artifact.")
        jobs = client.jobs.get_many(ids)
        for job in jobs:
            for path in client.jobs.fetch(job.id, to):
                output.say(path)
            if job.state is not State.SUCCEEDED:
                output.note(job.detail or f"Job {job.id} is {job.state}.")
            elif not job.artifacts:
                output.note(job.detail or f"Job {job.id} has no artifacts.")
    if any(job.state is not State.SUCCEEDED and not job.artifacts for job in jobs):
        raise typer.Exit(FAILED)


@app.command()
@with_options
def export(
    ids: IdsOrFilters = None,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv, .tsv, .xlsx or .jsonl file. If left out, CSV is printed."
        ),
    ] = None,
    *,
    wanted: JobFilter,
) -> None:
    """Write jobs, with their arguments and results, as a table."""
    with connect() as client:
        client.jobs.iterate(**wanted)  # It refuses a name that is misspelt.
        written = client.jobs.export(
            output.CsvOutput() if to is None else to, ids or None, **wanted
        )
    if to is not None:
        output.note(f"Wrote {count(written, 'job')} to {to}.")


def ids_or_filters(ids: list[int] | None, wanted: JobFilter) -> None:
    if bool(ids) == bool(wanted):
        raise InvalidInput("Choose the jobs either by their ids or by filters, such as --batch.")


def exit_unless_succeeded(jobs: Sequence[JobRecord]) -> None:
    if any(job.state is not State.SUCCEEDED for job in jobs):
        raise typer.Exit(FAILED)


def _print_outcomes(jobs: Sequence[JobRecord]) -> None:
    for job in jobs:
        output.say(output.one_line(job.detail or f"Job {job.id} is {job.state}."))


def _print_jobs(jobs: Iterable[JobRecord], as_json: bool) -> None:
    if as_json:
        output.print_json(jobs)
        return
    output.print_table(
        ["Job", "Task", "Batch", "Row", "Profile", "State", "Attempts", "Cost", "Detail"],
        (
            [
                job.id,
                job.task,
                job.batch,
                job.row,
                route(job),
                output.state(job.state),
                job.attempts,
                paying.cost(job.cost, job.unit),
                output.one_line(activity(job), 200),
            ]
            for job in jobs
        ),
    )
