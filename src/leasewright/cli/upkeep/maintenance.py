"""`leasewright audit`, `prune` and `doctor`."""

import shutil
from typing import Annotated

import typer

from leasewright.cli import output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.options import AsJson, connect, seconds


def audit(as_json: AsJson = False) -> None:
    """Check the history against the guarantees. Exits 1 on a breach."""
    from leasewright.model.values import count

    with connect() as client:
        report = client.audit()
    if as_json:
        output.print_json(report)
    else:
        output.print_table(
            ["Breach", "Events", "What happened"],
            ([b.kind, ", ".join(map(str, b.events)), b.message] for b in report.breaches),
        )
        found = len(report.breaches)
        breaches = {0: "no breaches", 1: "1 breach"}.get(found, f"{found:,} breaches")
        output.say(f"Checked {count(report.events, 'event')}: {breaches}.")
    if report.breaches:
        raise typer.Exit(FAILED)


def prune(
    older_than: Annotated[str, typer.Option(metavar="TIME", help="Such as 30d or 12h.")],
    as_json: AsJson = False,
) -> None:
    """Delete old final jobs, with their events and files."""
    from dataclasses import asdict

    from leasewright.client.client import settings_of
    from leasewright.errors import InvalidInput
    from leasewright.model.values import count

    age = seconds("--older-than", older_than)
    if age and not older_than.strip()[-1].isalpha():
        # Meant as days and read as seconds, it would delete nearly everything.
        raise InvalidInput(f"Give --older-than a unit, as in {age:g}d or {age:g}s.")
    with connect() as client:
        removed = client.prune(older_than=age)
        # These are copies, and `job show` writes one again.
        shutil.rmtree(settings_of(client).home / output.SCREENSHOTS, ignore_errors=True)
    if as_json:
        output.print_json(removed)
        return
    counts = [
        count(number, what.removesuffix("s").replace("_", " "))
        for what, number in asdict(removed).items()
        if number
    ]
    output.say(f"Removed {', '.join(counts) or 'nothing'}.")


def doctor(
    notify: Annotated[
        bool,
        typer.Option("--notify", help="Only send a test to LEASEWRIGHT_NOTIFY and the webhook."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check the browser, the store and the proxies. Exits 1 on a problem."""
    from leasewright.upkeep.doctor import PROBLEM, run_checks, send_tests

    checks = send_tests() if notify else run_checks()
    if as_json:
        output.print_json(checks)
    else:
        rows = ([each.name, output.state(each.status), each.detail] for each in checks)
        output.print_table(["Check", "Result", "Detail"], rows)
    if any(each.status == PROBLEM for each in checks):
        raise typer.Exit(FAILED)
