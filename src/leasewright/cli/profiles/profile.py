"""`leasewright profile`: the commands for a profile's settings and state."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from leasewright.cli import output
from leasewright.cli.options import (
    LEASE_WAIT,
    AsJson,
    Encoding,
    HiddenRows,
    LeaseWait,
    ProfileName,
    Sheet,
    connect,
    group,
    seconds,
)
from leasewright.cli.profiles import check, login, secrets
from leasewright.cli.standard_input import StandardInput
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.model.records import ProfileRecord

app = group("Add browser profiles, sign them in and look after them.")

_ASK = "Give - to read it from standard input."
Account = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The site's account, if several profiles share it."),
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", metavar="NAME", help="A tag for jobs. Repeatable.")
]
Tabs = Annotated[int | None, typer.Option(metavar="N", help="Jobs that run at once; 1 at first.")]
Proxy = Annotated[str | None, typer.Option(metavar="URL", help=f"http, https or socks5. {_ASK}")]
Region = Annotated[
    str | None, typer.Option(metavar="NAME", help="Where its traffic leaves, such as US.")
]
RegionUrl = Annotated[
    str | None, typer.Option(metavar="URL", help=f"A page that tells the real region. {_ASK}")
]
Locale = Annotated[str | None, typer.Option(metavar="NAME", help="Such as en-US.")]
Timezone = Annotated[str | None, typer.Option(metavar="NAME", help="Such as Europe/Berlin.")]
CdpUrl = Annotated[
    str | None, typer.Option(metavar="URL", help=f"Attach to a running browser. {_ASK}")
]
OnLost = Annotated[
    Literal["recover", "review"] | None,
    typer.Option(help="After a lost lease: carry on (as at first), or wait for a person."),
]
SessionStorage = Annotated[
    bool | None,
    typer.Option(
        "--session-storage/--no-session-storage",
        help="Carry a login in session storage to new tabs; off at first.",
    ),
]
Identity = Annotated[
    str | None,
    typer.Option(
        metavar="TEXT", help="Who the check must find signed in; at first, whom it first names."
    ),
]


def _browser(*flags: str, **details: Any) -> Any:
    return typer.Option(*flags, **details, rich_help_panel="Browser")


HttpCredentials = Annotated[
    list[str] | None,
    _browser(metavar="URL", help=f"As https://user:password@host. Repeatable. {_ASK}"),
]
ClientCertificates = Annotated[
    list[str] | None,
    _browser("--client-certificate", metavar="ORIGIN=FILE", help="PEM or PKCS #12. Repeatable."),
]
ClientKey = Annotated[
    Path | None, _browser(metavar="FILE", help="The client certificate's key, if it is apart.")
]
ClientPassphrase = Annotated[
    str | None, _browser(metavar="TEXT", help=f"Opens the client certificate's key. {_ASK}")
]
TrustedCertificates = Annotated[
    list[Path] | None,
    _browser("--trusted-certificate", metavar="FILE", help="An authority to trust. Repeatable."),
]
IgnoreHttpsErrors = Annotated[
    bool | None,
    _browser(
        "--ignore-https-errors/--no-ignore-https-errors",
        help="Accept any site's certificate; off at first.",
    ),
]
ExtraHeaders = Annotated[
    list[str] | None,
    _browser("--extra-header", metavar="ORIGIN=NAME:VALUE", help=f"Repeatable. {_ASK}"),
]
Permissions = Annotated[
    list[str] | None,
    _browser("--permission", metavar="NAME", help="Such as clipboard-read. Repeatable."),
]
Viewport = Annotated[str | None, _browser(metavar="SIZE", help="Such as 1920x1080.")]
UserAgent = Annotated[str | None, _browser(metavar="TEXT", help="Replaces the browser's own.")]
Extensions = Annotated[
    list[Path] | None,
    _browser("--extension", metavar="FOLDER", help="An unpacked extension. Repeatable."),
]


class Setting(StrEnum):
    account = "account"
    tags = "tags"
    tabs = "tabs"
    proxy = "proxy"
    region = "region"
    region_url = "region-url"
    locale = "locale"
    timezone = "timezone"
    cdp_url = "cdp-url"
    on_lost = "on-lost"
    session_storage = "session-storage"
    identity = "identity"
    http_credentials = "http-credentials"
    client_certificates = "client-certificates"
    trusted_certificates = "trusted-certificates"
    ignore_https_errors = "ignore-https-errors"
    extra_headers = "extra-headers"
    permissions = "permissions"
    viewport = "viewport"
    user_agent = "user-agent"
    extensions = "extensions"


@app.command()
def add(
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME...")] = None,
    account: Account = None,
    tags: Tags = None,
    tabs: Tabs = None,
    proxy: Proxy = None,
    region: Region = None,
    region_url: RegionUrl = None,
    locale: Locale = None,
    timezone: Timezone = None,
    cdp_url: CdpUrl = None,
    on_lost: OnLost = None,
    session_storage: SessionStorage = None,
    identity: Identity = None,
    http_credentials: HttpCredentials = None,
    client_certificates: ClientCertificates = None,
    client_key: ClientKey = None,
    client_passphrase: ClientPassphrase = None,
    trusted_certificates: TrustedCertificates = None,
    ignore_https_errors: IgnoreHttpsErrors = None,
    extra_headers: ExtraHeaders = None,
    permissions: Permissions = None,
    viewport: Viewport = None,
    user_agent: UserAgent = None,
    extensions: Extensions = None,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A CSV, TSV or Excel file with a name column."),
    ] = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    hidden_rows: HiddenRows = None,
    as_json: AsJson = False,
) -> None:
    """Add profiles: all of them, or none."""
    if bool(names) == (source is not None):
        raise InvalidInput(
            "Give either names or --from FILE, as in: leasewright profile add studio"
        )
    if source is None and (encoding or sheet or hidden_rows):
        raise InvalidInput("--encoding, --sheet and --hidden-rows go with --from FILE.")
    settings = _settings(locals())
    with connect() as client:
        if source is None:
            added = client.profiles.add_many({"name": name} | settings for name in names or ())
        else:
            added = client.profiles.add_from_file(
                source, encoding=encoding, sheet=sheet, hidden_rows=hidden_rows, **settings
            )
    if as_json:
        output.print_json(added)
        return
    _print_profiles(added)
    if unattached := [profile.name for profile in added if not profile.cdp_url]:
        output.note(f"\nSign in with: leasewright profile login {unattached[0]} URL")


@app.command("set")
def set_(
    name: ProfileName,
    account: Account = None,
    tags: Tags = None,
    tabs: Tabs = None,
    proxy: Proxy = None,
    region: Region = None,
    region_url: RegionUrl = None,
    locale: Locale = None,
    timezone: Timezone = None,
    cdp_url: CdpUrl = None,
    on_lost: OnLost = None,
    session_storage: SessionStorage = None,
    identity: Identity = None,
    http_credentials: HttpCredentials = None,
    client_certificates: ClientCertificates = None,
    client_key: ClientKey = None,
    client_passphrase: ClientPassphrase = None,
    trusted_certificates: TrustedCertificates = None,
    ignore_https_errors: IgnoreHttpsErrors = None,
    extra_headers: ExtraHeaders = None,
    permissions: Permissions = None,
    viewport: Viewport = None,
    user_agent: UserAgent = None,
    extensions: Extensions = None,
    clear: Annotated[
        list[Setting] | None,
        typer.Option(metavar="SETTING", help=f"Reset one of: {', '.join(Setting)}. Repeatable."),
    ] = None,
    timeout: LeaseWait = LEASE_WAIT,
    as_json: AsJson = False,
) -> None:
    """Change a profile's settings. A repeatable option replaces the whole list."""
    changes = _settings(locals())
    defaults = {
        "account": name,
        "tags": (),
        "tabs": 1,
        "on_lost": "recover",
        "session_storage": False,
        "ignore_https_errors": False,
    }
    for setting in set(clear or ()):
        if setting.name in changes:
            raise InvalidInput(f"Either set {setting} or clear it, not both.")
        changes[setting.name] = defaults.get(setting.name)
    if not changes:
        raise InvalidInput("Say what to change. See the settings with: leasewright profile set -h")
    with connect() as client:
        profile = client.profiles.set(name, **changes, timeout=seconds("--timeout", timeout))
    _print_profile(profile, as_json)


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
        _print_profiles(profiles)
    else:
        output.note("No profiles found. Add one with: leasewright profile add NAME")


