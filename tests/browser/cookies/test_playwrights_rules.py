"""A driver that has none of our code loses no login, and sends nothing twice or garbled."""

import pytest
import pytest_asyncio

from leasewright import BrowserError
from leasewright.browser.chromium.driver import Driver
from leasewright.browser.request_context import RequestContext
from leasewright.browser.send_once.cover import send_once
from leasewright.browser.send_once.senders import Relay
from leasewright.browser.site_access import SiteAccess
from tests.browser.cookies.stories import PARTITIONED

pytestmark = pytest.mark.asyncio(loop_scope="module")

POST = "url => fetch(url, {method: 'POST'}).then(answer => answer.status, () => 'failed')"


class PlainDriver(Driver):
    async def _spawn(self, *, extended):
        return await super()._spawn(extended=False)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def driver(scratch):
    plain = PlainDriver(scratch)
    yield plain
    await plain.close()


@pytest.mark.parametrize("by", ["request", "route", "send_once"])
async def test_a_partitioned_cookie_is_sent_and_rotated_in_its_partition(browser, page, web, by):
    await page.goto(web.at(web.origin, "plain=1", f"login=old; {PARTITIONED}"))
    [partition] = {each.get("partitionKey") for each in await browser.cookies()} - {None}
    rotates = web.at(web.origin, f"login=new; {PARTITIONED}")

    async def fetch(route):
        await route.fulfill(response=await route.fetch(), headers={})

    if by == "route":
        await page.route(rotates, fetch)
    elif by == "send_once":
        (await send_once(page, None, await Relay.of(browser, "test"))).begin()
    await (page.request.post(rotates) if by == "request" else page.evaluate(POST, rotates))

    if by != "route":  # Playwright passes on only what Chromium shows of a routed request.
        assert sorted(web.seen[-1][1].split("; ")) == ["login=old", "plain=1"]
    kept = {(c["name"], c["value"], c.get("partitionKey")) for c in await browser.cookies()}
    assert kept == {("plain", "1", None), ("login", "new", partition)}


async def test_nothing_is_sent_with_a_cookie_that_would_be_garbled(page, web):
    await page.goto(web.at(web.origin, "city=K\xc3\xb6ln"))
    with pytest.raises(BrowserError, match="cookie which is not ASCII"):
        await page.request.post(web.at(web.origin))
    sender = await send_once(page, None)
    sender.begin()
    assert await page.evaluate(POST, web.at(web.origin)) == "failed"
    assert (sender.sent, len(web.seen)) == (0, 1)
    assert "was not sent" in sender.error


async def test_a_saved_cookie_that_is_not_utf_8_is_never_put_back_garbled(browser):
    cookie = {"name": "city", "value": "K\udcf6ln", "domain": "shop.test", "path": "/"}
    with pytest.raises(BrowserError, match="cannot keep a cookie that is not UTF-8"):
        await browser.restore([cookie], {})
    assert await browser.cookies() == []


async def test_playwrights_own_jar_is_never_used_for_a_login(driver):
    with pytest.raises(BrowserError, match="cannot poll without a browser"):
        await RequestContext.start(driver, [], "", None, SiteAccess(), lambda send: send())
