"""Credentials, certificates and headers reach their origin by every way, and no other origin."""

import html
import logging

import pytest

from leasewright import App, AsyncClient, Flow
from leasewright.browser.site_access import SiteAccess
from leasewright.lease.drivers import Drivers
from tests.browser.site import Site
from tests.support.certificates import (
    API_KEY,
    AUTHORITY,
    PASSWORD,
    SERVER,
    Certificate,
    Intranet,
    assert_let_in,
    settings_for,
    shown,
    strict_intranet,
)
from tests.support.proxy import ForwardProxy, SocksProxy
from tests.support.records import in_full
from tests.support.stores import drain, running
from tests.support.waiting import until_async

NOTHING = (None, None, None)
# Having begun a TLS handshake through a proxy, it does nothing until the site has answered.
BUSY_DRIVER = """
const tls = require("node:tls"), { connect } = tls;
tls.connect = (options, ...rest) => {
  const socket = connect(options, ...rest);
  while (options.socket && !socket._handle._parent.hasPendingRead());
  return socket;
};
"""


@pytest.fixture
def intranet():
    with strict_intranet() as site:
        yield site


@pytest.fixture
def stranger():
    """It is trusted too, and asks for a client certificate."""
    with Intranet(SERVER, clients=AUTHORITY) as site:
        yield site


async def run_on(client, app, *profiles):
    jobs = [client.enqueue("visit", profile=name) for name in profiles]
    await drain(app)
    return [client.jobs.get(job.id) for job in jobs]


async def succeed(client, app):
    (job,) = await run_on(client, app, "me")
    assert job.state == "succeeded", job.error.message if job.error else job.detail
    return job


async def test_they_hold_for_pages_requests_and_downloads(
    client, intranet, stranger, tmp_path, monkeypatch
):
    app, nosy = App(), Intranet(SERVER, clients=AUTHORITY, login="someone:else")

    def away(path):
        return intranet.url(path, status=302, location=stranger.file(path, body="away"))

    @app.task(max_attempts=1)
    async def visit(page, request, job):
        link = html.escape(intranet.file("/clicked", body="clicked"))
        body = f'<a href="{link}">get</a><img src="{stranger.url("/image")}">'
        await page.goto(intranet.url("/page", body=body))
        await job.download(page.locator("a"), "clicked.bin")
        await job.download(intranet.file("/file", body="file"), "file.bin")
        await job.download(away("/file-away"), "away.bin")
        await page.evaluate("fetch('/script', {method: 'POST', body: 'x'})")
        async with page.expect_popup() as opening:
            await page.evaluate("void open('/popup')")
        await (await opening.value).wait_for_load_state()
        await page.route("**/routed", pass_on)
        await page.evaluate("fetch('/routed')")
        await page.goto(intranet.url("/page-away", status=302, location=stranger.url("/page-away")))
        await page.goto(stranger.url("/to", status=302, location=intranet.url("/page-back")))
        await request.get(intranet.url("/request"))
        await request.get(away("/request-away"))
        await request.get(stranger.url("/to", status=302, location=intranet.url("/request-back")))
        assert (await request.get(nosy.url())).status == 401
        await page.evaluate("url => fetch(url, {mode: 'no-cors'}).catch(() => {})", nosy.url())

    async def pass_on(route):
        await route.fulfill(response=await route.fetch())

    with ForwardProxy("user", "secret") as proxy, nosy:
        client.profiles.add("me", proxy=proxy.url, **settings_for(intranet))
        # The worker is on another machine, which has only the store.
        store = client._connection.backend().settings
        monkeypatch.setenv("LEASEWRIGHT_DB", store.db_url)
        monkeypatch.setenv("LEASEWRIGHT_BLOBS", str(store.blob_location))
        monkeypatch.setenv("LEASEWRIGHT_KEY", store.secret("key"))
        monkeypatch.setenv("LEASEWRIGHT_HOME", str(tmp_path / "elsewhere"))
        job = await succeed(client, app)

    assert b"".join(client.jobs.stream(job.id, "file.bin")) == b"file"
    assert_let_in(intranet, "/page", "/clicked", "/file", "/script", "/popup", "/routed")
    assert_let_in(intranet, "/request", "/page-back", "/request-back", "/request-away")
    reached = {seen.path for seen in stranger.seen}
    assert reached >= {"/image", "/file-away", "/page-away", "/request-away"}
    assert {shown(seen) for seen in stranger.seen} == {NOTHING}
    assert len(nosy.refused) == 2
    assert {shown(seen) for seen in nosy.refused} == {NOTHING}
    tunnels = {each.target for each in proxy.requests if each.outcome == "forwarded"}
    assert tunnels == {f"127.0.0.1:{site.server_port}" for site in (intranet, stranger, nosy)}


