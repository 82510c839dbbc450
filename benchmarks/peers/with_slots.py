"""A hand-written script that keeps each account's slots filled, and downloads on the side."""

import asyncio

from playwright.async_api import async_playwright

from benchmarks import steps
from benchmarks.plan import launch_options, read


async def main(plan):
    orders = enumerate(plan["orders"])

    async def download(context, receipt, to):
        async with await context.new_page() as page:
            await steps.download(page, receipt, to)

    async def fill_slot(context, lock):
        for workspace, order in orders:
            async with await context.new_page() as page:
                await steps.configure(
                    page, plan["site"], workspace, order["prompt"], order["reference"]
                )
                async with lock:
                    await steps.enter(page)
                    receipt = await steps.submit(page)
            await steps.await_render(context.request, receipt, plan["poll_every"])
            work.create_task(download(context, receipt, order["to"]))

    async def use(account):
        context = await playwright.chromium.launch_persistent_context(
            f"{plan['folder']}/{account}", **launch_options(plan)
        )
        await context.add_cookies(plan["cookies"][account])
        lock = asyncio.Lock()
        for _ in range(plan["slots"]):
            work.create_task(fill_slot(context, lock))

    async with async_playwright() as playwright, asyncio.TaskGroup() as work:
        for account in plan["cookies"]:
            work.create_task(use(account))


if __name__ == "__main__":
    asyncio.run(main(read()))
