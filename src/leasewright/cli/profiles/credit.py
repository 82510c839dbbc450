"""Words for what an account has left, and for why it takes no paid work."""

from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

from leasewright.cli import output

if TYPE_CHECKING:
    from leasewright.model.records import AccountRecord


def amounts(by_unit: Mapping[str, Decimal]) -> str:
    from leasewright.model.money import spell

    return ", ".join(spell(amount, unit) for unit, amount in by_unit.items())


def budgets(account: "AccountRecord") -> str:
    parts = ((unit, *text.partition("/")) for unit, text in account.budget.items())
    return ", ".join(f"{amounts({u: Decimal(most)})}/{period}" for u, most, _, period in parts)


def state(account: "AccountRecord") -> output.Styled | None:
    """What holds back its paid work, if anything does."""
    words = ", ".join(_holds(account))
    return output.state("blocked")._replace(text=words) if words else None


def explain(account: "AccountRecord") -> list[str]:
    return [*_holds(account).values()]


def _holds(account: "AccountRecord") -> dict[str, str]:
    name, holds = account.name, {}
    look = f"Workers keep looking. To look at once: leasewright account resume {name}"
    if units := " and ".join(account.out_of_credit):
        holds["out of credit"] = f"Account {name} cannot pay for jobs in {units}. {look}"
    if account.balance_error:
        why = output.one_line(account.balance_error).rstrip(".")
        holds["balance unknown"] = f"Account {name} pays for nothing, since {why}. {look}"
    if units := " and ".join(unit for unit, left in account.budget_left.items() if not left):
        holds["budget used up"] = (
            f"Account {name} has used up its budget in {units}. Wait, or raise it with: "
            f"leasewright account set {name} --budget [UNIT=]AMOUNT/PERIOD"
        )
    if until := output.local_time(account.busy_until):
        holds["busy"] = f"Account {name} submits nothing until {until}, since its site is busy."
    return holds