@pytest.mark.parametrize("kind", [ForwardProxy, SocksProxy])
async def test_a_busy_driver_drops_no_request_through_a_proxy(
    client, stranger, tmp_path, monkeypatch, kind
):
    (script := tmp_path / "busy.cjs").write_text(BUSY_DRIVER)
    monkeypatch.setenv("NODE_OPTIONS", f"--require={script.as_posix()}")
    app = App()

    @app.task(max_attempts=1)
    async def visit(request):
        await request.post(stranger.url("/order"))

    with kind() as proxy:
        client.profiles.add("me", proxy=proxy.url, ignore_https_errors=True)
        await succeed(client, app)
    assert len(stranger.requests("/order")) == 1


async def test_a_flow_has_them_behind_its_tunnel(client, intranet, stranger):
    app = App()
    client.profiles.add("me", **settings_for(intranet))
    moved = intranet.url("/submit-moved", status=307, location=stranger.url("/submit-there"))
    stream = intranet.url("/submit-script", chunked=1, stall="end")

    @app.task(name="visit", max_attempts=1)
    class Order(Flow):
        async def submit(self, page):
            form = f'<form method=post action="{html.escape(moved)}"><button>Go</button>'
            await page.goto(intranet.url("/form", body=form))
            post = "url => fetch(url, {method: 'POST', body: 'x'}).then(answer => answer.status)"
            status = await page.evaluate(post, stream)
            intranet.gates["end"].set()
            await page.click("button")
            await page.wait_for_url("**/submit-there")
            return status

    assert (await succeed(client, app)).receipt == 200
    assert_let_in(intranet, "/submit-script", "/submit-moved")
    posts = [seen.path for seen in intranet.seen if seen.method == "POST"]
    assert posts == ["/submit-script", "/submit-moved"]
    assert [shown(seen) for seen in stranger.requests("/submit-there")] == [NOTHING]


async def test_a_profile_trusts_only_whom_it_was_told_to(client, stranger):
    app, other = App(), Certificate("Other root")
    forged = Certificate("intranet", Certificate("Acme root"), host="127.0.0.1")
    forged.pem += AUTHORITY.pem
    alone = Certificate("router", host="127.0.0.1")
    misnamed = Certificate("elsewhere", AUTHORITY, host="127.0.0.2")
    client.profiles.add("trusting", trusted_certificates=[AUTHORITY.pem, alone.pem])
    client.profiles.add("other", trusted_certificates=[other.pem])
    client.profiles.add("plain")
    client.profiles.add("careless", ignore_https_errors=True)

    @app.task
    async def visit(page, request, job):
        for site in sites:
            for way, go in (("page", page.goto), ("request", request.get)):
                try:
                    await go(site.url(f"/{job.profile.name}/{way}"))
                except Exception as error:
                    assert "cert" in str(error).lower()
                    if way == "page":
                        page = await page.context.new_page()

    with Intranet(forged) as forger, Intranet(alone) as router, Intranet(misnamed) as wrong:
        sites = [stranger, router, forger, wrong]
        jobs = await run_on(client, app, "trusting", "other", "plain", "careless")

    def visitors(site):
        return {seen.path for seen in site.seen} - {"/favicon.ico"}

    careless = {"/careless/page", "/careless/request"}
    assert [job.state for job in jobs] == ["succeeded"] * 4
    assert (
        visitors(stranger) == visitors(router) == careless | {"/trusting/page", "/trusting/request"}
    )
    assert visitors(forger) == visitors(wrong) == careless


