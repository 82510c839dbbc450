"""`leasewright token`."""

from typing import Annotated, Literal

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group

app = group("Let people into the control room and the API, each with a role.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is. Events show this name.")]
_STATES = {False: "works", True: "unconfirmed"}


@app.command()
def add(
    name: Name,
    role: Annotated[
        Literal["viewer", "operator", "admin"],
        typer.Option(help="A viewer looks, an operator runs jobs, an admin also has the profiles."),
    ],
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", metavar="TAG", help="Only profiles with this tag, and their jobs."),
    ] = None,
) -> None:
    """Make a token, and print it this once."""
    from leasewright.client.client import backend_of
    from leasewright.client.tokens import unused_tags

    with connect() as client:
        output.say(client.tokens.add(name, role=role, tags=tags or ()))
        for sentence in backend_of(client).db.read(unused_tags, tags or ()):
            output.note(sentence)
    output.note(f"Give it to {name} now. Only its hash is stored, so it cannot be shown again.")


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show who has a token."""
    with connect() as client:
        found = client.tokens.list()
    if as_json:
        output.print_json(found)
        return
    rows = (
        [t.name, t.role, " ".join(t.tags), output.local_time(t.created_at), _STATES[t.unconfirmed]]
        for t in found
    )
    output.print_table(["Name", "Role", "Tags", "Added", "State"], rows)
    if any(token.unconfirmed for token in found):
        output.note(
            "An unconfirmed token came back with a restore, and is refused. "
            "If it should still work, run: leasewright token confirm NAME"
        )
    if not found:
        output.note("Nobody has one yet. Add one with: leasewright token add NAME --role viewer")


@app.command()
def confirm(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Whose they are.")],
) -> None:
    """Let tokens that came back with a restore work again."""
    with connect() as client:
        client.tokens.confirm(*names)
    output.say(f"Confirmed: {', '.join(names)}.")


@app.command()
def remove(name: Name) -> None:
    """End a token, and sign out every browser that uses it."""
    with connect() as client:
        client.tokens.remove(name)
    output.say(f"Removed the token {name}.")
