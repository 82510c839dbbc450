"""Which click a file belongs to."""

import asyncio
import threading

import pytest

from leasewright.browser.downloads.click_trace import ClickTrace
from leasewright.errors import LeasewrightError
from tests.browser.browsers import on_both
from tests.browser.downloads.fetching import button, fetch, fetch_all, links_to
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")

WAYS = {
    "fetch": "await get(name)",
    "xhr": """const xhr = new XMLHttpRequest(); xhr.open("GET", url(name));
        xhr.onload = () => save(xhr.response, name); xhr.send()""",
    "reader": """const reader = new FileReader(); reader.readAsDataURL(new Blob([name]));
        reader.onload = () => make("a", {href: reader.result, download: "a.txt"}).click()""",
    "link": "make('a', {href: url(name), download: ''}).dispatchEvent(new MouseEvent('click'))",
    "redirect": "location = answer({status: 302, location: url(name)})",
    "frame": "add('iframe', {src: url(name)})",
    "pop-up": "window.open(url(name))",
    "form": "add('form', {action: url(name), method: 'post'}).submit()",
    "scheduler": """const {port1, port2} = new MessageChannel();
        port1.onmessage = () => save(name, name); port2.postMessage(null)""",
}
# It stands for a socket: its answers say nothing of who asked.
WORKER = """const worker = new Worker(URL.createObjectURL(new Blob([`onmessage = async ({data}) => {
        for (const [url, name] of data) postMessage([await (await fetch(url)).text(), name]) }`])));
    worker.onmessage = ({data}) => save(...data);
    const order = (...names) => worker.postMessage(names.map(n => [origin + url(n, true), n]))"""


async def second_click_meets(stray, browser, page, site, target, **options):
    """The stray file comes between the second click and that click's own file."""
    second = asyncio.create_task(fetch(browser, page, target, **options))
    await until_async(lambda: site.requests("/invoice-2.txt"))
    seen = []
    page.on("download", lambda found: seen.append(found))
    await stray()
    await until_async(lambda: seen)
    for _ in range(3):  # Enough turns for the download to ask the page about it.
        await page.evaluate("0")
    site.gates["invoice-2"].set()
    return await second


@on_both
async def test_the_late_file_of_one_click_is_not_the_next_clicks(browser, site):
    for way, code in WAYS.items():
        print(way)
        page, warnings = await browser.new_page(), []
        site.gates.clear(), site.seen.clear()
        late = f"while (!window.go) await sleep(10); const name = 'receipt-1'; {code}"
        target = await button(
            page, site, f"await get('invoice-' + n, n > 1); if (n < 2) {{{late}}}"
        )
        assert (await fetch(browser, page, target))[0] == "invoice-1"
        go = lambda page=page: page.evaluate("window.go = true")  # noqa: E731
        kept = await second_click_meets(go, browser, page, site, target, warn=warnings.append)
        assert kept[0] == "invoice-2"
        assert "job.download_all" in warnings[0]
        await browser.close_page(page)


@pytest.mark.parametrize(
    "setup", ["get('old', true)", "make('a', {href: url('old', true), download: ''}).click()"]
)
async def test_nor_is_a_file_that_was_asked_for_before_any_download(browser, page, site, setup):
    target = await button(page, site, "get('invoice-2', true)", setup)
    await until_async(lambda: site.requests("/old.txt"))

    async def answer():
        site.gates["old"].set()

    assert (await second_click_meets(answer, browser, page, site, target))[0] == "invoice-2"


async def test_nor_one_from_the_same_address(browser, page, site):
    code = "add('form', {action: url('invoice-2', true), method: 'post', target: 'f' + n}).submit()"
    target = await button(
        page, site, f"add('iframe', {{name: 'f' + n}}); n < 2 && save('a', 'a'); {code}"
    )
    await fetch(browser, page, target)
    await until_async(lambda: site.requests("/invoice-2.txt"))
    earlier, site.gates["invoice-2"] = site.gates["invoice-2"], threading.Event()
    site.seen.clear()

    async def answer():
        earlier.set()

    warnings = []
    await second_click_meets(answer, browser, page, site, target, warn=warnings.append)
    assert "was not kept" in warnings[0]


