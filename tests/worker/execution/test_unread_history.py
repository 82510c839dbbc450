"""A sign-in page or an error page is no empty history, with no check too. The site is the judge."""

import asyncio
import json

import pytest

from leasewright import Flow, NotSubmitted
from leasewright.demo.site.server import Response, redirect
from tests.support.faulty_site import FaultySite
from tests.support.generation import Generate, SyncGenerate, is_signed_in, sign_in
from tests.support.stores import add_signed_in, drain

FORM = "<form><input name=user><input type=PASSWORD></form>"
ANSWERS = {
    "/empty": (200, "<h1>No orders</h1><a href=/older>Older</a><img src=/401>"),
    "/older": (200, "<script>function leave() { location.href = '/login' }</script>No orders"),
    "/401": (401, "Who are you?"),
    "/403": (403, "No"),
    "/404": (404, "No such order"),
    "/500": (500, "Oops"),
    "/welcome": (200, "Welcome"),
    "/meta": (200, '<meta http-equiv="Refresh" content="60; URL=/welcome">'),
    "/script": (200, "<script>location.replace('/welcome')</script>"),
    "/guard": (200, "<script>if (!window.user) location.href = '/welcome'</script>"),
    "/password": (200, FORM),
    "/drawn": (200, f"<body><script>document.body.innerHTML = '{FORM}'</script>"),
    "/routed": (200, "<script>history.replaceState(null, '', '/sign-in')</script>"),
}


class Site(FaultySite):
    def respond(self, request, account):
        if request.path == "/moved":
            return redirect("/welcome")
        if request.path in ANSWERS:
            status, body = ANSWERS[request.path]
            return Response(body.encode(), status)
        return super().respond(request, account)


@pytest.fixture
def site():
    with Site(render_seconds=0) as running:
        yield running


async def read(way, url, page, request):
    if way == "request":
        await request.get(url, params={"workspace": "a b"})
    elif way == "page":
        await page.goto(url, wait_until="commit")
        if url.endswith(("/script", "/guard")):
            await page.wait_for_url("**/welcome")
        await page.wait_for_load_state()
    elif way == "new tab":
        await (await page.context.new_page()).goto(url)
    else:
        await page.goto(url.rpartition("/")[0].replace("localhost", "127.0.0.1") + "/empty")
        await read_from_a_page(way, url, page)


async def read_from_a_page(way, url, page):
    if way == "fetch":
        await page.evaluate("url => fetch(url).then(got => got.text(), () => '')", url)
    elif way == "link":
        await page.click("text=Older")
        await page.wait_for_url("**/older")
    elif way == "frame":
        add = """src => new Promise(onload =>
            document.body.append(Object.assign(document.createElement("iframe"), {src, onload}))
        ).then(() => null)"""
        await page.evaluate(add, url)
    else:
        async with page.expect_popup() as opening:
            await page.evaluate("url => { open(url) }", url)
        popup = await opening.value
        await (popup.wait_for_url("**/welcome") if "guard" in url else popup.wait_for_load_state())
        await popup.close()


def orders(app, client, site, cases):
    """One job for each case, whose first `submit` is taken and gives no receipt."""
    taken = []

    @app.task(name="order", settle=0, lock=None, halt_after=100)
    class Order(Flow):
        way: str
        path: str

        async def submit(self):
            taken.append((self.way, self.path))
            if taken.count((self.way, self.path)) == 1:
                raise RuntimeError("the confirmation could not be read")
            return f"{self.way} {self.path}"

        async def recover(self, page, request):
            other = site.url.replace("127.0.0.1", "localhost")
            url = other + "/401" if self.path == "elsewhere" else site.url + self.path
            await read(self.way, url, page, request)
            raise NotSubmitted

    add_signed_in(client, site, tabs=4)
    jobs = {
        (way, path): client.enqueue("order", {"way": way, "path": path}, profile="studio")
        for way, path in cases
    }
    return jobs, taken


SEEN = {
    "/401": "answered 401",
    "/403": "answered 403",
    "/500": "answered 500",
    "/moved": "redirect",
    "/meta": "redirect",
    "/script": "redirect",
    "/password": "password field",
    "/guard": "redirected to",
    "/drawn": "password field",
    "/routed": "/sign-in",
    "elsewhere": "/401",
}
SUSPECT = [
    *(("page", path) for path in list(SEEN)[:-1]),
    *(("request", path) for path in list(SEEN)[:7]),
    *(("fetch", path) for path in ("/401", "/500", "/moved", "/password", "elsewhere")),
    *(("frame", path) for path in ("/403", "/moved", "/drawn")),
    *(("pop-up", path) for path in ("/401", "/moved", "/guard")),
    ("new tab", "/401"),
]
PLAIN = [
    *((way, "/empty") for way in ("page", "request", "fetch", "frame", "pop-up", "link")),
    ("request", "/older"),
    ("request", "/404"),
]


