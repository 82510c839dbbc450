"""Reads what batches, agents and accounts have left. It costs no query where no task has a cost."""

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BigInteger,
    Select,
    bindparam,
    case,
    cast,
    exists,
    func,
    literal_column,
    select,
    tuple_,
)

from leasewright.model import funds, money, routes
from leasewright.model.funds import NO_FUNDS, Funds, Purse
from leasewright.model.money import Price
from leasewright.model.profile_state import ProfileState, TaskFlags
from leasewright.store.db import sql
from leasewright.store.db.schema import (
    IS_RESERVED,
    IS_UNCOUNTED,
    Name,
    jobs,
    purses,
    submissions,
    tasks,
)
from leasewright.store.db.transaction import Tx
from leasewright.store.money import agent_budgets


def _sum(column: Any) -> Any:
    return select(cast(func.coalesce(func.sum(column), literal_column("0")), BigInteger))


def _text(value: str) -> Any:
    return literal_column(f"'{value}'", purses.c.owner.type)


_batch, _account = _text(funds.of_batch("")), _text(funds.of_account(""))
_its_job = (purses.c.owner == _batch + jobs.c.batch) | (purses.c.owner == _account + jobs.c.account)
_in_period = _sum(submissions.c.cost).where(
    submissions.c.account == func.substr(purses.c.owner, len(funds.of_account("")) + 1),
    submissions.c.unit == purses.c.unit,
    submissions.c.taken_at > bindparam("now") - purses.c.period,
)
_reserved = _sum(jobs.c.price).where(IS_RESERVED, _its_job, jobs.c.unit == purses.c.unit)
# A job for a tag may have gone to any account.
_anywhere = purses.c.period.is_not(None) & jobs.c.target.startswith(routes.TAG)
_uncounted = exists().where(
    IS_UNCOUNTED, _its_job | _anywhere, tasks.c.name == jobs.c.task, tasks.c.unit == purses.c.unit
)
_READ = select(
    *(purses.c[field] for field in Purse._fields if field in purses.c),
    case((purses.c.period.is_(None), purses.c.spent), else_=_in_period.scalar_subquery()),
    _reserved.scalar_subquery(),
    case((purses.c.budget.is_not(None), _uncounted)),
).where(sql.among(purses.c.owner, "owners"))
_PRICES = select(*tasks.c["name", "unit", "price"]).where(tasks.c.unit.is_not(None))
_wanted = sql.rows("lanes", route=Name, own=Name, first=Name, last=Name)
_head, _first = jobs.alias(), jobs.alias()
_head_id = (
    select(_first.c.id)
    .where(_first.c.due_at.is_not(None))
    .where(_first.c.route == _wanted.c.route, _first.c.lane == _wanted.c.own)
    .order_by(_first.c.priority.desc(), _first.c.due_at, _first.c.id)
    .limit(literal_column("1"))
    .correlate(_wanted)
)


def _priced(route: Any, first: Any, last: Any) -> Select[Any]:
    between = jobs.c.route == route, jobs.c.lane > first, jobs.c.lane < last
    return select(jobs.c.lane).where(jobs.c.due_at.is_not(None), *between).order_by(jobs.c.lane)


_PRICED_LANES = _priced(*map(bindparam, ("route", "first", "last"))).limit(
    literal_column(str(funds.LOOK_AHEAD))
)
_ahead = tuple_(_head.c.priority, jobs.c.due_at, jobs.c.id) < tuple_(
    jobs.c.priority, _head.c.due_at, _head.c.id
)
_last_passed_over = (
    _priced(*_wanted.c["route", "first", "last"])
    .where(_ahead)
    .limit(literal_column("1"))
    .offset(literal_column(str(funds.LOOK_AHEAD - 1)))
    .correlate(_wanted, _head)
)
_PASSED_OVER = select(*_wanted.c["route", "own"], _last_passed_over.scalar_subquery()).join_from(
    _wanted, _head, _head.c.id == _head_id.scalar_subquery()
)


