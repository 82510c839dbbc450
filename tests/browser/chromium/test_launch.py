import asyncio
import os
import re
import select
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from leasewright.browser import tabs
from leasewright.browser.chromium.archive import pack
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.chromium.folder import ProfileFolder, copy_chromium_folder
from leasewright.errors import BrowserError, InvalidInput
from leasewright.model.proxy import Proxy
from tests.browser.browsers import KINDS, Launcher, is_gone, on_both, processes_with, tabs_of
from tests.browser.site import WORKER
from tests.conftest import LOOPBACK_ONLY
from tests.support.programs import require_program
from tests.support.proxy import ForwardProxy
from tests.support.servers import free_port
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")
each_kind = pytest.mark.parametrize("kind", KINDS)
OPEN_DATABASE = "new Promise(done => indexedDB.open('kept').onsuccess = () => done())"
DATABASES = "indexedDB.databases().then(all => all.map(each => each.name))"


def values(cookies):
    return {cookie["name"]: cookie["value"] for cookie in cookies}


async def visit(browser, url, script="0"):
    page = await browser.new_page()
    await page.goto(url)
    await page.evaluate(script)
    return page


@each_kind
async def test_a_newer_login_is_restored_over_an_older_folder(launch, site, tmp_path, kind):
    first_home, second_home = ProfileFolder(tmp_path / "a b"), ProfileFolder(tmp_path / "c")
    live = first_home.check_out(None, None)
    browser = await launch(live, kind)
    page = await visit(browser, site.url(), "localStorage.token = 'old'; localStorage.gone = 1")
    for cookie in ("login=old; Max-Age=999; HttpOnly", "gone=1; Max-Age=999", "session=1"):
        await page.goto(site.url(set_cookie=cookie))
    await page.evaluate(OPEN_DATABASE)
    saved = [
        {**cookie, "value": "new"} for cookie in await browser.cookies() if cookie["name"] != "gone"
    ]
    with pytest.raises(BrowserError, match="running browser"):
        first_home.check_out(None, None)
    with pytest.raises(InvalidInput, match="running browser"):
        copy_chromium_folder(live, tmp_path / "copy")
    processes = launch.processes()
    assert await browser.close() is True
    assert browser.dead.is_set()
    assert all(map(is_gone, processes))

    pack(live, tmp_path / "snapshot")
    moved = second_home.check_out("s", lambda path: (tmp_path / "snapshot").rename(path))
    second_home.check_in(moved, "s")
    (tmp_path / "c/idle/SingletonLock").symlink_to("another-host-4242")
    browser = await launch(second_home.check_out("s", None), kind)
    assert values(await browser.cookies()) == {"login": "old", "gone": "1"}
    site.seen.clear()
    await browser.restore(saved, {site.origin: {"token": "new"}})
    assert await browser.cookies() == saved
    assert site.seen == []
    page = await visit(browser, site.url())
    assert site.seen[0].headers["Cookie"] == "login=new; session=new"
    assert await browser.local_storage(page) == {site.origin: {"token": "new"}}
    assert await page.evaluate(DATABASES) == ["kept"]


@each_kind
async def test_a_session_cookie_outlives_the_last_tab(launch, site, kind):
    browser = await launch(kind=kind)
    await browser.close_page(await visit(browser, site.url(set_cookie="session=1")))
    await (await visit(browser, site.url())).close()
    await visit(browser, site.url())
    await browser.close_pages()
    assert values(await browser.cookies()) == {"session": "1"}


@on_both
async def test_local_storage_is_read_offline_past_a_service_worker(browser, site):
    odd = {"__proto__": "a", "key": "\ud83d", "": "ü"}
    await browser.local_storage()
    await browser.restore(None, {site.origin: odd})
    worker = site.url("/worker.js", type="text/javascript", body=WORKER)
    page = await visit(browser, site.url(), f"navigator.serviceWorker.register('{worker}').then()")
    await page.wait_for_function("navigator.serviceWorker.controller")
    other = await visit(browser, site.other_origin, "localStorage.a = 1")
    await browser.close_page(page)
    site.seen.clear()
    assert await browser.local_storage() == {site.origin: odd, site.other_origin: {"a": "1"}}
    await other.evaluate("localStorage.clear()")
    await browser.close_page(other)
    assert await browser.local_storage() == {site.other_origin: {}}
    assert await browser.local_storage() == {}
    assert await browser.all_local_storage([site.origin]) == {site.origin: odd}
    assert {seen.path for seen in site.seen} <= {"/worker.js", "/favicon.ico"}
    assert tabs_of(browser) == []


