"""What a person could save is kept. Where nothing can be, the error says why."""

import asyncio
import html
import time

import pytest

from leasewright.browser.downloads import dead_ends
from leasewright.browser.downloads.dead_ends import DeadEnds
from leasewright.errors import LeasewrightError
from tests.browser.browsers import on_both
from tests.browser.downloads.fetching import HELPERS, PDF, button, fetch, fetch_all
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")

PICK = "const file = await showSaveFilePicker({suggestedName: 'sales.csv'});"
OPEN = PICK + "const out = await file.createWritable();"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="90"/>'


@on_both
async def test_a_save_dialog_gives_what_the_page_wrote(browser, page, site):
    for code in [
        OPEN + "await out.write('x,b'); await out.seek(0); await out.write('a'); await out.close()",
        OPEN + "await (await fetch(answer({body: 'a,b'}))).body.pipeTo(out)",
        OPEN
        + """await out.write('a,'); await out.close(); await sleep(800);
            const more = await file.createWritable({keepExistingData: true});
            await more.write({type: 'write', position: 2, data: 'b'}); await more.close()""",
        PICK
        + """new Worker(URL.createObjectURL(new Blob([`onmessage = async ({data}) => {
            const out = await data.createWritable(); await out.write('a,b'); out.close() }`])))
            .postMessage(file)""",
    ]:
        target = await button(page, site, code)
        assert await fetch(browser, page, target) == ("a,b", "sales.csv"), code
        assert await page.evaluate("navigator.storageBuckets.keys()") == []


@on_both
async def test_a_folder_dialog_gives_each_file(browser, page, site):
    code = """const folder = await showDirectoryPicker({mode: "readwrite"});
        for (const name of ["a", "b"]) {
            const file = await folder.getFileHandle(name + ".txt", {create: true});
            await (await fetch(url(name))).body.pipeTo(await file.createWritable());
        }"""
    files = await fetch_all(browser, page, await button(page, site, code))
    assert sorted(files) == [("a", "a.txt"), ("b", "b.txt")]


async def test_a_frame_may_leave_the_dialog_to_its_page(browser, page, site):
    inner = site.url(body="""<button onclick="parent.postMessage({}, '*')">Get</button>""")
    setup = f"""add('iframe', {{src: '{inner.replace(site.origin, site.other_origin)}'}});
        onmessage = async () => {{ {OPEN} await out.write('a,b'); out.close() }}"""
    await button(page, site, "", setup)
    assert (await fetch(browser, page, page.frame_locator("iframe").locator("button")))[0] == "a,b"


@on_both
async def test_a_picture_a_film_and_a_drawing_are_saved_as_shown(browser, page, site, impatient):
    picture = html.escape(site.url("/fox.svg", type="image/svg+xml", body=SVG))
    film = html.escape(site.url("/fox.mp4", type="video/mp4", body="\0film"))
    body = f"""{HELPERS}<img id=plain src="{picture}"><img id=icon src="{picture}">
        <video><source src="{film}"></video><canvas width=9 height=9></canvas>
        <img id=revoked onload="URL.revokeObjectURL(src)"><script>
        icon.addEventListener("click", () => get("full"));
        revoked.src = URL.createObjectURL(new Blob(['{SVG}'], {{type: "image/svg+xml"}}))
        </script>"""
    await page.goto(site.url(body=body))
    assert await fetch(browser, page, page.locator("#plain")) == (SVG, "fox.svg")
    assert len(site.requests("/fox.svg")) == 1
    assert await fetch(browser, page, page.locator("#revoked")) == (SVG, "download.svg")
    assert await fetch(browser, page, page.locator("#icon")) == ("full", "full.txt")
    assert await fetch(browser, page, page.locator("video")) == ("\0film", "fox.mp4")
    assert (await fetch(browser, page, page.locator("canvas")))[0].startswith("\x89PNG")


async def test_a_page_that_a_click_shows_is_kept_if_the_name_asks_for_one(browser, page, site):
    target = await button(page, site, "open(answer({type: 'text/html', body: '<html>sales'}))")
    assert (await fetch(browser, page, target, name="sales.html"))[0] == "<html>sales"
    blob = "URL.createObjectURL(new Blob(['<html>sales'], {type: 'text/html'}))"
    target = await button(page, site, f"open({blob})")
    assert (await fetch(browser, page, target, name="sales.html"))[0] == "<html>sales"


async def test_a_pdf_that_the_click_fetched_is_kept_unless_the_page_worked_on_it(
    browser, page, site, impatient
):
    pdf = site.url("/doc", type="application/pdf", body=PDF, content_disposition="x;filename=a.pdf")
    get = f"const blob = await (await fetch('{pdf}')).blob();"
    target, warnings = await button(page, site, get + "brokenViewer(blob)"), []
    assert await fetch(browser, page, target, warn=warnings.append) == (PDF, "a.pdf")
    assert "did not save it" in warnings[0]
    for more in ("await blob.arrayBuffer(); fillIn()", "await fetch(answer({status: 500}))"):
        with pytest.raises(LeasewrightError, match=r"script threw|HTTP 500"):
            await fetch(browser, page, await button(page, site, get + more))


