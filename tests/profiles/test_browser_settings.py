"""Viewport, user agent, permissions and extensions, as a page sees them."""

import json

import pytest

from leasewright import App, AsyncClient, BrowserError
from leasewright.testing import Sandbox
from tests.browser.site import Site
from tests.support.certificates import write_extension

LOOK = """async () => [
    innerWidth, innerHeight, navigator.userAgent,
    (await navigator.permissions.query({name: "clipboard-read"})).state == "granted",
]"""


def test_a_page_has_the_viewport_user_agent_and_permissions():
    app = App()

    @app.task
    async def look(page):
        await page.goto(site.url())
        return await page.evaluate(LOOK)

    with Site() as site, Sandbox() as sandbox:
        sandbox.set_profile(viewport="900x500", user_agent="Acme/1.0", permissions="clipboard-read")
        assert sandbox.run(app, look).result == [900, 500, "Acme/1.0", True]
        sandbox.set_profile(viewport=None, user_agent=None, permissions=None)
        width, _, agent, granted = sandbox.run(app, look).result
    assert (width, "Chrome/" in agent, granted) == (1280, True, False)


async def test_an_extension_runs_and_keeps_its_storage_when_it_is_replaced(client, tmp_path):
    async def title():
        async with AsyncClient() as lender, lender.lease("me") as context:
            [worker] = context.service_workers
            assert await worker.evaluate("serviceWorker.state") == "activated"
            page = await context.new_page()
            await page.goto(site.url())
            await page.wait_for_function("document.title")
            return await page.title()

    with Site() as site:
        client.profiles.add("me", extensions=[write_extension(tmp_path / "one")])
        assert await title() == "first 1"
        client.profiles.set("me", extensions=[write_extension(tmp_path / "two", "second")])
        assert await title() == "second 2"
        assert await title() == "second 3"


async def test_an_extension_that_the_browser_refuses_is_named_with_the_cause(client, tmp_path):
    manifest = json.loads((write_extension(tmp_path / "one") / "manifest.json").read_text())
    (tmp_path / "one/manifest.json").write_text(json.dumps(manifest | {"version": "one"}))
    client.profiles.add("me", extensions=[tmp_path / "one"])
    with pytest.raises(BrowserError, match=r"refused the extension Counter one \(.*'version'"):
        async with AsyncClient() as lender, lender.lease("me"):
            pass
