"""The budget that comes with a send.

A batch remembers what its senders last asked for. A command that is repeated asks for nothing new,
so it leaves a budget that a person has changed since.
"""

from typing import NamedTuple

from sqlalchemy import select

from leasewright.model import funds
from leasewright.model.money import CREDITS, Budget
from leasewright.model.work import NewJobs
from leasewright.store.db.schema import purses
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import batches, enqueue
from leasewright.store.sheets import defaults
from leasewright.store.sheets.sheet import Cap


class Capped(NamedTuple):
    """By unit."""

    left: dict[str, int]
    """What the budget allows once the send is done."""
    kept: dict[str, int | None]
    """What a person has set since the same was last asked for, and stays. None was lifted."""
    replaced: dict[str, int | None]
    """What the budget was before the send changed it. None was lifted."""


def rehearse(tx: Tx, cap: Cap, adds_work: bool) -> Capped:
    return _decide(tx, cap, adds_work)[1]


def apply(tx: Tx, cap: Cap, adds_work: bool) -> Capped:
    """The last step of a send, which has the batch's lock."""
    changes, capped = _decide(tx, cap, adds_work)
    if cap.given:
        asked = {each.unit or CREDITS: each.amount for each in cap.given}
        defaults.remember_budget(tx, cap.batch, asked)
    if changes:
        batches.set_budget(tx, cap.batch, changes)
    return capped


def insert(tx: Tx, new: NewJobs, cap: Cap) -> tuple[list[tuple[int, bool]], Capped]:
    """For jobs that only their keys can repeat."""
    batches.refuse_if_foreign(tx, cap.batch)
    batches.lock(tx, cap.batch)
    added = enqueue.insert(tx, new)
    return added, apply(tx, cap, any(is_new for _, is_new in added))


def _decide(tx: Tx, cap: Cap, adds_work: bool) -> tuple[list[Budget], Capped]:
    batch = batches.find(tx, cap.batch)
    own = purses.c.owner == funds.of_batch(batch.name if batch else cap.batch)
    stored = tx.all(select(*purses.c["unit", "unnamed", "budget", "spent"]).where(own))
    budget: dict[str, int | None] = {
        (row.unnamed and cap.unit) or row.unit: row.budget
        for row in stored
        if row.budget is not None
    }
    spent = {row.unit: row.spent for row in stored if row.spent}
    units = {*spent, cap.unit} if cap.unit else {*spent, *budget}
    usual = units.pop() if len(units) == 1 else CREDITS
    before = defaults.recall_budget(tx, batch) if batch and cap.given else {}
    changes, capped = [], Capped({}, {}, {})
    for each in cap.given:
        unit, said = each.unit or usual, each.unit or CREDITS
        now, repeated = budget.get(unit), said in before and before[said] == each.amount
        # New work that comes with a budget never runs without one.
        if repeated and not (now is None and adds_work):
            capped.kept.update({unit: now} if now != each.amount else {})
            continue
        if now != each.amount and (now is not None or repeated):
            capped.replaced[unit] = now
        changes.append(each)
        budget[unit] = each.amount
    for unit, amount in budget.items():
        if amount is not None:
            capped.left[unit] = max(amount - spent.get(unit, 0), 0)
    return changes, capped
