"""Prices, balances and the ledger, by account and unit."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from leasewright.demo.site.records import Booking

CREDITS = "credits"
STARTING_BALANCE = Decimal(10_000)

Amount = Decimal | float | str


@dataclass(frozen=True)
class Price:
    amount: Decimal = Decimal(1)
    unit: str = CREDITS
    per_second: bool = False

    def of(self, seconds: int) -> Decimal:
        return self.amount * seconds if self.per_second else self.amount


class Books:
    """A balance that nobody has set may be overdrawn, so that a long run is never refused."""

    def __init__(self) -> None:
        self.ledger: list[Booking] = []
        self.limited: set[tuple[str, str]] = set()
        self.balances: dict[tuple[str, str], Decimal] = defaultdict(lambda: STARTING_BALANCE)

    def set_balance(self, account: str, unit: str, amount: Decimal) -> None:
        self.limited.add((account, unit))
        self.balances[account, unit] = amount

    def can_pay(self, account: str, unit: str, amount: Decimal) -> bool:
        return (account, unit) not in self.limited or amount <= self.balances[account, unit]

    def book(self, booking: Booking) -> None:
        self.ledger.append(booking)
        self.balances[booking.account, booking.unit] -= booking.taken


def exact(amount: Amount) -> Decimal:
    # Through text, so that 0.1 is a tenth.
    return Decimal(str(amount))


def as_number(amount: Decimal) -> float:
    return int(amount) if amount == int(amount) else float(amount)
