"""The books. Each charge is in a submission's row, and in the sums of its batch and its account.

A job's *open* submission is the one that has no end yet.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from sqlalchemy import case, delete, insert, select, update

from leasewright.model import funds, money
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import submissions
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.money import agent_budgets, purses

EVENT = "charged"
# The `taken_at` of a submission that has no receipt, which thus counts in every period.
UNSETTLED = 1e18

Why = Literal["intent", "found", "corrected", "refunded", "not_submitted"]

_OPEN = submissions.c.ending.is_(None)


class Charge(NamedTuple):
    job: int
    number: int
    account: str
    batch: str | None
    unit: str
    cost: int
    intent_at: float
    agent: str | None = None
    """See `routes.spender`."""


_CHARGE = [submissions.c[field] for field in Charge._fields]


def add(
    by: FencedTx | Tx, charge: Charge, why: Why, taken_at: float | None = None, budget: str = ""
) -> None:
    """`budget` is the agent's that has allowed it, for the audit."""
    _tx(by).run(insert(submissions), **charge._asdict(), taken_at=taken_at or UNSETTLED)
    _book(by, charge, charge.cost, why, budget)


def confirm(tx: Tx, job: int, taken_at: float) -> None:
    """It has its receipt. `taken_at` is the latest time at which the site can have taken it."""
    tx.run(update(submissions).where(submissions.c.job == job, _OPEN).values(taken_at=taken_at))


def void(by: FencedTx | Tx, ids: Iterable[int]) -> None:
    """The site surely took nothing for these jobs' open submissions."""
    gone = delete(submissions).where(sql.among(submissions.c.job, "ids"), _OPEN)
    for charge in map(Charge._make, _tx(by).all(gone.returning(*_CHARGE), ids=sql.pack_each(ids))):
        _book(by, charge, -charge.cost, "not_submitted")


def correct(by: FencedTx | Tx, job: int, number: int, cost: int, why: Why) -> None:
    tx, own = _tx(by), (submissions.c.job == job, submissions.c.number == number)
    found = tx.first(select(*_CHARGE).where(*own, submissions.c.unit.is_not(None)))
    if found and found.cost != cost:
        tx.run(update(submissions).where(*own).values(cost=cost))
        _book(by, Charge._make(found), cost - found.cost, why)


def _tx(by: FencedTx | Tx) -> Tx:
    return by.tx if isinstance(by, FencedTx) else by


def _book(by: FencedTx | Tx, charge: Charge, change: int, why: Why, budget: str = "") -> None:
    tx, purse = _tx(by), schema.purses.c
    spent = purse.spent + change
    if charge.batch:
        purses.change(tx, funds.of_batch(charge.batch), charge.unit, spent=spent)
    balance = _balance(charge, change, why)
    purses.change(tx, funds.of_account(charge.account), charge.unit, spent=spent, **balance)
    facts = {"unit": charge.unit, "account": charge.account, "batch": charge.batch, "why": why}
    if charge.agent:
        agent_budgets.lock(tx)
        facts |= {"agent": charge.agent, "agent_budget": budget or None}
    by.emit(EVENT, charge.job, amount=str(money.exact(change)), **facts, intent_at=charge.intent_at)
    if change < 0:
        tx.notify()


def _balance(charge: Charge, change: int, why: Why) -> dict[str, Any]:
    """A balance that was read after the intent may have the change in it already."""
    purse = schema.purses.c
    if why == "found":
        return {"read_at": 0}
    read_before = purse.read_at <= charge.intent_at
    if why == "not_submitted":
        return {"balance": case((read_before, purse.balance - change), else_=purse.balance)}
    return {
        "balance": purse.balance - change,
        "read_at": case((read_before, purse.read_at), else_=0),
    }
