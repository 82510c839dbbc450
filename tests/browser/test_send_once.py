"""The driver sends a submission where no tunnel stands."""

import asyncio
import html
import random

import pytest

from leasewright.browser.interceptor import Interceptor
from leasewright.browser.send_once import cover, streams, uploads
from leasewright.browser.send_once.senders import Relay
from leasewright.model.proxy import Proxy
from tests.support.proxy import ForwardProxy
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")
SUBMIT = "**/submit*"


async def send_once(page, pattern):
    sender = await cover.send_once(page, pattern)
    sender.begin()
    return sender


async def open_form(page, site, action, attributes=""):
    form = (
        f'<meta charset=utf-8><form id=f method=post action="{html.escape(action)}" {attributes}>'
        "<input name=prompt value=fox><input id=i type=file name=file multiple><button>Go</button>"
    )
    await page.goto(site.url("/form", body=form, set_cookie="login=1"))


async def open_upload_form(page, site):
    await open_form(page, site, "/submit", "enctype=multipart/form-data")


@pytest.mark.parametrize(
    ("browser", "attributes"),
    [("shell", ""), ("shell", "target=_blank"), ("full", "")],
    indirect=["browser"],
)
async def test_a_dropped_connection_submits_twice_without_it_and_once_with_it(
    browser, page, site, attributes
):
    await open_form(page, site, site.url("/bare", drop=1), attributes)
    await page.click("button")
    await until_async(lambda: len(site.requests("/bare")) == 2)

    sender = await send_once(page, SUBMIT)
    await open_form(page, site, site.url("/submit", drop=1), attributes)
    await page.click("button")
    await until_async(lambda: sender.error)
    await browser.close_page(page)
    assert (len(site.requests("/submit")), sender.sent) == (1, 1)
    assert "login=1" not in sender.error


@pytest.mark.parametrize("browser", ["full"], indirect=True)
async def test_a_form_deep_inside_another_sites_frame_is_the_tabs_own(browser, page, site):
    def framed(url):
        return site.url(body=f'<iframe src="{html.escape(url)}"></iframe>')

    form = site.url(body='<form method=post action="/submit?drop=1"><button>Go</button>')
    inner = framed(form.removeprefix(site.origin)).replace(site.origin, site.other_origin, 1)
    sender = await send_once(page, None)
    await page.goto(framed(inner))
    await page.frames[-1].click("button")
    await until_async(lambda: sender.error or len(site.requests("/submit")) > 1)
    assert len(site.requests("/submit")) == 1


async def test_redirects_cookies_and_the_proxy_still_work(launch, site):
    with ForwardProxy("user", "secret", headers={"X-Via": "proxy"}) as proxy:
        page = await (await launch(proxy=Proxy.parse(proxy.url))).new_page()
        sender = await send_once(page, SUBMIT)
        moved = site.url("/moved/here", status=303, location="receipt", set_cookie="note=2; Path=/")
        await open_form(page, site, site.url("/submit", status=307, location=moved))
        await page.click("button")
        await page.wait_for_url("**/moved/receipt")
    (submission,), (receipt,) = site.requests("/moved/here"), site.requests("/moved/receipt")
    assert (submission.body, submission.headers["Cookie"]) == (b"prompt=fox&file=", "login=1")
    assert submission.headers["Origin"] == site.origin
    assert receipt.headers["Cookie"] == "login=1; note=2"
    assert {seen.headers["X-Via"] for seen in site.seen} == {"proxy"}
    assert (sender.sent, sender.error) == (1, None)


async def test_a_worker_that_dies_does_not_leave_chromium_to_send_it_again(page, site):
    await send_once(page, None)
    await page.goto(site.url())
    post = "url => fetch(url, {method: 'POST'}).then(() => 'sent', () => 'failed')"
    sending = asyncio.create_task(page.evaluate(post, site.url("/submit", wait="answer")))
    await until_async(lambda: site.requests("/submit"))
    await (await Interceptor._of_context[page.context]._session).detach()
    site.gates["answer"].set()
    assert (await sending, len(site.requests("/submit"))) == ("failed", 1)


