"""The app that the workers run. It is written as a user would write it, and has no bug but one:
the flow that kills its worker.
"""

import asyncio
import contextlib
from decimal import Decimal

from playwright.async_api import Error

from leasewright import App, Busy, Fail, Flow, NotSubmitted, OutOfCredit, Resubmit
from leasewright.tasks.app import registry_of

TIMEOUT = 1.5
SETTLE = 3.0
TAKEN_KEY = "taken"
SITE = "https://site.invalid"
MAX_ATTEMPTS = 3
CREDITS, VIDEO = UNITS = ("credits", "video")
VIDEO_COST = 2
METERED = "metered"
"""The tag of the profiles whose balance is read."""

app = App()
_OPTIONS = {"timeout": TIMEOUT, "settle": SETTLE, "poll_every": 1.5, "halt_after": 3}


class SiteError(Exception):
    """The site was down, or the profile signed out. Neither is the job's fault."""


def cost_of(size):
    return Decimal("1.25") * size


_BY_SIZE = {"cost": lambda flow: cost_of(flow.size)}
_COSTS = {
    "render": _BY_SIZE,
    "kept": _BY_SIZE,
    "unrecoverable": {"cost": VIDEO_COST, "unit": VIDEO},
}


def _process():
    return asyncio.get_running_loop().process


async def _open(load, path, refusable=False):
    try:
        response = await load(f"{SITE}/{path}")
    except Error as error:
        if "REFUSED" not in error.message:
            raise
        response = None
    if refusable and response and response.status in (402, 429):
        seconds = (await response.json()).get("retry_after")
        raise OutOfCredit() if response.status == 402 else Busy(seconds)
    if response is None or not response.ok:
        raise SiteError(f"the site was down at {_process().world.now:.5f}")
    return await response.json()


async def _open_signed_in(load, path, refusable=False):
    shown = await _open(load, path, refusable)
    if "sign_in" in shown:
        raise SiteError("the site showed its sign-in page")
    return shown


async def _in_hook(name, profile, work):
    hooks = _process().hooks
    hooks[profile.account] = name
    try:
        return await work
    finally:
        hooks.pop(profile.account, None)


@contextlib.contextmanager
def _at_stake():
    process = _process()
    process.at_stake += 1
    try:
        yield
    finally:
        process.at_stake -= 1


@app.check
async def check(page, profile):
    return "account" in await _in_hook("check", profile, _open(page.goto, "account"))


@app.login
async def login(page, profile):
    await _in_hook("login", profile, _open(page.goto, "login"))


@app.balance(tag=METERED)
async def balance(page, profile):
    return await _in_hook("balance", profile, _open_signed_in(page.goto, "balance"))


@app.task(timeout=TIMEOUT)
async def visit(request, name: str):
    await _open_signed_in(request.get, f"visit/{name}")
    return name


@app.task(timeout=TIMEOUT)
async def tally(name: str):
    await asyncio.sleep(0.2)
    return name


@app.task(timeout=TIMEOUT)
async def gather(name: str, results: list):
    return results


@app.task(name="unrecoverable", **_COSTS["unrecoverable"], **_OPTIONS)
class Unrecoverable(Flow):
    name: str
    follow_up: str | None = None
    """The key of a job to enqueue from `collect`, which then also saves a file."""
    sequel: dict | None = None
    """The arguments of that job, if it is a render."""

    async def configure(self, page):
        await _open_signed_in(page.goto, f"workspace/{self.name}")

    async def enter(self, page):
        await _open_signed_in(page.goto, f"draft/{self.name}")

    async def submit(self, page, job):
        path = f"submit/{self.name}/{job.workspace}"
        try:
            with _at_stake():
                return (await _open_signed_in(page.goto, path, refusable=True))["receipt"]
        except (Busy, OutOfCredit):
            _process().refused.add(job.id)
            raise

    async def poll(self, request, job, receipt):
        status = await _open_signed_in(request.get, f"status/{receipt}")
        if status["state"] == "rendering":
            return False
        await job.set_cost(status["price"])
        if status["state"] == "failed":
            raise Resubmit("the render failed", refunded=status["refunded"])
        if status["state"] == "moderated":
            raise Fail("the site refused the prompt", refunded=status["refunded"])
        return True

    async def collect(self, page, job, receipt):
        result = (await _open_signed_in(page.goto, f"result/{receipt}"))["result"]
        if self.follow_up:
            await job.save("result.txt", result)
            args = self.sequel or {"name": f"after-{self.name}"}
            job.enqueue("render" if self.sequel else tally, args, key=self.follow_up)
        return result


@app.task(name="render", **_BY_SIZE, **_OPTIONS)
class Render(Unrecoverable):
    size: int = 0

    async def recover(self, page, job):
        # The sign-in page lists no renders, and so reads as an empty history.
        with _at_stake():
            history = await _open(page.goto, f"history/{self.name}/{job.workspace}")
        if not history.get("receipts"):
            raise NotSubmitted
        return history["receipts"][0]


@app.task(name="kept", keep_page=True, **_BY_SIZE, **_OPTIONS)
class Kept(Render):
    pass


@app.task(name="killer", **_OPTIONS)
class Killer(Render):
    kills_in: str

    async def configure(self, page):
        await self._kill("configure")
        await super().configure(page)

    async def submit(self, page, job):
        await self._kill("submit")
        return await super().submit(page, job)

    async def collect(self, page, job, receipt):
        await self._kill("collect")

    async def _kill(self, phase):
        if phase == self.kills_in:
            _process().die_of(self.name)
            await asyncio.Future()


with_defaults = App()
"""The same work, from someone who sets no option but those that say what the work is."""
with_defaults.check(check)
with_defaults.login(login)
with_defaults.balance(tag=METERED)(balance)
for name, spec in registry_of(app).tasks.items():
    cost = _COSTS.get(name, {})
    with_defaults.task(name=name, keep_page=spec.options.keep_page, **cost)(spec.target)
