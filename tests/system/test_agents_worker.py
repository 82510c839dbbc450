"""The worker that an MCP server starts, without the SDK, so that it runs on every system."""

from leasewright import App
from leasewright.agents.launcher import Launcher
from leasewright.agents.presence import Orders
from leasewright.client.client import backend_of
from leasewright.client.jobs import calls
from leasewright.worker.trial_import import Start
from tests.support.waiting import until

app = App()


@app.task
async def title(page):
    await page.set_content("<title>Here</title>")
    return await page.title()


def test_servers_share_it_and_it_exits_when_their_work_is_done(client):
    client.profiles.add("studio")
    start = Start.now()
    orders = Orders(
        source=__file__,
        profiles=["studio"],
        lease_ttl=30,
        headless=True,
        path=start.path,
        texts={},
    )
    servers = [Launcher("leasewright.cli.services.mcp_worker", orders, start) for _ in range(2)]
    try:
        for each in servers:
            each.ensure_worker(True)
        caller = calls.Caller(app, "studio", None)
        id = calls.send(backend_of(client), caller, "title", {}, None)
    finally:
        for each in servers:
            each.close()

    assert client.jobs.wait(id, 120).result == "Here"
    (log,) = backend_of(client).settings.home.glob("logs/*")
    until(lambda: b"has stopped" in log.read_bytes())
    assert client.workers() == []
