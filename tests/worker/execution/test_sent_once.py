"""A flow's submission reaches the site once, with the tunnel or without."""

import os
import shlex

import pytest

from leasewright import Flow
from leasewright.browser.tunnel.tunnel import Tunnel
from tests.support.servers import HOST, free_port
from tests.support.stores import drain
from tests.support.waiting import until
from tests.support.wire_site import WireSite

POST = "fetch('/submit', {method: 'POST', body: 'fox'}).then(() => 'sent', () => 'failed')"


async def run(app, client, site, script=POST, **options):
    @app.task(name="order", settle=0, **options)
    class Order(Flow):
        async def configure(self, page):
            await page.goto(site.url)

        async def submit(self, page):
            return await page.evaluate(script)

    client.profiles.add("me", ignore_https_errors=True)
    job = client.enqueue("order", profile="me")
    await drain(app)
    return client.jobs.get(job.id)


async def test_with_no_option_the_site_sees_chromiums_own_connection_once(app, client):
    with WireSite("h2", "fin") as site:
        job = await run(app, client, site)
    assert (site.submissions, job.receipt, list(job.warnings)) == (["h2"], "failed", [])


@pytest.mark.parametrize("why", ["a proxy script", "a policy"])
async def test_where_no_tunnel_stands_the_driver_sends_it(app, client, monkeypatch, why):
    if why == "a policy":
        monkeypatch.setattr(Tunnel, "browser_flags", lambda _, others: others)
    else:
        script = shlex.quote("--proxy-pac-url=data:,function FindProxyForURL(){return 'DIRECT'}")
        flags = f"{os.environ['LEASEWRIGHT_BROWSER_ARGS']} {script}"
        monkeypatch.setenv("LEASEWRIGHT_BROWSER_ARGS", flags)
    with WireSite("plain", "fin") as site:
        job = await run(app, client, site)
    assert (len(site.submissions), job.receipt) == (1, "failed")


@pytest.mark.parametrize(("pattern", "submissions"), [("**/submit", 1), (None, 2)])
async def test_a_pattern_stops_the_pages_own_retry(app, client, pattern, submissions):
    with WireSite("h2", "fin") as site:
        job = await run(app, client, site, f"{POST}.then(() => {POST})", send_once=pattern)
    assert site.submissions == ["h2"] * submissions
    assert any("stopped a second POST" in each for each in job.warnings) == bool(pattern)


async def test_the_tunnel_carries_on_while_the_workers_loop_is_blocked(app, client):
    @app.task(name="order", settle=0)
    class Order(Flow):
        async def submit(self, page):
            await page.goto(site.url)
            await page.evaluate(f"void setTimeout(() => window.outcome = {POST}, 200)")
            until(lambda: site.submissions)
            return await page.evaluate("window.outcome")

    client.profiles.add("me")
    job = client.enqueue("order", profile="me")
    with WireSite("plain", "reset") as site:
        await drain(app)
    assert (len(site.submissions), client.jobs.get(job.id).receipt) == (1, "failed")


async def test_a_post_through_request_is_not_repeated(app, client):
    @app.task(name="order", settle=0)
    class Order(Flow):
        async def submit(self, page, request):
            await request.get(site.url)
            await request.post(f"{site.url}/submit")

    client.profiles.add("me")
    job = client.enqueue("order", profile="me")
    with WireSite("plain", "fin") as site:
        await drain(app)
    assert (len(site.submissions), client.jobs.get(job.id).state) == (1, "in_doubt")


async def test_a_failure_names_the_true_error(app, client):
    class Nobody:
        url = f"http://{HOST}:{free_port()}/"

    job = await run(app, client, Nobody, max_attempts=1)
    assert "net::ERR_CONNECTION_REFUSED" in job.error.message
    assert "SOCKS" not in job.error.message
