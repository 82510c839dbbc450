"""Adds the charges up again, to find those that a budget should have stopped.

Only a charge at an intent can be refused. The others count, and are never at fault. A job's charges
are pruned together, so a pruned history shows less than was spent, and never more.
"""

import heapq
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from leasewright.model import funds, money
from leasewright.model.values import spell_seconds
from leasewright.store.db.transaction import Tx
from leasewright.store.views import history
from leasewright.store.views.history import Entry

_Key = tuple[str, str]


class Finding(NamedTuple):
    message: str
    events: tuple[int, ...] = ()


class Limit(NamedTuple):
    """A budget, from one event on."""

    owner: str
    unit: str
    amount: int | None
    period: float | None
    since: int
    pruned: bool = False
    """The event that set it is gone."""
    profiles: tuple[str, ...] = ()
    """Those of an agent's budget, for which no event stands."""


class _Purse:
    def __init__(self, longest: float) -> None:
        """An account keeps its charges for the `longest` period that its budgets ever had."""
        self.limit: Limit | None = None
        self._longest = longest
        self._sum = 0
        self._within: list[tuple[float, int]] = []
        self._before: list[tuple[float, int]] = []

    def set(self, limit: Limit) -> None:
        self.limit, before, self._before = limit, self._before, []
        for charge in before:
            self.add(*charge)

    def add(self, intent_at: float, amount: int) -> None:
        self._sum += amount
        if self._longest:
            heapq.heappush(self._within, (intent_at, amount))

    def counted(self, now: float) -> int:
        if self._longest:
            period = (self.limit and self.limit.period) or self._longest
            while self._within and self._within[0][0] <= now - period:
                self._sum -= self._within[0][1]
                heapq.heappush(self._before, heapq.heappop(self._within))
            while self._before and self._before[0][0] <= now - self._longest:
                heapq.heappop(self._before)
        return self._sum


def over_budget(tx: Tx) -> Iterator[Finding]:
    # In this order, so that a budget which is set or pruned meanwhile is not dated too early.
    today = history.standing_budgets(tx)
    changes = [_change(entry) for entry in history.of_kinds(tx, [history.BUDGET])]
    changed, horizon = {each[:2] for each in changes}, history.horizon(tx)
    # A budget whose event was pruned has been in force since before the history that is left.
    standing = [Limit(*row, horizon, True) for row in today if horizon and row[:2] not in changed]
    agents = [
        Limit(row.owner, row.unit, row.budget, row.period, 0, True, (*row.profiles.split(),))
        for row in history.budgets_of_agents(tx)
    ]
    purses = _purses([*standing, *changes, *agents])
    for limit in agents:
        _set(purses, limit)
    for entry in history.of_kinds(tx, [history.BUDGET, history.CHARGE]) if purses else ():
        while standing and standing[-1].since < entry.id:
            _set(purses, standing.pop())
        if entry.kind == history.BUDGET:
            _set(purses, _change(entry))
        else:
            yield from _charge(purses, agents, entry, json.loads(str(entry.data)))


def wrong_sums(tx: Tx) -> Iterator[Finding]:
    for owner, unit, spent, charged in history.wrong_sums(tx):
        yield Finding(
            f"The store says that {_name(owner)} has spent {money.spell(spent, unit)}, "
            f"but its submissions add up to {money.spell(charged)}."
        )


def _purses(limits: Iterable[Limit]) -> dict[_Key, _Purse]:
    longest: dict[_Key, float] = {}
    for each in limits:
        key = each.owner, each.unit
        longest[key] = max(longest.get(key, 0), each.period or 0)
    return {key: _Purse(period) for key, period in longest.items()}


def _set(purses: dict[_Key, _Purse], limit: Limit) -> None:
    if purse := purses.get((limit.owner, limit.unit)):
        purse.set(limit)


def _change(entry: Entry) -> Limit:
    data = json.loads(str(entry.data))
    owner = funds.of_batch(data["batch"]) if "batch" in data else funds.of_account(entry.account)
    amount = None if data["budget"] is None else _amount(data["budget"])
    return Limit(owner, data["unit"], amount, data.get("period"), entry.id)


def _charge(
    purses: dict[_Key, _Purse], agents: Iterable[Limit], entry: Entry, data: Any
) -> Iterator[Finding]:
    unit, amount, at = data["unit"], _amount(data["amount"]), data["intent_at"]
    own = [funds.of_batch(data["batch"] or ""), funds.of_account(data["account"])]
    own += [funds.of_agent(data.get("agent_budget") or "")]
    # It counts in the budget of each agent on that profile, but only its own could refuse it.
    others = {each.owner for each in agents if data.get("agent") in each.profiles}
    for owner in dict.fromkeys([*own, *others]):
        if (purse := purses.get((owner, unit))) is None:
            continue
        purse.add(at, amount)
        if data["why"] != "intent" or owner not in own:
            continue
        counted, limit = purse.counted(at), purse.limit
        if amount and limit and limit.amount is not None and counted > limit.amount:
            per = f" per {spell_seconds(limit.period)}" if limit.period else ""
            name = funds.agent_on(limit.profiles) if limit.profiles else _name(owner)
            message = (
                f"Job {entry.job} was charged {money.spell(amount, unit)}, which took "
                f"{name} to {money.spell(counted)}, past its budget of "
                f"{money.spell(limit.amount)}{per}."
            )
            yield Finding(message, (entry.id,) if limit.pruned else (limit.since, entry.id))


def _amount(text: str) -> int:
    return money.check_amount("An event's amount", text, signed=True)


def _name(owner: str) -> str:
    return owner.replace(":", " ", 1)
