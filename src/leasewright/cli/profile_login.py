"""`leasewright profile`: the commands for a profile's login."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import output
from leasewright.cli.options import LEASE_WAIT, AsJson, LeaseWait, ProfileName, connect, seconds

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.model.records import ProfileRecord


def import_(
    name: ProfileName,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A JSON file or a folder.")],
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Replace its login with a Playwright storage state or a Chromium profile folder."""
    with connect() as client:
        wait = lease_wait(client, name, timeout)
        profile = client.profiles.import_login(name, path, timeout=wait)
    report(f"Imported the login of profile {name}.", profile)


def export(
    name: ProfileName,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The JSON file to write.")],
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Write its login as a Playwright storage state."""
    with connect() as client:
        client.profiles.export_login(name, path, timeout=lease_wait(client, name, timeout))
    output.say(f"Wrote {path}. It is not encrypted: whoever reads it is signed in.")


def snapshots(name: ProfileName, as_json: AsJson = False) -> None:
    """Show the saved copies of its browser folder, newest first."""
    with connect() as client:
        saved = client.profiles.snapshots(name)
    if as_json:
        output.print_json(saved)
        return
    if not saved:
        output.note(f"Profile {name} has no snapshots. One is taken when its browser closes.")
    answers = {True: "yes", False: "no", None: "not checked"}
    output.print_table(
        ["Snapshot", "Taken", "Size", "Signed in", ""],
        (
            [
                each.id,
                output.local_time(each.created_at),
                output.size(each.size),
                answers[each.signed_in],
                "current" if each.current else None,
            ]
            for each in saved
        ),
    )


def rollback(
    name: ProfileName,
    snapshot: Annotated[
        int | None,
        typer.Argument(metavar="[SNAPSHOT]", help="If left out, the last good one before this."),
    ] = None,
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Go back to an earlier snapshot and its cookies."""
    with connect() as client:
        wait = lease_wait(client, name, timeout)
        profile = client.profiles.rollback(name, snapshot, timeout=wait)
    report(f"Rolled back profile {name}.", profile)


def lease_wait(client: "Client", name: str, timeout: str) -> float:
    """The seconds to wait for the profile's lease. Says so if someone has it."""
    wait = seconds("--timeout", timeout)
    account = client.accounts.get(client.profiles.get(name).account)
    if account.holder:
        output.note(f"Waiting for {account.holder} to hand over account {account.name}.")
    return wait


def report(done: str, profile: "ProfileRecord") -> None:
    output.say(done)
    if not profile.ready:
        output.note(f"Its jobs are still blocked: {profile.detail}")