async def test_with_no_check_only_a_plain_empty_history_is_believed(app, client, site):
    # Mixed, since jobs that run side by side must not take each other's pages for their own.
    jobs, taken = orders(app, client, site, sorted(SUSPECT + PLAIN))
    await drain(app)

    assert {case for case in jobs if taken.count(case) == 2} == set(PLAIN)
    for case in SUSPECT:
        job = client.jobs.get(jobs[case].id)
        assert (job.state, job.reason) == ("in_doubt", "needs_decision"), case
        assert SEEN[case[1]] in job.detail, case
        assert ("@app.check would settle" in job.detail) == (case[1] != "/500"), case


async def test_a_check_settles_all_but_a_history_that_was_refused_or_broken(app, client, site):
    @app.check
    async def check(request):
        return (await request.get(f"{site.url}/history")).ok

    settled = [("page", "/moved"), ("page", "/password"), ("fetch", "/401")]
    unread = [("page", "/500"), ("request", "/500"), ("fetch", "/500"), ("request", "/403")]
    jobs, taken = orders(app, client, site, settled + unread)
    await drain(app)

    assert {case for case in jobs if taken.count(case) == 2} == set(settled)
    assert {client.jobs.get(jobs[case].id).reason for case in unread} == {"needs_decision"}


async def test_a_plain_def_that_is_signed_out_pays_once_and_goes_on_after_a_sign_in(
    app, client, site, studio, tmp_path
):
    @app.task(name="generate", poll_every=0.05, settle=0)
    class Naive(SyncGenerate):
        def submit(self, page):
            super().submit(page)
            raise RuntimeError("the confirmation could not be read")

        def recover(self, request, job):
            history = request.get(f"{self.site}/history?workspace={job.workspace}")
            if not (found := history.ok and history.json()):
                raise NotSubmitted
            return found[0]["url"]

    site.sign_out_at("/history")
    job = studio("a fox")
    await drain(app)
    assert "answered 401" in client.jobs.get(job.id).detail

    (tmp_path / "state.json").write_text(json.dumps(site.storage_state("studio")))
    await asyncio.to_thread(client.profiles.import_login, "studio", tmp_path / "state.json")
    client.jobs.retry(job.id)
    await drain(app)
    assert (client.jobs.get(job.id).state, len(site.submissions)) == ("succeeded", 1)


@pytest.mark.parametrize("checked", [False, True])
async def test_a_submit_that_ends_on_the_sign_in_page_may_have_submitted(
    app, client, site, studio, checked
):
    async def check(page):
        return await is_signed_in(page, site.url)

    async def login(page):
        await sign_in(page, site.url, "studio")

    if checked:
        app.check(check), app.login(login)

    @app.task(name="generate", settle=0)
    class Hasty(Flow):
        site: str
        prompt: str
        reference: None = None
        configure, enter = Generate.configure, Generate.enter

        async def submit(self, page):
            async with page.expect_navigation():
                await page.click("text=Generate")
            if "/renders/" not in page.url:
                raise NotSubmitted
            return page.url

    site.sign_out_at("/renders/*")
    job = studio("a fox")
    await drain(app)

    job = client.jobs.get(job.id)
    assert (job.state, job.reason, len(site.submissions)) == ("in_doubt", "needs_decision", 1)
    assert checked or "@app.check would settle" in job.detail


async def test_neither_a_receipt_nor_a_result_is_read_off_the_sign_in_page(app, client, site):
    @app.task(name="order", settle=0, max_attempts=1)
    class Order(Flow):
        lost: bool

        async def submit(self):
            return None if self.lost else "order 1"

        async def recover(self, page):
            await page.goto(f"{site.url}/account")
            return page.url

        async def collect(self, page):
            await page.goto(f"{site.url}/billing")
            return await page.inner_text("h1")

    client.profiles.add("studio")
    jobs = [client.enqueue("order", {"lost": lost}, profile="studio") for lost in (True, False)]
    await drain(app)

    lost, paid = (client.jobs.get(job.id) for job in jobs)
    assert (lost.reason, lost.receipt) == ("needs_decision", None)
    assert (paid.state, paid.receipt, paid.result) == ("failed", "order 1", None)
    assert "sent to sign in" in paid.error.message


async def test_a_plain_task_that_was_sent_to_sign_in_runs_again_after_the_login(app, client, site):
    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.login
    async def login(page):
        await sign_in(page, site.url, "studio")

    @app.task
    async def address(page):
        if not site.sign_ins:
            site.sign_out("studio")
        await page.goto(f"{site.url}/billing")
        return page.url

    add_signed_in(client, site)
    job = client.enqueue(address, profile="studio")
    await drain(app)

    assert client.jobs.get(job.id).result == f"{site.url}/billing"
