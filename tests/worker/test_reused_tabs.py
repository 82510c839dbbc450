"""What a job leaves in its tab does not reach the next job that gets it."""

import asyncio
import contextlib
import threading

import pytest

from tests.support.generation import Generate
from tests.support.stores import add_signed_in, drain

FORM = """
<button id="buy" onclick="fetch('/bought')" hidden>Buy</button>
<button id="ask" onclick="document.title = confirm('Sure?')">Ask</button>
<iframe id="frame"></iframe>
<script>
  frame.src = `http://localhost:${location.port}/inner`
  addEventListener("pagehide", () => sessionStorage.setItem("parting", "word"))
  addEventListener("beforeunload", event => event.preventDefault())
</script>
"""
STORED = "Object.keys(sessionStorage)"


@pytest.fixture
def in_turn(app, client, site):
    """Runs each function as a job of one task, on one tab. Gives the pages that they got."""
    add_signed_in(client, site, tabs=1)
    site.pages |= {"/form": FORM, "/inner": "<p>Inner</p>", "/bought": "Thanks"}

    async def run(*steps, reuse_tab=True, failing=()):
        pages = []

        @app.task(reuse_tab=reuse_tab, max_attempts=1)
        async def visit(page, number: int):
            pages.append(page)
            assert page.url == "about:blank"
            await page.goto(f"{site.url}/form")
            await steps[number](page)

        jobs = [client.enqueue(visit, {"number": n}, profile="studio") for n in range(len(steps))]
        await drain(app)
        errors = [client.jobs.get(job.id).error for job in jobs]
        assert [each for n, each in enumerate(errors) if each and n not in failing] == []
        return pages

    return run


async def nothing(page):
    pass


def bought(site):
    return [visit for visit in site.requests if visit.path == "/bought"]


async def test_nothing_of_one_job_reaches_the_next_in_the_same_tab(in_turn, site):
    heard = []

    async def untidy(page):
        await page.goto(f"{site.url}/form?second")
        await page.route("**/account", lambda route: route.fulfill(body="Routed"))
        page.on("request", lambda request: heard.append(request.url))
        page.once("load", lambda _: heard.append("load"))
        page.once("console", lambda _: None)
        page.on("dialog", lambda dialog: dialog.accept())
        await page.click("#ask")
        for frame in page.frames:
            await frame.evaluate("sessionStorage.setItem('draft', 'fox')")
        await page.evaluate("window.name = 'mine'; console.error('mine')")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(page.click("#buy"), 0.2)
        await page.evaluate("addEventListener('storage', () => buy.click())")
        page.set_default_timeout(1)
        page.set_default_navigation_timeout(1)
        heard.clear()

    async def looks(page):
        assert [await frame.evaluate(STORED) for frame in page.frames] == [[], []]
        assert await page.evaluate("[window.name, history.length]") == ["", 2]
        assert "mine" not in [each.text for each in await page.console_messages()]
        await page.evaluate("buy.hidden = false")
        await page.click("#ask")
        assert await page.title() == "false"
        await page.goto(f"{site.url}/account")
        assert "Routed" not in await page.content()

    first, second = await in_turn(untidy, looks)

    assert first is second
    assert (heard, bought(site)) == ([], [])


async def test_a_job_puts_no_listener_for_requests_on_its_tab(in_turn):
    """Each would cost the driver one message to add it, and one to take it away."""

    async def counts(page):
        events = ("request", "response", "requestfailed")
        assert [page._impl_obj.listener_count(each) for each in events] == [0, 0, 0]

    await in_turn(counts, counts)


