"""A page renews its single-use token, and the code that loaded it ends before the answer."""

import asyncio
import json

import pytest

from leasewright import Flow
from leasewright.browser import in_flight, lingering
from tests.browser.site import Site
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async

POST = "{method: 'POST'}"


@pytest.fixture
def site(client, monkeypatch):
    client.profiles.add("shop")
    # A busy machine must not run out the bounds.
    monkeypatch.setattr(lingering, "LONGEST", 60)
    monkeypatch.setattr(in_flight, "_WRITE_WITHIN", 60)
    with Site() as running:
        yield running


async def load(page, site, name):
    """The answer waits for the gate of that name. A cookie and an item then have the name too."""
    url = site.url(f"/{name}", wait=name, set_cookie=f"{name}=new", body="new")
    script = f"""fetch('{url}', {POST}).then(answer => answer.text()).then(token => {{
        localStorage.{name} = token;
        fetch('/after-{name}', {POST});
    }})"""
    async with page.expect_request(url):
        await page.goto(site.url(body=f"<button hidden></button><script>{script}</script>"))
    await until_async(lambda: site.requests(f"/{name}"))


def renewed(client, tmp_path):
    """The names that the saved login has both as a cookie and as an item."""
    client.profiles.export_login("shop", path := tmp_path / "state.json")
    state = json.loads(path.read_text())
    items = {item["name"] for origin in state["origins"] for item in origin["localStorage"]}
    return items & {cookie["name"] for cookie in state["cookies"]}


async def test_a_job_ends_at_once_and_only_a_good_end_keeps_its_token(app, client, site, tmp_path):
    pages = {}

    @app.task(max_attempts=1, reuse_tab=True)
    async def visit(page, job, name: str):
        pages[name] = page
        await load(page, site, name)
        if name == "failed":
            raise ValueError
        if name == "cancelled":
            client.jobs.cancel(job.id)
            await asyncio.Event().wait()
        if name == "locked":
            async with job.lock():
                pass
        if name == "untidy":
            click = asyncio.create_task(page.click("button"))
            click.add_done_callback(lambda _: click.cancelled() or click.exception())

    @app.task
    class Buy(Flow):
        async def submit(self, page):
            pages["submitted"] = page
            await load(page, site, "submitted")
            return "receipt"

    @app.task
    class Dropped(Flow):
        async def submit(self, page):
            pages["dropped"] = page
            await page.goto(site.url())
            async with page.expect_request(url := site.url("/buy", wait="drop", drop=1)):
                await page.evaluate(f"void fetch('{url}', {POST})")
            return "another receipt"

    async def end_of(name, state="succeeded"):
        task, args = ("Buy", {}) if name == "submitted" else (visit, {"name": name})
        await until_state(client, client.enqueue(task, args, profile="shop"), state)

    async with running(app) as worker:
        for name in ("failed", "cancelled"):
            await end_of(name, name)
            assert pages[name].is_closed()
        await until_state(client, client.enqueue("Dropped", profile="shop"), "succeeded")
        site.gates["drop"].set()
        await until_async(pages["dropped"].is_closed)
        assert len(site.requests("/buy")) == 1
        # The profile has one tab and one lock, so each of these starts only if the last left both.
        for name in ("submitted", "locked", "untidy", "plain"):
            await end_of(name)
        for name in ("submitted", "locked", "untidy", "plain"):
            site.gates[name].set()
        (runner,) = worker._scheduler.runners.values()
        await runner.held.browser.current.lingering.wait()
        await end_of("last")
        worker.stop()
        await until_async(lambda: runner.closing)
        site.gates["last"].set()

    assert pages["last"] in (pages["plain"], pages["locked"])
    names = await asyncio.to_thread(renewed, client, tmp_path)
    assert names == {"submitted", "locked", "untidy", "plain", "last"}
    assert [name for name in pages if site.requests(f"/after-{name}")] == ["plain", "last"]


async def test_what_follows_a_hook_has_the_token_that_its_page_renewed(app, client, site):
    found = []

    async def renew(page, name):
        found.append({cookie["name"] for cookie in await page.context.cookies()})
        await load(page, site, name)
        asyncio.get_running_loop().call_later(0.3, site.gates[name].set)

    @app.check
    async def check(page):
        await renew(page, "passed" if found else "refused")
        return len(found) > 1

    @app.login
    async def login(page):
        await renew(page, "login")

    @app.task
    async def look(page):
        return sorted(cookie["name"] for cookie in await page.context.cookies())

    job = client.enqueue(look, profile="shop")
    await drain(app)

    assert found == [set(), {"refused"}, {"refused", "login"}]
    assert client.jobs.get(job.id).result == ["login", "passed", "refused"]