def read(tx: Tx, owners: Iterable[str]) -> dict[tuple[str, str], Purse]:
    rows = tx.direct(_READ, owners=sql.pack_each(owners), now=tx.now)
    found = (agent_budgets.counted(tx, p) if p.profiles else p for p in map(Purse._make, rows))
    return {(purse.owner, purse.unit): purse for purse in found}


def change(tx: Tx, owner: str, unit: str, **columns: Any) -> None:
    """It makes the row if that is new, and locks it. A value may refer to the stored columns."""
    new = tx.upsert(purses).values(owner=owner, unit=unit)
    tx.run(new.on_conflict_do_nothing())
    own = purses.c.owner == owner, purses.c.unit == unit
    tx.run(purses.update().where(*own).values(columns or {"unit": unit}))


def prices(tx: Tx) -> dict[str, Price]:
    """By task, as the last worker that knew each described it."""
    return {name: Price(unit, amount) for name, unit, amount in tx.direct(_PRICES)}


def prices_of(known: Mapping[str, TaskFlags]) -> dict[str, Price]:
    return {name: Price(flags.unit, flags.price) for name, flags in known.items() if flags.unit}


def for_lanes(
    tx: Tx,
    lanes: Iterable[tuple[str, str]],
    profiles: Collection[ProfileState],
    known: Mapping[str, Price] | None = None,
) -> Funds:
    """Each lane comes with its route. A worker gives the prices that it knows."""
    if known is not None and not known:
        return NO_FUNDS
    if not (unpaid := {each for each in lanes if not routes.is_submitted(each[0])}):
        return NO_FUNDS
    known = prices(tx) if known is None else known
    priced = {each: price for each in unpaid if (price := known.get(routes.split_lane(each[1])[0]))}
    if not priced:
        return NO_FUNDS
    owners = {funds.of_account(profile.account) for profile in profiles}
    owners |= {funds.of_batch(routes.terms_of(lane).batch) for _, lane in priced}
    owners |= {funds.of_agent(routes.terms_of(lane).agent_budget) for _, lane in priced}
    found = read(tx, owners)
    limited = {each.unit for each in found.values() if 0 < min(each.left, each.credit) < 2**63}
    unknown = [
        (route, lane, *(mark + end for end in routes.priced_lanes(lane)))
        for (route, lane), price in priced.items()
        if price.amount is None and not routes.terms_of(lane).price
        if price.unit in limited or routes.spender(lane)
        for mark in ("", routes.PARKED)
    ]
    rows = tx.direct(_PASSED_OVER, lanes=sql.pack(unknown)) if unknown else ()
    passed_over = {(route, own): int(routes.terms_of(its).price) for route, own, its in rows if its}
    foreign = {each.account for each in profiles if tx.scope and each.name not in tx.scope.profiles}
    foreign |= {each.owner for each in found.values() if not agent_budgets.is_seen(tx, each)}
    return Funds(known, found, passed_over, frozenset(foreign))


def passed_over_prices(tx: Tx, route: str, lane: str) -> set[int]:
    first, last = routes.priced_lanes(lane)
    found = tx.direct(_PRICED_LANES, route=route, first=first, last=last)
    return {int(routes.terms_of(each).price) for (each,) in found}


def by_owner(tx: Tx, owners: Iterable[str]) -> dict[str, list[Purse]]:
    found: dict[str, list[Purse]] = {}
    for _, purse in sorted(read(tx, owners).items()):
        found.setdefault(purse.owner, []).append(purse)
    return found


def spent(own: Iterable[Purse]) -> dict[str, Decimal]:
    return {each.unit: money.exact(each.spent) for each in own}


def left(own: Iterable[Purse]) -> dict[str, Decimal]:
    return {
        each.unit: money.exact(max(each.budget - each.counted, 0))
        for each in own
        if each.budget is not None
    }
