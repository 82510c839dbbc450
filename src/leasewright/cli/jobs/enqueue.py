"""`leasewright enqueue`."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from leasewright.cli import folder_app, output
from leasewright.cli.jobs import job, paying
from leasewright.cli.options import (
    Yes,
    connect,
    flag_of,
    load,
    loading,
    seconds,
    with_options,
)
from leasewright.errors import Hint, InvalidInput
from leasewright.model.declared import fields
from leasewright.model.job_options import ROUTE_FIELDS, FileOptions, JobOptions
from leasewright.model.records import BlockReason
from leasewright.model.references import file_of, result_of
from leasewright.model.values import count, quoted

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.model.quotes import Quote
    from leasewright.sheets.sending.batch_rows import BatchRow
    from leasewright.sheets.sending.from_file import Sent
    from leasewright.tasks.app import App

    _DryRun = tuple[list[BatchRow], Quote]

Arg = Annotated[
    list[str] | None, typer.Option(metavar="NAME=TEXT", help="An argument. Repeatable.")
]
Args = Annotated[str | None, typer.Option(metavar="JSON", help="Arguments, as a JSON object.")]
File = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=PATH", help="A file to upload. Repeat a name to make a list."),
]


class _Options(FileOptions, JobOptions):
    pass


@with_options
def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    options: _Options,
    arg: Arg = None,
    args: Args = None,
    file: File = None,
    file_of: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ARG=ID[/NAME]", help="A file of another job. Repeatable, as --file is."
        ),
    ] = None,
    result_of: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ARG=ID[/KEY...]", help="Another job's result, or a part. Repeatable."
        ),
    ] = None,
    app: Annotated[
        str | None, typer.Option(metavar="FILE", help="Check the arguments against this task file.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="A job for each row of a .jsonl, CSV, TSV or Excel file: all, or none. "
            "A job's options then apply to rows that do not give their own.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a dry run as JSON.")] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs. Exits 1 unless all succeeded.")
    ] = False,
    timeout: job.WaitLimit = None,
    yes: Yes = False,
) -> None:
    """Add a job, or a file of jobs, and print their ids."""
    with loading():
        from leasewright.client.client import backend_of
        from leasewright.model.work import new_job
        from leasewright.sheets.sending import batch_rows, sending

    said = {name: value for name, value in options.items() if value is not False}
    dry_run, trial = bool(said.pop("dry_run", False)), options.get("trial")
    budget = said.pop("budget", None)
    of_file = [
        flag_of(name, fields(FileOptions)[name]) for name in said if name not in fields(JobOptions)
    ]
    for misused, complaint in (
        (source is None and of_file, f"These go with --from FILE: {', '.join(of_file)}."),
        (
            source is None and options.keys().isdisjoint(ROUTE_FIELDS),
            "Say where the job runs, with --profile, --account or --tag.",
        ),
        (source and "key" in options, "A key names one job. Give each row its own, in the file."),
        (dry_run and wait, "A dry run adds no job to wait for. Drop --dry-run or --wait."),
        (timeout is not None and not wait, "--timeout goes with --wait."),
        (as_json and not dry_run, "--json goes with --dry-run. Otherwise ids are printed."),
    ):
        if misused:
            raise InvalidInput(complaint)
    limit = None if timeout is None else seconds("--timeout", timeout)
    given = arguments(args, arg or [], file or [], file_of or [], result_of or [])
    batch = cast(str | None, options.get("batch"))
    code = None if app is None else load(app)
    with connect() as client:
        if source is None:
            jobs = sending.gather([new_job(task, given, **cast(JobOptions, said))], code)
            cap, backend = sending.check_cap(budget, batch), backend_of(client)
            (one,) = batch_rows.with_stored_names(backend, jobs)
            if dry_run:

                def rehearse(app: "App | None") -> "_DryRun":
                    (checked,) = [one] if app is code else sending.gather([one], app)
                    return batch_rows.rehearse_one(backend, checked, app, cap)

                _dry_run(client, task, rehearse(code), code, rehearse, as_json)
                return
            ids = [id for id, _ in sending.send(backend, [one], cap)]
            output.say(ids[0])
        else:
            said |= {"map": _mapping(cast(list[str], said.get("map", []))), "dry_run": dry_run}
            of_rows = cast(FileOptions, said | {"budget": budget})
            send = partial(_send_file, client, task, source, given, of_rows, yes)
            try:
                sent = send(code)
            except InvalidInput as error:
                # A pipe cannot be read a second time.
                wanted = "app" in Hint.of(error.hint).options and code is None and source.is_file()
                if not (wanted and (code := folder_app.as_offered(client, task))):
                    raise
                sent = send(code)
            if dry_run:

                def resend(app: "App") -> "_DryRun":
                    again = send(app)
                    return again.rows, again.quote

                found = sent.rows, sent.quote
                _dry_run(client, task, found, code, resend if source.is_file() else None, as_json)
                return
            ids, quote = [*sent.ids], sent.quote
            output.say("\n".join(map(str, ids)))
            if sys.stderr.isatty() or sent.counts.new < len(ids):
                output.note(
                    f"Enqueued {_summary(len(ids), sent.counts.new, sent.counts.replaced)}."
                )
            if sys.stderr.isatty() or quote.resubmitted or quote.fits is False:
                paying.tell(quote)
        sys.stdout.flush()
        if trial is not None:
            output.note(f"After the trial, let the rest run with: leasewright batch resume {batch}")
        if wait and batch is not None and source is not None:
            _wait_for_batch(client, batch, limit)
        elif wait:
            from leasewright.cli.jobs import progress

            finished = progress.wait(client, ids, limit)
            if len(finished) > 1 or sys.stderr.isatty():
                output.note(f"Finished: {progress.tally((each.state, 1) for each in finished)}.")
            job.exit_unless_succeeded(finished)


def _send_file(
    client: "Client",
    task: str,
    path: Path,
    args: dict[str, Any],
    options: FileOptions,
    yes: bool,
    app: "App | None",
) -> "Sent":
    from leasewright.client.client import backend_of
    from leasewright.sheets.sending import from_file

    backend = backend_of(client)
    sender = from_file.Sender(app, wants_rows=bool(options.get("dry_run")))
    if options.get("resubmit") and not options.get("dry_run") and paying.asks(yes):
        seen = from_file.enqueue_file(
            backend, task, path, args, options | {"dry_run": True}, sender
        )
        if seen.quote.resubmitted:
            paying.confirm(seen.quote, yes)
        sender = sender._replace(expect=seen.counts)
    sent = from_file.enqueue_file(backend, task, path, args, options, sender)
    from_file.warn(sent, options.get("batch"))
    return sent


def _dry_run(
    client: "Client",
    task: str,
    found: "_DryRun",
    app: "App | None",
    again: "Callable[[App], _DryRun] | None",
    as_json: bool,
) -> None:
    """Prints what was `found`. For a price that the store lacks, it tries the folder's app."""
    rows, quote = found
    if app is None and again and (quote.unpriced or not _is_offered(client, task)):
        try:
            with contextlib.redirect_stdout(sys.stderr):
                own = folder_app.as_offered(client, task)
                if own and (priced := again(own))[1].cost:
                    (rows, quote), app = priced, own
        except Exception as error:
            # The real run does not read that file, and so would not be stopped by it.
            why = error if isinstance(error, InvalidInput) else f"It raised {type(error).__name__}."
            output.note(f"Going on without {folder_app.FILE}. {why}")
    (output.print_json if as_json else _print_rehearsal)(rows)
    new, replaced = sum(row.new for row in rows), sum(row.replaced for row in rows)
    output.note(f"Would enqueue {_summary(len(rows), new, replaced)}. Nothing was stored.")
    paying.tell(quote)
    if quote.unpriced and app is None:
        output.note("For a price that depends on the arguments, add --app FILE.")


