"""The budgets of MCP servers, and what counts against them.

Spending is kept by the profile that a call named, and a budget counts that of its server's
profiles. So a restart, a second copy or another amount finds what was spent.

The limit is kept apart from that. A budget's name is a digest of its profiles and amounts, so its
purses never change, and a job's lane names the budget that it is under. No server can therefore
alter the limit of another.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, func, select

from leasewright.model import funds, routes
from leasewright.model.funds import Purse
from leasewright.model.money import Price
from leasewright.store.db import sql
from leasewright.store.db.schema import (
    IS_OPEN_CALL,
    IS_RESERVED,
    IS_UNCOUNTED,
    jobs,
    purses,
    submissions,
    tasks,
)
from leasewright.store.db.transaction import Tx

_ADVISORY_LOCK = 0x6167656E74


class Limits(NamedTuple):
    profiles: frozenset[str]
    by_unit: Mapping[str, tuple[int, float]]
    """The amount and the period."""

    @property
    def name(self) -> str:
        facts = json.dumps([sorted(self.profiles), self.by_unit], sort_keys=True)
        return hashlib.sha256(facts.encode()).hexdigest()[:16]


class Unpaid(NamedTuple):
    """Like jobs under some budget that have a cost, and have yet to be charged."""

    profile: str
    budget: str
    unit: str
    price: int | None
    """Of each. It is None until a worker has worked it out."""
    jobs: int
    follow: str | None
    """If they are follow-ups, the task that the agent had called."""


def lock(tx: Tx) -> None:
    """One for all, since budgets overlap wherever their servers share a profile."""
    if tx.postgresql:
        tx.run(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))


def store(tx: Tx, budget: Limits) -> None:
    lock(tx)
    own = {"owner": funds.of_agent(budget.name), "profiles": " ".join(sorted(budget.profiles))}
    for unit, (amount, period) in budget.by_unit.items():
        tx.put(purses, **own, unit=unit, budget=amount, period=period, used_at=tx.now)


def every(tx: Tx) -> Sequence[Row[Any]]:
    # In byte order, this range has all the digests.
    theirs = purses.c.owner > funds.of_agent(""), purses.c.owner < funds.of_agent("g")
    return tx.all(select(purses).where(*theirs).order_by(*purses.primary_key))


def is_seen(tx: Tx, purse: Purse | Row[Any]) -> bool:
    return not tx.scope or all(each in tx.scope.profiles for each in _profiles(purse))


def _profiles(purse: Purse | Row[Any]) -> list[str]:
    return (purse.profiles or "").split()


_IN_PERIOD = select(*submissions.c["taken_at", "cost"]).where(
    submissions.c.agent.is_not(None),
    sql.among(submissions.c.agent, "profiles"),
    submissions.c.unit == bindparam("unit"),
    submissions.c.taken_at > bindparam("since"),
)
_SPENT = _IN_PERIOD.with_only_columns(func.sum(submissions.c.cost))
_RESERVED = select(*jobs.c["lane", "price"]).where(IS_RESERVED, jobs.c.unit == bindparam("unit"))
_UNCOUNTED = (
    select(jobs.c.lane)
    .where(IS_UNCOUNTED, tasks.c.name == jobs.c.task, tasks.c.unit == bindparam("unit"))
    .distinct()
)


def _period_of(tx: Tx, purse: Purse) -> dict[str, Any]:
    since = tx.now - (purse.period or 0)
    return {"profiles": sql.pack_each(_profiles(purse)), "unit": purse.unit, "since": since}


def counted(tx: Tx, purse: Purse) -> Purse:
    """The purse with the figures that its row does not have."""
    own = {*_profiles(purse)}
    running, restored = (tx.all(query, unit=purse.unit) for query in (_RESERVED, _UNCOUNTED))
    return purse._replace(
        counted=int(tx.scalar(_SPENT, **_period_of(tx, purse)) or 0),
        reserved=sum(price for lane, price in running if routes.spender(lane) in own),
        uncounted=any(routes.spender(lane) in own for (lane,) in restored),
    )


def freed_at(tx: Tx, purse: Purse, amount: int) -> float | None:
    """When so much of what is spent will have left the period, if that is known by now."""
    for taken_at, cost in sorted(map(tuple, tx.all(_IN_PERIOD, **_period_of(tx, purse)))):
        if (amount := amount - cost) <= 0:
            return taken_at + purse.period if taken_at <= tx.now else None
    return None


_call = jobs.alias().c
_called = select(_call.task).where(_call.id == jobs.c.agent_call, _call.id != jobs.c.id)
_quote = func.coalesce(jobs.c.price, jobs.c.agent_quote).label("quote")
_unpaid = (
    select(jobs.c.lane, _quote, _called.scalar_subquery().label("follow"))
    .where(IS_OPEN_CALL, jobs.c.intent_at.is_(None) | jobs.c.price.is_(None))
    .subquery()
)
_UNPAID = select(_unpaid, func.count()).group_by(*_unpaid.c)


def unpaid(tx: Tx, prices: Mapping[str, Price]) -> list[Unpaid]:
    found = []
    for lane, quote, follow, number in tx.all(_UNPAID):
        terms, price = routes.terms_of(lane), prices.get(routes.split_lane(lane)[0])
        if price and terms.agent_budget:
            known = quote if price.amount is None else price.amount
            each = max(known or 0, int(terms.price)) if terms.price else known
            found.append(Unpaid(terms.agent, terms.agent_budget, price.unit, each, number, follow))
    return found


def set_aside(purse: Purse, waiting: Iterable[Unpaid]) -> int:
    """It leaves out a job that is too dear for its budget, which would hold that up for good."""
    own = {*_profiles(purse)}
    return sum(
        (each.price or 0) * each.jobs
        for each in waiting
        if each.profile in own and each.unit == purse.unit and not _is_too_dear(each, purse)
    )


def _is_too_dear(each: Unpaid, purse: Purse) -> bool:
    return funds.of_agent(each.budget) == purse.owner and (each.price or 0) > (purse.budget or 0)
