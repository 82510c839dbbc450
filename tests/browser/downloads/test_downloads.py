import asyncio
import html
import re
from contextlib import suppress

import psutil
import pytest

from leasewright.browser.downloads import blank_tabs
from leasewright.browser.downloads.download import download
from leasewright.errors import BrowserError, InvalidInput, LeasewrightError, TimedOut
from leasewright.model.proxy import Proxy
from tests.browser.browsers import on_both, tabs_of
from tests.browser.downloads.fetching import PDF, fetch, links_to
from tests.support.proxy import ForwardProxy
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")
LINKS = ["", "download", "target=_blank"]


def files_in(scratch):
    return [*scratch.glob("download-*"), *scratch.glob("*/downloads/*")]


@on_both
async def test_a_url_is_fetched_with_the_login_and_leaves_the_page_alone(browser, page, site):
    await page.goto(address := site.url("/home", set_cookie="login=1; SameSite=Strict"))
    for kind in ("image/png", "video/mp4", "application/pdf", "text/html"):
        relative = site.file("/out.dat", type=kind, body=PDF + kind).removeprefix(site.origin)
        assert (await fetch(browser, page, relative))[0] == PDF + kind
    assert [seen.headers["Cookie"] for seen in site.requests("/out.dat")] == ["login=1"] * 4
    assert page.url == address
    assert [tab.url for tab in tabs_of(browser)] == [address, "about:blank"]


async def test_the_name_comes_from_the_site_after_redirects(browser, site):
    final = site.file(body="ok", content_disposition='inline; filename="fox.png"')
    assert await fetch(browser, None, site.url(status=302, location=final)) == ("ok", "fox.png")


@pytest.mark.parametrize(
    ("browser", "attribute"),
    [*(("shell", attribute) for attribute in LINKS), ("full", "target=_blank")],
    indirect=["browser"],
)
async def test_a_link_gives_its_file_whether_inline_or_attached(browser, page, site, attribute):
    inline = site.file("/a.png", type="image/png", body="inline")
    attached = site.file("/b", body="attached", content_disposition="attachment; filename=b.txt")
    first, second = await links_to(page, site, inline, attached, attribute=attribute)
    assert await fetch(browser, page, first) == ("inline", "a.png")
    assert await fetch(browser, page, second) == ("attached", "b.txt")
    assert len(site.requests("/a.png")) == 1
    assert page.url.endswith("/links")


VIEWERS = """
<form method=post action="{pdf}" target=_blank><button id=post_new_tab>view</button></form>
<form method=post action="{pdf}" target=preview><button id=post_frame>view</button></form>
<form method=post action="{pdf}" target=foreign><button id=post_foreign_frame>view</button></form>
<button id=frame_src onclick="show('iframe', '{pdf}')">view</button>
<button id=viewer_tab onclick="window.open('{viewer}')">view</button>
<button id=blob_new_tab onclick="blob(url => window.open(url))">view</button>
<button id=blob_noopener onclick="blob(url => window.open(url, '', 'noopener'))">view</button>
<button id=blob_link
  onclick="blob(href => make('a', {{href, target: '_blank'}}).click())">v</button>
<button id=blob_embed onclick="blob(url => show('embed', url))">view</button>
<button id=blob_object
  onclick="blob(data => document.body.append(make('object', {{data}})))">v</button>
<button id=blob_later_tab onclick="const t = window.open(); blob(u => t.location = u)">v</button>
<button id=blob_same_tab onclick="blob(url => location = url)">view</button>
<button id=blob_frame onclick="blob(url => show('iframe', url))">view</button>
<button id=blob_saved onclick="blob(save)">view</button>
<iframe name=preview></iframe><iframe name=foreign src="{foreign}"></iframe>
<script>
  const make = (tag, facts) => Object.assign(document.createElement(tag), facts);
  const show = (tag, src) => document.body.append(make(tag, {{src}}));
  const save = href => make("a", {{href, download: "a.pdf"}}).click();
  async function blob(use) {{
    window.url = URL.createObjectURL(await (await fetch("{pdf}")).blob());
    use(url);
    URL.revokeObjectURL(url);
  }}
</script>
"""


@on_both
async def test_a_pdf_that_a_click_shows_is_saved_once(browser, site):
    pdf = site.file("/statement", type="application/pdf", body=PDF)
    viewer = site.url("/viewer", body=f'<iframe src="{html.escape(pdf)}"></iframe>')
    content = VIEWERS.format(pdf=pdf, viewer=viewer, foreign=site.other_origin)
    for number, button in enumerate(re.findall(r"<button id=(\w+)", content), 1):
        page = await browser.new_page()
        await page.goto(address := site.url("/statements", body=content))
        print("Clicking", button)
        assert (await fetch(browser, page, page.locator(f"#{button}"), 20))[0] == PDF
        assert len(site.requests("/statement")) == number, button
        assert page.url == address, button
        assert not await page.evaluate("window.url && fetch(url).then(() => 1, () => 0)"), button
        await browser.close_page(page)


