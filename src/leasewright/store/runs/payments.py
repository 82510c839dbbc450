"""What a running job asks of the books: to set its price aside, to pay, and to correct that."""

import math
from typing import Any, NamedTuple

from sqlalchemy import Row, update

from leasewright.model import funds, routes
from leasewright.model.funds import Funds
from leasewright.model.gate import Block
from leasewright.model.money import Cost
from leasewright.model.profile_state import ProfileState
from leasewright.store.db.schema import jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.money import agent_budgets, charges, purses
from leasewright.store.money.charges import Charge
from leasewright.store.profiles import profile_states
from leasewright.store.runs import lanes, transitions


class Reservation(NamedTuple):
    """With neither of these, the price is set aside for as long as the job runs."""

    refusal: Block | None = None
    read_balance: bool = False
    """Ask again once the balance hook has run."""


def reserve(fenced: FencedTx, job: int, cost: Cost, has_hook: bool) -> Reservation:
    tx, row = fenced.tx, transitions.running(fenced, job)
    if row is None:
        return Reservation()
    profile, owner = profile_states.one(tx, row.profile), funds.of_account(row.account)
    # The site's own price, which `job.set_cost` gave on an earlier try, may be higher.
    cost = cost._replace(amount=max(cost.amount, int(routes.terms_of(row.lane).price or 0)))
    found = _lock(tx, row.lane, row.batch, profile, cost)
    block = _refusal(found, row.lane, row.batch, profile, cost, tx.now, hopeful=True)
    purse = found.purse(owner, cost.unit)
    if block is None and cost.amount and purse.is_due(cost.amount, tx.now):
        if has_hook:
            return Reservation(read_balance=True)
        if purse.balance is not None or purse.trouble:
            # The hook has been removed, so nothing would ever correct its last word.
            purses.change(tx, owner, cost.unit, balance=None, trouble=None)
    if block is None:
        _change(tx, job, price=cost.amount, unit=cost.unit, lane=routes.priced(row.lane, None))
    else:
        pass_over(tx, row, cost)
        if block.account:
            purses.change(tx, owner, cost.unit, short_of=cost.amount)
    return Reservation(block)


def pass_over(tx: Tx, row: Row[Any], cost: Cost) -> None:
    """Give the job one lane with the others that do not fit, since each lane slows every scan."""
    agent = funds.of_agent(routes.terms_of(row.lane).agent_budget)
    owners = funds.of_account(row.account), funds.of_batch(row.batch or ""), agent
    own = [each for each in purses.read(tx, owners).values() if each.unit == cost.unit]
    room = min((min(each.left, each.credit) for each in own), default=math.inf)
    room += row.price or 0  # What it had set aside is free again.
    lane = routes.begun_on(row.lane, "")
    others = purses.passed_over_prices(tx, row.route, lane) if cost.amount > room else ()
    prices = {cost.amount, *(price for price in others if price > room)}
    shared = routes.priced(lane, min(prices))
    for price in prices - {min(prices)}:
        lanes.move(tx, row.route, routes.priced(lane, price), shared)
    _change(tx, row.id, lane=shared)
    # The rest of its lane may now be taken to cost as much, and must not hold up other batches.
    if (rest := routes.priced(lane, None)) != routes.line_of(rest):
        lanes.move(tx, row.route, routes.SHARED + rest, rest)


def refusal(
    tx: Tx, lane: str, batch: str | None, profile: ProfileState, cost: Cost | None
) -> Block | None:
    """Why a job must not submit now. It goes before those that have only set their price aside."""
    found = _lock(tx, lane, batch, profile, cost) if cost else funds.NO_FUNDS
    unreserved = {key: purse._replace(reserved=0) for key, purse in found.purses.items()}
    return _refusal(Funds(purses=unreserved), lane, batch, profile, cost, tx.now, hopeful=False)


def pay(fenced: FencedTx, row: Row[Any], cost: Cost) -> None:
    """In the commit of the intent, once `refusal` has found none."""
    _charge(fenced, row, cost, fenced.tx.now, "intent")


def set_cost(fenced: FencedTx, job: int, cost: Cost) -> None:
    """What the site took counts, even past a budget. A job may have submitted with no charge."""
    row = transitions.running(fenced, job)
    if row is None or row.intent_at is None:
        return
    if row.price is None:
        _charge(fenced, row, cost, row.intent_at, "found")
    else:
        charges.correct(fenced, job, row.resubmits, cost.amount, "corrected")


def _charge(fenced: FencedTx, row: Row[Any], cost: Cost, at: float, why: charges.Why) -> None:
    charge = Charge(row.id, row.resubmits, row.account, row.batch, *cost, at)
    charge = charge._replace(agent=routes.spender(row.lane))
    taken_at = row.submitted_at if row.receipt else None
    charges.add(fenced, charge, why, taken_at, routes.terms_of(row.lane).agent_budget)
    _change(fenced.tx, row.id, price=cost.amount, unit=cost.unit)


def _change(tx: Tx, job: int, **columns: Any) -> None:
    tx.run(update(jobs).where(jobs.c.id == job).values(columns))


def _lock(tx: Tx, lane: str, batch: str | None, profile: ProfileState, cost: Cost) -> Funds:
    """The fence holds the account. Holders of other accounts spend the other budgets too."""
    owners = [funds.of_account(profile.account)]
    if batch:
        owners.append(funds.of_batch(batch))
        purses.change(tx, owners[-1], cost.unit)
    if budget := routes.terms_of(lane).agent_budget:
        owners.append(funds.of_agent(budget))
        agent_budgets.lock(tx)
    return Funds(purses=purses.read(tx, owners))


def _refusal(
    found: Funds,
    lane: str,
    batch: str | None,
    profile: ProfileState,
    cost: Cost | None,
    now: float,
    *,
    hopeful: bool,
) -> Block | None:
    need, task = cost and funds.need_of(*cost), routes.split_lane(lane)[0]
    block = need and (found.check_batch(batch, need) or found.check_agent(lane, need))
    return block or found.check_account(profile, task, need, now, hopeful=hopeful)
