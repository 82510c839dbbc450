import re
from urllib.parse import quote

import pytest
import pytest_asyncio

from leasewright import receipts
from leasewright.demo.site.server import HOST, Response, Server, as_json, redirect
from leasewright.errors import InvalidInput, OutOfCredit, ReceiptError
from tests.probe.conftest import chromium, context  # noqa: F401
from tests.support.waiting import until_async

pytestmark = pytest.mark.asyncio(loop_scope="module")

BRIEF = {"timeout": 0.2}


def respond(request):
    if "to" in request.query:
        return redirect(request.query["to"])
    status = int(request.query.get("status", 200))
    if request.path == "/join":
        return as_json({"id": "e1", "jobs": [{"id": 0}], "none": None, "token": "s3cret"}, status)
    return Response(f"<!doctype html><body>{request.query.get('html', 's3cret')}".encode(), status)


@pytest.fixture(scope="module")
def url():
    server = Server(0, respond)
    yield f"http://{HOST}:{server.port}"
    server.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def page(context, url):  # noqa: F811
    page = await context.new_page()
    await page.goto(f"{url}/compose?token=s3cret")
    return page


def run(page, script):
    reading = "const fetch = (...args) => window.fetch(...args).then(answer => answer.text());"
    return lambda: page.evaluate(f"async () => {{ {reading} {script} }}")


async def refused(attempt, message):
    with pytest.raises(ReceiptError, match=message) as caught:
        await attempt
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("pattern", ["**/renders/*", "/renders/*", re.compile(r"/renders/\d+")])
async def test_a_redirect_after_a_click_gives_its_url(page, url, pattern):
    await page.set_content("<form method=post action='/send?to=/renders/7?a=b/c'><button>Go")
    receipt = await receipts.from_redirect(page, page.get_by_text("Go"), pattern)
    assert receipt == f"{url}/renders/7?a=b/c"


async def test_a_group_picks_the_id_from_an_address_that_passes_at_once(page):
    action = run(page, "history.pushState(0, '', '/renders/7'); history.pushState(0, '', '/home')")
    assert await receipts.from_redirect(page, action, re.compile(r"/renders/(\d+)")) == "7"


@pytest.mark.parametrize("then", ["/renders/7", "/renders/7?error=s3cret", "/renders/", "/login"])
async def test_the_earlier_address_is_no_receipt(page, url, then):
    await page.goto(f"{url}/renders/7")
    attempt = receipts.from_redirect(page, lambda: page.goto(url + then), "/renders/*", **BRIEF)
    await refused(attempt, "no new address")


async def test_two_addresses_or_an_error_page_are_no_receipt(page, url):
    twice = run(page, "for (const n of [1, 2]) history.pushState(0, '', `/renders/${n}?s3cret`)")
    await refused(receipts.from_redirect(page, twice, "/renders/*"), "2 addresses")
    failing = f"{url}/renders/3?status=500"
    await refused(
        receipts.from_redirect(page, lambda: page.goto(failing), "/renders/*"), "HTTP 500"
    )


async def test_a_sign_in_page_that_names_the_form_is_no_receipt(page, url):
    attempt = receipts.from_redirect(
        page, lambda: page.goto(f"{url}/login?next=/renders/new"), "**/renders/*", **BRIEF
    )
    await refused(attempt, "no new address")


async def test_a_status_stands_in_for_an_answer_that_is_no_json(page, url):
    def send(query, status):
        action = run(page, f"fetch('/send?{query}', {{method: 'POST'}})")
        return receipts.from_response(page, action, "/send", method="POST", status=status)

    assert await send("to=/renders/7", 303) == f"{url}/renders/7"
    assert await send("status=202", 202) == f"{url}/send?status=202"
    await refused(send("status=200", 303), "does not have the status 303")
    await refused(send("to=/login?s3cret", 303), "leads to a sign-in page")
    await refused(send("status=500", 200), "HTTP 500")


async def test_a_frames_address_is_no_receipt(page):
    attempt = receipts.from_redirect(
        page, lambda: page.set_content("<iframe src=/renders/1></iframe>"), "/renders/*", **BRIEF
    )
    await refused(attempt, "no new address")


async def test_a_closed_tab_ends_the_wait(page):
    await refused(receipts.from_redirect(page, page.close, "/renders/*"), "tab closed")


