"""`leasewright account`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from leasewright.cli import output
from leasewright.cli.options import AsJson, connect, group
from leasewright.cli.profiles import credit
from leasewright.errors import InvalidInput
from leasewright.model import limits

if TYPE_CHECKING:
    from leasewright.model.records import AccountRecord

app = group("Pause accounts and set their pace.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The account.")]

_LIMITS = ["max-pending", "rate", "gap", "budget"]
_CLEARABLE = "max-pending, max-pending=TASK, rate, gap, budget, budget=UNIT"


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """Show every account, with what it has spent and has left."""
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
    """End its pause, cooldown or wait for a busy site, and look for credit again."""
    with connect() as client:
        before = client.accounts.get(name)
        account = client.accounts.resume(name)
    then = ""
    if before.balance or before.balance_error:
        then = " Its balance is read again before its next paid job."
    elif before.out_of_credit:
        then = " Its next job finds out whether it has credit."
    output.say(f"Resumed account {name}.{then}")
    for line in credit.explain(account):
        output.note(line)


@app.command("set")
def set_(
    name: Name,
    max_pending: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[TASK=]N", help="Most flows under way at once, or of one task. Repeatable."
        ),
    ] = None,
    rate: Annotated[
        str | None, typer.Option(metavar="N/TIME", help="Most submissions, as 10/h or 3/15m.")
    ] = None,
    gap: Annotated[
        str | None, typer.Option(metavar="TIME", help="Least time between submissions.")
    ] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[UNIT=]AMOUNT/PERIOD",
            help="Most to spend in any such period, as 200/day or video=20/week. Repeatable.",
        ),
    ] = None,
    clear: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT",
            help=f"Lift one of: {_CLEARABLE}. Repeatable.",
            autocompletion=lambda: _LIMITS,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change an account's limits. They hold across all workers."""
    from leasewright.model.values import quoted

    pending = _max_pending(max_pending or [])
    given = {"max-pending": pending, "rate": rate, "gap": gap, "budget": _budgets(budget or [])}
    changes: dict[str, Any] = {
        key: value for key, value in given.items() if value not in (None, {})
    }
    # A whole limit sorts before its parts.
    for lifted in sorted(set(clear or ())):
        limit, named, part = lifted.partition("=")
        if limit not in _LIMITS or (named and not (part and isinstance(given[limit], dict))):
            raise InvalidInput(f"--clear takes one of {_CLEARABLE}, not {quoted(lifted)}.")
        parts = changes.get(limit, {})
        if parts is None:
            continue
        part = part.strip().casefold() if limit == "budget" else part
        if parts.get(part) if named else limit in changes:
            raise InvalidInput(f"Give either --{limit} or --clear {lifted}, not both.")
        changes[limit] = parts | {part: None} if named else None
    if not changes:
        raise InvalidInput("Say what to change: --max-pending, --rate, --gap, --budget or --clear.")
    overall = (changes.get("max-pending") or {}).pop(None, None)
    if overall and not changes["max-pending"]:
        changes["max-pending"], overall = overall, None
    with connect() as client:
        # A call takes one limit or those by task. The second can no longer be refused.
        account = client.accounts.set(name, **{k.replace("-", "_"): v for k, v in changes.items()})
        if overall:
            account = client.accounts.set(name, max_pending=overall)
        tasks = client.tasks()
    if as_json:
        output.print_json(account)
    else:
        _print_accounts([account])
    flows = [task.name for task in tasks if task.flow]
    for task in pending:
        if tasks and task and task not in flows:
            output.note(f"No worker has offered a flow named {task}, so its limit is not in use.")
    if budget and tasks and not any(task.unit for task in tasks):
        output.note("No task has a cost, so the budget holds nothing back. Give the flow a cost.")


def _max_pending(given: list[str]) -> dict[str | None, int]:
    """By task. None is for all of them together."""
    from leasewright.model.values import check_integer

    found: dict[str | None, int] = {}
    for each in given:
        task, named, text = each.rpartition("=")
        if named and task in found:
            raise InvalidInput(f"--max-pending is given twice for task {task}.")
        try:
            number: int | str = int(text)
        except ValueError:
            number = text
        found[task if named else None] = check_integer("max_pending", number, 1, limits.COUNT)
    return found


def _budgets(given: list[str]) -> dict[str | None, str]:
    """By unit, so that others can be lifted in the same change. None is for one that names none."""
    from leasewright.model.money import check_budgets

    checked = check_budgets(given, periodic=True)
    return {each.unit: text.rpartition("=")[2] for each, text in zip(checked, given, strict=True)}


def _print_accounts(accounts: "list[AccountRecord]") -> None:
    from leasewright.model.values import spell_seconds

    limited = ["Pending", "Rate", "Gap", "Balance", "Spent", "Budget", "Budget left"]
    output.print_table(
        ["Account", "State", "Until", "Profiles", *limited, "Held by"],
        (
            [
                each.name,
                _state(each),
                output.local_time(each.cooldown_until or each.busy_until),
                ", ".join(each.profiles),
                _pending(each),
                each.rate,
                each.gap and spell_seconds(each.gap),
                credit.amounts(each.balance),
                credit.amounts(each.spent),
                credit.budgets(each),
                credit.amounts(each.budget_left),
                each.holder,
            ]
            for each in accounts
        ),
    )
    for each in accounts:
        for line in credit.explain(each):
            output.note(line)


def _state(account: "AccountRecord") -> output.Styled:
    if account.paused or account.cooldown_until:
        return output.state("paused" if account.paused else "cooldown")
    return credit.state(account) or output.state("ready")


def _pending(account: "AccountRecord") -> str:
    of = f" of {account.max_pending}" if account.max_pending else ""
    each = ", ".join(f"{most} {task}" for task, most in account.max_pending_by_task.items())
    return f"{account.pending}{of}" + f" (at most {each})" * bool(each)
