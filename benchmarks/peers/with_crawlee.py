"""Crawlee's PlaywrightCrawler on one persistent profile, with the script's lock added."""

import asyncio
from datetime import timedelta

from crawlee import ConcurrencySettings, Request, service_locator
from crawlee.browsers import BrowserPool, PlaywrightBrowserPlugin
from crawlee.configuration import Configuration
from crawlee.crawlers import PlaywrightCrawler

from benchmarks import steps
from benchmarks.plan import launch_options, read

# A handler keeps its tab through the render, so it needs many more to keep the lock busy.
MOST_TABS = 40


async def main(plan):
    service_locator.set_configuration(Configuration(storage_dir=f"{plan['folder']}/storage"))
    orders, lock = plan["orders"], asyncio.Lock()
    tabs = min(len(orders), MOST_TABS)
    plugin = PlaywrightBrowserPlugin(
        user_data_dir=f"{plan['folder']}/profile",
        # Playwright's own default, which every other side has.
        browser_launch_options=launch_options(plan) | {"chromium_sandbox": False},
        max_open_pages_per_browser=tabs + 1,
    )
    # A second browser could not open the profile, so the first is never retired.
    pool = BrowserPool(
        [plugin],
        retire_browser_after_page_count=len(orders) * 10,
        browser_inactive_threshold=timedelta(hours=1),
    )
    crawler = PlaywrightCrawler(
        browser_pool=pool,
        # Fixed, so that it loses no time scaling up.
        concurrency_settings=ConcurrencySettings(
            min_concurrency=tabs, desired_concurrency=tabs, max_concurrency=tabs
        ),
        request_handler_timeout=timedelta(minutes=10),
        use_session_pool=False,
    )

    @crawler.router.default_handler
    async def generate(context):
        page, order = context.page, orders[context.request.user_data["number"]]
        await steps.fill_in(page, order["prompt"], order["reference"])
        async with lock:
            await steps.enter(page)
            receipt = await steps.submit(page)
        # The render's page would poll too, and reload itself in the middle of the download.
        await page.goto("about:blank")
        await steps.await_render(page.request, receipt, plan["poll_every"])
        await steps.download(page, receipt, order["to"])

    async with pool:
        # Opening the browser first spares Crawlee a race to open the profile twice.
        first = (await pool.new_page()).page
        await first.context.add_cookies(plan["cookies"])
        await crawler.run(
            [
                Request.from_url(f"{plan['site']}/compose?workspace={n}", user_data={"number": n})
                for n in range(len(orders))
            ]
        )


if __name__ == "__main__":
    asyncio.run(main(read()))
