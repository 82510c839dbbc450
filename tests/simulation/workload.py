"""The app that the workers run. It is written as a user would write it, and has no bug but one:
the flow that kills its worker.
"""

import asyncio
import contextlib

from playwright.async_api import Error

from leasewright import App, Flow, NotSubmitted
from leasewright.tasks.app import registry_of

TIMEOUT = 1.5
SETTLE = 3.0
TAKEN_KEY = "taken"
SITE = "https://site.invalid"

app = App()
_OPTIONS = {"timeout": TIMEOUT, "settle": SETTLE, "poll_every": 1.5, "halt_after": 3}


class SiteError(Exception):
    """The site was down, or the profile signed out. Neither is the job's fault."""


def _process():
    return asyncio.get_running_loop().process


async def _open(load, path):
    try:
        response = await load(f"{SITE}/{path}")
    except Error as error:
        if "REFUSED" not in error.message:
            raise
        response = None
    if response is None or not response.ok:
        raise SiteError(f"the site was down at {_process().world.now:.5f}")
    return await response.json()


async def _open_signed_in(load, path):
    shown = await _open(load, path)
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


@app.task(name="unrecoverable", **_OPTIONS)
class Unrecoverable(Flow):
    name: str
    follow_up: str | None = None
    """The key of a job to enqueue from `collect`, which then also saves a file."""

    async def configure(self, page):
        await _open_signed_in(page.goto, f"workspace/{self.name}")

    async def enter(self, page):
        await _open_signed_in(page.goto, f"draft/{self.name}")

    async def submit(self, page):
        with _at_stake():
            return (await _open_signed_in(page.goto, f"submit/{self.name}"))["receipt"]

    async def poll(self, request, receipt):
        return (await _open_signed_in(request.get, f"status/{receipt}"))["ready"]

    async def collect(self, page, job, receipt):
        result = (await _open_signed_in(page.goto, f"result/{receipt}"))["result"]
        if self.follow_up:
            await job.save("result.txt", result)
            job.enqueue(tally, {"name": f"after-{self.name}"}, key=self.follow_up)
        return result


@app.task(name="render", **_OPTIONS)
class Render(Unrecoverable):
    async def recover(self, page):
        # The sign-in page lists no renders, and so reads as an empty history.
        with _at_stake():
            history = await _open(page.goto, f"history/{self.name}")
        if not history.get("receipts"):
            raise NotSubmitted
        return history["receipts"][0]


@app.task(name="kept", keep_page=True, **_OPTIONS)
class Kept(Render):
    pass


@app.task(name="killer", **_OPTIONS)
class Killer(Render):
    kills_in: str

    async def configure(self, page):
        await self._kill("configure")
        await super().configure(page)

    async def submit(self, page):
        await self._kill("submit")
        return await super().submit(page)

    async def collect(self, page, job, receipt):
        await self._kill("collect")

    async def _kill(self, phase):
        if phase == self.kills_in:
            _process().die_of(self.name)
            await asyncio.Future()


with_defaults = App()
"""The same work, from someone who sets no option but the one that makes `kept` what it is."""
with_defaults.check(check)
with_defaults.login(login)
for name, spec in registry_of(app).tasks.items():
    with_defaults.task(name=name, keep_page=spec.options.keep_page)(spec.target)