async def test_an_address_that_only_the_page_can_fetch(launch, site):
    browser = await launch()
    page = await browser.new_page()
    signing = "const real = fetch; fetch = () => real(url('signed'))"
    await button(page, site, "", signing)
    assert await fetch(browser, page, site.file("/a.txt", status=401)) == ("signed", "a.txt")

    script = """oninstall = skipWaiting; onactivate = () => clients.claim(); onfetch = event =>
        event.request.url.includes("/made") && event.respondWith(new Response("a,b"))"""
    address = site.url("/worker.js", type="text/javascript", body=script)
    await button(page, site, "", f"navigator.serviceWorker.register('{address}')")
    await page.wait_for_function("navigator.serviceWorker.controller")
    for made_up in (site.url("/made.csv", status=404), site.url("/made.csv", body="<html>app")):
        assert await fetch(browser, page, made_up) == ("a,b", "made.csv")


DEAD_ENDS = {
    "": "started no download",
    "add('p', {textContent: 'Choose a format'})": "opens a menu",
    "await fetch(answer({status: 503}))": "HTTP 503 to http://127.0.0.1:[0-9]+/api\\.",
    "await fetch(answer({}), {method: 'POST'}); await fetch(answer({status: 402}))": "HTTP 402",
    "add('iframe', {src: answer({status: 404})})": "HTTP 404",
    """await fetch(answer({body: '{"error": "no credit"}'}), {method: 'POST'})""": "no credit",
    "if (confirm('Spend 5 credits?')) get('a')": "asked 'Spend 5 credits\\?' in a dialog",
    "alert('Nothing to export')": "said 'Nothing to export'",
    "print()": "print dialog",
    "setTimeout(() => exportIt())": "script threw .*exportIt",
    OPEN + "await out.write('a'); await out.abort()": "save dialog, and then finished no file",
    "location = answer({type: 'text/html', body: '<p>Our plans'})": "a web page",
    "open(answer({type: 'text/html', body: '<iframe></iframe><input type=password>'}))": "password",
}


async def test_a_click_that_can_give_no_file_says_why_before_the_time_limit(
    browser, site, impatient
):
    async def one(code, why):
        page = await browser.new_page()
        target = await button(page, site, code)
        with pytest.raises(LeasewrightError, match=why):
            await fetch(browser, page, target)

    await asyncio.gather(*(one(*case) for case in DEAD_ENDS.items()))


async def test_a_blob_that_is_gone_or_a_stream_says_so(browser, page, site):
    await button(page, site, "", "add('video', {src: URL.createObjectURL(new MediaSource())})")
    gone = await page.evaluate(
        "u = URL.createObjectURL(new Blob(['a'])), URL.revokeObjectURL(u), u"
    )
    for source in (gone, page.locator("video")):
        with pytest.raises(LeasewrightError, match="let go of that blob, or it is a stream"):
            await fetch(browser, page, source)


async def test_a_click_that_may_yet_give_a_file_is_waited_for(
    browser, site, impatient, monkeypatch
):
    pushed = "new EventSource(answer({wait: 'never'}))"
    cases = [
        ("await get('slow', true)", ""),
        ("await sleep(1e6)", ""),
        ("fetch(answer({}), {method: 'POST'}); alert('Your export has begun')", pushed),
        ("""fetch(answer({body: '{"status": "queued"}'}), {method: 'POST'})""", pushed),
        ("worker.postMessage(1); fetch(answer({}))", "const worker = new Worker('data:,')"),
        ("add('iframe', {src: answer({type: 'text/html'})})", ""),
        ("early(answer({}), {method: 'POST'})", "const early = fetch"),
        ("b.animate({opacity: 0}, {duration: 99, iterations: Infinity})", ""),
        ("location = answer({type: 'text/html', body: '<iframe></iframe>It begins shortly'})", ""),
    ]

    first_look, outwaited, check = {}, set(), DeadEnds.check

    async def noted(self, *args):
        began = time.monotonic()
        await check(self, *args)
        if began > first_look.setdefault(self, began) + 3 * dead_ends.LONG_PATIENCE:
            outwaited.add(self)

    monkeypatch.setattr(DeadEnds, "check", noted)
    jobs = []
    for code, setup in cases:
        target = await button(page := await browser.new_page(), site, code, setup)
        jobs.append(asyncio.create_task(fetch(browser, page, target)))
    await until_async(lambda: len(outwaited) == len(jobs) or any(job.done() for job in jobs))
    assert [job.exception() for job in jobs if job.done()] == []
    for job in jobs:
        job.cancel()
    await asyncio.wait(jobs)


async def test_a_download_that_is_cut_off_says_what_it_waited_for(browser, page, site, monkeypatch):
    monkeypatch.setattr("leasewright.browser.downloads.download._PATIENCE", 0)
    target, warnings = await button(page, site, "get('slow', true)"), []
    job = asyncio.create_task(fetch(browser, page, target, warn=warnings.append))
    await until_async(lambda: site.requests("/slow.txt"))
    job.cancel()
    await asyncio.wait([job])
    assert len(warnings) == 1 and "click" in warnings[0]