def _is_offered(client: "Client", task: str) -> bool:
    return any(each.name == task and each.arguments for each in client.tasks())


def _wait_for_batch(client: "Client", name: str, timeout: float | None) -> None:
    from leasewright.cli.jobs import batch as batch_commands
    from leasewright.cli.jobs.progress import tally

    report = batch_commands.wait_for(client, name, timeout)
    stopped = any(each.reason == BlockReason.OVER_BUDGET for each in report.problems)
    ending = "Stopped by the budget" if stopped else "Finished"
    output.note(f"{ending}: {tally(report.counts.items())}.")
    if spent := paying.spent(report):
        output.note(f"Spent {spent}.")
    for problem in report.problems:
        output.note("\n".join(batch_commands.describe(problem)))
    batch_commands.exit_unless_succeeded(report)


def arguments(
    as_json: str | None,
    texts: list[str],
    files: list[str],
    files_of: list[str],
    results_of: list[str],
) -> dict[str, Any]:
    from leasewright.sheets.sending.json_text import parse_json

    given = {} if as_json is None else parse_json("--args", as_json)
    if not isinstance(given, dict):
        raise InvalidInput('--args takes a JSON object, such as {"count": 2}.')
    paths: dict[str, list[Any]] = {}
    for name, text in _pairs("--file NAME=PATH", files):
        if not text:
            raise InvalidInput(f"--file {name}= needs a path.")
        paths.setdefault(name, []).append(Path(os.path.expanduser(text)))  # noqa: PTH111
    for name, id, rest in _references("--file-of ARG=ID[/NAME]", files_of):
        paths.setdefault(name, []).append(file_of(id, rest or None))
    results: dict[str, list[Any]] = {}
    for name, id, rest in _references("--result-of ARG=ID[/KEY...]", results_of):
        steps = [int(step) if _is_id(step) else step for step in rest.split("/") if rest]
        results.setdefault(name, []).append(result_of(id, *steps))
    repeated = [*paths.items(), *results.items()]
    gathered = [(name, each if len(each) > 1 else each[0]) for name, each in repeated]
    for name, value in [*_pairs("--arg NAME=TEXT", texts), *gathered]:
        if name in given:
            raise InvalidInput(
                f"The argument {quoted(name)} is given twice. For a list, use JSON, as in "
                """--args '{"sizes": [1, 2]}'."""
            )
        given[name] = value
    return given


