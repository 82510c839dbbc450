"""Profiles that attach to a person's everyday browser by its name, through its real dialog."""

import asyncio
import sys
from unittest.mock import Mock

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from leasewright import App, AsyncClient, BrowserError
from leasewright.browser.everyday import consent, discovery
from leasewright.demo.site import expected_image
from leasewright.store.profiles import logins
from tests.agents.agents import agent
from tests.support.everyday import Everyday
from tests.support.generation import Generate, is_signed_in
from tests.support.processes import Fleet
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until_async

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The dialog is pressed under X.")

SAVE = """Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob(["%s"])), download: "%s"}).click()"""


@pytest.fixture
def desktop(request, monkeypatch):
    with Everyday(request.param) as browser:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(browser.config))
        for name in ("CHROME_CONFIG_HOME", "CHROME_USER_DATA_DIR"):
            monkeypatch.delenv(name, raising=False)
        yield browser
        consent.disconnect()


async def sign_in(site, user):
    async with AsyncClient() as client, client.lease("studio") as context:
        assert context.pages == [], "the person's own tab is not shown"
        await context.add_cookies(site.storage_state(user)["cookies"])


async def allow_and_sign_in(desktop, site, user):
    await asyncio.gather(asyncio.to_thread(desktop.press, "Allow"), sign_in(site, user))


def generate(client, site, prompt="a fox"):
    return client.enqueue("generate", {"site": site.url, "prompt": prompt}, profile="studio")


@pytest.mark.parametrize("desktop", ["google-chrome"], indirect=True)
async def test_one_allow_serves_scripts_checks_and_jobs(desktop, client, site, tmp_path):
    client.profiles.add("studio", cdp_url="Chrome")
    await allow_and_sign_in(desktop, site, "owner")

    def script():
        with client.lease("studio") as context:
            page = context.new_page()
            page.goto(f"{site.url}/account")
            with page.expect_popup() as popup:
                page.evaluate("void open('/billing')")
            assert context.pages == [page, popup.value]
            return page.inner_text("#user")

    assert await asyncio.to_thread(script) == "owner"

    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.task(name="generate", poll_every=0.1, settle=0.1)
    class Dropped(Generate):
        async def submit(self, page):
            async with page.expect_navigation():
                await page.click("text=Generate")
            return page.url

    @app.task(max_attempts=1)
    async def beside(page):
        await page.goto(f"{site.url}/account")
        async with page.expect_download(timeout=90_000) as download:
            await page.title()
            desktop.run_once(SAVE % ("theirs", "own.txt"))
            theirs = desktop.downloads / "own.txt"
            await until_async(lambda: theirs.exists() and theirs.read_text() == "theirs")
            await page.evaluate(SAVE % ("the job's", "job.txt"))
        return (await (await download.value).path()).read_text()

    site.drop_submission()
    flow, plain = generate(client, site), client.enqueue("beside", profile="studio")
    await drain(app)

    assert [each.account for each in site.submissions] == ["owner"]
    (file,) = client.jobs.fetch(flow.id, to=tmp_path / "out")
    assert file.read_bytes() == expected_image("a fox", b"")
    assert client.jobs.get(plain.id).result == "the job's"
    assert [each.name for each in desktop.downloads.iterdir()] == ["own.txt"]
    snapshot, sealed = client._connection.db.read(logins.load, "studio")
    assert snapshot is None and not any(sealed)

    # No other program gets past the dialog through the relay.
    address = await consent.address_of("chrome")
    with connect(address, proxy=None):
        pass
    for guess in (address, address.rpartition("/")[0] + "/devtools/browser"):
        with pytest.raises(InvalidStatus), connect(guess, proxy=None):
            pass


@pytest.mark.parametrize("desktop", ["microsoft-edge"], indirect=True)
async def test_a_worker_waits_for_the_person_and_does_not_nag(
    desktop, client, site, monkeypatch, caplog
):
    client.profiles.add("studio", cdp_url="msedge")
    app = App()

    @app.task(max_attempts=1)
    async def visit(page):
        return (await page.goto(f"{site.url}/login")).status

    async def setbacks(words, times):
        def counted():
            if client.profiles.get("studio").retry_at:
                client.profiles.approve("studio")  # Ends the pause between tries.
            return sum("backs off" in line and words in line for line in caplog.messages) >= times

        await until_async(counted, what=f"the words {words!r}")

    connections = Mock(wraps=consent._Relay)
    monkeypatch.setattr(consent, "_Relay", connections)
    monkeypatch.setattr(consent, "_PATIENCE", 0.3)
    job = client.enqueue("visit", profile="studio")
    async with running(app):
        await setbacks("nobody has allowed it yet. Press Allow", 2)
        await asyncio.to_thread(desktop.press, "Cancel")
        await setbacks("off and on at edge://inspect/#remote-debugging", 2)
        assert connections.call_count == 1 and not desktop.dialog()

        await asyncio.to_thread(desktop.stop)
        await setbacks("it is not running. Start it.", 1)

        await asyncio.to_thread(desktop.start)
        earlier = sum("nobody has allowed" in line for line in caplog.messages)
        await setbacks("nobody has allowed it yet", earlier + 1)
        await asyncio.to_thread(desktop.press, "Allow")
        assert (await until_state(client, job, "succeeded")).result == 200
    assert connections.call_count == 2
    assert not [line for line in caplog.messages if "needs review" in line]


@pytest.mark.parametrize("desktop", ["google-chrome"], indirect=True)
async def test_jobs_keep_to_the_browsers_profile_that_was_allowed(desktop, client, site):
    client.profiles.add("studio", cdp_url="chrome")
    await allow_and_sign_in(desktop, site, "work")
    app = App()

    @app.task(max_attempts=1)
    async def who(page):
        await page.goto(f"{site.url}/account")
        return await page.locator("#user").all_inner_texts()

    async def bring_to_front(profile, answer):
        await asyncio.to_thread(desktop.open_window, profile)
        await until_async(lambda: consent._ask("chrome").startswith(answer))

    async with running(app):
        await until_state(client, client.enqueue("who", profile="studio"), "succeeded")
        await bring_to_front("Private", "elsewhere")
        job = client.enqueue("who", profile="studio")

        def settled():
            found = client.jobs.get(job.id)
            return found.result is not None or "another of its profiles" in str(found.detail)

        await until_async(settled)
        await bring_to_front("Default", "ws://")
        assert (await until_state(client, job, "succeeded")).result == ["work"]

    # Edge's file is left from a time when it had this port, and Chrome would accept the caller.
    stale = discovery.data_folder("msedge")
    stale.mkdir()
    (stale / "DevToolsActivePort").write_text((desktop.data / "DevToolsActivePort").read_text())
    client.profiles.set("studio", cdp_url="msedge")
    with pytest.raises(BrowserError, match=r"Edge on .*: it is not running"):
        await sign_in(site, "work")


@pytest.mark.parametrize("desktop", ["google-chrome"], indirect=True)
async def test_an_agents_worker_asks_and_opens_its_tab(desktop, site):
    site.pages["/page"] = "<h1>Seen by the agent</h1>"
    with Fleet("tests.agents.app", env={"SITE": site.url}) as fleet:
        fleet.client.profiles.add("studio", cdp_url="chrome")
        async with agent(fleet, tasks=None) as someone:
            allowing = asyncio.to_thread(desktop.press, "Allow")
            tab, _ = await asyncio.gather(someone.open(f"{site.url}/page"), allowing)
            assert "Seen by the agent" in tab.seen["snapshot"]
            assert await tab.do("close_tab") == {"closed": True}
