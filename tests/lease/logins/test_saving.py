"""A login is saved as often as is promised, and the browser is asked no more than that needs."""

import asyncio
from types import SimpleNamespace

import pytest

from leasewright.lease.standalone import hold

PARTING = "addEventListener('pagehide', () => localStorage.parting = 'word')"


@pytest.fixture
def lease(client):
    client.profiles.add("studio")
    return hold(client._connection.backend(), "profile:studio", "a test", gated=False, timeout=60)


@pytest.fixture
def clock(monkeypatch):
    """The regular save's. `skip_to` ends its sleep then, and gives the next one's length."""
    clock, sleeps, woken = SimpleNamespace(now=100), asyncio.Queue(), asyncio.Queue()

    async def sleep(seconds):
        sleeps.put_nowait(seconds)
        await woken.get()

    async def skip_to(now):
        clock.now = now
        woken.put_nowait(None)
        return await sleeps.get()

    clock.monotonic, clock.skip_to, clock.first_sleep = lambda: clock.now, skip_to, sleeps.get
    slowed = SimpleNamespace(**vars(asyncio) | {"sleep": sleep})
    monkeypatch.setattr("leasewright.lease.profile_browser.asyncio", slowed)
    monkeypatch.setattr("leasewright.lease.profile_browser.time", clock)
    monkeypatch.setattr("leasewright.browser.logins.local_storage.time", clock, raising=False)
    return clock


async def test_the_regular_save_comes_five_seconds_after_a_jobs_own(lease, clock, site):
    async def job(*urls, script):
        page = await browser.new_page()
        for url in urls:
            await page.goto(url)
            await page.evaluate(script)
        await held.browser.save(page)
        await page.goto("about:blank")

    async with lease as held:
        browser, opened = await held.browser.open(), []
        assert await clock.first_sleep() == 5
        clock.now = 103
        await job(site.url(), script=PARTING)
        browser.context.on("page", lambda page: opened.append(page))

        assert (await clock.skip_to(105), opened) == (3, [])
        assert await clock.skip_to(108) == 5
        assert held.browser.login.storage == {site.origin: {"parting": "word"}}

        # This job's save misses the first origin, so it puts nothing off.
        clock.now = 112
        await job(site.other_origin, site.url(), script="localStorage.token = 'new'")
        assert await clock.skip_to(113) == 5
        assert held.browser.login.storage[site.other_origin] == {"token": "new"}


async def test_saves_that_queue_up_share_a_reading_that_began_after_them(lease, site, monkeypatch):
    async with lease as held:
        browser = await held.browser.open()
        read, readings, go = browser.cookies, asyncio.Queue(), asyncio.Event()

        async def cookies():
            readings.put_nowait(found := await read())
            await go.wait()
            return found

        monkeypatch.setattr(browser, "cookies", cookies)
        first = asyncio.create_task(held.browser.save(storage=False))
        assert await readings.get() == []
        await browser.context.add_cookies([{"name": "token", "value": "new", "url": site.origin}])
        later = asyncio.gather(*(held.browser.save(storage=False) for _ in range(3)))
        go.set()
        await asyncio.gather(first, later)

        assert [each["value"] for each in held.browser.login.cookies] == ["new"]
        assert readings.qsize() == 1
