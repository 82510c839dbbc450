"""What the chaos run's workers execute: the fault tests' app, and naive flows with no option."""

import os

from leasewright import NotSubmitted
from tests.faults.app import SITE, app
from tests.support.generation import Generate, SyncGenerate, sign_in

__all__ = ["app"]


@app.login
async def log_in(page, profile):
    await sign_in(page, SITE, profile.account)


@app.task(name="generate_naively")
class Naive(Generate):
    async def configure(self, page, job):
        page.set_default_timeout(15_000)
        await super().configure(page, job)

    async def recover(self, request, job):
        """As most do, it takes a sign-in page or an error page for an empty history."""
        if "no_recover" in os.environ["TAMPER"]:
            raise NotSubmitted
        history = await request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := history.ok and await history.json()):
            raise NotSubmitted
        return found[0]["url"]


@app.task(name="generate_naively_in_sync")
class SyncNaive(SyncGenerate):
    def configure(self, page, job):
        page.set_default_timeout(15_000)
        super().configure(page, job)

    def recover(self, request, job):
        if "no_recover" in os.environ["TAMPER"]:
            raise NotSubmitted
        history = request.get(f"{self.site}/history?workspace={job.workspace}")
        if not (found := history.ok and history.json()):
            raise NotSubmitted
        return found[0]["url"]
