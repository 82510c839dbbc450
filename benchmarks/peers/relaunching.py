"""A keyed queue that launches the profile for each job, at its best: in memory, on one driver."""

import asyncio
import json
import time

from playwright.async_api import async_playwright

from benchmarks import steps
from benchmarks.plan import launch_options, read


async def main(plan):
    browsers, profiles = asyncio.Semaphore(plan["browsers"]), list(plan["cookies"])
    results = [None] * plan["jobs"]
    finished = []

    async def work_through(index, profile):
        for number in range(index, plan["jobs"], len(profiles)):
            async with browsers:
                context = await playwright.chromium.launch_persistent_context(
                    f"{plan['folder']}/{profile}", **launch_options(plan)
                )
                await context.add_cookies(plan["cookies"][profile])
                results[number] = await steps.read_balance(context.pages[0], plan["site"], number)
                finished.append(time.time())
                await context.close()

    async with async_playwright() as playwright:
        await asyncio.gather(*(work_through(*each) for each in enumerate(profiles)))
    print(json.dumps({"results": results, "finished": max(finished)}))


if __name__ == "__main__":
    asyncio.run(main(read()))