@on_both
async def test_costly_features_are_off_together_with_those_that_playwright_turns_off(browser):
    leader = next(p for p in processes_with(browser._flag) if "--headless" in " ".join(p.cmdline()))
    (features,) = re.findall(r"--disable-features=(\S+)", " ".join(leader.cmdline()))
    assert {"HttpsUpgrades", "RenderDocument", "WebUIOmniboxPopup"} <= {*features.split(",")}
    session = await browser.context.browser.new_browser_cdp_session()
    targets = (await session.send("Target.getTargets", {"filter": [{}]}))["targetInfos"]
    assert [each["url"] for each in targets if "omnibox" in each["url"]] == []


async def test_one_bad_cookie_does_not_cost_the_others(browser, caplog):
    good = {"name": "login", "value": "1", "domain": "localhost", "path": "/"}
    await browser.restore([{**good, "name": "__Host-bad", "value": "hush"}, good], {})
    assert values(await browser.cookies()) == {"login": "1"}
    assert "refused" in caplog.text
    assert "hush" not in caplog.text


async def test_a_busy_page_is_skipped_and_can_be_closed(browser, site, monkeypatch):
    monkeypatch.setattr("leasewright.browser.logins.local_storage._FRAME_TIMEOUT", 0.2)
    spin = "void setTimeout(() => { navigator.sendBeacon('/spinning'); for (;;); })"
    page = await visit(browser, site.url(), spin)
    await until_async(lambda: site.requests("/spinning"))
    assert await browser.local_storage(page) == {}
    assert await browser.responsive()
    await browser.close_page(page)
    assert page.is_closed()
    assert not browser.dead.is_set()


@on_both
async def test_a_tab_closes_with_its_popups_even_while_navigating(browser, site):
    neighbour = await browser.new_page()
    page = opener = await visit(browser, site.url())
    for _ in range(2):
        async with opener.expect_popup() as opened:
            await opener.evaluate("void open('/popup')")
        opener = await opened.value
    await page.evaluate(f"location = '{site.other_origin}'")
    await browser.close_page(page)
    assert tabs_of(browser) == [neighbour]
    assert not browser.dead.is_set()


@pytest.mark.parametrize("browser", ["full"], indirect=True)
async def test_no_job_sits_in_a_throttled_background_tab(browser):
    async def window_of(page):
        session = await browser.context.new_cdp_session(page)
        return (await session.send("Browser.getWindowForTarget"))["windowId"]

    pages = await asyncio.gather(*(browser.new_page() for _ in range(3)))
    await browser.close_page(pages.pop(0))
    pages += [await browser.new_page(), await browser.new_page()]
    assert len({await window_of(page) for page in pages}) == 4


async def test_a_crashed_tab_is_known_and_the_browser_carries_on(browser, page):
    assert not browser.crashed(page)
    with suppress(Exception):
        await page.goto("chrome://crash")
    await until_async(lambda: browser.crashed(page))
    await browser.close_page(page)
    assert await (await browser.new_page()).evaluate("1 + 1") == 2


async def test_a_tab_that_will_not_close_takes_the_browser_with_it(launch, monkeypatch):
    monkeypatch.setattr(tabs, "_CLOSE_TIMEOUT", 0.2)
    browser = await launch()
    page = await browser.new_page()
    processes = launch.processes()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
    await browser.close_page(page)
    assert all(map(is_gone, processes))
    assert not await browser.responsive()
    assert await browser.close() is False


async def test_old_tabs_do_not_come_back_after_a_kill(launch, site, tmp_path):
    (tmp_path / "Default").mkdir()
    (tmp_path / "Default/Preferences").write_text('{"session": {"restore_on_startup": 1}}')
    browser = await launch(tmp_path, "full")
    await visit(browser, site.url("/old"))
    await until_async(lambda: any(b"/old" in f.read_bytes() for f in tmp_path.glob("*/Sessions/*")))
    await browser.kill()
    browser = await launch(tmp_path, "full")
    await visit(browser, site.url("/new"))
    assert len(tabs_of(browser)) == len(site.requests("/old")) == 1


