"""Leasewright's side of every row, run by `leasewright worker`."""

import asyncio
import time
from urllib.parse import urlsplit

from benchmarks import plan, steps
from leasewright import App, File, Flow

PLAN = plan.read()
app = App()
ledger = plan.Ledger(PLAN)
lined_up = asyncio.Barrier(PLAN.get("line_up", 1))


@app.task
async def no_op(number: int):
    ledger.note(number)


@app.task(name="no_op_flow")
class NoOpFlow(Flow):
    number: int

    async def submit(self):
        ledger.note(self.number)
        return self.number + 1


if PLAN.get("costs"):
    app.task(name="fixed_cost", cost=10)(NoOpFlow)
    app.task(name="varying_cost", cost=lambda flow: flow.number)(NoOpFlow)


@app.task
async def echo(number: int):
    return number


@app.task
async def add_up(numbers: list[int]):
    return sum(numbers)


@app.task
async def wait(seconds: float):
    await asyncio.sleep(seconds)


@app.task(reuse_tab=PLAN.get("reuse_tab", False))
async def balance(page, number: int):
    return await steps.read_balance(page, PLAN["site"], number)


@app.task
async def download(page, job, url: str):
    started = time.perf_counter()
    await job.download(url)
    return time.perf_counter() - started


# This flow is why the app's browsers have a tunnel.
@app.task(
    name="generate",
    poll_every=PLAN.get("poll_every"),
    send_once=None if PLAN.get("tunnel", True) else False,
)
class Generate(Flow):
    prompt: str
    reference: File

    async def configure(self, page, job):
        await steps.configure(page, PLAN["site"], job.workspace, self.prompt, self.reference)
        await lined_up.wait()

    async def enter(self, page):
        await steps.enter(page)

    async def submit(self, page):
        return await steps.submit(page)

    async def poll(self, request, receipt):
        return await steps.is_ready(request, receipt)

    async def collect(self, page, job, receipt):
        await job.download(await steps.download_link(page, receipt))


@app.task(name="long_render", poll_every=600, lock=None)
class LongRender(Flow):
    """Submits without a page, so that ten thousand take seconds and not an hour."""

    async def submit(self):
        site = urlsplit(PLAN["site"])
        reader, writer = await asyncio.open_connection(site.hostname, site.port)
        writer.write(f"POST /submit HTTP/1.0\r\nCookie: {PLAN['cookie']}\r\n\r\n".encode())
        answer = (await reader.read()).decode()
        writer.close()
        return PLAN["site"] + answer.partition("Location: ")[2].split()[0]

    async def poll(self, request, receipt):
        return await steps.is_ready(request, receipt)


@app.task(name="pending_render", poll_every=7200, lock=None)
class PendingRender(Flow):
    """Takes up a render that was submitted beforehand. The benchmark says when a poll is due."""

    url: str

    async def submit(self):
        return self.url

    async def poll(self, request, receipt):
        return await steps.is_ready(request, receipt)


@app.task(name="pending_in_browser", poll_every=7200, lock=None)
class PendingInBrowser(PendingRender):
    """The same request, from a poll that asks for a tab and so needs the browser."""

    async def poll(self, page, receipt):
        return await steps.is_ready(page.request, receipt)
