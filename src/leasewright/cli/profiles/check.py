"""`leasewright profile check`."""

import contextlib
import sys
from typing import Annotated

import typer

from leasewright.cli import folder_app, logs, output
from leasewright.cli.exit_codes import FAILED, UNAVAILABLE
from leasewright.cli.options import LEASE_WAIT, AsJson, LeaseWait, ProfileName, connect
from leasewright.cli.profiles import login
from leasewright.cli.signals import signals_as_ctrl_c
from leasewright.errors import InvalidInput


def check(
    name: ProfileName,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE_OR_MODULE]", help="The same as --app.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--app", metavar="FILE_OR_MODULE", help="The app that has the check."),
    ] = None,
    headed: Annotated[bool, typer.Option("--headed", help="Show the browser's window.")] = False,
    timeout: LeaseWait = LEASE_WAIT,
    as_json: AsJson = False,
) -> None:
    """Run the app's check now, and its login hook if need be. What that asks is asked here.

    A pass ends a review that the check or the login caused. The exit code is 1 if the profile
    needs a person, and 3 if the check could not tell.
    """
    from leasewright.cli.questions.prompt import at_the_terminal
    from leasewright.model.records import CheckOutcome
    from leasewright.tasks.loading import load_app

    if not (reference := source or file or folder_app.take()) or (source and file):
        raise InvalidInput(
            f"Name one app that has the check, as in: leasewright profile check {name} "
            "--app tasks.py"
        )
    logs.configure()
    # What the app prints must not get into the JSON.
    with connect() as client, contextlib.redirect_stdout(sys.stderr):
        app = load_app(reference)
        wait = login.lease_wait(client, name, timeout)
        with signals_as_ctrl_c(), at_the_terminal(client):
            found = client.profiles.check(name, app, timeout=wait, headless=not headed)
        profile = client.profiles.get(name)
    if as_json:
        output.print_json(found)
    elif found.outcome is CheckOutcome.PASSED:
        who = f" as {found.who}" if found.who else ""
        ended = " Its review has ended." if found.review_ended else ""
        login.report(f"Profile {name} is signed in{who}.{ended}", profile)
    elif found.outcome is CheckOutcome.FAILED:
        output.say(f"Profile {name} needs review: {str(found.detail).rstrip('.')}.")
    else:
        output.say(f"Profile {name} could not be checked: {found.detail}")
    if found.outcome is not CheckOutcome.PASSED:
        raise typer.Exit(FAILED if found.outcome is CheckOutcome.FAILED else UNAVAILABLE)
