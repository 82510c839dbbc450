"""`leasewright profile`: the commands for a profile's settings and state."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leasewright.cli import output
from leasewright.cli.options import (
    LEASE_WAIT,
    AsJson,
    LeaseWait,
    ProfileName,
    connect,
    group,
    seconds,
    with_options,
)
from leasewright.cli.profiles import check, credit, login, secrets
from leasewright.cli.standard_input import StandardInput
from leasewright.errors import InvalidInput
from leasewright.model.channels import CHANNELS
from leasewright.model.declared import fields
from leasewright.model.job_options import TableOptions
from leasewright.model.login_state import LoginState
from leasewright.model.profile_settings import FROM_STDIN, SETTINGS, ProfileSettings
from leasewright.model.records import BlockReason

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.model.records import AccountRecord, ProfileRecord

app = group("Add browser profiles, sign them in and look after them.")

ClientKey = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The client certificate's key, if it is apart.")
]
ClientPassphrase = Annotated[
    str | None,
    typer.Option(metavar="TEXT", help=f"Opens the client certificate's key. {FROM_STDIN}"),
]
Clearable = StrEnum("Clearable", {each: each.replace("_", "-") for each in SETTINGS})  # type: ignore[misc]


@app.command()
@with_options
def add(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME...")] = None,
    *,
    given: ProfileSettings,
    client_key: ClientKey = None,
    client_passphrase: ClientPassphrase = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A CSV, TSV or Excel file with a name column."),
    ] = None,
    reading: TableOptions,
    as_json: AsJson = False,
) -> None:
    """Add profiles: all of them, or none."""
    if bool(names) == (source is not None):
        raise InvalidInput(
            "Give either names or --from FILE, as in: leasewright profile add studio"
        )
    if source is None and reading:
        raise InvalidInput("--encoding, --sheet and --hidden-rows go with --from FILE.")
    settings = _with_secrets(given, client_key, client_passphrase)
    with connect() as client:
        if source is None:
            added = client.profiles.add_many({"name": name} | settings for name in names or ())
        else:
            added = client.profiles.add_from_file(source, **reading, **settings)
        if as_json:
            output.print_json(added)
            return
        _print_profiles(client, added)
    if unattached := [profile.name for profile in added if not profile.cdp_url]:
        output.note(f"\nSign in with: leasewright profile login {unattached[0]} URL")
    if channel := CHANNELS.get(next((each.cdp_url for each in added if each.cdp_url), "")):
        output.note(
            f"\nTurn on remote debugging at {channel.switch_page} in that browser, "
            "and check it with: leasewright doctor"
        )


@app.command("set")
@with_options
def set_(
    name: ProfileName,
    given: ProfileSettings,
    client_key: ClientKey = None,
    client_passphrase: ClientPassphrase = None,
    clear: Annotated[
        list[Clearable] | None,
        typer.Option(metavar="SETTING", help=f"Reset one of: {', '.join(Clearable)}. Repeatable."),
    ] = None,
    timeout: LeaseWait = LEASE_WAIT,
    as_json: AsJson = False,
) -> None:
    """Change a profile's settings. A repeatable option replaces the whole list."""
    changes = _with_secrets(given, client_key, client_passphrase)
    for setting in set(clear or ()):
        if setting.name in changes:
            raise InvalidInput(f"Either set {setting} or clear it, not both.")
        changes[setting.name] = SETTINGS[setting.name].default
    if not changes:
        raise InvalidInput("Say what to change. See the settings with: leasewright profile set -h")
    with connect() as client:
        profile = client.profiles.set(name, **changes, timeout=seconds("--timeout", timeout))
        _print_profile(client, profile, as_json)