@on_both
async def test_a_frame_or_embed_gives_the_file_that_it_shows(browser, page, site):
    pdf = html.escape(site.file("/statement", type="application/pdf", body=PDF))
    await page.goto(site.url(body=f'<embed src="{pdf}"><object data="{pdf}"></object>'))
    for tag in ("embed", "object"):
        assert (await fetch(browser, page, page.locator(tag)))[0] == PDF
    first, second = (site.url("/a.txt", type="text/plain", body=each) for each in "12")
    await page.goto(site.url(body=f'<iframe src="{html.escape(first)}"></iframe>'))
    await page.frames[1].goto(second)
    assert (await fetch(browser, page, page.locator("iframe")))[0] == "2"


@on_both
async def test_other_frames_and_a_neighbours_pdf_are_not_the_file(browser, page, site):
    neighbour = await browser.new_page()
    (link,) = await links_to(page, site, site.file(body="ours", wait="file"), attribute="download")
    job = asyncio.create_task(fetch(browser, page, link))
    await until_async(lambda: site.requests("/result.bin"))
    add_frame = """src => new Promise(onload => document.body.append(
        Object.assign(document.createElement("iframe"), {src, onload})))"""
    blob = await page.evaluate("URL.createObjectURL(new Blob(['<p>ad'], {type: 'text/html'}))")
    for address in (site.url(status=404), site.url(type="text/plain"), blob):
        await page.evaluate(add_frame, address)
    theirs = html.escape(site.file("/theirs", type="application/pdf", body=PDF))
    async with neighbour.expect_response("**/theirs?*") as response:
        await neighbour.goto(site.url(body=f'<iframe src="{theirs}">'), wait_until="commit")
    assert "content-disposition" not in (await response.value).headers
    site.gates["file"].set()
    assert (await job)[0] == "ours"
    await browser.close_page(neighbour)
    for file in browser.scratch.glob("*/downloads/*"):
        file.unlink()


class SignedOut(Exception):
    pass


async def signed_out():
    raise SignedOut


@on_both
async def test_a_page_counts_only_once_the_check_has_passed(browser, page, site, scratch):
    report = site.url("/report.html", body="<html>sales")
    with pytest.raises(SignedOut):
        await fetch(browser, page, report, confirm_signed_in=signed_out)
    await until_async(lambda: not files_in(scratch))
    assert await fetch(browser, page, report) == ("<html>sales", "report.html")
    pdf = site.url("/a.pdf", type="text/html", body=PDF)
    assert (await fetch(browser, page, pdf, confirm_signed_in=signed_out))[0] == PDF


async def test_a_click_that_leads_to_the_sign_in_page_runs_the_check(
    browser, page, site, monkeypatch
):
    monkeypatch.setattr("leasewright.browser.downloads.download._PATIENCE", 0)
    (link,) = await links_to(page, site, site.url("/a.pdf", status=302, location="/login"))
    with pytest.raises(SignedOut):
        await fetch(browser, page, link, confirm_signed_in=signed_out)


async def test_a_page_that_begins_the_download_later_is_waited_for(
    browser, page, site, monkeypatch
):
    async def signed_in():
        site.gates["file"].set()

    monkeypatch.setattr("leasewright.browser.downloads.download._PATIENCE", 0)
    file = site.file(body="ok", wait="file")
    (link,) = await links_to(page, site, site.url(body=f"<script>location = '{file}'</script>"))
    assert (await fetch(browser, page, link, confirm_signed_in=signed_in))[0] == "ok"


async def test_blob_and_data_urls(browser, page, site):
    await page.goto(site.url())
    blob = await page.evaluate("URL.createObjectURL(new Blob(['made here']))")
    assert (await fetch(browser, page, blob))[0] == "made here"
    assert await fetch(browser, None, "data:image/png;base64,aGk=") == ("hi", "download.png")


@pytest.mark.parametrize("url", ["file:///nothing", "/relative", "data:nonsense"])
async def test_other_addresses_are_refused(browser, url):
    with pytest.raises(InvalidInput):
        await fetch(browser, None, url)


@pytest.mark.parametrize("attribute", [None, *LINKS])
async def test_errors_and_short_bodies_give_no_file(browser, page, site, scratch, attribute):
    bad = {
        site.file(status=404): "HTTP 404",
        site.file(status=202): "HTTP 202",
        site.file(status=206, body="ab", content_range="bytes 0-1/9"): "only a part",
        site.file(no_length=1, body="%PDF-1.4 and no more"): "short of its end",
        site.file(body="<!DOCTYPE html><p>Oops"): "a web page in place of a .bin file",
        site.file(cut=100, megabytes=1): "bytes|broke off|request failed",
        site.file(cut=1, chunked=1, body="x" * 5000): "broke off|request failed",
    }
    sources = bad if attribute is None else await links_to(page, site, *bad, attribute=attribute)
    for source, message in zip(sources, bad.values(), strict=True):
        with pytest.raises(LeasewrightError, match=message):
            await fetch(browser, page, source)
    await until_async(lambda: not files_in(scratch))


