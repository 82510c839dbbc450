"""The Playwright calls that every side makes on the demo site."""

import asyncio


async def configure(page, site, workspace, prompt, reference):
    await page.goto(f"{site}/compose?workspace={workspace}")
    await fill_in(page, prompt, reference)


async def fill_in(page, prompt, reference):
    await page.set_input_files("#reference", reference)
    await page.fill("#prompt", prompt)


async def enter(page):
    await page.click("text=Continue")
    await page.wait_for_url("**/submit")


async def submit(page):
    await page.click("text=Generate")
    await page.wait_for_url("**/renders/*")
    return page.url


async def is_ready(request, receipt):
    return (await (await request.get(f"{receipt}/status")).json())["ready"]


async def await_render(request, receipt, poll_every):
    while True:
        await asyncio.sleep(poll_every)
        if await is_ready(request, receipt):
            return


async def download_link(page, receipt):
    await page.goto(receipt)
    return page.get_by_role("link", name="Download")


async def download(page, receipt, path):
    link = await download_link(page, receipt)
    async with page.expect_download() as started:
        await link.click()
    await (await started.value).save_as(path)


async def read_balance(page, site, number):
    """The job's number goes as the currency, and so comes back in the answer."""
    await page.goto(f"{site}/billing?currency={number}")
    return await page.inner_text("#balance")
