"""`leasewright profile secret`."""

from typing import Annotated

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group
from leasewright.cli.profiles import login
from leasewright.cli.standard_input import StandardInput
from leasewright.errors import InvalidInput

app = group("Keep a profile's passwords and the seeds of its one-time codes, encrypted.")

Profile = Annotated[str, typer.Argument(metavar="PROFILE", help="The profile.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="Such as password, or totp for a seed.")]


# Extra words are taken so that they can be refused without being printed.
@app.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_(context: typer.Context, profile: Profile, name: Name) -> None:
    """Store a secret. It is asked for at a terminal, or else read from standard input."""
    if context.args or "=" in name:
        raise InvalidInput(
            "A secret is never an argument, which other users and the shell's history can read. "
            "Give only the profile and the name, then type the value or pipe it in."
        )
    with connect() as client:
        before = client.profiles.get(profile)
        client.profiles.set_secret(profile, name, StandardInput().whole(name))
        after = client.profiles.get(profile)
    ended = " Its review has ended." * (before.review is not None and after.review is None)
    login.report(f"Set the secret {name} of profile {profile}.{ended}", after)


@app.command("list")
def list_(profile: Profile, as_json: AsJson = False) -> None:
    """Show the names of a profile's secrets. No command shows a value."""
    with connect() as client:
        names = client.profiles.list_secrets(profile)
    if as_json:
        output.print_json(names)
        return
    for name in names:
        output.say(name)
    if not names:
        output.note(f"No secrets. Add one with: leasewright profile secret set {profile} NAME")


@app.command()
def remove(profile: Profile, name: Name) -> None:
    """Delete a secret."""
    with connect() as client:
        client.profiles.remove_secret(profile, name)
    output.say(f"Removed the secret {name} of profile {profile}.")
