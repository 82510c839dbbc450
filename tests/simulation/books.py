"""The model site's books: what each account has, and whether what it paid kept to the budgets."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from tests.simulation.workload import CREDITS


class Order(NamedTuple):
    """What the sender and the site know of one job, and the store is never asked."""

    batch: str | None = None
    unit: str = CREDITS
    declared: Decimal = Decimal(0)
    price: Decimal = Decimal(0)
    """What the site takes. The flow learns it only when it polls."""
    endings: tuple[str, ...] = ()
    """Of its first submissions: "failed" or "moderated". Those after them are "done"."""
    refund: bool = False


@dataclass
class Render:
    receipt: str
    name: str
    account: str
    workspace: str
    draft: str
    order: Order
    ending: str
    at: float
    ready_at: float
    refunded: bool = False

    @property
    def taken(self):
        return 0 if self.refunded else self.order.price


class Books:
    def __init__(self, world):
        self.balances = Counter()
        """By account and unit."""
        self._world = world
        self._renders = defaultdict(list)
        self._budgets = defaultdict(lambda: [(0.0, math.inf, None)])

    def note_budget(self, owner, unit, amount, period=None):
        """`owner` is the name of a batch or of an account."""
        amount = math.inf if amount is None else amount
        self._budgets[owner, unit].append((self._world.now, amount, period))

    def budget(self, owner, unit):
        return self._budgets[owner, unit][-1][1]

    def taken(self, owner, unit):
        return sum(each.taken for each in self._renders[owner, unit])

    def charge(self, render, entered_at):
        """Its intent came after `entered_at`, so any budget since then may have let it pass."""
        order = render.order
        self.balances[render.account, order.unit] -= order.price
        for owner in filter(None, [order.batch, render.account]):
            self._renders[owner, order.unit].append(render)
            budgets = self._budgets[owner, order.unit]
            first = max(n for n, (since, *_) in enumerate(budgets) if since <= entered_at)
            sums = [
                (self._known(owner, order.unit, period), amount)
                for _, amount, period in budgets[first:]
            ]
            if order.declared and all(known > amount for known, amount in sums):
                known, amount = sums[-1]
                what = f"{render.name} took {owner} to {known} {order.unit}, past its {amount}"
                self._world.breach("over budget", what)

    def refund(self, render):
        self.balances[render.account, render.order.unit] += render.taken
        render.refunded = True

    def _known(self, owner, unit, period):
        """No budget can keep to a price that the site has raised without a word."""
        since = self._world.now - (period or math.inf)
        recent = (each for each in self._renders[owner, unit] if each.at > since)
        return sum(min(each.taken, each.order.declared) for each in recent)
