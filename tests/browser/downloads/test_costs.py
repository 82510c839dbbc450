"""What a download asks of the browser, and the tabs that downloads of addresses share."""

import asyncio
from contextlib import contextmanager

import pytest

from leasewright.browser.downloads import blank_tabs
from leasewright.browser.downloads.responses import watch_responses
from leasewright.errors import LeasewrightError
from tests.browser.browsers import on_both, tabs_of
from tests.browser.downloads.fetching import fetch, links_to
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")


@contextmanager
def calls_to_the_driver(browser):
    connection, calls = browser.context._impl_obj._connection, []
    send = connection.onmessage

    def note(message):
        calls.append(message["params"].get("method", message["method"]))
        send(message)

    connection.onmessage = note
    try:
        yield calls
    finally:
        connection.onmessage = send


async def test_the_guards_of_a_click_take_few_calls(browser, page, site):
    [link] = await links_to(page, site, site.file(body="first"))
    await fetch(browser, page, link)
    tab = await browser.new_page()
    [link] = await links_to(tab, site, site.file(body="ok", content_disposition="attachment"))

    with calls_to_the_driver(browser) as calls:
        assert (await fetch(browser, tab, link))[0] == "ok"

    # On a slow machine the page is asked about the click meanwhile. Nothing waits for a detach.
    unasked = ("evaluateExpression", "__abort__", "detach")
    assert [call for call in calls if call not in unasked] == [
        "textContent",
        "newCDPSession",
        "Target.getTargetInfo",
        "Fetch.enable",
        "evaluateExpressionHandle",
        "click",
        "Fetch.continueRequest",
        "Fetch.disable",
        "pathAfterFinished",
    ]


async def test_a_locator_that_matches_twice_is_named_in_the_error(browser, page, site):
    await links_to(page, site, "/a", "/b")
    with pytest.raises(LeasewrightError, match=r'locator\("a"\) resolved to 2 elements'):
        await fetch(browser, page, page.locator("a"))


async def test_a_neighbours_answer_says_nothing_of_our_file(browser, page, site):
    earlier, url = await browser.new_page(), site.url("/export")
    async with watch_responses(page, url, pages_too=False) as responses:
        later = await browser.new_page()
        with calls_to_the_driver(browser) as calls:
            for neighbour in (earlier, later, later):
                await neighbour.goto(url)
        assert responses.answer(url) is None
    assert calls.count("Target.getTargetInfo") == 2  # Once for each.


@on_both
async def test_nor_does_that_of_a_neighbours_popup(browser, page, site):
    url = site.url("/export")

    async def popup_of(opener):
        async with opener.expect_popup() as opened:
            await opener.evaluate("void open()")
        return await opened.value

    theirs, ours = [await popup_of(await popup_of(tab)) for tab in (await browser.new_page(), page)]
    async with watch_responses(page, url, pages_too=False) as responses:
        await theirs.goto(url)
        assert responses.answer(url) is None
        await ours.goto(url)
        assert responses.answer(url)


@on_both
async def test_addresses_are_fetched_in_one_tab_however_fast_they_come(browser, site):
    await fetch(browser, None, site.file(body="first"))
    tabs = tabs_of(browser)
    with calls_to_the_driver(browser) as calls:
        for name in map(str, range(12)):
            assert (await fetch(browser, None, site.file(body=name)))[0] == name
    assert tabs_of(browser) == tabs
    assert {"newPage", "Target.createTarget", "close"}.isdisjoint(calls)


async def test_each_address_gets_its_own_file_and_waits_for_no_other(browser, site):
    await fetch(browser, None, site.file(body="first"))
    urls = {"a": {"wait": "a"}, "b": {"stall": "b", "megabytes": 1}, "c": {"wait": "c"}}
    jobs = {}
    for name, how in urls.items():
        url = site.file(f"/{name}", body=name, **how)
        jobs[name] = asyncio.create_task(fetch(browser, None, url))
        await until_async(lambda name=name: site.requests(f"/{name}"))
    for name in "cab":
        site.gates[name].set()
        assert (await jobs[name])[0].lstrip("x") == name


async def test_a_tab_whose_download_was_given_up_serves_no_other(browser, site):
    await fetch(browser, None, site.file(body="first"))
    [tab] = tabs_of(browser)
    job = asyncio.create_task(fetch(browser, None, site.file("/old", body="old", wait="old")))
    await until_async(lambda: site.requests("/old"))
    job.cancel()
    await asyncio.wait([job])
    assert tab.is_closed()
    site.gates["old"].set()
    assert (await fetch(browser, None, site.file(body="new")))[0] == "new"


async def test_nor_does_one_that_a_job_has_sent_elsewhere(browser, site):
    await fetch(browser, None, site.file(body="first"))
    [tab] = tabs_of(browser)
    await tab.goto(site.url())
    with calls_to_the_driver(browser) as calls:
        assert (await fetch(browser, None, site.file(body="ok")))[0] == "ok"
    assert "newPage" in calls


async def test_tabs_that_were_closed_leave_room_to_keep_another(browser, site):
    for _ in range(blank_tabs._MOST_IDLE + 1):
        await fetch(browser, None, site.file(body="ok"))
        kept = tabs_of(browser)
        assert len(kept) == 1
        await kept[0].close()


async def test_the_token_of_one_download_is_not_sent_with_the_next(browser, site):
    for tokens in ({site.origin: "Bearer 0123456789abcdef"}, {}):
        browser.access.authorizations.replace(tokens)
        await fetch(browser, None, site.file(body="ok"))
    sent = [seen.headers["Authorization"] for seen in site.requests("/result.bin")]
    assert sent == ["Bearer 0123456789abcdef", None]


async def test_an_idle_tab_is_closed_in_time(browser, site, monkeypatch):
    monkeypatch.setattr(blank_tabs, "_IDLE_SECONDS", 0)
    assert (await fetch(browser, None, site.file(body="ok")))[0] == "ok"
    await until_async(lambda: not tabs_of(browser))
