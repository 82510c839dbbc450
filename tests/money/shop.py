"""A site that is an object in the test's process, with books of its own, and a flow for it."""

from collections import Counter
from decimal import Decimal
from typing import NamedTuple

from leasewright import App, Fail, Flow, NotSubmitted, OutOfCredit, Resubmit


class Sale(NamedTuple):
    account: str
    workspace: str
    item: str
    price: Decimal


class Shop:
    def __init__(self, **balances):
        self.balances = balances
        self.sales, self.refunds, self.opened = [], set(), []
        self.readings, self.refusals = Counter(), Counter()
        self.endings = {}
        """By item, what the flow raises for each of its sales in turn."""
        self.refuse = lambda flow: None

    def taken(self, account=None):
        kept = (sale for number, sale in enumerate(self.sales) if number not in self.refunds)
        return sum(sale.price for sale in kept if account in (None, sale.account))

    @property
    def items(self):
        return [sale.item for sale in self.sales]

    def app(self, *, hook=False, base=None, **options):
        app = App()
        self.add(app, "buy", base, **options)
        if hook:

            @app.balance
            async def balance(profile):
                self.readings[profile.account] += 1
                return self.balances[profile.account]

        return app

    def add(self, app, name, base=None, **options):
        shop = self

        class Buy(Flow):
            item: str = "item"
            price: float = 10

            async def configure(self):
                shop.opened.append(self.item)

            async def submit(self, job):
                account, price = job.profile.account, Decimal(str(self.price))
                if error := shop.refuse(self):
                    shop.refusals[account] += 1
                    raise error
                if account in shop.balances:
                    if shop.balances[account] < price:
                        shop.refusals[account] += 1
                        raise OutOfCredit
                    shop.balances[account] -= price
                shop.sales.append(Sale(account, job.workspace, self.item, price))
                return len(shop.sales)

            async def poll(self, receipt):
                turn = shop.items[:receipt].count(self.item)
                if len(endings := shop.endings.get(self.item, ())) >= turn:
                    shop.end(receipt, endings[turn - 1])
                return True

            async def recover(self, job):
                for number, sale in enumerate(shop.sales, 1):
                    if sale.workspace == job.workspace:
                        return number
                raise NotSubmitted

        options = {"cost": lambda flow: flow.price, "poll_every": 0.01, "settle": 0} | options
        app.task(name=name, **options)(type("Buy", (base, Buy), {}) if base else Buy)

    def end(self, receipt, error):
        sale = self.sales[receipt - 1]
        refunded = isinstance(error, Fail | Resubmit) and error.refunded
        if refunded and receipt - 1 not in self.refunds:
            self.refunds.add(receipt - 1)
            if sale.account in self.balances:
                self.balances[sale.account] += sale.price
        raise error


def send(client, prices, task="buy", **options):
    """A job for each price, whose item is its place in the list."""
    options = options if options.keys() & {"profile", "tag"} else options | {"profile": "a"}
    rows = [{"args": {"item": f"{n}", "price": each}, **options} for n, each in enumerate(prices)]
    return client.enqueue_many(task, rows)


def standing(client, ids):
    jobs = map(client.jobs.get, ids)
    return [job.reason or job.state.value for job in jobs]
