"""Behind its tunnel, Chromium sends a submission once. The site's records are the judge."""

import asyncio
import contextlib
import socket

import psutil
import pytest
import pytest_asyncio
from playwright.async_api import Error
from websockets.asyncio.server import serve

from leasewright.browser.downloads.download import download
from leasewright.browser.send_once import guard
from leasewright.browser.send_once.guard import guarding
from leasewright.browser.site_access import SiteAccess
from leasewright.browser.tunnel.failures import with_true_cause
from leasewright.model.proxy import Proxy
from leasewright.system.command_lines import has_connection
from tests.browser.browsers import Launcher, is_gone
from tests.support.certificates import AUTHORITY
from tests.support.proxy import ForwardProxy, SecureProxy, SocksProxy
from tests.support.servers import HOST, free_port
from tests.support.waiting import until_async
from tests.support.wire_site import PROTOCOLS, WireSite, server_tls

pytestmark = pytest.mark.asyncio(loop_scope="module")

TUNNELLED = {"tunnel": True, "access": SiteAccess(ignore_https_errors=True)}
POST = "fetch('/submit', {method: 'POST', body: 'fox'}).then(r => r.text(), () => 'failed')"
DROPS = [
    (protocol, ending)
    for protocol in PROTOCOLS
    for ending in ("fin", "reset", "alert", "half a head")
    if (protocol, ending) != ("plain", "alert") and not ("h2" in protocol and "head" in ending)
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tunnelled(driver, scratch):
    async with Launcher(driver, scratch) as launcher:
        yield await launcher(**TUNNELLED)


@pytest_asyncio.fixture(loop_scope="module")
async def page(tunnelled, monkeypatch):
    monkeypatch.setattr(guard, "REQUEST_WITHIN", 0)
    yield await tunnelled.new_page()
    await tunnelled.close_pages()


async def submit(page, how):
    """What the page was answered."""
    if how == "fetch":
        return await page.evaluate(POST)
    try:
        async with page.expect_navigation():
            await page.evaluate("document.forms[0].submit()")
    except Error:
        return "failed"
    return await page.content()


async def assert_sent_once(browser, page, site, how="fetch"):
    await page.goto(site.url)
    async with guarding(browser.tunnel, page, settle=0):
        answer = await submit(page, how)
    assert (len(site.submissions), answer) == (1, "failed")


@pytest.mark.parametrize(("protocol", "ending"), DROPS)
async def test_a_dropped_request_is_repeated_only_outside_a_submit(
    tunnelled, page, protocol, ending
):
    with WireSite(protocol, ending) as site:
        await page.goto(site.url)
        await submit(page, "fetch")
        assert site.submissions == ["h2" if "h2" in protocol else "http/1.1"] * 2
    for how in ("fetch", "form"):
        with WireSite(protocol, ending) as site:
            await assert_sent_once(tunnelled, page, site, how)


async def test_the_full_browser_sends_once_too(launch):
    browser = await launch(kind="full", **TUNNELLED)
    for protocol in ("plain", "h2"):
        with WireSite(protocol, "fin") as site:
            await assert_sent_once(browser, await browser.new_page(), site, "form")


async def test_a_connection_that_goes_silent_is_not_replaced(tunnelled, page, launch):
    """Chromium pings a connection that was idle for ten seconds, and waits ten for the answer."""
    bare = await (await launch(access=TUNNELLED["access"])).new_page()
    with WireSite("h2", "silence") as site, WireSite("h2", "silence") as control:
        await asyncio.gather(page.goto(site.url), bare.goto(control.url))
        await asyncio.sleep(10.5)
        async with guarding(tunnelled.tunnel, page, settle=0):
            answer, _ = await asyncio.gather(submit(page, "fetch"), submit(bare, "fetch"))
        assert (len(site.submissions), len(control.submissions), answer) == (1, 2, "failed")
        await page.goto(site.url)


@pytest.mark.parametrize(
    ("protocol", "ending"),
    [("h2", "refuse"), ("h2", "go away"), *((each, "unsized answer") for each in PROTOCOLS[:3])],
)
async def test_what_is_no_drop_still_succeeds(tunnelled, page, protocol, ending):
    with WireSite(protocol, ending) as site:
        await page.goto(site.url)
        async with guarding(tunnelled.tunnel, page, settle=0):
            answer = await submit(page, "fetch")
    assert len(site.submissions) == 1
    assert answer == "all of it" if "unsized" in ending else "<form" in answer


async def test_the_guard_lasts_until_the_answer_and_no_longer(tunnelled, page):
    with WireSite("h2", "fin") as site:
        await page.goto(site.url)
        site.may_end.clear()
        async with guarding(tunnelled.tunnel, page, settle=0), page.expect_request("**/submit"):
            sending = asyncio.create_task(submit(page, "fetch"))
        await until_async(lambda: site.submissions)
        await page.evaluate("0")  # By now a guard that did not wait has been released.
        site.may_end.set()
        assert (await sending, len(site.submissions)) == ("failed", 1)

        await page.goto(site.url)
        site.ending = "fin"
        assert await submit(page, "fetch") != "failed"


async def test_a_neighbours_request_from_before_the_submit_is_still_retried(tunnelled, page):
    with WireSite("tls1.3", "fin") as site:
        neighbour = await tunnelled.new_page()
        await neighbour.goto(site.url)
        site.may_end.clear()
        sending = asyncio.create_task(submit(neighbour, "fetch"))
        await until_async(lambda: site.submissions)
        async with guarding(tunnelled.tunnel, page, settle=0):
            site.may_end.set()
            assert await sending != "failed"


@pytest.mark.parametrize("kind", ["http", "https", "socks5"])
async def test_it_leads_through_the_profiles_proxy(launch, kind, monkeypatch, tmp_path):
    (authority := tmp_path / "authority.pem").write_bytes(AUTHORITY.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with contextlib.ExitStack() as stack:
        inner = stack.enter_context(SocksProxy() if kind == "socks5" else ForwardProxy("a", "p@:"))
        proxy = stack.enter_context(SecureProxy(inner, server_tls())) if kind == "https" else inner
        browser = await launch(proxy=Proxy.parse(proxy.url), **TUNNELLED)
        page = await browser.new_page()
        for protocol in ("plain", "h2"):
            with WireSite(protocol, "fin") as site:
                await assert_sent_once(browser, page, site)
                if kind == "socks5":
                    assert (HOST, site.port) in inner.requests
                else:
                    asked = (site.url + "/submit") if protocol == "plain" else f"{HOST}:{site.port}"
                    assert (asked, "forwarded") in [(r.target, r.outcome) for r in inner.requests]
    with WireSite("plain") as site, pytest.raises(Error) as raised:
        await page.goto(site.url)
    assert "ERR_PROXY_CONNECTION_FAILED" in with_true_cause(str(raised.value))


async def test_it_leads_through_the_systems_proxy_unless_that_is_bypassed(
    launch, site, monkeypatch
):
    with ForwardProxy() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "inside.test")
        names = f"--host-resolver-rules=MAP *.test {HOST}, MAP * ~NOTFOUND, EXCLUDE {HOST}"
        page = await (await launch(tunnel=True, extra_args=(names,))).new_page()
        for host, status in {"wiki.inside.test": 200, HOST: 200, "outside.test": 403}.items():
            asked = page.expect_response(lambda _: True)
            async with asked as answer:
                with contextlib.suppress(Error):
                    await page.goto(f"http://{host}:{site.server_port}/")
            assert (await answer.value).status == status
    assert {each.target for each in proxy.requests} == {f"http://outside.test:{site.server_port}/"}


async def test_it_stands_in_front_of_the_drivers_certificates(driver, scratch):
    trusted = AUTHORITY.pem.decode()
    own = type(driver)(scratch, trusted)
    try:
        async with Launcher(own, scratch) as launch:
            browser = await launch(tunnel=True, access=SiteAccess(trusted_certificates=trusted))
            for protocol, ending in [("h2", "fin"), ("h2", "reset"), ("tls1.3", "alert")]:
                with WireSite(protocol, ending) as site:
                    await assert_sent_once(browser, await browser.new_page(), site)
    finally:
        await own.close()


async def test_errors_keep_their_names(page):
    for url, name in {
        f"http://{HOST}:{free_port()}/": "ERR_CONNECTION_REFUSED",
        "https://nowhere.invalid/": "ERR_NAME_NOT_RESOLVED",
    }.items():
        with pytest.raises(Error) as raised:
            await (await page.context.new_page()).goto(url)
        assert f"net::{name} at {url}" in with_true_cause(str(raised.value))


async def test_downloads_and_websockets_pass(tunnelled, page, site):
    async def echo(connection):
        await connection.send(await connection.recv())

    [(file, _)] = await download(
        tunnelled, None, site.file(megabytes=20, body="!", no_length=1), 60
    )
    assert file.stat().st_size == 20_000_001
    file.unlink()
    await page.goto(site.url())
    talk = """url => new Promise(done => {
        const socket = new WebSocket(url);
        let heard;
        socket.onopen = () => socket.send("fox".repeat(100));
        socket.onmessage = event => { heard = event.data.length };
        socket.onclose = event => done([heard, event.wasClean]);
    })"""
    async with serve(echo, HOST, 0) as server, guarding(tunnelled.tunnel, page, settle=0):
        url = f"ws://{HOST}:{server.sockets[0].getsockname()[1]}"
        assert await page.evaluate(talk, url) == [300, True]


async def test_it_serves_nobody_else(tunnelled, site):
    for port in tunnelled.tunnel._ports:
        reader, writer = await asyncio.open_connection(HOST, port)
        writer.write(b"\5\1\0\5\1\0\1" + socket.inet_aton(HOST) + site.server_port.to_bytes(2))
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert await reader.read() == b""
        writer.close()
    assert site.seen == []


async def test_the_caller_is_known_on_other_systems_too(site):
    with socket.create_connection((HOST, site.server_port)) as ours:
        ends = ours.getsockname(), ours.getpeername()
        assert has_connection(psutil.Process().pid, *ends)
        assert not has_connection(psutil.Process().ppid(), *ends)


async def test_the_tunnel_and_its_browser_end_together(launch):
    for first in ("browser", "tunnel"):
        browser = await launch(tunnel=True)
        tunnel = psutil.Process(browser.tunnel._process.pid)
        assert await browser.uses_tunnel()
        if first == "tunnel":
            tunnel.kill()
            await asyncio.wait_for(browser.dead.wait(), 60)
        assert await browser.close() == (first == "browser")
        assert is_gone(tunnel) and not launch.processes()
