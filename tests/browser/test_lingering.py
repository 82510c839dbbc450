"""A tab outlasts its job for what it has in flight, and can begin nothing new meanwhile."""

import asyncio
import json
from urllib.parse import urlsplit

import pytest

from leasewright.browser import in_flight, lingering
from leasewright.browser.lingering import Chain
from leasewright.browser.send_once.cover import send_once
from tests.browser.browsers import on_both, tabs_of
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")

POST = "{method: 'POST'}"
STORE = """token => new Promise(done => {
    const opening = indexedDB.open('login');
    opening.onupgradeneeded = () => opening.result.createObjectStore('tokens').put(token, 1);
    opening.onsuccess = done;
}).then(() => localStorage.token = token)"""


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not run out a bound that the test is not about."""
    monkeypatch.setattr(lingering, "LONGEST", 60)
    monkeypatch.setattr(lingering, "_FILTER_WITHIN", 60)
    for name in ("_READ_WITHIN", "_WRITE_WITHIN", "_BODY_WITHIN"):
        monkeypatch.setattr(in_flight, name, 60)


async def tab(browser, site, script="", *, sends=(), url=None):
    page = await browser.new_page()
    await page.goto(url or site.url())
    await run(page, site, script, sends)
    return page


async def run(page, site, script, sends):
    """Returns once the site has a request to each of those paths, and we have heard of it."""
    before, heard = {path: len(site.requests(path)) for path in sends}, set()

    def hear(request):
        heard.add(urlsplit(request.url).path)

    page.context.on("request", hear)
    await page.evaluate(f"() => {{ setTimeout(() => {{ {script} }}) }}")
    await until_async(lambda: all(p in heard and site.requests(p)[n:] for p, n in before.items()))
    page.context.remove_listener("request", hear)


def held(browser):
    return sum(stay._held.total() for stay in browser.lingering._stays)


async def test_a_token_arrives_however_it_is_asked_for(browser, site):
    def renew(name, **more):
        return site.url(f"/{name}", **{"wait": "answer", "set_cookie": f"{name}=new", **more})

    def form(url):
        return f"""document.body.innerHTML = '<form method=post action="{url}">';
                   document.forms[0].submit()"""

    def in_frame(script):
        url = site.url("/frame", body=f"<body><script>{script}</script>")
        return f"""document.body.innerHTML = '<iframe src="{url}"></iframe>'"""

    onward = site.url("/onward", set_cookie="redirect=new")
    moved = renew("redirect", status=307, location=onward, set_cookie="")
    first = renew("chain", set_cookie="")
    second = site.url("/second", set_cookie="chain=new")
    popup = site.url("/window", body=f"<script>fetch('{renew('popup')}', {POST})</script>")
    ways = {
        "fetch": f"fetch('{renew('fetch')}', {POST})",
        "get": f"fetch('{renew('get')}')",
        "xhr": f"const x = new XMLHttpRequest; x.open('PUT', '{renew('xhr')}'); x.send()",
        "beacon": f"navigator.sendBeacon('{renew('beacon')}')",
        "form": form(renew("form")),
        "framed": in_frame(form(renew("framed"))),
        "popup": f"open({json.dumps(popup)})",
        "redirect": f"fetch('{moved}', {POST})",
        "chain": f"fetch('{first}', {POST}).then(() => fetch('{second}', {POST}))",
        "body": f"""fetch('{site.url("/body", stall="answer", body="new")}', {POST})
                    .then(answer => answer.text()).then({STORE})""",
    }
    saved = {}

    async def save(page):
        saved.update((await browser.local_storage(page)).get(site.origin, {}))

    browser.lingering.save = save
    for names in (list(ways)[:4], list(ways)[4:7], list(ways)[7:]):
        site.gates["answer"].clear()
        for name in names:
            page = await tab(browser, site, ways[name], sends=[f"/{name}"])
            assert await browser.lingering.take(page, Chain.ANYTHING_NEW), name
            assert not page.is_closed(), name
        site.gates["answer"].set()
        await browser.lingering.wait()
    browser.lingering.save = None

    assert {each["name"] for each in await browser.cookies()} == ways.keys() - {"body"}
    assert saved == {"token": "new"}
    assert [len(site.requests(f"/{name}")) for name in ways] == [1] * len(ways)
    assert tabs_of(browser) == []


@on_both
async def test_a_tab_that_waits_for_nothing_does_not_linger(browser, site):
    never = site.url("/left", wait="never")
    script = f"fetch('{never}', {POST}); fetch('{never}')"
    page = await tab(browser, site, script, sends=["/left"])
    await page.goto(site.url("/next", body=f"<iframe src='{site.url('/frame')}'></iframe>"))
    await run(page, site, f"frames[0].fetch('{site.url('/gone', wait='never')}')", ["/gone"])
    await page.evaluate("document.querySelector('iframe').remove()")
    await page.evaluate("fetch('/read').then(answer => answer.text())")
    script = f"""new EventSource('{site.url("/events", wait="never")}');
                 new Image().src = '{site.url("/image", wait="never")}'"""
    await run(page, site, script, ["/events", "/image"])

    assert not await browser.lingering.take(page, Chain.ANYTHING_NEW)


@on_both
async def test_a_tab_that_has_submitted_writes_nothing_more(browser, site):
    listen = (
        f"""new BroadcastChannel('go').onmessage = () => fetch('{site.origin}/again', {POST})"""
    )
    relayed = f"onmessage = () => fetch('/again', {POST})"
    inner = site.url("/inner", body=f"<script>{listen}</script>")
    foreign = site.url("/foreign", body=f"<script>{relayed}</script>")
    worker = site.url("/worker", type="text/javascript", body=f"{listen}; fetch('/working')")
    body = f"""<iframe src="{inner}"></iframe>
        <iframe src="{foreign.replace(site.origin, site.other_origin)}"></iframe>
        <form method=post action=/again></form>
        <form method=post action=/again target=_blank></form>"""
    script = f"""new Worker({json.dumps(worker)});
        fetch('/submit');
        fetch('{site.url("/slow", wait="end")}', {POST});
        fetch('{site.url("/renew", wait="answer")}', {POST}).then(() => {{
            fetch('/submit?again');
            fetch('/again', {POST}).catch(() => fetch('/signed-out'));
            navigator.sendBeacon('/again');
            open('/again');
            new BroadcastChannel('go').postMessage(1);
            frames[1].postMessage(1, '*');
            fetch('/session').then(() => [...document.forms].forEach(form => form.submit()));
        }})"""
    sends = ["/working", "/submit", "/slow", "/renew"]
    page = await tab(browser, site, script, sends=sends, url=site.url(body=body))

    assert await browser.lingering.take(page, Chain.NEW_READS)
    site.gates["answer"].set()
    await until_async(lambda: site.requests("/again") or held(browser) == 8)
    site.gates["end"].set()
    await browser.lingering.wait()

    paths = ("/submit", "/again", "/signed-out", "/session")
    assert [len(site.requests(path)) for path in paths] == [1, 0, 0, 1]


@pytest.mark.parametrize(
    ("first", "status", "then"),
    [
        pytest.param("POST", 200, "/first?again", id="a repeat"),
        pytest.param("POST", 503, "/fallback", id="after an error"),
        pytest.param("GET", 200, "/buy", id="after a read"),
        pytest.param("POST", None, "/buy", id="after no answer"),
    ],
)
async def test_a_write_passes_only_as_the_next_of_a_chain(
    browser, site, monkeypatch, first, status, then
):
    url = site.url("/first", wait="answer", status=status or 200)
    script = f"""window.next = () => fetch('{then}', {POST});
                 fetch('{site.url("/slow", wait="end")}');
                 fetch('{url}', {{method: '{first}'}}).then(next)"""
    monkeypatch.setattr(lingering, "_JUST_ANSWERED", 0)
    page = await tab(browser, site, script, sends=["/first", "/slow"])
    before = len(site.seen)

    assert await browser.lingering.take(page, Chain.ANYTHING_NEW)
    if status:
        site.gates["answer"].set()
    else:
        await page.evaluate("void next()")
    await until_async(lambda: held(browser) or len(site.seen) > before)
    await browser.close_page(page)
    await browser.lingering.wait()

    assert site.seen[before:] == []


async def test_a_frame_writes_nothing_while_its_page_waits_for_a_form(browser, site):
    """Chromium then passes no command on to the page, so it cannot be asked for its frames."""
    body = f"""<iframe src="{site.url("/frame")}"></iframe>
               <form method=post action="{site.url("/buy", wait="answer")}"></form>"""
    script = f"""frames[0].fetch('{site.url("/timer", wait="timer")}')
                     .then(() => frames[0].fetch('/again', {POST}));
                 document.forms[0].submit()"""
    page = await tab(browser, site, script, sends=["/timer", "/buy"], url=site.url(body=body))

    assert await browser.lingering.take(page, Chain.NEW_READS)
    site.gates["timer"].set()
    await until_async(lambda: held(browser) or site.requests("/again"))
    site.gates["answer"].set()
    await browser.lingering.wait()

    assert site.requests("/again") == []


async def test_a_read_that_was_waited_for_in_vain_is_not_waited_for_again(browser, site):
    poll = f"fetch('{site.url('/poll', wait='never')}')"
    page = await tab(browser, site, poll, sends=["/poll"])
    assert await browser.lingering.take(page, Chain.ANYTHING_NEW)
    for traffic in browser.lingering.in_flight.of([page]):
        for flight in traffic.flights.values():
            flight.due = 0
    await browser.lingering.wait()

    page = await tab(browser, site, poll, sends=["/poll"])
    assert not await browser.lingering.take(page, Chain.ANYTHING_NEW)


async def test_a_retry_is_held_back_where_the_worker_sends_the_submission(browser, site):
    page = await tab(browser, site)
    (await send_once(page, None)).begin()
    await run(page, site, f"fetch('{site.url('/buy', wait='answer')}', {POST})", ["/buy"])

    assert await browser.lingering.take(page, Chain.NEW_READS)
    await page.evaluate(f"void fetch('/buy', {POST})")
    await until_async(lambda: held(browser))
    site.gates["answer"].set()
    await browser.lingering.wait()

    assert len(site.requests("/buy")) == 1


async def test_what_never_ends_keeps_no_tab_and_no_connections(browser, site, monkeypatch):
    poll = f"fetch('{site.url('/poll', wait='never')}' + '&' + Math.random(), {POST});"
    renew = f"fetch('{site.url('/renew', wait='answer', set_cookie='token=new')}', {POST})"
    pages = []
    for number in range(7):
        extra = number == 5
        page = await tab(browser, site, poll + renew * extra, sends=["/poll"] + ["/renew"] * extra)
        pages.append(page)
        if not await browser.lingering.take(page, Chain.ANYTHING_NEW):
            await browser.close_page(page)

    await until_async(lambda: tabs_of(browser) == [pages[0], pages[1], pages[5]])
    site.gates["answer"].set()
    await until_async(browser.cookies)
    monkeypatch.setattr(lingering, "LONGEST", 0)
    await browser.lingering.wait()
    assert tabs_of(browser) == []


async def test_a_tab_that_was_left_open_gets_its_time_unless_the_lease_is_lost(launch, site):
    browser = await launch()

    async def close_while_renewing(name):
        page = await browser.context.new_page()
        await page.goto(site.url())
        url = site.url(f"/{name}", wait=name, set_cookie=f"{name}=new")
        await run(page, site, f"fetch('{url}', {POST})", [f"/{name}"])
        closing = asyncio.create_task(browser.close_pages())
        await until_async(lambda: browser.lingering._stays or closing.done())
        return closing

    closing = await close_while_renewing("kept")
    site.gates["kept"].set()
    await closing
    closing = await close_while_renewing("lost")
    browser.lingering.stop()
    await asyncio.wait_for(closing, 30)

    assert [each["name"] for each in await browser.cookies()] == ["kept"]
