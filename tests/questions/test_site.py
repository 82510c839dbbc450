"""Questions on a real browser, judged by what the site saw."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pyotp
import pytest

from leasewright import App, Client, Worker
from leasewright.demo.site import PASSWORD
from leasewright.demo.site.server import Response
from tests.questions.steps import answer_and_drain, asked, standing
from tests.support.generation import Generate, is_signed_in
from tests.support.processes import Fleet
from tests.support.stores import add_signed_in, drain, running, until_state
from tests.support.waiting import until

PNG = b"\x89PNG"


@pytest.fixture
def phone(site):
    """It shows the code for `a`. The site counts a code as sent when it has taken the password."""
    site.authenticators = {"a": pyotp.TOTP(pyotp.random_base32())}
    accepts, site.codes_sent = site._accepts_password, 0

    def counting(*given):
        site.codes_sent += 1
        return accepts(*given)

    site._accepts_password = counting
    return site.authenticators["a"]


def signing_in(site, wait="10m", on_the_code_page=""):
    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.login
    def sign_in(page, profile):
        page.goto(f"{site.url}/login")
        page.fill("#username", profile)
        page.fill("#password", PASSWORD)
        page.press("#password", "Enter")
        page.wait_for_selector("#code")
        page.evaluate(on_the_code_page)
        page.fill("#code", profile.ask("The code from the text message", wait))
        page.press("#code", "Enter")
        page.get_by_text("Sign out").wait_for()

    app.task(name="generate")(Generate)
    return app


def generate(client, site, *prompts):
    return [
        client.enqueue("generate", {"site": site.url, "prompt": p}, profile="a") for p in prompts
    ]


async def test_a_login_waits_past_its_time_limit_and_its_jobs(a, site, phone, monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays.LINGER", 0.1)
    a.profiles.set("a", tabs=1)
    first, second = generate(a, site, "fox", "owl")
    async with running(signing_in(site)) as worker:
        question = await asked(a)
        assert (question.secret, question.job, question.profile) == (True, None, "a")
        assert a.questions.picture(question.id).startswith(PNG)
        assert (standing(a, second), a.profiles.get("a").reason) == ("needs_answer",) * 2
        assert f"question answer {question.id}" in a.jobs.get(first.id).detail
        (runner,) = worker._scheduler.runners.values()
        assert runner.readiness._askers[-1].scope.deadline is None

        # With no job left on it, the lease would be given up, and the next would send another code.
        a.jobs.cancel(first.id)
        await until_state(a, first, "cancelled")
        await asyncio.sleep(0.5)
        a.questions.answer(question.id, phone.now())
        await until_state(a, second, "succeeded")
    assert (site.codes_sent, [each.prompt for each in site.submissions]) == (1, ["owl"])


async def test_with_no_answer_the_profile_goes_to_review_once(a, site, phone):
    # A request that fails makes any other error of a hook look like an outage, to be waited out.
    site.answer("/status", *[Response(b"", 503)] * 9)
    app = signing_in(site, 0.1, "fetch('/status').then(answer => answer.status)")
    jobs = generate(a, site, "fox", "owl", "cat", "dog", "elk")
    for _ in range(2):
        await drain(app)
    assert site.codes_sent == 1
    assert [each.kind for each in a.events()].count("needs_review") == 1
    assert 'Nobody answered "The code from the text message"' in a.profiles.get("a").review
    assert {(standing(a, job), a.jobs.get(job.id).attempts) for job in jobs} == {
        ("needs_review", 0)
    }


async def test_a_worker_stops_while_a_failed_job_waits_for_the_login(a, site, monkeypatch):
    monkeypatch.setattr("leasewright.worker.worker.GRACE", 0.1)
    add_signed_in(a, site, "b", user="a")
    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.task
    async def loses_its_login(page):
        site.sign_out("a")
        raise RuntimeError("signed out")

    @app.login
    async def sign_in(profile):
        await profile.ask("The code")

    job, worker = a.enqueue(loses_its_login, profile="b"), Worker(app)
    work = asyncio.create_task(worker.run())
    question = await asked(a)
    worker.stop()
    await work
    assert (a.questions.get(question.id).end, standing(a, job)) == ("withdrawn", "queued")


async def test_a_plain_task_that_has_paid_is_not_run_again_for_its_answer(a, site, app):
    add_signed_in(a, site, "b")

    @app.task
    def draw(page, job, pays: str):
        page.goto(f"{site.url}/compose?workspace={job.workspace}")
        elsewhere = site.url.replace("127.0.0.1", "localhost")
        page.route(f"{elsewhere}/**", lambda route: route.abort())
        headers = {"authorization": "Bearer token"} if pays == "by an API" else {}
        send = "([url, headers]) => fetch(url, {method: 'POST', headers}).catch(() => 0)"
        page.evaluate(send, [f"{elsewhere}/track", headers])
        if pays == "by a form":
            page.fill("#prompt", "fox")
            page.click("text=Continue")
            page.click("text=Generate")
            page.wait_for_url("**/renders/*")
        return job.ask("Good?")

    ways = "by a form", "by an API", "not at all"
    *paying, reading = (a.enqueue(draw, {"pays": each}, profile="b") for each in ways)
    await drain(app)
    assert all("its start, and so send POST" in a.jobs.get(job.id).detail for job in paying)
    assert (await answer_and_drain(a, app, "yes")).job == reading.id
    assert (len(site.submissions), standing(a, reading)) == (1, "succeeded")


def test_a_script_that_holds_the_lease_may_ask(a):
    def answer():
        with Client() as other:
            other.questions.answer(until(other.questions.list)[0].id, "123456")

    with ThreadPoolExecutor() as threads, a.lease("a") as context:
        threads.submit(answer)
        assert context.profile.ask("The code") == "123456"


KEEPS_ITS_PAGE = """
from leasewright import App

