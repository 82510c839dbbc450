"""The person who holds the money: sets budgets, tops accounts up, and is never quite generous."""

from decimal import Decimal

from tests.simulation.books import Order
from tests.simulation.workload import CREDITS, UNITS, VIDEO, VIDEO_COST, cost_of

_PLENTY = 100_000
_DEAREST = 6
_ENDINGS = {(): 16, ("failed",): 3, ("failed",) * 3: 0.7, ("moderated",): 1}


class Treasurer:
    def __init__(self, world, client, database, site, accounts, scarce):
        """Unless money is `scarce`, nothing limits it, and no render fails."""
        self.batches = []
        self._world = world
        self._random = world.random
        self._client = client
        self._database = database
        self._site = site
        self._books = site.books
        self._purses = [(account, unit) for account in accounts for unit in UNITS]
        self._scarce = scarce

    def set_up(self):
        for purse in self._purses:
            self._books.balances[purse] = self._random.randint(5, 40) if self._scarce else _PLENTY
        if self._scarce:
            self._site.max_in_progress = self._random.choice([1, 2, 3])
            self._site.retry_after = self._random.choice([None, 2])
            self._limit_account()

    def order(self, task, args, batch):
        """Tell the site what the job will cost and how it will end. A render is given its size."""
        chance = self._random
        if task in ("render", "kept"):
            args["size"] = chance.randint(0, 4)
            order = Order(batch, CREDITS, *[cost_of(args["size"])] * 2)
        else:
            order = Order(batch, VIDEO, *[Decimal(VIDEO_COST)] * 2)
        if self._scarce:
            order = order._replace(endings=chance.choices([*_ENDINGS], _ENDINGS.values())[0])
        # A job that loses its kept page never hears of a refund or of another price.
        if task != "kept":
            change = Decimal(chance.choice(["0", "0", "0", "-0.25", "1"])) if order.price else 0
            order = order._replace(price=order.price + change, refund=chance.random() < 0.6)
        self._site.orders[args["name"]] = order

    def open_batch(self, batch):
        self.batches.append(batch)
        if self._scarce:
            for unit in self._random.choice([[CREDITS], UNITS]):
                self._set_batch(batch, unit, self._random.randint(2, 12))

    def change_a_budget(self):
        """It may be less than is spent."""
        if self.batches and self._random.random() < 0.5:
            batch, unit = self._random.choice(self.batches[-3:]), self._random.choice(UNITS)
            amount = max(self._books.taken(batch, unit) + self._random.randint(-3, 8), 0)
            self._set_batch(batch, unit, amount)
        else:
            self._limit_account()

    def drain(self):
        """Someone spends at the site itself, so that the last balance which was read is wrong."""
        self._books.balances[self._random.choice(self._purses)] = self._random.randint(0, 2)

    def attend(self):
        for account, unit in self._purses:
            if self._books.balances[account, unit] < _DEAREST and self._random.random() < 0.2:
                self._top_up(account, unit, self._random.randint(5, 40))
                if self._random.random() < 0.5:
                    self._client.accounts.resume(account)
        waiting = self._database.jobs("batch", "batch IS NOT NULL AND state = 'queued'")
        for (batch,) in dict.fromkeys(waiting):
            for unit in UNITS:
                budget, taken = self._books.budget(batch, unit), self._books.taken(batch, unit)
                if budget < taken + _DEAREST and self._random.random() < 0.2:
                    self._set_batch(batch, unit, max(budget, taken) + self._random.randint(1, 8))

    def provide(self):
        """From here on all can be paid for, and the workers must find that out unaided."""
        self._scarce = False
        for account, unit in self._purses:
            self._top_up(account, unit, _PLENTY)
            if self._books.budget(account, unit) < _PLENTY:
                self._set_account(account, unit, self._random.choice([None, _PLENTY]), 60)
        for batch in self.batches:
            for unit in UNITS:
                if self._books.budget(batch, unit) < _PLENTY:
                    self._set_batch(batch, unit, self._random.choice([None, _PLENTY]))

    def _limit_account(self):
        account, unit = self._random.choice(self._purses)
        amount = self._random.choice([None, 2, 6, 8, 12])
        self._set_account(account, unit, amount, self._random.choice([5, 10, 30]))

    def _set_account(self, account, unit, amount, period):
        budget = None if amount is None else f"{amount}/{period}s"
        self._client.accounts.set(account, budget={unit: budget})
        self._books.note_budget(account, unit, amount, period)
        self._database.announce()

    def _set_batch(self, batch, unit, amount):
        self._client.batches.set(batch, budget={unit: amount})
        self._books.note_budget(batch, unit, amount)
        self._database.announce()

    def _top_up(self, account, unit, amount):
        self._books.balances[account, unit] += amount
        self._world.note("operator", f"tops {account} up by {amount} {unit}")