@on_both
async def test_a_body_cut_off_after_the_download_began_gives_no_file(browser, site, scratch):
    url = site.file(megabytes=1, cut=100, stall="cut")
    job = asyncio.create_task(fetch(browser, None, url))
    await until_async(lambda: files_in(scratch))
    site.gates["cut"].set()
    with pytest.raises(LeasewrightError, match=r"of 1000107 bytes|broke off"):
        await job
    await until_async(lambda: not files_in(scratch))


async def test_one_name_finishing_out_of_order_in_one_tab_and_in_several(browser, page, site):
    def url(key):
        return site.file(megabytes=1, body=key, stall=key)

    other = await browser.new_page()
    sources = [
        *await links_to(page, site, url("a"), url("b")),
        *await links_to(other, site, url("c")),
    ]
    jobs = [asyncio.create_task(fetch(browser, page, s)) for s in (*sources, url("d"), url("e"))]
    await until_async(lambda: len(site.requests("/result.bin")) == 5)
    for key, job in zip("edcba", reversed(jobs), strict=True):
        site.gates[key].set()
        content, name = await job
        assert (content.lstrip("x"), name) == (key, "result.bin")


async def test_a_late_answer_to_an_abandoned_click_is_not_the_next_file(browser, page, site):
    urls = site.file("/old", body="old", wait="old"), site.file("/new", body="new", wait="new")
    old, new = await links_to(page, site, *urls, attribute="download")
    first = asyncio.create_task(fetch(browser, page, old))
    await until_async(lambda: site.requests("/old"))
    first.cancel()
    second = asyncio.create_task(fetch(browser, page, new))
    await until_async(lambda: site.requests("/new"))
    async with page.expect_download() as late:
        site.gates["old"].set()
    site.gates["new"].set()
    assert (await second)[0] == "new"
    await (await late.value).delete()


async def test_a_neighbour_navigates_undisturbed(browser, page, site):
    neighbour = await browser.new_page()
    (link,) = await links_to(page, site, site.file(body="ours", wait="file"))
    job = asyncio.create_task(fetch(browser, page, link))
    await until_async(lambda: site.requests("/result.bin"))
    assert (await neighbour.goto(site.url(status=404))).status == 404
    slow = asyncio.create_task(neighbour.goto(site.url("/slow", type="text/plain", wait="page")))
    await until_async(lambda: site.requests("/slow"))
    site.gates["file"].set()
    assert (await job)[0] == "ours"
    site.gates["page"].set()
    assert (await slow).ok


async def test_cancel_and_timeout_leave_nothing(browser, site, scratch):
    job = asyncio.create_task(fetch(browser, None, site.file(megabytes=2, stall="never")))
    await until_async(lambda: files_in(scratch) and blank_tabs._idle.get(browser))
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    with pytest.raises(TimedOut, match="did not begin"):
        await fetch(browser, None, site.file(wait="never"), timeout=0.3)
    await until_async(lambda: not files_in(scratch) and not tabs_of(browser))


async def test_a_shutdown_in_the_middle_gives_no_file(launch, site, scratch):
    browser = await launch()
    job = asyncio.create_task(fetch(browser, None, site.file(megabytes=2, stall="never")))
    await until_async(lambda: files_in(scratch))
    await browser.kill()
    with pytest.raises(BrowserError):
        await job
    assert not files_in(scratch)


async def test_downloads_go_through_the_proxy(launch, site):
    with ForwardProxy("user", "secret", headers={"X-Via": "proxy"}) as proxy:
        browser = await launch(proxy=Proxy.parse(proxy.url))
        assert (await fetch(browser, None, site.file(type="image/png", body="ok")))[0] == "ok"
    assert [seen.headers["X-Via"] for seen in site.seen] == ["proxy"]


async def test_300_megabytes_keep_memory_flat(launch, site, driver):
    browser = await launch()
    await fetch(browser, None, site.file(body="ok"))
    watched = [psutil.Process(), psutil.Process(driver.pid), *launch.processes()]

    def memory():
        total = 0
        for process in watched:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    before, growth = memory(), 0
    job = asyncio.create_task(
        download(browser, None, site.file(type="video/mp4", megabytes=300, body="end"), 120)
    )
    while not (await asyncio.wait([job], timeout=0.02))[0]:
        growth = max(growth, memory() - before)
    [(file, _)] = job.result()
    size = file.stat().st_size
    file.unlink()
    assert size == 300_000_003
    assert growth < 100_000_000