app = App()

@app.task
def look(page, job):
    page.set_content("<h1>A draft</h1>")
    return job.ask("Good?", keep_page=True)
"""


def test_the_question_of_a_worker_that_died_with_its_page_disappears(tmp_path):
    (tasks := tmp_path / "tasks.py").write_text(KEEPS_ITS_PAGE)
    with Fleet(str(tasks)) as fleet:
        client = fleet.client
        client.profiles.add("a")
        job, worker = client.enqueue("look", profile="a"), fleet.start(lease_ttl=4)
        (first,) = until(client.questions.list)
        assert client.questions.picture(first.id).startswith(PNG)
        worker.kill()
        until(lambda: not client.questions.list(), what="the question to go with no worker there")
        fleet.start()
        client.questions.answer(until(client.questions.list)[0].id, "yes")
        assert client.jobs.wait(job.id, timeout=60).result == "yes"


PICKS = """
from leasewright import App, File, Flow

app = App()

@app.task(name="draw", poll_every=0.01)
class Draw(Flow):
    async def submit(self, job):
        return job.row

    async def collect(self, job, receipt):
        return [VERSION, await job.ask(f"Which for row {receipt}?", choices=["fox", "owl"])]
"""


def test_a_thousand_questions_hold_nothing_and_outlive_a_kill_new_code_and_a_restore(
    tmp_path, postgres_url
):
    (tasks := tmp_path / "tasks.py").write_text(f"VERSION = 1{PICKS}")
    with Fleet(str(tasks)) as fleet:
        old = fleet.client
        old.profiles.add("a", tabs=8)
        old.accounts.set("a", max_pending=8)
        rows = [{"profile": "a", "args": {}} for _ in range(1_000)]
        ids, worker = old.enqueue_many("draw", rows, batch="march"), fleet.start()
        until(lambda: old.batches.get("march").counts["blocked"] == 1_000, timeout=150)
        until(lambda: old.accounts.get("a").holder is None, what="the lease to be released")
        assert old.accounts.get("a").pending == 0
        worker.kill()
        before = [(each.id, each.text) for each in old.questions.list(limit=2_000)]
        old.backup(tmp_path / "backup")

        tasks.write_text(f"VERSION = 'second'{PICKS}")
        key, home = fleet.env["LEASEWRIGHT_KEY"], tmp_path / "new"
        with Client(postgres_url, home=home, blobs=tmp_path / "blobs", key=key) as new:
            new.restore(tmp_path / "backup", settle=0)
            after = new.questions.list(limit=2_000)
            assert [(each.id, each.text) for each in after] == before and len(before) == 1_000
            chosen = new.questions.answer(after[500].id, "owl").job
            moved = {"LEASEWRIGHT_DB": postgres_url, "LEASEWRIGHT_BLOBS": str(tmp_path / "blobs")}
            assert fleet.start("--drain", env=moved).wait() == 0
            assert new.jobs.get(chosen).result == ["second", "owl"]
            assert new.batches.get("march").counts == {"blocked": len(ids) - 1, "succeeded": 1}
