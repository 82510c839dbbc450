"""A site that is a few lists in memory, and a paid flow for it that needs no browser."""

from leasewright import App, Flow, NotSubmitted, OutOfCredit, Resubmit


class Shop:
    def __init__(self, credit=1000):
        self.credit = credit
        self.orders = []
        """The prompt of each that it took. A receipt is a place in this list, from 1."""
        self.refusals = []
        """What it raises at the next submissions."""
        self.duds = set()
        """The receipts that give no result."""
        self.visits = 0

    def flow(self):
        shop = self

        class Order(Flow):
            prompt: str = "fox"
            price: int = 10

            async def submit(self):
                shop.visits += 1
                if shop.refusals:
                    raise shop.refusals.pop(0)
                if shop.credit < self.price:
                    raise OutOfCredit
                shop.credit -= self.price
                shop.orders.append(self.prompt)
                return len(shop.orders)

            async def recover(self, job):
                mine = [n for n, prompt in enumerate(shop.orders, 1) if prompt == self.prompt]
                if not (free := await job.unheld(mine)):
                    raise NotSubmitted
                return free[0]

            async def poll(self, receipt):
                if receipt in shop.duds:
                    raise Resubmit("the render failed")
                return True

            async def collect(self, receipt):
                return receipt

        return Order

    def app(self, flow=None, *, balance=False, **options):
        app = App()
        options = {"cost": lambda order: order.price, "poll_every": 0.02, "settle": 0} | options
        app.task(name="order", **options)(flow or self.flow())
        if balance:

            @app.balance
            async def credit():
                return self.credit

        return app