@pytest.mark.parametrize(
    ("address", "field", "receipt"),
    [("/join?x=1", "id", "e1"), ("/join", "jobs.0.id", 0), ("/join?to=/join", "id", "e1")],
)
async def test_a_response_gives_its_field(page, address, field, receipt):
    action = run(page, f"fetch('{address}', {{method: 'POST'}})")
    assert await receipts.from_response(page, action, "**/join", field=field) == receipt


@pytest.mark.parametrize(
    ("script", "field", "message"),
    [
        ("await fetch('/join'); await fetch('/join')", "id", "2 requests"),
        ("fetch('/join?status=429&token=s3cret')", "id", "HTTP 429"),
        ("fetch('/join?to=/login')", "id", "not JSON"),
        ("fetch('/join')", "none", "no value at 'none'"),
        ("fetch('/join')", "jobs.1.id", "no value at"),
    ],
)
async def test_a_doubtful_response_is_no_receipt(page, script, field, message):
    await refused(receipts.from_response(page, run(page, script), "/join", field=field), message)


@pytest.mark.parametrize(("first", "certain"), [(429, True), (500, False)])
async def test_a_refusal_is_not_believed_after_a_try_that_may_have_been_taken(page, first, certain):
    def send(status):
        action = run(page, f"fetch('/join?status={status}', {{method: 'POST'}})")
        return receipts.from_response(page, action, f"/join?status={status}")

    receipts.used.set([])
    await refused(send(first), f"HTTP {first}")
    with pytest.raises(ReceiptError, match="HTTP 402") as caught:
        await send(402)
    assert isinstance(caught.value, OutOfCredit) is certain


async def test_the_method_tells_requests_apart(page):
    action = run(page, "await fetch('/join?status=404'); await fetch('/join', {method: 'POST'})")
    assert (await receipts.from_response(page, action, "/join", method="post"))["id"] == "e1"


async def test_the_answer_to_an_earlier_request_is_no_receipt(page):
    held = []
    await page.route("**/join", lambda route: held.append(route))
    async with page.expect_request("**/join"):
        await run(page, "fetch('/join')")()
    await until_async(lambda: held, what="the request")
    attempt = receipts.from_response(page, held[0].continue_, "/join", **BRIEF)
    await refused(attempt, "sent no request")


HISTORY = """<textarea>job-1</textarea><p hidden>job-1</p><table>
    <tr><td>job-12<td><a href=/renders/12>Open</a>
    <tr data-id=one><td>a fox (job-1).<td><a href=/renders/1>Open</a>
    <tr><td>job-1-b<tr><td>old-job-1<tr><td>job-1.5<tr data-job=job-3 data-id=three><td>a cat
    <tr><td>job-4<tr><td>job-4</table>"""


async def test_an_element_is_found_by_the_whole_marker(page, url):
    await page.set_content(HISTORY)
    rows = page.locator("tr")
    assert await receipts.from_element(page, "job-1") == "a fox (job-1)."
    assert await receipts.from_element(page, "job-1", attribute="data-id") == "one"
    assert await receipts.from_element(rows, "job-1", attribute="href") == f"{url}/renders/1"
    assert await receipts.from_element(rows, "job-3", attribute="data-id") == "three"


async def test_no_element_or_several_are_no_receipt(page):
    await page.set_content(HISTORY)
    await refused(receipts.from_element(page, "job", **BRIEF), "no element")
    await refused(receipts.from_element(page, "job-.", **BRIEF), "no element")
    await refused(receipts.from_element(page, "job-4"), "2 elements")
    await refused(receipts.from_element(page, "job-1", attribute="title"), "0 values")
    table = page.locator("table")
    await refused(receipts.from_element(table, "job-1", attribute="href"), "2 values")
    stale = receipts.from_element(page, "job-1", action=run(page, ""), **BRIEF)
    await refused(stale, "no new element")


async def test_an_element_is_awaited_across_a_navigation(page):
    html = quote("<p>Saved job-1</p>")
    action = run(page, f"setTimeout(() => location = '/done?html={html}', 50)")
    assert await receipts.from_element(page, "job-1", action=action) == "Saved job-1"


async def test_bad_arguments_are_refused(page):
    with pytest.raises(InvalidInput, match="marker is empty"):
        await receipts.from_element(page, " ")
    with pytest.raises(InvalidInput, match="locator or a function"):
        await receipts.from_redirect(page, "text=Go", "/renders/*")
