"""A flow that costs money and needs no browser, with the books of the site that takes it."""

import asyncio
from decimal import Decimal

from leasewright import App, Busy, Fail, Flow
from tests.support.stores import running
from tests.support.waiting import until_async
from tests.web.control_room import drain, in_thread


class Shop:
    """A prompt that begins with `banned` fails after its receipt, `typo` before it, and `lost`
    gives no receipt. With a `balance`, the app has a hook that reads it.
    """

    def __init__(self, balance=None, cost=2.5):
        self.app, self.taken, self.balance, self.busy = App(), [], balance, False
        shop = self

        @self.app.task(name="paint", cost=cost, max_attempts=1, settle=0)
        class Paint(Flow):
            prompt: str

            async def configure(self):
                if self.prompt.startswith("typo"):
                    raise Fail("The form refused the prompt.")

            async def submit(self):
                if shop.busy:
                    raise Busy(3600)
                shop.taken.append(self.prompt)
                if isinstance(shop.balance, Decimal):
                    shop.balance -= Decimal(str(cost))
                if self.prompt.startswith("lost"):
                    raise RuntimeError("no answer")
                return f"render-{len(shop.taken)}"

            async def collect(self):
                if self.prompt.startswith("banned"):
                    raise Fail("The site banned the prompt.")
                return "done"

        if balance is not None:

            @self.app.balance
            async def credits():
                return shop.balance

    def work(self):
        drain(self.app)

    def work_until(self, condition):
        async def work():
            async with running(self.app):
                await until_async(condition)

        with in_thread(asyncio.run, work()) as working:
            working.result()


def rows(*prompts, **place):
    return [{"args": {"prompt": each}, **(place or {"profile": "studio"})} for each in prompts]
