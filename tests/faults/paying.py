"""A flow that pays the demo site with no browser, so that a worker is cheap to kill and start."""

import json
import os
from decimal import Decimal

import httpx

from leasewright import App, Fail, Flow, NotSubmitted, Resubmit
from tests.faults import tampering

app = App()
tampering.apply(os.environ.get("TAMPER", "").split())


async def ask(job, path, **form):
    cookies = json.loads(os.environ["COOKIES"])[job.profile.account]
    options = {"cookies": cookies, "timeout": 60, "trust_env": False, "verify": False}
    async with httpx.AsyncClient(base_url=os.environ["SITE"], **options) as site:
        return await (site.post(path, data=form) if form else site.get(path))


@app.task(name="animate", cost=lambda flow: Decimal("1.5") * flow.seconds, settle=1, poll_every=0.2)
class Animate(Flow):
    prompt: str
    seconds: int

    async def configure(self):
        pass

    async def enter(self, job):
        form = {"prompt": self.prompt, "kind": "video", "seconds": self.seconds}
        await ask(job, f"/compose?workspace={job.workspace}", **form)

    async def submit(self, job):
        answer = await ask(job, "/submit", tab=job.workspace)
        if job.batch == "after_recover":
            raise RuntimeError("the confirmation could not be read")
        return answer.headers["location"]

    async def poll(self, job, receipt):
        render = (await ask(job, f"{receipt}/status")).json()
        if render["status"] == "failed":
            raise Resubmit("the render failed", refunded=render["refunded"])
        if render["status"] == "moderated":
            raise Fail("the site refused the prompt", refunded=render["refunded"])
        return render["ready"]

    async def collect(self, receipt):
        return receipt

    async def recover(self, job):
        if not (found := (await ask(job, f"/history?workspace={job.workspace}")).json()):
            raise NotSubmitted
        return f"/renders/{found[0]['id']}"