async def test_a_tab_is_closed_after_anything_that_cannot_be_undone(in_turn, site):
    left, release = [], threading.Event()

    async def fails(page):
        raise ValueError

    async def pop_up(page):
        async with page.expect_popup() as opened:
            await page.evaluate("open('/inner')")
        left.append(await opened.value)

    async def leaves(work):
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())

    async def clicks_later(page):
        await page.click("#buy")

    steps = [
        fails,
        pop_up,
        lambda page: leaves(page.click("#buy")),
        lambda page: leaves(clicks_later(page)),
        lambda page: asyncio.wait(
            [asyncio.ensure_future(asyncio.to_thread(release.wait))], timeout=0
        ),
        lambda page: page.add_init_script("window.marked = true"),
        lambda page: page.expose_function("marked", lambda: 1),
        lambda page: page.expose_binding("marked", lambda source: 1),
        lambda page: page.add_locator_handler(page.locator("#ask"), nothing),
        lambda page: page.route_web_socket("**", nothing),
        lambda page: page.set_extra_http_headers({"x-job": "1"}),
        lambda page: page.set_viewport_size({"width": 300, "height": 300}),
        lambda page: page.emulate_media(color_scheme="dark"),
        lambda page: page.keyboard.down("Shift"),
        lambda page: page.context.new_cdp_session(page),
        lambda page: page.goto(site.url.replace("127.0.0.1", "localhost") + "/inner"),
        lambda page: page.close(),
    ]

    async def shows_the_button(page):
        await page.evaluate("buy.hidden = false")
        assert left[0].is_closed()

    try:
        *spoiled, clean, again = await in_turn(*steps, shows_the_button, nothing, failing=[0])
    finally:
        release.set()

    assert [spoiled.index(page) for page in spoiled] == list(range(len(steps)))
    assert clean is again and clean not in spoiled
    assert bought(site) == []


async def test_a_handler_that_two_jobs_add_is_blamed_on_the_one_that_has_the_tab(in_turn, client):
    def broken(message):
        raise ValueError("in the handler")

    async def listens(page):
        page.on("console", broken)

    async def trips(page):
        await listens(page)
        async with page.expect_console_message():
            await page.evaluate("console.log(1)")

    await in_turn(listens, trips)

    assert "in the handler" in str([event.data for event in client.jobs.events(2)])


async def test_other_tasks_get_a_new_tab_that_was_opened_ahead(app, client, site):
    add_signed_in(client, site, tabs=2)
    pages, waiting = [], []

    @app.task(reuse_tab=True)
    async def reusing(page):
        pages.append(page)

    @app.task
    async def fresh(page):
        pages.append(page)
        while not (ahead := set(page.context.pages) - set(pages)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        waiting.extend(ahead)

    before = []
    for task in (reusing, fresh, fresh, reusing):
        before = [client.enqueue(task, profile="studio", after=before)]
    await drain(app)

    assert pages[0] is pages[3] and len(set(pages)) == 3
    assert pages[2] is waiting[0]


async def test_a_flow_and_a_plain_def_reuse_their_tabs(app, client, site, studio):
    pages = []

    @app.task(name="generate", reuse_tab=True, poll_every=0.05)
    class Reusing(Generate):
        async def configure(self, page, job):
            pages.append(page)
            await super().configure(page, job)

    @app.task(reuse_tab=True)
    def counts(page):
        page.goto(f"{site.url}/account")
        page.on("dialog", lambda dialog: dialog.accept())
        return [page.evaluate("confirm()"), sum("/account" in r.url for r in page.requests())]

    jobs = [studio(f"fox {number}") for number in range(8)]
    first = client.enqueue(counts, profile="studio", after=jobs)
    second = client.enqueue(counts, profile="studio", after=[first])
    await drain(app)

    assert sorted(each.prompt for each in site.submissions) == [f"fox {n}" for n in range(8)]
    assert len(set(pages)) <= 4
    assert client.jobs.get(second.id).result == [True, 2]


async def test_a_login_in_session_storage_is_not_reset_away(in_turn, client):
    client.profiles.set("studio", session_storage=True)

    async def signs_in(page):
        await page.evaluate("sessionStorage.setItem('token', 'abc')")

    async def is_signed_in(page):
        assert "token" in await page.evaluate(STORED)

    await in_turn(signs_in, is_signed_in)
