"""Sets budgets, and makes sure that each is in a unit that some task has its cost in.

A budget in another unit would hold nothing back. So one that names no unit takes that of its
tasks, and a batch whose budget fits no task does not run.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Row, exists, func, select

from leasewright.errors import InvalidInput
from leasewright.model import funds, money
from leasewright.model.money import CREDITS, Budget
from leasewright.store.db import schema
from leasewright.store.db.schema import batches as batch_table
from leasewright.store.db.schema import jobs, tasks
from leasewright.store.db.transaction import Tx
from leasewright.store.money import purses

EVENT = "budget_changed"

_ADVISORY_LOCK = 0x6275646765
_BUDGETS = select(schema.purses).where(schema.purses.c.budget.is_not(None))


def set_batch(tx: Tx, name: str, given: Sequence[Budget] | None) -> None:
    _set(tx, funds.of_batch(name), given)


def set_account(tx: Tx, name: str, given: Sequence[Budget] | None) -> None:
    known = {price.unit for price in purses.prices(tx).values()}
    for unit, amount, _ in given or ():
        if (
            known
            and amount is not None
            and not (unit in known if unit else money.default_unit(known))
        ):
            raise InvalidInput(
                f"No task has a cost in {unit or CREDITS}, so that budget would hold nothing back. "
                f"The tasks that workers have offered have theirs in: {', '.join(sorted(known))}."
            )
    _set(tx, funds.of_account(name), given)


def _set(tx: Tx, owner: str, given: Sequence[Budget] | None) -> None:
    units = _lock_units(tx)
    if given is None:
        given = [Budget(row.unit, None) for row in _budgets_of(tx, owner)]
    for budget in given:
        unit = budget.unit or money.default_unit(_units_for(tx, owner, units))
        _write(tx, owner, budget._replace(unit=unit or CREDITS), unnamed=unit is None)
    _match(tx, owner, units)
    tx.notify()


def match_all(tx: Tx) -> None:
    """For when the tasks have been described anew."""
    units, purse = _lock_units(tx), schema.purses.c
    unfinished = exists().where(jobs.c.batch == batch_table.c.name, jobs.c.finished_at.is_(None))
    in_use = purse.owner.in_(select(funds.of_batch("") + batch_table.c.name).where(unfinished))
    owners = _BUDGETS.with_only_columns(purse.owner).where(purse.unnamed | purse.unmatched | in_use)
    for owner in sorted({*tx.run(owners).scalars()}):
        _match(tx, owner, units)


def _lock_units(tx: Tx) -> dict[str, str | None]:
    """By task. Without the lock, a new budget and a new task could each miss the other."""
    if tx.postgresql:
        tx.run(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    return dict(tx.all(select(*tasks.c["name", "unit"])))


def _match(tx: Tx, owner: str, units: Mapping[str, str | None]) -> None:
    for row in _budgets_of(tx, owner):
        if row.unnamed and (unit := money.default_unit(_units_for(tx, owner, units))):
            if unit != row.unit:
                _write(tx, owner, Budget(row.unit, None))
            _write(tx, owner, Budget(unit, row.budget, row.period))
    if batch := _batch(owner):
        for row in _budgets_of(tx, owner):
            # Until a worker knows one of its tasks, nothing can be said, and nothing runs.
            unmatched = row.unit not in units.values() and bool(_tasks_of(tx, batch) & units.keys())
            if unmatched != row.unmatched:
                purses.change(tx, owner, row.unit, unmatched=unmatched)


def _units_for(tx: Tx, owner: str, units: Mapping[str, str | None]) -> set[str]:
    """Those of a batch's own tasks or, if only follow-ups can cost anything, those of all."""
    own = _tasks_of(tx, batch) if (batch := _batch(owner)) else set()
    if own - units.keys():
        return set()
    return {unit for task in own if (unit := units[task])} or {*filter(None, units.values())}


def _batch(owner: str) -> str | None:
    prefix = funds.of_batch("")
    return owner.removeprefix(prefix) if owner.startswith(prefix) else None


def _tasks_of(tx: Tx, batch: str) -> set[str]:
    return {*tx.run(select(jobs.c.task).where(jobs.c.batch == batch).distinct()).scalars()}


def _budgets_of(tx: Tx, owner: str) -> Sequence[Row[Any]]:
    return tx.all(_BUDGETS.where(schema.purses.c.owner == owner))


def _write(tx: Tx, owner: str, budget: Budget, *, unnamed: bool = False) -> None:
    unit, amount, period = budget
    flags = {"unnamed": unnamed, "unmatched": False}
    purses.change(tx, owner, str(unit), budget=amount, period=period, **flags)
    facts = {"unit": unit, "budget": None if amount is None else str(money.exact(amount))}
    if batch := _batch(owner):
        tx.emit(EVENT, batch=batch, **facts)
    else:
        tx.emit(EVENT, None, owner.removeprefix(funds.of_account("")), period=period, **facts)
