"""What the chaos run's workers execute: the fault tests' app, and naive flows with only a cost."""

import os

from leasewright import Busy, NotSubmitted, OutOfCredit, Resubmit
from tests.chaos.treasurer import METERED, PRICE
from tests.faults.app import SITE, app
from tests.support.generation import Generate, SyncGenerate, sign_in

__all__ = ["app"]


@app.login
async def log_in(page, profile):
    await sign_in(page, SITE, profile.account)


@app.balance(tag=METERED)
async def balance(page):
    await page.goto(f"{SITE}/billing")
    return (await page.inner_text("#balance", timeout=15_000)).split()[0]


def is_the_submission(response):
    return response.request.method == "POST" and response.url.endswith("/submit")


def heed(response):
    if refusal := {402: OutOfCredit, 429: Busy}.get(response.status):
        raise refusal


def is_ready(render):
    if render["status"] == "failed":
        raise Resubmit("the render failed", refunded=render["refunded"])
    return render["ready"]


@app.task(name="generate_naively", cost=PRICE)
class Naive(Generate):
    async def configure(self, page, job):
        page.set_default_timeout(15_000)
        await super().configure(page, job)

    async def submit(self, page):
        async with page.expect_response(is_the_submission) as answer:
            await page.click("text=Generate")
        heed(await answer.value)
        await page.wait_for_url("**/renders/*")
        return page.url

    async def poll(self, request, receipt):
        return is_ready(await (await request.get(f"{receipt}/status")).json())

    async def recover(self, request, job):
        """As most do, it takes a sign-in page or an error page for an empty history."""
        if "no_recover" in os.environ["TAMPER"]:
            raise NotSubmitted
        history = await request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := history.ok and await history.json()):
            raise NotSubmitted
        return found[0]["url"]


@app.task(name="generate_naively_in_sync", cost=PRICE)
class SyncNaive(SyncGenerate):
    def configure(self, page, job):
        page.set_default_timeout(15_000)
        super().configure(page, job)

    def submit(self, page):
        with page.expect_response(is_the_submission) as answer:
            page.click("text=Generate")
        heed(answer.value)
        page.wait_for_url("**/renders/*")
        return page.url

    def poll(self, request, receipt):
        return is_ready(request.get(f"{receipt}/status").json())

    def recover(self, request, job):
        if "no_recover" in os.environ["TAMPER"]:
            raise NotSubmitted
        history = request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := history.ok and history.json()):
            raise NotSubmitted
        return found[0]["url"]