@app.command("list")
def list_(
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this account's.")
    ] = None,
    tag: Annotated[str | None, typer.Option(metavar="NAME", help="Only with this tag.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show every profile, and whether it is ready."""
    with connect() as client:
        profiles = client.profiles.list(account=account, tag=tag)
        if as_json:
            output.print_json(profiles)
        elif profiles:
            _print_profiles(client, profiles)
        else:
            output.note("No profiles found. Add one with: leasewright profile add NAME")


@app.command()
def show(name: ProfileName, as_json: AsJson = False) -> None:
    """Show a profile's settings, state and lease."""
    with connect() as client:
        _print_profile(client, client.profiles.get(name), as_json)


@app.command()
def pause(name: ProfileName) -> None:
    """Start nothing more on it. A submit that has started finishes."""
    with connect() as client:
        client.profiles.pause(name)
    output.say(f"Paused profile {name}.")


@app.command()
def resume(name: ProfileName) -> None:
    """End its pause."""
    with connect() as client:
        login.report(f"Resumed profile {name}.", client.profiles.resume(name))


@app.command()
def review(
    name: ProfileName,
    why: Annotated[
        str, typer.Option(metavar="TEXT", help="What the person should look at.")
    ] = "an operator asked for it",
) -> None:
    """Block its jobs until a person signs in or approves it."""
    with connect() as client:
        client.profiles.review(name, why)
    output.say(f"Profile {name} needs review.")


@app.command()
def approve(name: ProfileName) -> None:
    """End its review."""
    with connect() as client:
        login.report(f"Approved profile {name}.", client.profiles.approve(name))


@app.command()
def remove(
    name: ProfileName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    timeout: LeaseWait = LEASE_WAIT,
) -> None:
    """Delete a profile, its saved login and its secrets."""
    from leasewright.client.client import backend_of
    from leasewright.profiles.removal import refuse_during_sign_in

    with connect() as client:
        backend_of(client).db.read(refuse_during_sign_in, client.profiles.get(name).name)
        if not yes and sys.stdin.isatty() and sys.stdout.isatty():
            typer.confirm(f"Delete profile {name} and its saved login?", abort=True)
        client.profiles.remove(name, timeout=login.lease_wait(client, name, timeout))
    output.say(f"Removed profile {name}.")


app.add_typer(secrets.app, name="secret")
app.command()(check.check)
app.command()(login.login)
app.command("import")(login.import_)
app.command()(login.export)
app.command()(login.snapshots)
app.command()(login.rollback)


def _with_secrets(
    settings: ProfileSettings, key: Path | None, passphrase: str | None
) -> dict[str, Any]:
    """The settings, with standard input read for each `-`, and each certificate with its key."""
    given: dict[str, Any] = dict(settings)
    stdin = StandardInput()
    for name, option in fields(ProfileSettings).items():
        if name not in given or not SETTINGS[name].sealed or SETTINGS[name].files:
            continue
        flag = (option.flag or name).removeprefix("--").replace("_", "-")
        what = "URL" if option.metavar == "URL" else flag.rpartition("-")[2]
        if SETTINGS[name].many:
            given[name] = [_read_secret(stdin, flag, what) if x == "-" else x for x in given[name]]
        elif given[name] == "-":
            given[name] = _read_secret(stdin, flag, what).strip()
    if key or passphrase:
        if not given.get("client_certificates"):
            raise InvalidInput("--client-key and --client-passphrase go with --client-certificate.")
        if passphrase == "-":
            passphrase = _read_secret(stdin, "client-passphrase", "passphrase")
        given["client_certificates"] = [
            {"origin": origin, "certificate": file, "key": key, "passphrase": passphrase}
            for origin, _, file in (each.partition("=") for each in given["client_certificates"])
        ]
    return given


def _read_secret(stdin: StandardInput, setting: str, what: str) -> str:
    if not (line := stdin.line(setting)):
        raise InvalidInput(f"--{setting} - takes the {what} from standard input, and none came.")
    return line


def _state(profile: "ProfileRecord", account: "AccountRecord | None") -> output.Styled:
    if held := credit.state(account) if account and profile.ready else None:
        return held
    # A reason that blocks jobs is spelled as `job list` spells it.
    if profile.state == "ready" or (profile.state == profile.reason and not profile.retry_at):
        return output.state(profile.state)
    style = "" if profile.state == LoginState.NOT_YET_CHECKED else output.state("warning").style
    return output.Styled(profile.state.replace("_", " "), style)


def _print_profiles(client: "Client", profiles: "list[ProfileRecord]") -> None:
    theirs = {each.account for each in profiles}
    accounts = {each.name: each for each in client.accounts.list() if each.name in theirs}
    output.print_table(
        ["Profile", "Account", "State", "Tabs", "Backlog", "Tags", "Region", "Proxy", "Held by"],
        (
            [
                each.name,
                each.account,
                _state(each, accounts.get(each.account)),
                f"{each.running} of {each.tabs}" if each.running else each.tabs,
                each.backlog or None,
                ", ".join(each.tags),
                each.region,
                each.proxy,
                each.holder,
            ]
            for each in profiles
        ),
    )
    for each in profiles:
        if each.retry_at:
            output.note(f"Profile {each.name} is backing off. {each.detail}")
        if each.reason == BlockReason.NEEDS_ANSWER:
            output.note(each.detail)
        if each.unsaved:
            output.note(f"Profile {each.name} is not fully saved. {each.unsaved}")
    for account in accounts.values():
        for line in credit.explain(account):
            output.note(line)


def _print_profile(client: "Client", profile: "ProfileRecord", as_json: bool) -> None:
    if as_json:
        output.print_json(profile)
        return
    account = client.accounts.get(profile.account)
    saved = output.local_time(profile.saved_at) or "never"
    learned = " (the first name that the check returned)" * profile.identity_learned
    settings = [
        (setting.label, line + learned * (name == "identity"))
        for name, setting in SETTINGS.items()
        for line in setting.lines(getattr(profile, name))
    ]
    output.print_fields(
        [
            ("Profile", profile.name),
            ("State", _state(profile, account)),
            ("Why", profile.detail),
            *(("Paid work", line) for line in credit.explain(account)),
            ("Balance", credit.amounts(account.balance)),
            *settings,
            ("Seen region", profile.seen_region),
            ("Lease", f"{profile.holder}, token {profile.token}" if profile.holder else "free"),
            ("Jobs", f"{profile.running:,} running, {profile.backlog:,} in the backlog"),
            ("Login", profile.login.words),
            ("Login saved", f"{saved}, in part" if profile.unsaved and profile.saved_at else saved),
            ("Not saved", profile.unsaved),
            ("Added", output.local_time(profile.created_at)),
        ]
    )
