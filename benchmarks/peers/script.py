"""A hand-written Playwright script with an asyncio lock. It stores nothing but the files."""

import asyncio
from contextlib import asynccontextmanager, nullcontext

from playwright.async_api import async_playwright

from benchmarks import steps
from benchmarks.plan import launch_options, read


async def main(plan):
    tabs, lock = asyncio.Semaphore(plan["tabs"]), asyncio.Lock()
    lined_up = asyncio.Barrier(plan["line_up"])
    whole_job = asyncio.Lock() if plan.get("whole_job_lock") else nullcontext()

    @asynccontextmanager
    async def tab():
        async with tabs, await context.new_page() as page:
            yield page

    async def generate(workspace, order):
        async with whole_job:
            async with tab() as page:
                await steps.configure(
                    page, plan["site"], workspace, order["prompt"], order["reference"]
                )
                await lined_up.wait()
                async with lock:
                    await steps.enter(page)
                    receipt = await steps.submit(page)
            await steps.await_render(context.request, receipt, plan["poll_every"])
            async with tab() as page:
                await steps.download(page, receipt, order["to"])

    async with async_playwright() as playwright:
        context = await playwright.chromium.launch_persistent_context(
            f"{plan['folder']}/profile", **launch_options(plan)
        )
        await context.add_cookies(plan["cookies"])
        await asyncio.gather(*(generate(*each) for each in enumerate(plan["orders"])))
        await context.close()


if __name__ == "__main__":
    asyncio.run(main(read()))
