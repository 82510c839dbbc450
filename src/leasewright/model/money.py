"""Amounts and budgets. An amount is kept as a whole number of millionths, so sums are exact."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.values import check_name, check_seconds, quoted

Amount = int | float | Decimal | str
"""A number, or the text of one. It is kept to six decimal places."""

BudgetLike = Amount | Iterable[str] | Mapping[str, Amount | None]
"""A budget is an amount, text such as `"video=8"` or `"200/day"`, a list of those, or a dict.

In a dict, which is by unit, None lifts that unit's budget.
"""

CREDITS = "credits"

_SCALE = 10**6
_NUMBER = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?|\.[0-9]{1,30}")


class Cost(NamedTuple):
    """That of one job."""

    unit: str
    amount: int


class Price(NamedTuple):
    """That of a task."""

    unit: str
    amount: int | None
    """None if it differs from job to job."""


class Budget(NamedTuple):
    unit: str | None
    """None if the user named none."""
    amount: int | None
    """None lifts the budget."""
    period: float | None = None


def check_amount(what: str, value: object, *, signed: bool = False) -> int:
    number = None
    if isinstance(value, str):
        number = Decimal(value) if _NUMBER.fullmatch(value.strip()) else None
    elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        number = Decimal(str(value) if isinstance(value, float) else value)
    low = -limits.AMOUNT * signed
    if number is None or not (number.is_finite() and low <= number <= limits.AMOUNT):
        kind = "a number" if signed else "a number from 0"
        raise InvalidInput(
            f"{what} must be {kind} up to {limits.AMOUNT:,}, written like 1200 or 2.5, "
            f"not {quoted(value)}."
        )
    # What costs anything at all must not come out as free.
    return round(number * _SCALE) or int(number > 0)


def check_unit(unit: object) -> str:
    return check_name("unit", unit.strip() if isinstance(unit, str) else unit).casefold()


def default_unit(units: set[str]) -> str | None:
    """The one that an amount with no unit is in, where tasks have their costs in these."""
    return CREDITS if CREDITS in units else min(units) if len(units) == 1 else None


def exact(amount: int) -> Decimal:
    """With no exponent, and no zeros after the last decimal."""
    whole, rest = divmod(abs(amount), _SCALE)
    return Decimal(f"{'-' * (amount < 0)}{whole}.{rest:06d}".rstrip("0").rstrip("."))


def spell(amount: int | Decimal, unit: str = "") -> str:
    """It takes an amount as it is stored, or as a record has it."""
    return f"{amount if isinstance(amount, Decimal) else exact(amount):,f} {unit}".rstrip()


def check_budgets(given: object, *, periodic: bool) -> list[Budget]:
    """An account's budgets and an agent's are `periodic`, and a batch's are not."""
    pairs: list[tuple[object, object]] = []
    if isinstance(given, Mapping):
        pairs += given.items()
    else:
        several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
        for each in given if several else [given]:  # type: ignore[attr-defined]
            unit, named, amount = each.partition("=") if isinstance(each, str) else ("", "", "")
            pairs.append((unit, amount) if named else (None, each))
    found = [_budget(unit, amount, periodic) for unit, amount in pairs]
    units = [budget.unit or CREDITS for budget in found]
    if twice := {unit for unit in units if units.count(unit) > 1}:
        raise InvalidInput(f"The budget in {min(twice)} is given twice.")
    if len(found) > limits.UNITS:
        raise InvalidInput(f"A budget may have up to {limits.UNITS} units.")
    return found


def _budget(named: object, given: object, periodic: bool) -> Budget:
    unit = None if named is None else check_unit(named)
    if given is None and unit:
        return Budget(unit, None)
    text, slash, period = given.partition("/") if isinstance(given, str) else (given, "", "")
    amount = check_amount("A budget", text)
    if periodic and not slash:
        example = f"{exact(amount)}/day"
        raise InvalidInput(f"This budget needs a period, as in {example}.")
    if slash and not periodic:
        raise InvalidInput("A batch's budget is for all its jobs, and has no period.")
    return Budget(unit, amount, check_seconds("A budget's period", period, 1) if slash else None)