async def test_a_killed_driver_fails_its_calls_and_is_replaced(scratch, tmp_path):
    environment, before = dict(os.environ), set(scratch.iterdir())
    driver = Driver(scratch)
    first, same = await asyncio.gather(driver.running(), driver.running())
    assert first is same
    async with Launcher(driver, scratch) as launch:
        browser = await launch()
        page = await browser.new_page()
        call = asyncio.create_task(page.evaluate("new Promise(() => {})"))
        await page.evaluate("0")
        psutil.Process(driver.pid).kill()
        await browser.dead.wait()
        with pytest.raises(Exception, match="closed"):
            await call
        with pytest.raises(BrowserError):
            await browser.cookies()
        assert await browser.close() is False
        assert await (await launch()).responsive()
        assert await driver.running() is not first
    process = psutil.Process(driver.pid)
    await driver.close()
    assert is_gone(process)
    assert (dict(os.environ), set(scratch.iterdir())) == (environment, before)


@pytest.mark.parametrize("once_spawned", [False, True])
async def test_cancelling_a_start_leaves_no_browser(launch, driver, scratch, once_spawned):
    await driver.running()
    before = set(scratch.iterdir())
    starting = asyncio.create_task(launch(kind="full"))
    await until_async(launch.processes if once_spawned else lambda: set(scratch.iterdir()) - before)
    starting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await starting
    assert (launch.processes(), set(scratch.iterdir())) == ([], before)


async def test_a_failed_start_gives_a_short_cause(launch, tmp_path):
    broken = tmp_path / "chromium"
    broken.write_text("#!/bin/sh\necho 'libnss3.so: cannot open shared library' >&2\nexit 127\n")
    broken.chmod(0o700)
    with pytest.raises(BrowserError, match=r"did not start: libnss3\.so[^\n]*$"):
        await launch(executable=broken, proxy=Proxy.parse("http://user:secret@127.0.0.1:1"))
    with pytest.raises(BrowserError, match="is gone"):
        await launch(tmp_path / "swept")


@each_kind
async def test_nothing_goes_around_the_proxy(launch, site, kind):
    gather = """async port => {
        const peer = new RTCPeerConnection({iceServers: [{urls: `stun:127.0.0.1:${port}`}]});
        const found = [];
        const done = new Promise(finish => peer.onicecandidate = event =>
            event.candidate ? finish([event.candidate.protocol]) : finish(found));
        peer.createDataChannel("x");
        await peer.setLocalDescription();
        return done;
    }"""
    with (
        ForwardProxy("user", "p@ss", headers={"X-Via": "proxy"}) as proxy,
        socket.socket(type=socket.SOCK_DGRAM) as stun,
    ):
        stun.bind(("127.0.0.1", 0))
        browser = await launch(
            kind=kind, proxy=Proxy.parse(proxy.url), locale="de-DE", timezone="Asia/Tokyo"
        )
        page = await visit(browser, site.url())
        assert await page.evaluate(gather, stun.getsockname()[1]) == []
        assert not select.select([stun], [], [], 0)[0]
        assert await page.evaluate("[navigator.language, new Date().getTimezoneOffset()]") == [
            "de-DE",
            -540,
        ]
    with pytest.raises(Exception, match="PROXY"):
        await page.goto(site.url("/direct"))
    assert {seen.headers["X-Via"] for seen in site.seen} == {"proxy"}


async def test_attaching_shares_the_login_and_closes_only_our_tabs(launch, site):
    port = free_port()
    owner = await launch(extra_args=(LOOPBACK_ONLY, f"--remote-debugging-port={port}"))
    theirs = await visit(owner, site.url(set_cookie="login=1"))
    for end in ("close", "kill"):
        guest = await launch(cdp_url=f"http://127.0.0.1:{port}")
        assert guest.attached
        assert values(await guest.cookies()) == {"login": "1"}
        await visit(guest, site.url("/ours"))
        await getattr(guest, end)()
        assert guest.dead.is_set()
        await until_async(lambda: owner.context.pages == [theirs])
    with pytest.raises(BrowserError, match="Could not attach") as refusal:
        await launch(cdp_url=site.url("/hush", status=404))
    assert "hush" not in str(refusal.value)


async def test_a_window_reuses_its_blank_tab_and_outlives_its_jobs(launch, site, monkeypatch):
    command = [require_program("Xvfb"), "-displayfd", "1", "-nolisten", "tcp"]
    screen = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE)
    try:
        monkeypatch.setenv("DISPLAY", f":{int(await screen.stdout.readline())}")
        browser = await launch(kind="full", headless=False)
        for _ in range(2):
            page = await visit(browser, site.url())
            assert browser.context.pages == [page]
            await browser.close_page(page)
        assert await browser.close() is True
    finally:
        screen.terminate()
        await screen.wait()
