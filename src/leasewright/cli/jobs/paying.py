"""Money in words, and the question before work is paid for again."""

import sys
from decimal import Decimal
from typing import Annotated

import typer

from leasewright.cli import output
from leasewright.client.words import spent as spent
from leasewright.model.money import spell
from leasewright.model.quotes import Quote, describe

Resubmit = Annotated[
    bool,
    typer.Option("--resubmit", help="Pay again for those that failed after their receipt."),
]


def cost(amount: Decimal | None, unit: str | None) -> str | None:
    return None if amount is None else spell(amount, unit or "")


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
