"""Money in words, and the question before work is paid for again."""

import sys
from decimal import Decimal
from typing import Annotated

import typer

from leasewright.cli import output
from leasewright.model.money import spell
from leasewright.model.quotes import Quote, describe
from leasewright.model.records import BatchRecord

Resubmit = Annotated[
    bool,
    typer.Option("--resubmit", help="Pay again for those that failed after their receipt."),
]


def cost(amount: Decimal | None, unit: str | None) -> str | None:
    return None if amount is None else spell(amount, unit or "")


def spent(batch: BatchRecord) -> str:
    """Such as `480 of 500 credits`. It is empty for a batch with no cost and no budget."""
    each = []
    for unit in sorted({*batch.budget, *(unit for unit, sum in batch.spent.items() if sum)}):
        amount, budget = batch.spent.get(unit, Decimal(0)), batch.budget.get(unit)
        each += [spell(amount, unit if budget is None else f"of {spell(budget, unit)}")]
    return " and ".join(each)


def tell(quote: Quote) -> None:
    if words := describe(quote):
        output.note(words)


def asks(yes: bool) -> bool:
    return sys.stdin.isatty() and not yes


def confirm(quote: Quote, yes: bool) -> Quote:
    """Say what `--resubmit` will cost and, at a terminal, ask."""
    output.note(describe(quote) or "None of these jobs can be submitted again.")
    if quote.resubmitted and asks(yes):
        typer.confirm("Pay again?", abort=True, err=True)
    return quote
