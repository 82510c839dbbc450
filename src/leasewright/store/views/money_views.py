"""What the pages and the metrics read of money, beside the records."""

from collections.abc import Iterable
from decimal import Decimal

from sqlalchemy import exists, select

from leasewright.model import funds, money
from leasewright.model.records import AccountRecord, ProfileRecord, State
from leasewright.model.status import AgentBudget
from leasewright.model.values import moment, spell_seconds
from leasewright.store import scope
from leasewright.store.changes.resubmitting import quote as quote
from leasewright.store.db import schema, sql
from leasewright.store.db.schema import batches, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.money import agent_budgets, purses
from leasewright.store.profiles import accounts

_WEEK = 7 * 86_400


def units(tx: Tx) -> list[str]:
    """Those in which tasks have a cost."""
    return sorted({price.unit for price in purses.prices(tx).values()})


def now(tx: Tx) -> float:
    return tx.now


def paid_failures(tx: Tx, ids: Iterable[int], by: float | None) -> dict[int, float]:
    """When each of these jobs failed, for those that did so after their receipt and by then."""
    query = select(*jobs.c["id", "finished_at"]).where(
        sql.among(jobs.c.id, "ids"),
        jobs.c.state + "" == State.FAILED.value,
        jobs.c.receipt.is_not(None),
    )
    found = (
        row for part in sql.pack_in_parts((id,) for id in ids) for row in tx.all(query, ids=part)
    )
    return {id: float(at) for id, at in found if by is None or at <= by}


def of_accounts(tx: Tx, profiles: Iterable[ProfileRecord]) -> list[AccountRecord]:
    """The accounts of these profiles, by name. There are none if no task has a cost."""
    names = sorted({each.account for each in profiles}) if units(tx) else []
    return [account for name in names for account in accounts.listed(tx, name)]


def of_agents(tx: Tx) -> list[AgentBudget]:
    """The budgets that may still be in use, the latest first. Nothing says that one has gone."""
    rows = [row for row in agent_budgets.every(tx) if agent_budgets.is_seen(tx, row)]
    unpaid = agent_budgets.unpaid(tx, purses.prices(tx)) if rows else []
    holding = {funds.of_agent(each.budget) for each in unpaid}
    rows = [r for r in rows if r.used_at > tx.now - max(r.period, _WEEK) or r.owner in holding]
    own, found = purses.read(tx, {row.owner for row in rows}) if rows else {}, []
    for row in sorted(rows, key=lambda row: -row.used_at):
        purse = own[row.owner, row.unit]
        aside = agent_budgets.set_aside(purse, unpaid)
        budget = AgentBudget(
            profiles=row.profiles.split(),
            unit=row.unit,
            budget=f"{money.exact(row.budget)}/{spell_seconds(row.period)}",
            spent=money.exact(purse.counted),
            set_aside=money.exact(aside),
            budget_left=money.exact(max(row.budget - purse.counted - aside, 0)),
            used_at=moment(row.used_at),
        )
        found.append(budget)
    return found


def open_budgets(tx: Tx, most: int) -> dict[tuple[str, str], dict[str, Decimal]]:
    """By batch and unit, the figures of the newest that have a budget and unfinished jobs."""
    own = schema.purses.c
    has_budget = exists().where(
        own.owner == funds.of_batch("") + batches.c.name, own.budget.is_not(None)
    )
    unfinished = exists().where(jobs.c.batch == batches.c.name, jobs.c.finished_at.is_(None))
    query = select(batches.c.name).where(has_budget, unfinished, scope.batches(tx))
    names = tx.run(query.order_by(batches.c.created_at.desc()).limit(most)).scalars().all()
    found = purses.by_owner(tx, map(funds.of_batch, names))
    return {
        (name, purse.unit): {
            "spent": money.exact(purse.spent),
            "budget": money.exact(purse.budget),
            "budget_left": purses.left([purse])[purse.unit],
        }
        for name in names
        for purse in found.get(funds.of_batch(name), ())
        if purse.budget is not None
    }
