"""Profiles that attach to a Chromium which someone else started and is using."""

import asyncio
import contextlib
import itertools
import json
import os
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.async_api import async_playwright
from websockets.sync.client import connect

from leasewright import App, AsyncClient, BrowserError, LeaseLost
from leasewright.browser.attached import Guest
from leasewright.browser.chromium.finder import find_browser
from leasewright.demo.site import expected_image
from leasewright.lease.lending import asynchronous
from leasewright.store.profiles import logins
from tests.conftest import LOOPBACK_ONLY
from tests.support.generation import Generate
from tests.support.leasing import expire_lease, profile_state
from tests.support.records import in_full
from tests.support.servers import HOST, ServerProcess, free_port, is_listening
from tests.support.stores import drain, running, until_state
from tests.support.waiting import until, until_async

OWN_TAB = "data:text/plain,the-owners-tab"
SAVE = """Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(new Blob(["%s"])), download: "%s"}).click()"""
KEY = "s3cr3t-of-the-host"


class OwnersTab:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()
        self.events = []

    def send(self, method, **params):
        id = next(self._ids)
        self._socket.send(json.dumps({"id": id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(60))).get("id") != id:
            self.events.append(message.get("method"))
        return message

    def run(self, script):
        answer = self.send("Runtime.evaluate", expression=script, userGesture=True)
        return answer.get("result", {}).get("result", {}).get("value")

    def ask(self):
        self.events.clear()
        self.run("void setTimeout(() => window.answer = prompt('Sure?'))")
        while "Page.javascriptDialogOpening" not in self.events:
            self.events.append(json.loads(self._socket.recv(60)).get("method"))

    def answer(self, text):
        self.send("Page.handleJavaScriptDialog", accept=True, promptText=text)
        return self.run("window.answer")

    def download(self, name):
        self.run(SAVE % (name, name))


class Chromium(ServerProcess):
    """Looked at over plain CDP, so that the test's own view changes nothing in it."""

    def command(self):
        self.downloads = Path(self.folder, "the owner's files")
        settings = Path(self.folder, "profile", "Default", "Preferences")
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text(json.dumps({"download": {"default_directory": str(self.downloads)}}))
        return [
            find_browser(os.getenv("LEASEWRIGHT_BROWSER"), headless=False),
            *("--headless", "--no-sandbox", "--password-store=basic", LOOPBACK_ONLY),
            f"--user-data-dir={self.folder}/profile",
            f"--remote-debugging-port={self.port}",
            OWN_TAB,
        ]

    def is_ready(self):
        return is_listening(self.port) and self.tabs() == [OWN_TAB]

    def stop(self):
        with contextlib.suppress(psutil.Error):
            # Its helpers would go on writing to the folder.
            family = psutil.Process(self._process.pid).children(recursive=True)
            super().stop()
            for helper in family:
                with contextlib.suppress(psutil.Error):
                    helper.kill()
            psutil.wait_procs(family, timeout=5)

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def tabs(self):
        return [each["url"] for each in self._get("list") if each["type"] == "page"]

    def send(self, method, **params):
        with connect(self._get("version")["webSocketDebuggerUrl"], proxy=None) as socket:
            socket.send(json.dumps({"id": 1, "method": method, "params": params}))
            return json.loads(socket.recv())["result"]

    @contextlib.contextmanager
    def owners_tab(self, url):
        target = self.send("Target.createTarget", url=url)["targetId"]
        with connect(f"ws://{HOST}:{self.port}/devtools/page/{target}", proxy=None) as socket:
            tab = OwnersTab(socket)
            tab.send("Page.enable")
            until(lambda: tab.run("location.protocol == 'http:' && !!document.body"))
            try:
                yield tab
            finally:
                self.send("Target.closeTarget", targetId=target)

    def saved(self, name):
        file = self.downloads / name
        until(lambda: file.exists() and file.stat().st_size, what=f"the owner's {name}")
        return file.read_text()

    def cookies(self):
        return self.send("Storage.getCookies")["cookies"]

    def _get(self, path):
        # Without TLS there is nothing to verify, and each look would load the certificates.
        url = f"{self.url}/json/{path}"
        return httpx.get(url, timeout=60, trust_env=False, verify=False).json()


class ChromiumWithExtension(Chromium):
    def command(self):
        folder = Path(self.folder, "extension")
        folder.mkdir()
        manifest = {"manifest_version": 3, "name": "Saver", "version": "1"}
        manifest |= {"permissions": ["downloads"], "background": {"service_worker": "saver.js"}}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        (folder / "saver.js").touch()
        return [*super().command(), f"--load-extension={folder}"]

    @contextlib.contextmanager
    def extension(self):
        (worker,) = until(lambda: [t for t in self._get("list") if t["url"].endswith("saver.js")])
        with connect(worker["webSocketDebuggerUrl"], proxy=None) as socket:
            extension = OwnersTab(socket)
            until(lambda: extension.run("!!chrome.downloads"))
            yield extension


@pytest.fixture(scope="module")
def chromium():
    with Chromium() as browser:
        yield browser


@pytest.fixture
def desktop(chromium, client, site):
    """Signed in by its owner. Afterwards it must be as it was, and the store must know nothing."""
    chromium.send("Storage.setCookies", cookies=site.storage_state("owner")["cookies"])
    client.profiles.add("studio", cdp_url=chromium.url, tabs=2)
    cookies = chromium.cookies()
    assert cookies
    yield chromium
    until(lambda: chromium.tabs() == [OWN_TAB], what="only the owner's tab to remain")
    assert chromium.cookies() == cookies
    snapshot, sealed = client._connection.db.read(logins.load, "studio")
    assert snapshot is None and not any(sealed)


def generating():
    app = App()
    app.task(name="generate", poll_every=0.1, settle=0.1)(Generate)
    return app


async def test_a_worker_runs_jobs_and_keeps_their_downloads(desktop, client, site, tmp_path):
    jobs = {
        prompt: client.enqueue("generate", {"site": site.url, "prompt": prompt}, profile="studio")
        for prompt in ("a fox", "an owl")
    }
    await drain(generating())

    assert [each.account for each in site.submissions] == ["owner", "owner"]
    for prompt, job in jobs.items():
        (file,) = client.jobs.fetch(job.id, to=tmp_path / "out")
        assert file.read_bytes() == expected_image(prompt, b"")


async def test_the_owners_dialogs_and_files_are_left_alone_and_a_jobs_work(desktop, client, site):
    app = App()

    @app.task(max_attempts=1)
    async def work(page):
        await page.goto(f"{site.url}/account")
        await asyncio.to_thread(owner.download, "before.txt")
        assert await asyncio.to_thread(desktop.saved, "before.txt") == "before.txt"
        async with page.expect_download() as download:
            await page.title()  # By then the browser knows of the wait, which decides the name.
            await asyncio.to_thread(owner.download, "before.txt")
            assert await asyncio.to_thread(desktop.saved, "before (2).txt") == "before.txt"
            await page.evaluate(SAVE % ("the job's", "job.txt"))
        text = (await (await download.value).path()).read_text()
        await asyncio.to_thread(owner.ask)
        unheeded = await page.evaluate("confirm('Sure?')")
        page.once("dialog", lambda dialog: dialog.accept())
        await page.context.new_page()
        return text, unheeded, await page.evaluate("confirm('Sure?')")

    with desktop.owners_tab(site.url.replace(HOST, "localhost") + "/region") as owner:
        job = client.enqueue("work", profile="studio")
        await drain(app)
        job = client.jobs.get(job.id)
        assert job.result == ["the job's", False, True], job.error
        assert owner.answer("mine") == "mine"
        owner.download("after.txt")
        assert desktop.saved("after.txt") == "after.txt"
    assert not (desktop.downloads / "job.txt").exists()


async def test_a_file_that_the_owners_extension_saves_during_a_wait_is_handed_back(client):
    save = "void chrome.downloads.download({url: 'data:text/plain,theirs'})"
    with ChromiumWithExtension() as desktop, desktop.extension() as extension:
        client.profiles.add("studio", cdp_url=desktop.url)
        app = App()

        @app.task(max_attempts=1)
        async def work(page):
            async with page.expect_download() as download:
                await page.title()
                await asyncio.to_thread(extension.run, save)
                ask = "chrome.downloads.search({state: 'complete'}, all => self.done = all.length)"
                await until_async(lambda: extension.run(f"{ask}; self.done"))
                await page.evaluate(SAVE % ("the job's", "job.txt"))
            return (await (await download.value).path()).read_text()

        job = client.enqueue("work", profile="studio")
        await drain(app)
        assert client.jobs.get(job.id).result == "the job's"
        saved = {file.name: file.read_text() for file in desktop.downloads.glob("*")}
        assert saved == {"download": "theirs"}


async def test_an_owners_download_is_known_by_name_before_any_wait(desktop, site):
    """Chromium chooses its folder a moment later, and that may be ours by then."""
    with desktop.owners_tab(site.url.replace(HOST, "localhost") + "/region") as owner:
        async with async_playwright() as playwright:
            guest = await Guest.attach(playwright, desktop.url, 60)
            await asyncio.to_thread(owner.download, "early.txt")
            assert await asyncio.to_thread(desktop.saved, "early.txt") == "early.txt"
            await guest.leave()
    assert list(guest._names.values()) == ["early.txt"]


async def test_a_download_in_a_context_of_the_jobs_own_stays_the_jobs(desktop, client):
    app = App()

    @app.task(max_attempts=1)
    async def work(page):
        async with await page.context.browser.new_context() as context:
            tab = await context.new_page()
            async with tab.expect_download() as download:
                await tab.evaluate(SAVE % ("the job's", "apart.txt"))
            file = await (await download.value).path()
            await tab.title()
            return file.read_text()

    job = client.enqueue("work", profile="studio")
    await drain(app)
    assert client.jobs.get(job.id).result == "the job's"
    assert not (desktop.downloads / "apart.txt").exists()


def test_a_script_leaves_them_alone_too(desktop, client, site):
    with desktop.owners_tab(site.url.replace(HOST, "localhost") + "/region") as owner:
        with client.lease("studio") as context:
            page = context.new_page()
            page.goto(f"{site.url}/account")
            owner.download("beside.txt")
            assert desktop.saved("beside.txt") == "beside.txt"
            owner.ask()
            assert page.evaluate("confirm('Sure?')") is False
            with page.expect_popup() as popup:
                page.evaluate("void open('/billing')")
            popup.value.on("dialog", lambda dialog: dialog.accept("the script's"))
            assert popup.value.evaluate("prompt('Who?')") == "the script's"
        assert owner.answer("mine") == "mine"


async def test_a_dropped_submission_is_sent_once_with_no_option_set(desktop, client, site):
    app = App()

    @app.task(name="generate", poll_every=0.1, settle=0.1)
    class Dropped(Generate):
        async def submit(self, page):
            async with page.expect_navigation():
                await page.click("text=Generate")
            return page.url

    site.drop_submission()
    job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
    await drain(app)
    assert (client.jobs.get(job.id).state, len(site.submissions)) == ("succeeded", 1)


async def test_a_job_in_doubt_after_a_lost_lease_goes_to_a_person(
    desktop, client, site, monkeypatch
):
    answer = site.hold_submission(after=True)
    job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
    async with running(generating(), lease_ttl=12):
        await answer.wait_async()
        expire_lease(client, monkeypatch)
        assert (await until_state(client, job, "in_doubt")).reason == "needs_decision"
    answer.release()
    await drain(generating())
    assert client.jobs.get(job.id).state == "in_doubt"

    client.jobs.resolve(job.id, receipt=f"{site.url}/renders/1")
    await drain(generating())
    assert client.jobs.get(job.id).state == "succeeded"
    assert len(site.submissions) == 1


def test_a_script_closes_only_its_own_tabs(desktop, client, site):
    with client.lease("studio") as context:
        page = context.new_page()
        page.goto(f"{site.url}/account")
        assert page.inner_text("#user") == "owner"
        with page.expect_popup():
            page.evaluate("void open('/billing')")
        with page.expect_download() as download:
            page.evaluate("location = '/large?megabytes=1'")
        assert download.value.path().stat().st_size == 1024 * 1024
        context.close()
        until(lambda: desktop.tabs() == [OWN_TAB])
        context.new_page().goto(f"{site.url}/billing")


async def test_async_code_closes_only_its_own_tabs(desktop, site):
    async with AsyncClient() as client, client.lease("studio") as context:
        await context.new_page()
        await context.close()
        page = await context.new_page()
        await page.goto(f"{site.url}/account")
        assert await page.inner_text("#user") == "owner"


def test_a_lost_lease_closes_the_tabs_of_a_busy_script(desktop, client, site, monkeypatch):
    monkeypatch.setattr(asynchronous, "DEFAULT_TTL", 12)
    with pytest.raises(LeaseLost), client.lease("studio") as context:
        context.new_page().goto(f"{site.url}/account")
        expire_lease(client, monkeypatch)
        until(lambda: desktop.tabs() == [OWN_TAB])
        context.new_page()


@pytest.mark.parametrize("scheme", ["ws", "http"])
async def test_an_unreachable_browser_is_named_without_its_key(client, site, caplog, scheme):
    # One address has nothing behind it, and the other has something that is no browser.
    port = free_port() if scheme == "ws" else site.port
    client.profiles.add("studio", cdp_url=f"{scheme}://{HOST}:{port}/{KEY}?token={KEY}")
    job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
    async with running(generating()):
        await until_async(lambda: "Could not attach" in str(client.jobs.get(job.id).detail))

    def lease():
        with pytest.raises(BrowserError, match="Could not attach") as raised:
            client.lease("studio").__enter__()
        return raised.value

    told = [await asyncio.to_thread(lease), client.jobs.get(job.id), client.profiles.get("studio")]
    assert KEY not in in_full([told, client.events(), caplog.text])
    assert client.jobs.get(job.id).state == "queued"
    assert profile_state(client).holder is None
