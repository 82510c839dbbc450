"""`leasewright job`."""

import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import FAILED, output
from leasewright.cli.options import AsJson, connect, group, seconds
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.records import JobRecord, State

if TYPE_CHECKING:
    from leasewright.client.client import Client

app = group("Follow jobs, act on them and fetch their files.")

_TABLE_ROWS = 50

Id = Annotated[int, typer.Argument(metavar="ID", min=0, max=limits.JOB_ID, help="The job.")]
Ids = Annotated[list[int], typer.Argument(metavar="ID...", help="The jobs.")]
WaitLimit = Annotated[
    str | None,
    typer.Option("--timeout", metavar="TIME", help="Stop waiting after this long. The jobs go on."),
]
OfState = Annotated[
    State | None, typer.Option("--state", metavar="STATE", help=f"One of: {', '.join(State)}.")
]
OfReason = Annotated[
    str | None, typer.Option("--reason", metavar="REASON", help="Such as paused or timeout.")
]
OfTask = Annotated[str | None, typer.Option(metavar="NAME", help="Only this task's.")]
OfProfile = Annotated[str | None, typer.Option(metavar="NAME", help="Only this profile's.")]
OfAccount = Annotated[str | None, typer.Option(metavar="NAME", help="Only this account's.")]
Search = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Look in keys, arguments and receipts.")
]


@app.command("list")
def list_(
    state: OfState = None,
    reason: OfReason = None,
    task: OfTask = None,
    profile: OfProfile = None,
    account: OfAccount = None,
    search: Search = None,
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
    most = limit or (limits.PAGE_SIZE if as_json else _TABLE_ROWS)
    with connect() as client:

        def page(before: int | None, limit: int) -> list[JobRecord]:
            return client.jobs.list(
                state=state,
                reason=reason,
                task=task,
                profile=profile,
                account=account,
                search=search,
                before=before,
                limit=limit,
            )

        jobs = page(before, most)
        cut = limit is None and len(jobs) == most and page(jobs[-1].id, 1)
    _print_jobs(jobs, as_json)
    if cut:
        output.note(f"Only the newest {most:,}. For more, use --limit or --before {jobs[-1].id}.")
    elif not jobs and not as_json:
        output.note("No jobs found.")


@app.command()
def show(id: Id, as_json: AsJson = False) -> None:
    """Show what a job waits for, its timeline, and how it failed."""
    from leasewright.cli.job_report import print_report

    with connect() as client:
        print_report(client, id, as_json)


@app.command()
def wait(ids: Ids, timeout: WaitLimit = None, as_json: AsJson = False) -> None:
    """Wait until the jobs are final or need a person. Exits 1 unless all succeeded."""
    from leasewright.cli import progress

    limit = None if timeout is None else seconds("--timeout", timeout)
    with connect() as client:
        jobs = progress.wait(client, ids, limit)
    _print_jobs(jobs, as_json)
    exit_unless_succeeded(jobs)


@app.command()
def cancel(ids: Ids) -> None:
    """Cancel jobs: all of them, or none. A submit that has started finishes first."""
    from leasewright.store import decisions

    with connect() as client:
        client._connection.db.write(decisions.cancel, _checked(ids))
        _print_outcomes(_get(client, ids))


@app.command()
def retry(ids: Ids) -> None:
    """Run jobs again: all of them, or none. One that was submitted is only polled."""
    from leasewright.store import decisions

    with connect() as client:
        client._connection.db.write(decisions.retry, _checked(ids))
        _print_outcomes(_get(client, ids))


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
) -> None:
    """Settle a job that is in doubt, once you have looked at the site."""
    from leasewright.client.json_text import parse_json

    if (receipt is not None) + (receipt_json is not None) + not_submitted != 1:
        raise InvalidInput("Give one of --receipt VALUE, --receipt-json JSON or --not-submitted.")
    given = receipt if receipt_json is None else parse_json("--receipt-json", receipt_json)
    with connect() as client:
        _print_outcomes([client.jobs.resolve(id, receipt=given, not_submitted=not_submitted)])


@app.command()
def fetch(
    ids: Ids,
    to: Annotated[Path, typer.Option(metavar="DIR", help="Writes DIR/ID/NAME.")] = Path(),
) -> None:
    """Write the jobs' artifacts to a folder, and print their paths."""
    with connect() as client:
        jobs = _get(client, ids)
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
def export(
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="[ID]...", help="If left out, all that fit.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="If left out, standard output.")
    ] = None,
    state: OfState = None,
    reason: OfReason = None,
    task: OfTask = None,
    profile: OfProfile = None,
    account: OfAccount = None,
    search: Search = None,
) -> None:
    """Write jobs, with their arguments and results, as CSV."""
    from leasewright.model.values import count

    text = io.StringIO(newline="")
    with connect() as client:
        written = client.jobs.export(
            text if to is None else to,
            ids or None,
            state=state,
            reason=reason,
            task=task,
            profile=profile,
            account=account,
            search=search,
        )
    if to is not None:
        output.note(f"Wrote {count(written, 'job')} to {to}.")
    elif sys.stdout.isatty():
        output.say(text.getvalue().replace("\r\n", "\n").rstrip())
    else:
        sys.stdout.buffer.write(text.getvalue().encode())


def exit_unless_succeeded(jobs: Sequence[JobRecord]) -> None:
    if any(job.state is not State.SUCCEEDED for job in jobs):
        raise typer.Exit(FAILED)


def _checked(ids: list[int]) -> list[int]:
    from leasewright.client.jobs import check_id

    return list(dict.fromkeys(map(check_id, ids)))


def _get(client: "Client", ids: list[int]) -> list[JobRecord]:
    from leasewright.store import job_views

    return client._connection.db.read_indexed(job_views.get, _checked(ids))


def _print_outcomes(jobs: Sequence[JobRecord]) -> None:
    for job in jobs:
        output.say(output.one_line(job.detail or f"Job {job.id} is {job.state}."))


def _print_jobs(jobs: Sequence[JobRecord], as_json: bool) -> None:
    if as_json:
        output.print_json(jobs)
        return
    from leasewright.cli.progress import activity, route

    output.print_table(
        ["Job", "Task", "Profile", "State", "Attempts", "Detail"],
        (
            [
                job.id,
                job.task,
                route(job),
                output.state(job.state),
                job.attempts,
                output.one_line(activity(job), 200),
            ]
            for job in jobs
        ),
    )