async def test_a_click_that_gives_nothing_does_not_take_an_earlier_ones_file(
    browser, page, site, impatient
):
    code = """if (n > 1) return window.go = true; save("invoice", "invoice");
        while (!window.go) await sleep(10); save("receipt", "receipt")"""
    target = await button(page, site, code)
    await fetch(browser, page, target)
    with pytest.raises(LeasewrightError, match="was not this click's"):
        await fetch(browser, page, target)


@on_both
async def test_all_files_of_a_click_are_kept_however_each_comes(browser, page, site):
    steps = "".join(
        f"{{const name = '{way}'; {code}}} await sleep(150);" for way, code in WAYS.items()
    )
    target = await button(page, site, steps.replace("location = ", "add('iframe', {}).src = "))
    assert sorted(text for text, _ in await fetch_all(browser, page, target)) == sorted(WAYS)


@on_both
async def test_links_that_redirect_in_tabs_side_by_side(browser, site):
    """Chromium lets us see the answers to only the first of them."""

    async def both_rows(tab, origin):
        page = await browser.new_page()
        urls = [site.file(f"/{tab}{n}", body=f"{tab}{n}", wait=f"row{n}") for n in (1, 2)]
        moved = [site.url(status=302, location=u.replace(site.origin, origin)) for u in urls]
        links = await links_to(page, site, *moved, attribute="download")
        return [(await fetch(browser, page, link, 20))[0] for link in links]

    tabs = {"a": site.origin, "b": site.origin, "c": site.other_origin}
    jobs = asyncio.gather(*(both_rows(*each) for each in tabs.items()))
    for n in (1, 2):
        await until_async(lambda n=n: all(site.requests(f"/{tab}{n}") for tab in tabs))
        site.gates[f"row{n}"].set()
    assert await jobs == [[f"{tab}1", f"{tab}2"] for tab in tabs]


async def test_a_link_that_the_job_clicked_by_itself_is_not_the_next_links_file(
    browser, page, site
):
    urls = [site.file(f"/{name}.txt", body=name, wait=name) for name in ("old", "invoice-2")]
    old, new = await links_to(page, site, *urls, attribute="download")
    await old.click()

    async def answer():
        site.gates["old"].set()

    assert (await second_click_meets(answer, browser, page, site, new))[0] == "invoice-2"


async def test_a_neighbours_answer_from_the_same_address_is_not_ours(
    browser, page, site, monkeypatch
):
    checks, look = [], ClickTrace.look
    monkeypatch.setattr(ClickTrace, "look", lambda *args: checks.append(1) or look(*args))
    target = await button(page, site, "save('a', 'a'); open(url('b', true))")
    job = asyncio.create_task(fetch_all(browser, page, target))
    await until_async(lambda: site.requests("/b.txt"))
    ours, site.gates["b"] = site.gates["b"], threading.Event()
    site.gates["b"].set()
    await fetch(browser, None, await page.evaluate("origin + url('b', true)"))
    seen = len(checks)
    await until_async(lambda: len(checks) > seen + 4 or job.done())
    ours.set()
    assert [text for text, _ in await job] == ["a", "b"]


async def test_a_page_that_the_click_opens_may_give_one_of_them(browser, page, site, impatient):
    body = "`<meta http-equiv=refresh content='1;url=${url('b')}'>`"
    code = f"save('a', 'a'); open(answer({{type: 'text/html', body: {body}}}))"
    files = await fetch_all(browser, page, await button(page, site, code))
    assert [text for text, _ in files] == ["a", "b"]


async def test_more_files_at_once_than_chromium_takes(browser, page, site):
    target = await button(page, site, "for (let i = 0; i < 14; i++) save('' + i, 'part-' + i)")
    files = await fetch_all(browser, page, target)
    assert sorted(int(text) for text, _ in files) == [*range(14)]


async def test_a_missing_or_bad_file_among_several_keeps_none(browser, page, site, impatient):
    for second, count, why in [
        ("", 2, "only 1 of 2 files came"),
        ("await fetch(answer({status: 500}))", None, "HTTP 500 .* a file may be missing"),
        ("""save('{"error": "expired"}', 'b')""", None, "sent an error"),
    ]:
        target = await button(page, site, f"await get('a'); {second}")
        with pytest.raises(LeasewrightError, match=why):
            await fetch_all(browser, page, target, count=count)
        assert not [*browser.scratch.glob("download-*")]


