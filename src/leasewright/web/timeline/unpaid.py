"""When a job could not have been paid for, as far as the events of that time tell."""

from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

from leasewright.model.records import Event
from leasewright.web.timeline.timeline import Segment

KINDS = ("budget_changed", "charged", "balance_read", "out_of_credit", "resumed")


def spans(charge: Event, around: Sequence[Event]) -> Iterator[Segment]:
    """Before that charge of a job. `around` are events of `KINDS`, oldest first."""
    unit, batch, account = (charge.data[name] for name in ("unit", "batch", "account"))
    if not (price := Decimal(charge.data["amount"])):
        return
    before = [e for e in around if e.id < charge.id and e.data.get("unit", unit) == unit]
    of_account = [e for e in before if e.data.get("account", e.account) == account]
    of_batch = [e for e in before if batch and e.data.get("batch") == batch]
    yield from _joined(_over_budget([*of_batch, charge], price))
    yield from _joined(_over_budget([*of_account, charge], price))
    yield from _joined(_out_of_credit([*of_account, charge], unit, price))


def _joined(spans: Iterator[Segment]) -> list[Segment]:
    found: list[Segment] = []
    for span in spans:
        follows = found and found[-1].end == span.start
        found.append(found.pop()._replace(end=span.end) if follows else span)
    return found


def _over_budget(events: Sequence[Event], price: Decimal) -> Iterator[Segment]:
    budget, period, counted = None, None, Decimal()
    charges: deque[tuple[datetime, Decimal]] = deque()
    for event, following in pairwise(events):
        if event.kind == "budget_changed":
            budget, period = event.data["budget"], event.data.get("period")
        elif event.kind == "charged":
            charges.append((event.at, Decimal(event.data["amount"])))
            counted += charges[-1][1]
        since = event.at
        while budget is not None and counted + price > Decimal(budget):
            lapses = charges[0][0] + timedelta(seconds=period) if period and charges else None
            if lapses is None or lapses >= following.at:
                yield Segment("over_budget", since, following.at)
                break
            if lapses > since:
                yield Segment("over_budget", since, lapses)
            since, counted = max(since, lapses), counted - charges.popleft()[1]


def _out_of_credit(events: Sequence[Event], unit: str, price: Decimal) -> Iterator[Segment]:
    balance, dry = None, False
    for event, following in pairwise(events):
        if event.kind == "balance_read":
            read = event.data["balance"].get(unit)
            balance, dry = read and Decimal(read), bool(event.data["error"])
        elif event.kind == "out_of_credit":
            dry = True
        elif event.kind == "resumed" and event.profile is None:
            balance, dry = None, False
        elif event.kind == "charged" and balance is not None:
            balance -= Decimal(event.data["amount"])
        elif event.kind == "charged" and event.data["why"] == "intent":
            dry = False
        if dry or (balance is not None and balance < price):
            yield Segment("out_of_credit", event.at, following.at)
