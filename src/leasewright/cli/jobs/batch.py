"""`leasewright batch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from leasewright.cli import output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.jobs import paying
from leasewright.cli.jobs.job import WaitLimit
from leasewright.cli.options import AsJson, Yes, connect, group, seconds
from leasewright.errors import InvalidInput
from leasewright.model.quotes import row_price, row_remarks
from leasewright.model.records import BatchProblem, BatchRecord, BlockReason, State
from leasewright.model.values import count

if TYPE_CHECKING:
    from leasewright.client.batches import BatchReport
    from leasewright.client.client import Client

app = group("Follow a batch, act on it, and get its sheet and files back.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The batch.")]


@app.command("list")
def list_(
    limit: Annotated[int, typer.Option(metavar="N", help="At most this many.")] = 100,
    as_json: AsJson = False,
) -> None:
    """Show batches, newest first."""
    from leasewright.cli.jobs.progress import tally, time_left
    from leasewright.cli.questions import words

    with connect() as client:
        found, asked = client.batches.list(limit=limit), not as_json and words.open_in(client)
    if as_json:
        output.print_json(found)
    elif found:
        output.print_table(
            ["Batch", "Rows", "Jobs", "Spent", "Paused", "Time left", "Created"],
            (
                [
                    batch.name,
                    f"{batch.rows:,}",
                    tally(batch.counts.items()),
                    paying.spent(batch),
                    _pause(batch),
                    time_left(batch.seconds_left),
                    output.local_time(batch.created_at),
                ]
                for batch in found
            ),
        )
    else:
        output.note("No batches. Start one with: leasewright enqueue TASK --from FILE --batch NAME")
    if asked:
        output.note(asked)


@app.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show how far a batch is, and its failures by cause."""
    with connect() as client:
        _print_report(client, client.batches.show(name), as_json)


@app.command()
def wait(name: Name, timeout: WaitLimit = None, as_json: AsJson = False) -> None:
    """Wait until each job is final or needs a person. Exits 1 unless all succeeded.

    In a trial, it waits for the trial's rows alone. It ends once the batch's budget holds back all
    that is left, and goes on while an account is out of credit or a question is open.
    """
    limit = None if timeout is None else seconds("--timeout", timeout)
    with connect() as client:
        report = wait_for(client, name, limit)
        _print_report(client, report, as_json)
    exit_unless_succeeded(report)


@app.command("set")
def set_(
    name: Name,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[UNIT=]AMOUNT",
            help="The most that it may spend in all, with what it has spent. Once for each unit.",
        ),
    ] = None,
    clear: Annotated[
        Literal["budget"] | None, typer.Option(help="Lift the budget in every unit.")
    ] = None,
) -> None:
    """Change a batch's budget. Jobs that it held back go on if they now fit."""
    if bool(budget) == bool(clear):
        raise InvalidInput("Give either --budget [UNIT=]AMOUNT or --clear budget.")
    with connect() as client:
        batch = client.batches.set(name, budget=budget or None)
    spent = f"has spent {paying.spent(batch) or 'nothing'}"
    output.say(f"Batch {batch.name} {spent}{'' if batch.budget else ', and has no budget'}.")


@app.command()
def pause(name: Name) -> None:
    """Start no further job. Those that are submitted still poll and collect."""
    with connect() as client:
        client.batches.pause(name)
    output.say(f"Batch {name} is paused.")


@app.command()
def resume(name: Name) -> None:
    """End a pause or a trial, and let the rest run."""
    with connect() as client:
        client.batches.resume(name)
    output.say(f"Batch {name} is resumed.")


@app.command()
def cancel(name: Name) -> None:
    """Cancel the unfinished jobs. A submit that has started finishes first."""
    with connect() as client:
        output.say(f"Cancelled {count(client.batches.cancel(name), 'job')}.")


@app.command()
def retry(
    name: Name,
    cancelled: Annotated[bool, typer.Option("--cancelled", help="The cancelled ones too.")] = False,
    resubmit: paying.Resubmit = False,
    yes: Yes = False,
) -> None:
    """Run the failed jobs again. One that was submitted is only polled.

    With --resubmit, it first says how many jobs it will pay for again, and what that costs.
    """
    with connect() as client:
        agreed = resubmit and paying.confirm(client.batches.quote(name), yes)
        retried = client.batches.retry(name, cancelled=cancelled, resubmit=agreed)
        output.say(f"Retried {count(retried, 'job')}.")
        if (batch := client.batches.get(name)).paused:
            output.note(f"The batch is paused. Resume it with: leasewright batch resume {name}")
        if left := batch.counts[State.CANCELLED]:
            output.note(f"To run the {count(left, 'cancelled job')} too, add --cancelled.")


