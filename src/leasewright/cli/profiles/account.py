"""`leasewright account`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group
from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from leasewright.model.records import AccountRecord

app = group("Pause accounts and set their pace.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The account.")]


class Limit(StrEnum):
    max_pending = "max-pending"
    rate = "rate"
    gap = "gap"


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show every account."""
    with connect() as client:
        accounts = client.accounts.list()
    if as_json:
        output.print_json(accounts)
    elif accounts:
        _print_accounts(accounts)
    else:
        output.note("There are no accounts. One comes with: leasewright profile add NAME")


@app.command()
def pause(name: Name) -> None:
    """Start nothing more on any of its profiles."""
    with connect() as client:
        client.accounts.pause(name)
    output.say(f"Paused account {name}.")


@app.command()
def resume(name: Name) -> None:
    """End its pause, and any cooldown."""
    with connect() as client:
        client.accounts.resume(name)
    output.say(f"Resumed account {name}.")


@app.command("set")
def set_(
    name: Name,
    max_pending: Annotated[
        int | None, typer.Option(metavar="N", help="Most flows under way at once.")
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="N/TIME", help="Most submissions, as 10/h or 3/15m.")
    ] = None,
    gap: Annotated[
        str | None, typer.Option(metavar="TIME", help="Least time between submissions.")
    ] = None,
    clear: Annotated[list[Limit] | None, typer.Option(help="Lift this limit. Repeatable.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change an account's limits. They hold across all workers."""
    given = {"max_pending": max_pending, "rate": rate, "gap": gap}
    changes: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    for limit in set(clear or ()):
        if limit.name in changes:
            raise InvalidInput(f"Give either --{limit} or --clear {limit}, not both.")
        changes[limit.name] = None
    if not changes:
        raise InvalidInput("Say what to change: --max-pending, --rate, --gap or --clear.")
    with connect() as client:
        account = client.accounts.set(name, **changes)
    if as_json:
        output.print_json(account)
    else:
        _print_accounts([account])


def _print_accounts(accounts: "list[AccountRecord]") -> None:
    from leasewright.model.values import spell_seconds

    output.print_table(
        ["Account", "State", "Until", "Profiles", "Pending", "Rate", "Gap", "Held by"],
        (
            [
                each.name,
                output.state(
                    "paused" if each.paused else "cooldown" if each.cooldown_until else "ready"
                ),
                output.local_time(each.cooldown_until),
                ", ".join(each.profiles),
                f"{each.pending} of {each.max_pending}" if each.max_pending else each.pending,
                each.rate,
                each.gap and spell_seconds(each.gap),
                each.holder,
            ]
            for each in accounts
        ),
    )
