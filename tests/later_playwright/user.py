"""What a user runs, in a process that has another Playwright. `python -m` it with a part's name."""

import asyncio
import json
import sys
from pathlib import Path
from typing import ClassVar

from playwright import async_api, sync_api

from leasewright import AsyncClient, BrowserError, Client, Flow, Worker
from leasewright.browser.playwright_internals import start_recorder
from leasewright.demo.tasks import Generate, make_app

# Before Leasewright has seen an `expect`.
sync_api.expect.set_options(timeout=54_321)


def work(url):
    app = make_app(url)

    @app.task(name="async", poll_every=0.05, settle=0, lock="create")
    class Async(Generate):
        site: ClassVar[str] = url

        async def submit(self, page):
            await async_api.expect(page.get_by_text("Generate")).to_be_enabled(timeout=60_000)
            await page.click("text=Generate")
            await page.wait_for_url(lambda address: not address.endswith("/submit"))
            assert "/renders/" in page.url
            return page.url

    @app.task(name="plain", poll_every=0.05, settle=0, lock="create")
    class Plain(Flow):
        prompt: str

        def configure(self, page, job):
            page.goto(f"{url}/compose?workspace={job.workspace}")
            page.fill("#prompt", self.prompt)
            sync_api.expect(page.locator("#prompt")).to_have_value(self.prompt)
            try:
                sync_api.expect(page.locator("*")).to_be_hidden()
            except AssertionError as error:
                said = str(error)  # At once, since several elements match.
            assert "54321ms" in said

        def enter(self, page):
            page.click("text=Continue")
            page.wait_for_url("**/submit")

        def submit(self, page):
            page.click("text=Generate")
            page.wait_for_url("**/renders/*")
            return page.url

        def poll(self, request, receipt):
            return request.get(f"{receipt}/status").json()["ready"]

        def collect(self, page, job, receipt):
            page.goto(receipt)
            job.download(page.get_by_role("link", name="Download").evaluate("a => a.href"))

    asyncio.run(Worker(app).run(drain=True))


def features(url):
    """Print the error that each gives."""
    errors = {}

    async def record():
        async with AsyncClient() as client, client.lease("studio") as context:
            assert "Sign out" in await (await context.request.get(f"{url}/account")).text()
            await start_recorder(context, Path("script.py"))

    async def attach():
        async with AsyncClient() as client, client.lease("attached"):
            pass

    def lend():
        with Client() as client, client.lease("studio"):
            pass

    uses = {
        "record": lambda: asyncio.run(record()),
        "attach": lambda: asyncio.run(attach()),
        "lend": lend,
    }
    for name, use in uses.items():
        try:
            use()
        except BrowserError as error:
            errors[name] = str(error)
    print(json.dumps(errors))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