async def test_of_the_drivers_with_certificates_only_one_stays_idle(tmp_path):
    drivers = Drivers(tmp_path)
    plain, first, second, busy = map(drivers.borrow, ("", "first", "second", "busy"))
    for driver in (plain, first, second):
        await drivers.give_back(driver, 1)
    assert [drivers.current(each) for each in ("", "second", "busy")] == [plain, second, busy]
    assert drivers.current("first") is not first


def test_a_lent_browser_has_them(client, intranet, stranger):
    client.profiles.add("me", **settings_for(intranet))
    with client.lease("me") as context:
        context.new_page().goto(intranet.url("/page"))
        context.request.get(intranet.url("/request", status=302, location=stranger.url()))
    assert_let_in(intranet, "/page", "/request")
    assert [shown(seen) for seen in stranger.seen] == [NOTHING]


async def test_requests_with_headers_follow_redirects_as_others_do(client):
    with Site() as site:
        client.profiles.add("me", extra_headers=[f"{site.origin}=X-Api-Key: {API_KEY}"])
        async with AsyncClient() as lender, lender.lease("me") as context:
            request, mine = context.request, {"Authorization": "mine", "X-Api-Key": "own"}
            for status in (302, 303, 307):
                url = site.url(status=status, location=f"/{status}", set_cookie=f"last={status}")
                answer = await request.post(url, form={"a": "b"}, params={"c": "d"})
                assert answer.url == site.url(f"/{status}")
            away = site.url("/away", status=302, location=f"{site.other_origin}/other")
            assert (await request.get(away, max_redirects=0)).status == 302
            await request.get(away, headers=mine)
            with pytest.raises(Exception, match="Max redirect count"):
                await request.get(site.url(status=302, location=away), max_redirects=1)

    hops = [site.requests(f"/{status}")[0] for status in (302, 303, 307)]
    assert [(hop.method, hop.body) for hop in hops] == [
        ("GET", b""),
        ("GET", b""),
        ("POST", b"a=b"),
    ]
    assert [hop.headers["Cookie"] for hop in hops] == ["last=302", "last=303", "last=307"]
    assert [seen.headers["X-Api-Key"] for seen in site.requests("/away")] == [
        API_KEY,
        "own",
        API_KEY,
    ]
    assert [seen.headers["Authorization"] for seen in site.requests("/other")] == [None]


@pytest.mark.parametrize(
    "url",
    [
        "http://shop.test/",
        "https://shop.test:8443/",
        "https://shop.test.other.test/",
        "https://shop.test@other.test/",
        "https://other.test\\@shop.test/",
    ],
)
def test_an_address_that_only_resembles_the_origin_gets_nothing(url):
    access = SiteAccess(extra_headers=[{"origin": "https://shop.test", "name": "A", "value": "b"}])
    assert access.headers_for("https://SHOP.test:443/x") == {"a": "b"}
    assert access.headers_for(url) == {}


async def test_no_secret_reaches_an_error_or_a_log(client, intranet, caplog):
    app = App()
    client.profiles.add("me", **settings_for(intranet))
    caplog.set_level(logging.INFO)

    @app.task(max_attempts=1)
    async def visit(request, job):
        await request.get(intranet.url())
        job.log.info("It echoed %s", intranet.seen[0].headers["X-Api-Key"])
        logging.getLogger("a library").info("It echoed %s", intranet.seen[0].headers)
        raise RuntimeError(f"It echoed {shown(intranet.seen[0])} for {PASSWORD}")

    (job,) = await run_on(client, app, "me")
    told = f"{in_full([job, client.events()])} {caplog.text}"
    assert "It echoed ('ann', '***'" in job.error.message
    assert [each for each in (API_KEY, PASSWORD, intranet.login[6:]) if each in told] == []


async def test_a_site_that_is_down_is_still_an_outage(client):
    """With a certificate the browser connects through the driver, and its errors differ."""
    app = App()
    with strict_intranet() as gone:
        client.profiles.add("me", **settings_for(gone))

    @app.check
    async def check(page):
        try:
            await page.goto(gone.url())
        except Exception:
            return False

    @app.task
    async def visit(page):
        pass

    client.enqueue("visit", profile="me")
    async with running(app):
        reason = await until_async(lambda: client.profiles.get("me").reason)
    assert reason == "backing_off"
    assert "cannot be reached" in client.profiles.get("me").detail
