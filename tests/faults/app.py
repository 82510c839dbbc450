"""What the worker processes of the fault tests and of the chaos run execute."""

import asyncio
import os
import secrets
import signal
import time
from pathlib import Path

from leasewright import App, Flow, NotSubmitted
from leasewright.browser.request_context import RequestContext
from tests.faults import tampering
from tests.support.generation import Generate, SyncGenerate, is_signed_in

SITE = os.environ["SITE"]
PING = "setInterval(() => fetch('/region').catch(() => {}), 200)"

app = App()
tampering.apply(os.environ.get("TAMPER", "").split())
PATIENT = {"poll_every": 0.3, "lock_timeout": 300}


def start_under_its_own_name(driver, cookies, user_agent, *more, start=RequestContext.start):
    """The site tells browsers apart by user agent, and these polls would take the last one's."""
    name = f"{os.environ['WORKER_LABEL']}/requests-{secrets.token_hex(4)}"
    return start(driver, cookies, name, *more)


RequestContext.start = start_under_its_own_name


@app.check
async def signed_in(page, profile):
    if "chatty" in profile.tags and not any("chatty" in tab.url for tab in page.context.pages):
        # A tab that never stops talking shows the site for how long this browser lives.
        tab = await page.context.new_page()
        await tab.goto(f"{SITE}/region?chatty")
        await tab.evaluate(PING)
    return await is_signed_in(page, SITE)


Chosen = SyncGenerate if os.environ.get("FLOWS") == "sync" else Generate
app.task(name="generate", settle=2, **PATIENT)(Chosen)


@app.task(name="generate_slow_to_settle", settle=5, **PATIENT)
class SlowToSettle(Chosen):
    pass


@app.task(name="generate_without_receipt", settle=0.1, **PATIENT)
class WithoutReceipt(Generate):
    async def submit(self, page):
        await super().submit(page)
        raise RuntimeError("the confirmation could not be read")


@app.task(name="generate_large", poll_every=0.3)
class Large(Generate):
    megabytes: int

    async def collect(self, page, job):
        await page.goto(f"{self.site}/large-link?megabytes={self.megabytes}")
        await job.download(page.get_by_role("link", name="Download"))


@app.task(name="watch", poll_every=0.1)
class Watch(Flow):
    async def submit(self):
        return f"{SITE}/billing"

    async def poll(self, request, receipt):
        await request.get(receipt)


@app.task
async def visit(page, store: dict[str, str] | None = None):
    """Load a page, add to its local storage, and say what the browser has."""
    await page.goto(f"{SITE}/billing")
    # Prefixed, so that a search of the store can tell them from this job's arguments and result.
    items = {name: f"kept:{value}" for name, value in (store or {}).items()}
    await page.evaluate("items => Object.assign(localStorage, items)", items)
    found = await page.evaluate("({...localStorage})")
    return {"storage": {name: value.removeprefix("kept:") for name, value in found.items()}}


@app.task
async def browse_until_told(page, job):
    await page.goto(f"{SITE}/billing")
    return await wait_until_told(job)


@app.task
async def wait_until_told(job):
    """Needs no browser. The test and the job signal each other by files in the worker's folder."""
    Path(f"started-{job.id}").touch()
    while not Path(f"finish-{job.id}").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    return os.environ["WORKER_LABEL"]


@app.task
async def block_the_loop(page, job):
    await page.goto(f"{SITE}/billing")
    Path(f"started-{job.id}").touch()
    while not Path(f"finish-{job.id}").exists():
        time.sleep(0.05)  # noqa: ASYNC251
    await page.goto(f"{SITE}/billing")
    return os.environ["WORKER_LABEL"]


@app.task
async def label():
    return os.environ["WORKER_LABEL"]


@app.task(name="kill_worker", max_attempts=1, settle=0, lock=None)
class KillWorker(Flow):
    async def submit(self):
        os.kill(os.getpid(), signal.SIGKILL)

    async def recover(self):
        raise NotSubmitted


app.task(name="wait_once", max_attempts=1)(wait_until_told)


@app.task(name="edit_page")
class EditPage(Flow):
    async def configure(self, job):
        await wait_until_told(job)

    async def submit(self, job):
        return job.profile.name


@app.task(max_attempts=2)
async def nap():
    await asyncio.sleep(1)