@app.command()
def show(name: ProfileName, as_json: AsJson = False) -> None:
    """Show a profile's settings, state and lease."""
    with connect() as client:
        _print_profile(client.profiles.get(name), as_json)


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
    with connect() as client:
        client.profiles.get(name)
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


def _settings(options: dict[str, Any]) -> dict[str, Any]:
    """The settings among a command's options that were given."""
    given = {each.name: options[each.name] for each in Setting if options[each.name] is not None}
    stdin = StandardInput()
    for secret in (Setting.proxy, Setting.region_url, Setting.cdp_url):
        if given.get(secret.name) == "-":
            given[secret.name] = _read_secret(stdin, secret).strip()
    for secret, what in ((Setting.http_credentials, "URL"), (Setting.extra_headers, "header")):
        if entries := given.get(secret.name):
            flag = secret.replace("headers", "header")
            given[secret.name] = [
                _read_secret(stdin, flag, what) if x == "-" else x for x in entries
            ]
    key, passphrase = options["client_key"], options["client_passphrase"]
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


def _read_secret(stdin: StandardInput, setting: str, what: str = "URL") -> str:
    if not (line := stdin.line(setting)):
        raise InvalidInput(f"--{setting} - takes the {what} from standard input, and none came.")
    return line


def _state(profile: "ProfileRecord") -> output.Styled:
    if profile.retry_at:
        return output.state("blocked")._replace(text="backing off")
    return output.state(profile.reason or "ready")


