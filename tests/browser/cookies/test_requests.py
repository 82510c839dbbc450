"""`request` sends and keeps the cookies that Chromium does, with a browser and without."""

import pytest
import pytest_asyncio

from leasewright.browser.request_context import RequestContext
from leasewright.browser.send_once.cover import send_once
from leasewright.browser.send_once.senders import Relay
from leasewright.browser.site_access import SiteAccess
from tests.browser.browsers import Launcher
from tests.browser.cookies.stories import PARTITIONED, STORIES, WWW
from tests.browser.cookies.web import ANY_CERTIFICATE, Web

pytestmark = pytest.mark.asyncio(loop_scope="module")

LOGIN = {"name": "login", "domain": "www.shop.test", "path": "/", "expires": -1}
LOGIN |= {"httpOnly": False, "secure": True, "sameSite": "None", "_crHasCrossSiteAncestor": True}
# The site's cookies from when it was in a frame of another site, or in one inside that.
FRAMED = [
    LOGIN | {"value": "in-other", "partitionKey": "https://other.test"},
    LOGIN | {"value": "in-itself", "partitionKey": "https://shop.test"},
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def on_web(driver, scratch):
    with Web() as web:
        async with Launcher(driver, scratch) as launch:
            yield await launch(proxy=web.proxy, access=ANY_CERTIFICATE), web


def alone(driver, cookies, proxy=None, access=ANY_CERTIFICATE):
    return RequestContext.start(driver, cookies, "", proxy, access, lambda send: send())


@pytest.mark.parametrize("story", STORIES)
async def test_a_request_does_as_a_tab_does(on_web, driver, story):
    browser, web = on_web
    urls = [*story(web), web.at(f"{WWW}/a/b")]

    async def visit(get):
        for url in urls:
            await get(url)
        return web.take_seen()

    page = await browser.new_page()
    await browser.restore(FRAMED, {})
    sent, jar = await visit(page.goto), await browser.cookies()
    kept = [each | {"expires": pytest.approx(each["expires"], abs=120)} for each in jar]
    await browser.close_page(page)

    await browser.restore(FRAMED, {})
    assert await visit(browser.context.request.get) == sent
    assert await browser.cookies() == kept

    async def follow(url):
        while url:
            url = (await context.request.get(url)).headers.get("location")

    context = await alone(driver, FRAMED, web.proxy)
    assert await context.cookies() == FRAMED
    assert await visit(follow) == sent
    await browser.restore(await context.cookies(), {})
    assert await browser.cookies() == kept
    await context.close()


async def test_the_answer_that_asks_for_a_password_can_rotate_a_cookie(driver, web):
    login = {"origin": web.origin, "username": "ann", "password": "pin"}
    context = await alone(driver, [], access=SiteAccess(http_credentials=[login]))
    await context.request.get(web.at(web.origin, "login=1"))
    asks = web.at(web.origin, "login=2", status=401, WWW_Authenticate="Basic")
    await context.request.get(asks)
    await context.request.get(asks, headers={"Cookie": "mine=1"})
    await context.close()
    assert [cookie for _, cookie in web.seen] == ["", "login=1", "login=2", "mine=1", "mine=1"]


async def by_route(browser, page):
    async def fetch(route):
        await route.fulfill(response=await route.fetch(), headers={})

    await page.route("**/post?*", fetch)


async def by_driver(browser, page):
    (await send_once(page, None)).begin()


async def by_relay(browser, page):
    (await send_once(page, None, await Relay.of(browser, "test"))).begin()


async def test_a_request_sent_in_place_of_a_pages_has_that_frames_cookies(browser, web):
    own, other = web.other_origin, web.origin
    post = "([url, credentials]) => fetch(url, {method: 'POST', mode: 'no-cors', credentials})"

    async def story(take_over=None):
        await browser.restore([], {})
        page = await browser.new_page()
        if take_over:
            await take_over(browser, page)
        framed = web.at(f"{own}/", body=f"<iframe src={web.at(f'{own}/')}></iframe>")
        nested = web.at(f"{other}/", body=f"<iframe src={framed}></iframe>")
        # The site by itself, from another site's page, and in a frame inside that site's frame.
        tops = [web.at(f"{own}/"), web.at(f"{other}/")]
        tops.append(web.at(f"{own}/", body=f"<iframe src={nested}></iframe>"))
        for n, top in enumerate(tops):
            await page.goto(top)
            for turn in "\xf6\xe4":
                cookies = [f"login={n}{turn}; {PARTITIONED}", f"lax{n}=\xe2\x82\xac"]
                cookies.append(f"any{turn}={n}; Secure; SameSite=None")
                await page.frames[-1].evaluate(post, [web.at(f"{own}/post", *cookies), "include"])
            if top is tops[0]:
                await page.evaluate(post, [web.at(f"{own}/post"), "omit"])
        await browser.close_page(page)
        return web.take_seen(), await browser.cookies()

    by_chromium = await story()
    assert sum(cookie["name"] == "login" for cookie in by_chromium[1]) == 3
    for take_over in (by_route, by_driver, by_relay):
        assert await story(take_over) == by_chromium, take_over.__name__
