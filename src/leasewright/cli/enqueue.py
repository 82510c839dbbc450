"""`leasewright enqueue`."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leasewright.cli import job, output
from leasewright.cli.options import Encoding, Sheet, connect, seconds
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.client.batches import BatchRow
    from leasewright.tasks.app import App


def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="The task's name.")],
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on this profile.")
    ] = None,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on any profile of this account.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on any profile with this tag.")
    ] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="An argument. Repeatable.")
    ] = None,
    args: Annotated[
        str | None, typer.Option(metavar="JSON", help="Arguments, as a JSON object.")
    ] = None,
    file: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PATH", help="A file to upload. Repeat a name to make a list."),
    ] = None,
    region: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run only on a profile in this region.")
    ] = None,
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The same key gives the same job.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher runs first.")] = 0,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Start no sooner than this ISO 8601 time.")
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
            "The options above then apply to rows that do not give their own.",
        ),
    ] = None,
    file_column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A column that holds paths of files. Repeatable."),
    ] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    skip_sent: Annotated[
        bool, typer.Option("--skip-sent", help="Add no second job for a row that was sent before.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and show the jobs, and add none.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a dry run as JSON.")] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the jobs. Exits 1 unless all succeeded.")
    ] = False,
    timeout: job.WaitLimit = None,
) -> None:
    """Add a job, or a file of jobs, and print their ids."""
    from leasewright.client import batches, enqueueing
    from leasewright.model.work import new_job

    for misused, complaint in (
        (
            source is None and (file_column or encoding or sheet or skip_sent),
            "--file-column, --encoding, --sheet and --skip-sent go with --from FILE.",
        ),
        (
            source is None and profile is account is tag is None,
            "Say where the job runs, with --profile, --account or --tag.",
        ),
        (source and key is not None, "A key names one job. Give each row its own, in the file."),
        (dry_run and wait, "A dry run adds no job to wait for. Drop --dry-run or --wait."),
        (timeout is not None and not wait, "--timeout goes with --wait."),
        (as_json and not dry_run, "--json goes with --dry-run. Otherwise ids are printed."),
    ):
        if misused:
            raise InvalidInput(complaint)
    limit = None if timeout is None else seconds("--timeout", timeout)
    shared: dict[str, Any] = {
        "args": _arguments(args, arg or [], file or []),
        "profile": profile,
        "account": account,
        "tag": tag,
        "region": region,
        "priority": priority,
        "run_at": at,
    }
    code = None if app is None else _load(app)
    with connect() as client:
        if source is None:
            jobs = enqueueing.gather([new_job(task, **shared, key=key)], code)
            rows = batches.enqueue_jobs(client._connection.backend(), jobs, dry_run=dry_run)
        else:
            rows = client.enqueue_file(
                task,
                source,
                **shared,
                file_columns=file_column or (),
                encoding=encoding,
                sheet=sheet,
                app=code,
                skip_sent=skip_sent,
                dry_run=dry_run,
            )
        if dry_run:
            (output.print_json if as_json else _print_rehearsal)(rows)
            output.note(f"Would enqueue {_summary(rows)}. Nothing was stored.")
            return
        ids = [row.id for row in rows if row.id is not None]
        output.say("\n".join(map(str, ids)))
        sys.stdout.flush()
        if source is not None and (sys.stderr.isatty() or not all(row.new for row in rows)):
            output.note(f"Enqueued {_summary(rows)}.")
        if wait:
            from leasewright.cli import progress

            finished = progress.wait(client, ids, limit)
            if len(finished) > 1 or sys.stderr.isatty():
                output.note(f"Finished: {progress.tally((each.state, 1) for each in finished)}.")
            job.exit_unless_succeeded(finished)


def _load(reference: str) -> "App":
    from leasewright.tasks.loading import load_app

    # Whatever the task file prints must not end up among the ids.
    with contextlib.redirect_stdout(sys.stderr):
        return load_app(reference)


def _arguments(as_json: str | None, texts: list[str], files: list[str]) -> dict[str, Any]:
    from leasewright.client.json_text import parse_json
    from leasewright.model.values import quoted

    given = {} if as_json is None else parse_json("--args", as_json)
    if not isinstance(given, dict):
        raise InvalidInput('--args takes a JSON object, such as {"count": 2}.')
    paths: dict[str, list[Path]] = {}
    for name, text in _pairs("--file NAME=PATH", files):
        if not text:
            raise InvalidInput(f"--file {name}= needs a path.")
        paths.setdefault(name, []).append(Path(os.path.expanduser(text)))  # noqa: PTH111
    uploads = [(name, each if len(each) > 1 else each[0]) for name, each in paths.items()]
    for name, value in [*_pairs("--arg NAME=TEXT", texts), *uploads]:
        if name in given:
            raise InvalidInput(
                f"The argument {quoted(name)} is given twice. For a list, use JSON, as in "
                """--args '{"sizes": [1, 2]}'."""
            )
        given[name] = value
    return given


def _pairs(form: str, pairs: list[str]) -> Iterator[tuple[str, str]]:
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (equals and name.strip()):
            # The value stays out of the message: it may be a password.
            raise InvalidInput(f"Write it as {form}, with a name and an equals sign.")
        yield name.strip(), text


def _summary(rows: "list[BatchRow]") -> str:
    from leasewright.model.values import count

    new = sum(row.new for row in rows)
    skipped = f", skipping {count(len(rows) - new, 'row')} already sent" if new < len(rows) else ""
    return count(new, "job") + skipped


def _print_rehearsal(rows: "list[BatchRow]") -> None:
    def cells(row: "BatchRow") -> list[object]:
        files = {n: [*map(str, p)] if isinstance(p, list) else str(p) for n, p in row.files.items()}
        return [
            row.source and row.source.rpartition(", ")[2],
            "new" if row.new else f"job {row.id}" if row.id else "repeat",
            row.profile,
            row.account,
            row.tag,
            row.region,
            row.priority or None,
            output.local_time(row.run_at),
            _spell(row.args),
            _spell(files),
        ]

    headers = ["From", "Job", "Profile", "Account", "Tag", "Region", "Priority", "Start"]
    output.print_table([*headers, "Arguments", "Files"], map(cells, rows))


def _spell(arguments: dict[str, Any]) -> str:
    return " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in arguments.items())
