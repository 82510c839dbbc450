"""A submit is held between its write and the page after the redirect."""

import asyncio

import pytest

from leasewright.browser.send_once.cover import send_once
from leasewright.probe.submit_pause import SubmitPause

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest.mark.parametrize("once", [False, True])
async def test_the_write_lands_and_the_next_page_waits(context, site, once):
    await context.add_cookies(site.storage_state("studio")["cookies"])
    await context.request.post(f"{site.url}/compose", form={"prompt": "a fox"})
    page = await context.new_page()
    if once:
        (await send_once(page, "**/submit")).begin()
    await page.goto(f"{site.url}/submit")

    pause = await SubmitPause.watch(page)
    await page.click("text=Generate", no_wait_after=True)
    await asyncio.wait_for(pause.reached.wait(), 60)
    assert len(site.submissions) == 1
    assert "/renders/1" not in [visit.path for visit in site.requests]

    pause.release()
    await page.wait_for_url("**/renders/1")
