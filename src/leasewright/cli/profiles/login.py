"""`leasewright profile`: the commands for a profile's login."""

import contextlib
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs, output
from leasewright.cli.exit_codes import FAILED
from leasewright.cli.options import LEASE_WAIT, AsJson, LeaseWait, ProfileName, connect, seconds
from leasewright.cli.signals import signals_as_ctrl_c
from leasewright.errors import BrowserError
from leasewright.model.login_state import LoginState
from leasewright.system import processes

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.model.records import ProfileRecord


def login(
    name: ProfileName,
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="The page to open.")] = None,
    remote: Annotated[
        bool, typer.Option("--remote", help="Show the browser in a web page, as with no display.")
    ] = False,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where the remote view listens.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="Its port; 0 picks a free one.")
    ] = 0,
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Sign a profile in, in a real window. This also ends a review."""
    from leasewright.client.client import backend_of, settings_of
    from leasewright.profiles.login_window import check_start

    logs.configure()
    with signals_as_ctrl_c(), connect() as client:
        wait = lease_wait(client, name, timeout)
        url = check_start(backend_of(client), name, url)
        if remote or not _can_open_window(settings_of(client).browser):
            from leasewright.web.login_server import serve_sign_in

            if not serve_sign_in(client, name, url, host=host, port=port, announce=_announce):
                output.note(f"The sign-in of profile {name} was not finished.")
                raise typer.Exit(FAILED)
        else:
            output.note("Sign in, then close the window or press Enter here.")
            client.profiles.login(name, url, done=on_enter(), timeout=wait)
        profile = client.profiles.get(name)
    if profile.login is LoginState.NEVER_SIGNED_IN:
        report(f"The browser of profile {name} has no login, so it was never signed in.", profile)
    else:
        _report_new_login(f"Saved the login of profile {name}.", profile)


def _can_open_window(browser: str | None) -> bool:
    from leasewright.browser.chromium.finder import find_browser, has_display

    if not has_display():
        output.note("There is no display here, so the browser is shown in a web page.")
        return False
    try:
        find_browser(browser, headless=False)
    except BrowserError:
        output.note("No browser here can open a window, so it is shown in a web page.")
        return False
    return True


def _announce(line: str) -> None:
    output.say(line)
    sys.stdout.flush()


def on_enter() -> threading.Event:
    pressed = threading.Event()

    def listen() -> None:
        # Not `sys.stdin`: a thread that holds its lock would abort Python's exit.
        with contextlib.suppress(OSError):
            # On Windows, a read that waits on a pipe holds up the start of every child process.
            while not processes.is_readable(0, 60):
                pass
            if os.read(0, 1024):
                pressed.set()

    threading.Thread(target=listen, name="enter", daemon=True).start()
    return pressed


def import_(
    name: ProfileName,
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A JSON file or a folder.")],
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Replace its login with a Playwright storage state or a Chromium profile folder."""
    with connect() as client:
        wait = lease_wait(client, name, timeout)
        profile = client.profiles.import_login(name, path, timeout=wait)
    # The log has named each part that was left out.
    in_part = ", in part" * bool(profile.left_out)
    _report_new_login(f"Imported the login of profile {name}{in_part}.", profile)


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
    _report_new_login(f"Rolled back profile {name}.", profile)


def lease_wait(client: "Client", name: str, timeout: str) -> float:
    """The seconds to wait for the profile's lease. Says so if someone has it."""
    wait = seconds("--timeout", timeout)
    account = client.accounts.get(client.profiles.get(name).account)
    if account.holder:
        output.note(f"Waiting for {account.holder} to hand over account {account.name}.")
    return wait


def _report_new_login(done: str, profile: "ProfileRecord") -> None:
    report(done, profile)
    if profile.login is LoginState.NOT_YET_CHECKED:
        now = f"leasewright profile check {profile.name} --app FILE"
        output.note(f"It is {profile.login.words}. If your app has a check, run it with: {now}")


def report(done: str, profile: "ProfileRecord") -> None:
    output.say(done)
    if profile.unsaved:
        output.note(f"Profile {profile.name} is not fully saved. {profile.unsaved}")
    if profile.retry_at:
        output.note(f"It is still backing off. {profile.detail}")
    elif not profile.ready:
        output.note(f"Its jobs are still blocked: {profile.detail}")