@app.command("make-again")
def make_again(
    name: Name,
    row: Annotated[int, typer.Argument(metavar="ROW", help="The row's number in the batch.")],
    yes: Yes = False,
) -> None:
    """Pay again for a row that has ended, and print the id of the job that will do its work.

    It first says the price. The row's earlier answer and files stay with their job.
    """
    with connect() as client:
        quote = client.batches.quote_row(name, row)
        output.note(
            f"Row {row} will be made again {row_price(quote)}. {row_remarks(quote)}".strip()
        )
        if paying.asks(yes):
            typer.confirm("Pay again?", abort=True, err=True)
        output.say(str(client.batches.make_again(name, row, quote=quote).id))


@app.command()
def export(
    name: Name,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A .csv, .tsv, .xlsx or .jsonl file. If left out, CSV is printed."
        ),
    ] = None,
) -> None:
    """Write the sheet that was sent, with each row's answer beside it.

    An .xlsx file is the workbook that was last sent, if that has all the rows. To keep its macros
    too, use .xlsm.
    """
    with connect() as client:
        written = client.batches.export(name, output.CsvOutput() if to is None else to)
    if to is not None:
        output.note(f"Wrote {count(written, 'row')} to {to}.")


@app.command()
def fetch(
    batch: Name,
    to: Annotated[Path, typer.Option(metavar="DIR", help="The folder.")] = Path(),
    name: Annotated[
        str,
        typer.Option(
            "--name",
            metavar="PATTERN",
            help="Each file's path, from the row's {columns}, {id}, {row}, {name}, {stem} and "
            "{suffix}.",
        ),
    ] = "{row}/{name}",
) -> None:
    """Write the files of the jobs that succeeded, and print the paths of the new ones."""
    with connect() as client:
        fetched = client.batches.fetch(batch, to, name=name)
    if not fetched:
        output.note(f"Batch {batch} has no files yet.")
        return
    new = [file for file in fetched if file.new]
    for file in new:
        output.say(file.path)
    had = f", which had {len(fetched) - len(new):,} already" if len(new) < len(fetched) else ""
    output.note(f"Wrote {count(len(new), 'file')} to {to}{had}.")


def wait_for(client: "Client", name: str, timeout: float | None) -> "BatchReport":
    from leasewright.cli.jobs import progress

    progress.wait_for_batch(client, name, timeout)
    return client.batches.show(name)


def exit_unless_succeeded(report: "BatchReport") -> None:
    """The rows that a trial leaves out are no failure."""
    held = sum(each.count for each in report.problems if each.reason == BlockReason.BATCH_PAUSED)
    if report.counts[State.SUCCEEDED] + held < report.total:
        raise typer.Exit(FAILED)


def describe(problem: BatchProblem) -> list[str]:
    how = f"failed in {problem.phase}" if problem.state is State.FAILED else problem.state
    more = " and more" if problem.count > len(problem.jobs) else ""
    rows = f"Row{'s' * (len(problem.rows) > 1)} {', '.join(map(str, problem.rows))}{more}"
    return [
        f"{count(problem.count, 'job')} of {problem.task} {how} ({problem.reason})",
        f"  {output.one_line(problem.message, 500)}",
        f"  {rows}. See the first with: leasewright job show {problem.jobs[0]}",
    ]


def _pause(batch: BatchRecord) -> str | None:
    return "but for its trial" if batch.trial else "yes" if batch.paused else None


def _print_report(client: "Client", report: "BatchReport", as_json: bool) -> None:
    from leasewright.cli.jobs.progress import tally, time_left
    from leasewright.cli.questions import words

    if as_json:
        output.print_json(report)
        return
    rate = report.per_minute
    running = client.jobs.list(batch=report.name, state=State.RUNNING)
    output.print_fields(
        [
            ("Batch", report.name),
            ("Rows", f"{report.rows:,}"),
            ("Jobs", f"{report.total:,}: {tally(report.counts.items()) or 'none'}"),
            ("Spent", paying.spent(report)),
            ("Paused", _pause(report)),
            (
                "Rate",
                rate and (f"{rate:,.1f} a minute" if rate >= 1 else f"{rate * 60:.1f} an hour"),
            ),
            ("Time left", time_left(report.seconds_left)),
            ("Questions", words.open_in(client, report.name)),
            *(("Questions", line) for line in words.of_profiles(client, running)),
        ]
    )
    for problem in report.problems:
        heading, *lines = describe(problem)
        output.print_heading(heading)
        output.say("\n".join(lines))