async def test_a_scripts_answer_streams_and_its_cookie_is_kept(browser, page, site, monkeypatch):
    monkeypatch.setattr(streams, "_CALL_TIMEOUT", 600)
    sender = await cover.send_once(page, None, await Relay.of(browser, "test"))
    sender.begin()
    lazy = '<div style="height: 20000px"></div><iframe loading="lazy" src="/lazy"></iframe>'
    await page.goto(site.url(body=f"{lazy}<iframe src=/inner></iframe>"))
    post = "url => fetch(url, {method: 'POST', body: 'x'}).then(answer => answer.status)"
    assert await page.evaluate(post, site.url("/submit", set_cookie="whole=1")) == 200
    stream = site.url("/submit", chunked=1, stall="end", set_cookie="streamed=1")
    assert await page.frames[2].evaluate(post, stream) == 200
    site.gates["end"].set()
    assert (await page.evaluate("document.cookie"), sender.sent) == ("whole=1; streamed=1", 2)


async def test_other_tabs_and_get_requests_are_left_alone(browser, page, site):
    sender = await send_once(page, SUBMIT)
    await page.goto(site.url("/submit"))
    neighbour = await browser.new_page()
    await open_form(neighbour, site, "/submit")
    await neighbour.click("button")
    await until_async(lambda: len(site.requests("/submit")) == 2)
    assert sender.sent == 0


@pytest.mark.parametrize(
    "send", ["f.submit()", "fetch('/submit', {method: 'POST', body: new FormData(f)})"]
)
async def test_uploads_arrive_intact(page, site, tmp_path, send):
    files = {'fü"chs.png': random.Random(1).randbytes(500_000), "empty.txt": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    sender = await send_once(page, SUBMIT)
    await open_upload_form(page, site)
    await page.evaluate(f"i.onchange = () => {send}; 0")
    await page.set_input_files("#i", [tmp_path / name for name in files])
    await until_async(lambda: site.requests("/submit") or sender.error)
    assert sender.error is None
    (seen,) = site.requests("/submit")
    assert [content for _, content in seen.parts] == [b"fox", *files.values()]


async def test_a_file_chosen_earlier_and_a_bare_file_body(page, site, tmp_path):
    (file := tmp_path / "a.bin").write_bytes(content := random.Random(2).randbytes(100_000))
    await open_upload_form(page, site)
    await page.set_input_files("#i", file)
    sender = await send_once(page, None)
    for body in ("new FormData(f)", "i.files[0]", "''", "null"):
        await page.evaluate(f"fetch('/submit', {{method: 'POST', body: {body}}}).then(r => r.ok)")
    form, *bare = site.requests("/submit")
    assert form.parts[1] == ("a.bin", content)
    assert [seen.body for seen in bare] == [content, b"", b""]
    assert sender.sent == 4


@pytest.mark.parametrize(
    ("sizes", "body", "why"),
    [
        ([5], "(d => (d.append('x', i.files[0], 'renamed'), d))(new FormData)", "not chosen"),
        ([5, 6], "new FormData(f)", "different files"),
        ([uploads.MAX_UPLOAD_BYTES + 1], "new FormData(f)", "over 32 MiB"),
        ([5], "i.files[0].stream(), duplex: 'half'", "does not show"),
    ],
)
async def test_what_would_arrive_damaged_is_not_sent(page, site, tmp_path, sizes, body, why):
    files = [tmp_path / str(size) / "same.bin" for size in sizes]
    for file, size in zip(files, sizes, strict=True):
        file.parent.mkdir()
        with file.open("wb") as opened:
            opened.truncate(size)
    sender = await send_once(page, SUBMIT)
    await open_upload_form(page, site)
    await page.set_input_files("#i", files)
    await page.evaluate(f"fetch('/submit', {{method: 'POST', body: {body}}}).catch(() => 0)")
    assert (site.requests("/submit"), sender.sent) == ([], 0)
    assert why in sender.error