def _print_profiles(profiles: "list[ProfileRecord]") -> None:
    output.print_table(
        ["Profile", "Account", "State", "Tabs", "Backlog", "Tags", "Region", "Proxy", "Held by"],
        (
            [
                each.name,
                each.account,
                _state(each),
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
        if each.unsaved:
            output.note(f"Profile {each.name} is not fully saved. {each.unsaved}")


def _print_profile(profile: "ProfileRecord", as_json: bool) -> None:
    if as_json:
        output.print_json(profile)
        return
    saved = output.local_time(profile.saved_at) or "never"
    learned = " (the first name that the check returned)" * profile.identity_learned
    output.print_fields(
        [
            ("Profile", profile.name),
            ("State", _state(profile)),
            ("Why", profile.detail),
            ("Account", profile.account),
            ("Identity", profile.identity and profile.identity + learned),
            ("Tags", ", ".join(profile.tags)),
            ("Tabs", profile.tabs),
            ("Proxy", profile.proxy),
            ("Region", profile.region),
            ("Region URL", profile.region_url),
            ("Seen region", profile.seen_region),
            ("Locale", profile.locale),
            ("Time zone", profile.timezone),
            ("Viewport", profile.viewport),
            ("User agent", profile.user_agent),
            ("Permissions", ", ".join(profile.permissions)),
            *(("HTTP credentials", each) for each in profile.http_credentials),
            *(("Client certificate", each) for each in profile.client_certificates),
            *(("Trusts", each) for each in profile.trusted_certificates),
            ("HTTPS errors", "ignored" if profile.ignore_https_errors else None),
            *(("Extra header", each) for each in profile.extra_headers),
            *(("Extension", each) for each in profile.extensions),
            ("Attaches to", profile.cdp_url),
            ("On lost lease", profile.on_lost),
            ("Session storage", "carried to new tabs" if profile.session_storage else None),
            ("Lease", f"{profile.holder}, token {profile.token}" if profile.holder else "free"),
            ("Jobs", f"{profile.running:,} running, {profile.backlog:,} in the backlog"),
            ("Login saved", f"{saved}, in part" if profile.unsaved and profile.saved_at else saved),
            ("Not saved", profile.unsaved),
            ("Added", output.local_time(profile.created_at)),
        ]
    )
