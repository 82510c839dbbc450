"""A flow that needs no browser, and keeps the books of the site that it stands for."""

import asyncio
from decimal import Decimal

from leasewright import App, Fail, Flow, NotSubmitted
from tests.support import stores


class Renders:
    """A render costs 2.5 credits a second, and a still one video.

    A prompt that begins with `bad` fails before it is paid for, and one with `lost` after.
    """

    def __init__(self, client, folder):
        self.client, self.jobs, self.batches = client, client.jobs, client.batches
        self.app, self.sheet, self.books = App(), folder / "shots.csv", {}
        client.profiles.add("a", tags=["ours", "all"])
        books = self.books

        class Paid(Flow):
            prompt: str
            seconds: int = 4

            async def configure(self):
                if self.prompt.startswith("bad"):
                    raise Fail("The site refused the prompt.")

            async def submit(self, job):
                assert job.workspace not in books
                books[job.workspace] = self.prompt
                if self.prompt.startswith("unsure"):
                    raise ConnectionError("The answer was lost.")
                return job.workspace

            async def collect(self, job):
                if self.prompt.startswith("lost"):
                    raise Fail("The render failed.", refunded="refunded" in self.prompt)
                if then := self.prompt.partition(" then ")[2]:
                    job.enqueue(then, {"prompt": "more"})
                return self.prompt

        @self.app.task(name="render", settle=0, cost=lambda flow: Decimal("2.5") * flow.seconds)
        class Render(Paid):
            async def recover(self, job):
                if self.prompt.startswith("unsure"):
                    raise Fail("The history is down.")
                if job.workspace not in books:
                    raise NotSubmitted
                return job.workspace

        @self.app.task(name="still", cost=1, unit="video")
        class Still(Paid):
            pass

    @property
    def paid(self):
        return sorted(self.books.values())

    def write(self, *prompts):
        lines = (f"{number},{prompt}\n" for number, prompt in enumerate(prompts, 1))
        self.sheet.write_text("shot,prompt\n" + "".join(lines))
        return self.sheet

    def options(self, **options):
        return {"tag": "ours", "batch": "march", "key_column": "shot", "app": self.app} | options

    def send(self, *prompts, task="render", **options):
        return self.client.enqueue_file(task, self.write(*prompts), **self.options(**options))

    def quote(self, *prompts, task="render", **options):
        return self.client.quote_file(task, self.write(*prompts), **self.options(**options))

    def run(self):
        asyncio.run(stores.drain(self.app))
        assert self.client.audit().breaches == []
        return self.batches.get("march")