async def test_files_that_cannot_be_traced_count_if_each_click_gives_one(browser, page, site):
    target = await button(page, site, "order('invoice-' + n)", WORKER)
    for name in ("invoice-1", "invoice-2"):
        site.gates[name].set()
        assert (await fetch(browser, page, target))[0] == name


async def test_and_fail_the_job_if_one_may_be_an_earlier_clicks(browser, page, site, monkeypatch):
    monkeypatch.setattr("leasewright.browser.downloads.click._QUIET", 30)
    target = await button(page, site, "order('invoice-' + n, 'receipt-' + n)", WORKER)
    site.gates["invoice-1"].set()
    assert (await fetch(browser, page, target))[0] == "invoice-1"

    async def answer():
        site.gates["receipt-1"].set()

    with pytest.raises(LeasewrightError, match="may be an earlier click's"):
        await second_click_meets(answer, browser, page, site, target)


async def test_or_if_the_site_refused_this_click(browser, page, site):
    code = """if (n > 1) return fetch(answer({status: 500, wait: "receipt-1"}));
        save("invoice-1", "a"); order("receipt-1")"""
    target = await button(page, site, code, WORKER)
    assert (await fetch(browser, page, target))[0] == "invoice-1"
    second = asyncio.create_task(fetch(browser, page, target))
    await until_async(lambda: site.requests("/api"))
    site.gates["receipt-1"].set()
    with pytest.raises(LeasewrightError, match="HTTP 500"):
        await second


async def test_or_the_answer_to_a_click_that_was_given_up(browser, page, site):
    target = await button(page, site, "order('invoice-' + n)", WORKER)
    first = asyncio.create_task(fetch(browser, page, target))
    await until_async(lambda: site.requests("/invoice-1.txt"))
    first.cancel()

    async def answer():
        site.gates["invoice-1"].set()

    with pytest.raises(LeasewrightError, match="late answer to an earlier click"):
        await second_click_meets(answer, browser, page, site, target)


async def test_a_poll_that_the_first_click_began_may_bring_the_seconds_file(browser, page, site):
    code = """wanted.push("invoice-" + n); polling ||= setInterval(async () => {
        await fetch(answer({body: "{}"})); if (++polls % 4 == 0 && wanted.length) get(wanted.pop());
    }, 30)"""
    target = await button(page, site, code, "let polling, polls = 0, wanted = []")
    for name in ("invoice-1", "invoice-2"):
        assert (await fetch(browser, page, target))[0] == name


async def test_the_pages_own_calls_work_as_before(browser, page, site):
    code = """const seen = window.seen = [];
        onunhandledrejection = () => seen.push("unhandled");
        fetch("bad:").then(); seen.push(fetch("/").abort);
        clearTimeout(setTimeout(() => seen.push("cleared")));
        await new Promise(done => setTimeout(done, 1, "given")).then(given => seen.push(given));
        while (!seen.includes("unhandled")) await sleep(5);
        save(seen.sort().join(), "seen")"""
    setup = "const real = fetch; fetch = u => Object.assign(real(u), {abort: 'abort'})"
    target = await button(page, site, code, setup)
    assert (await fetch(browser, page, target))[0] == "abort,given,unhandled"


async def test_a_link_may_get_its_address_as_it_is_clicked(browser, page, site):
    setup = """const link = add("a", {href: "#", target: "_blank", textContent: "Late"});
        link.onclick = () => { link.href = url("late-" + ++n) }"""
    await button(page, site, "", setup)
    for name in ("late-1", "late-2"):
        assert (await fetch(browser, page, page.get_by_text("Late")))[0] == name


async def test_a_file_that_the_jobs_route_gives_is_the_clicks(browser, page, site):
    attached = {"content-disposition": "attachment"}
    await page.route("**/routed*", lambda route: route.fulfill(body="routed", headers=attached))
    target = await button(page, site, "location = '/routed?' + n")
    for _ in range(2):
        assert (await fetch(browser, page, target))[0] == "routed"


async def test_the_page_may_have_its_own_variables_by_the_browsers_names(browser, page, site):
    setup = (
        "var URL = url('mine'), navigation = {}; function print() { fetch(URL); location = URL }"
    )
    assert (await fetch(browser, page, await button(page, site, "print()", setup)))[0] == "mine"
