"""When a job could not have been paid for, as far as the events of that time tell."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from leasewright.model import funds, money
from leasewright.model.money import Cost
from leasewright.model.records import Event

_Span = tuple[datetime, datetime]
_LONG_AGO = datetime(1970, 1, 2, tzinfo=UTC)
_EVER = datetime(9000, 1, 1, tzinfo=UTC)


class Books:
    """Of each owner: a `batch`, an `account` or an `agent`'s budget, with its name."""

    def __init__(self, events: Iterable[Event], agent_budgets: Iterable[Any] = ()) -> None:
        self._agents = {(row.owner, row.unit): row for row in agent_budgets}
        self._events = defaultdict(list)
        self._lacks: dict[tuple[str, str, Cost], list[tuple[str, list[float]]]] = {}
        for event in events:
            self._events["account", event.data.get("account", event.account)].append(event)
            self._events["batch", event.data.get("batch")].append(event)
            if "agent" in event.data:
                self._events["agent", ""].append(event)

    def lack(self, owner: str, name: str, cost: Cost | None, at: float) -> str | None:
        """Why it could not have paid that at that time."""
        lacks = self._of(owner, name, cost)
        return next((cause for cause, edges in lacks if bisect_right(edges, at) % 2), None)

    def edges(self, owner: str, name: str, cost: Cost | None) -> Iterator[float]:
        return (at for _, edges in self._of(owner, name, cost) for at in edges)

    def _of(self, owner: str, name: str, cost: Cost | None) -> list[tuple[str, list[float]]]:
        if not (cost and cost.amount and name):
            return []
        if (key := (owner, name, cost)) not in self._lacks:
            unit, price = cost.unit, money.exact(cost.amount)
            own = [e for e in self._events[owner, name] if e.data.get("unit", unit) == unit]
            over = self._of_agent(name, unit, price) if owner == "agent" else None
            spans = {"over_budget": over or _over_budget(own, price)}
            if owner == "account":
                spans["out_of_credit"] = _out_of_credit(own, unit, price)
            self._lacks[key] = [
                (cause, [at.timestamp() for span in _joined(its) for at in span])
                for cause, its in spans.items()
            ]
        return self._lacks[key]

    def _of_agent(self, name: str, unit: str, price: Decimal) -> Iterator[_Span]:
        row = self._agents.get((funds.of_agent(name), unit))
        if row is None or price > money.exact(row.budget):
            return iter([(_LONG_AGO, _EVER)])
        counted = {(profile, unit) for profile in row.profiles.split()}
        own = [e for e in self._events["agent", ""] if (e.data["agent"], e.data["unit"]) in counted]
        return _over_budget(own, price, money.exact(row.budget), row.period)


def _until_next(events: Sequence[Event]) -> Iterator[tuple[Event, datetime]]:
    return zip(events, [*(event.at for event in events[1:]), _EVER], strict=False)


def _joined(spans: Iterator[_Span]) -> list[_Span]:
    found: list[_Span] = []
    for start, end in spans:
        follows = found and found[-1][1] == start
        found.append((found.pop()[0] if follows else start, end))
    return found


def _over_budget(
    events: Sequence[Event],
    price: Decimal,
    budget: Decimal | None = None,
    period: float | None = None,
) -> Iterator[_Span]:
    counted = Decimal()
    charges: deque[tuple[datetime, Decimal]] = deque()
    for event, until in _until_next(events):
        if event.kind == "budget_changed":
            budget, period = event.data["budget"], event.data.get("period")
        elif event.kind == "charged":
            charges.append((event.at, Decimal(event.data["amount"])))
            counted += charges[-1][1]
        since = event.at
        while budget is not None and counted + price > Decimal(budget):
            lapses = charges[0][0] + timedelta(seconds=period) if period and charges else None
            if lapses is None or lapses >= until:
                yield since, until
                break
            if lapses > since:
                yield since, lapses
            since, counted = max(since, lapses), counted - charges.popleft()[1]


def _out_of_credit(events: Sequence[Event], unit: str, price: Decimal) -> Iterator[_Span]:
    balance, dry, resets = None, False, _EVER
    for event, until in _until_next(events):
        if event.kind == "balance_read":
            read = event.data["balance"].get(unit)
            balance, dry = read and Decimal(read), bool(event.data["error"])
            resets = _EVER
        elif event.kind == "out_of_credit":
            dry, resets = True, event.at + timedelta(seconds=event.data.get("retry_in", 0))
        elif event.kind == "resumed" and event.profile is None:
            balance, dry = None, False
        elif event.kind == "charged" and balance is not None:
            balance -= Decimal(event.data["amount"])
        elif event.kind == "charged" and event.data["why"] == "intent":
            dry = False
        short = balance is not None and balance < price
        if short or (dry and resets > event.at):
            yield event.at, until if short else min(until, resets)