def _references(form: str, pairs: list[str]) -> Iterator[tuple[str, int, str]]:
    for name, text in _pairs(form, pairs):
        id, _, rest = text.partition("/")
        if not _is_id(id):
            raise InvalidInput(f"Write it as {form}, with the job's id after the equals sign.")
        yield name, int(id), rest


def _is_id(text: str) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,18}", text) is not None


def _mapping(pairs: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for pair in pairs:
        # A header may have an equals sign of its own.
        column, _, argument = pair.rpartition("=")
        if not (column.strip() and argument.strip()) or column in mapping:
            raise InvalidInput("Write it as --map COLUMN=ARGUMENT, once for each column.")
        mapping[column] = argument
    return mapping


def _pairs(form: str, pairs: list[str]) -> Iterator[tuple[str, str]]:
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and name.strip()):
            # The value stays out of the message: it may be a password.
            raise InvalidInput(f"Write it as {form}, with a name and an equals sign.")
        yield name.strip(), text


def _summary(rows: int, new: int, replaced: int) -> str:
    same = rows - new - replaced
    parts = [count(new, "job")]
    parts += [f"correcting {count(replaced, 'row')}"] if replaced else []
    parts += [f"skipping {count(same, 'row')} already sent"] if same else []
    return ", ".join(parts)


def _print_rehearsal(rows: "list[BatchRow]") -> None:
    def cells(row: "BatchRow") -> list[object]:
        files = {n: [*map(str, p)] if isinstance(p, list) else str(p) for n, p in row.files.items()}
        return [
            row.source and row.source.rpartition(", ")[2],
            "new"
            if row.new
            else f"{'resubmits ' if row.resubmitted else 'corrects ' * row.replaced}job {row.id}"
            if row.id
            else "repeat",
            row.profile,
            row.account,
            row.tag,
            row.region,
            row.priority or None,
            output.local_time(row.run_at),
            paying.cost(row.cost, row.unit) or (row.unit and "not known yet"),
            _spell(row.args),
            _spell(files),
        ]

    headers = ["From", "Job", "Profile", "Account", "Tag", "Region", "Priority", "Start"]
    output.print_table([*headers, "Price", "Arguments", "Files"], map(cells, rows))


def _spell(arguments: dict[str, Any]) -> str:
    return " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments.items())
