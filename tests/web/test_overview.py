"""The overview, the timeline and the sign that a page is live, in real Chromium."""

import asyncio
import re
import signal
import subprocess
import sys

from playwright.sync_api import expect

from leasewright import App, Fail, Flow, Schedule, Worker
from tests.support import stores
from tests.support.processes import Fleet
from tests.support.system import posix_only
from tests.web.control_room import (
    PHONE,
    control_room,
    drain,
    in_thread,
    person,
    press,
    said,
)

app = App()


@app.task(name="order", settle=0, poll_every=0.05, max_attempts=1)
class Order(Flow):
    """It loses the answer to its submit, and has no `recover`."""

    async def submit(self):
        raise ConnectionError

    async def collect(self, receipt):
        if receipt != "R101":
            raise Fail(f"The site has no order {receipt}.")
        return receipt


@app.task(max_attempts=1)
async def refuse():
    raise Fail("The site said no.")


def test_failed_jobs_and_a_doubt_behind_a_pause_need_a_person(browser, client):
    client.profiles.add("shop")
    with control_room(browser, client) as page:
        expect(page.get_by_text("Nothing needs a person")).to_be_visible()
        client.enqueue_many("refuse", [{"profile": "shop"}] * 3)
        drain(app)
        expect(page.locator("#failed")).to_contain_text("3 jobs failed")
        expect(page.get_by_text("Nothing needs a person")).to_have_count(0)

        pausing = App()

        @pausing.task(name="order", settle=0)
        class Pausing(Order):
            async def submit(self):
                await asyncio.to_thread(client.profiles.pause, "shop")
                raise ConnectionError

            async def recover(self): ...

        job = client.enqueue("order", profile="shop")
        drain(pausing)
        expect(page.locator(f"#doubt-{job.id}")).to_contain_text("paused")


def test_a_browser_that_cannot_start_and_polls_that_fail_need_a_person(
    browser, client, tmp_path, monkeypatch
):
    app = App()

    @app.task
    async def look(page): ...

    @app.task(name="render", poll_every=0.05)
    class Render(Flow):
        async def submit(self):
            return "r1"

        async def poll(self):
            raise RuntimeError("no such status page")

    client.profiles.add_many([{"name": "a"}, {"name": "b"}])
    client.enqueue("look", profile="a")
    client.enqueue("render", profile="b")
    broken = tmp_path / "chromium"
    broken.write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("LEASEWRIGHT_BROWSER", str(broken))
    worker = Worker(app)
    with control_room(browser, client) as page, in_thread(asyncio.run, worker.run()):
        try:
            expect(page.locator("#trouble-a")).to_contain_text("browser")
            expect(page.locator("#failing-polls")).to_contain_text("no such status page")
            expect(page.get_by_text("Nothing needs a person")).to_have_count(0)
        finally:
            worker.stop()


@posix_only("SIGKILL")
def test_a_doubt_can_be_resolved_when_the_only_worker_was_killed_in_submit(browser, site):
    with Fleet("tests.faults.app", env={"SITE": site.url}) as fleet:
        fleet.client.profiles.add("shop")
        job = fleet.client.enqueue("kill_worker", profile="shop")
        worker = fleet.start(lease_ttl=3)
        assert worker.wait() == -signal.SIGKILL, worker.log
        with control_room(browser, fleet.client) as page:
            expect(page.locator("#counts")).to_contain_text("1 in doubt")
            expect(page.locator("#counts")).to_contain_text("0 running")
            page.get_by_label(f"Receipt of job {job.id}").fill("R1")
            page.keyboard.press("Enter")
            expect(page.locator("#in-doubt")).to_have_count(0)
        assert fleet.client.jobs.get(job.id).receipt == "R1"


def test_a_mistyped_receipt_is_corrected_and_an_empty_one_refused(browser, client):
    client.profiles.add("shop")
    job, other = (client.enqueue("order", profile="shop") for _ in range(2))
    drain(app)
    with control_room(browser, client) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_label(f"Receipt of job {other.id}").fill("perhaps")
        press(page, f"It was not submitted: job {other.id}")
        expect(page.locator(f"#doubt-{other.id}")).to_have_count(0)
        client.jobs.cancel(other.id)

        page.goto(f"/jobs/{job.id}")
        expect(page.get_by_role("button", name="Recover again")).to_have_count(0)
        page.get_by_label(f"Receipt of job {job.id}").fill("{}")
        page.keyboard.press("Enter")
        expect(page.locator("#detail .problem")).to_contain_text("is no receipt")
        page.get_by_label(f"Receipt of job {job.id}").fill("R1O1")
        page.keyboard.press("Enter")
        expect(said(page)).to_contain_text("has its receipt")
        drain(app)
        expect(page.locator("#detail")).to_contain_text("The site has no order R1O1.")
        page.get_by_label(f"Right receipt of job {job.id}").fill("R101")
        page.keyboard.press("Enter")
        expect(said(page)).to_contain_text("has its new receipt")
    drain(app)
    assert client.jobs.get(job.id).result == "R101"
    assert stores.kinds(client, job).count("intent") == 1
    assert not client.audit().breaches


def test_a_paused_task_shows_its_cause_and_evidence_and_is_resumed(browser, client):
    app, button = App(), ["Create"]

    @app.task(halt_after=2)
    async def create(page):
        await page.set_content(f"<button>{button[0]}</button>")
        await page.get_by_role("button", name="Generate").wait_for(
            timeout=1 if button[0] == "Create" else 0
        )

    client.profiles.add("shop")
    client.enqueue_many("create", [{"profile": "shop"}] * 4)
    drain(app)
    with control_room(browser, client) as page:
        card = page.locator("#paused-task-create")
        expect(card).to_contain_text("Generate")
        shot = card.get_by_role("img").first.element_handle()
        page.wait_for_function("image => image.naturalWidth > 0", arg=shot)
        expect(card).to_contain_text('button "Create"')
        assert "leasewright " not in page.inner_text("main")
        button[0] = "Generate"
        press(page, "Resume task create")
        expect(card).to_have_count(0)
    drain(app)
    assert len(client.jobs.list(state="succeeded")) == 4


def test_the_timeline_shows_each_wait_its_cause_and_short_lock_windows(browser, client):
    app = App()

    @app.task(name="render", schedule=Schedule("0 6 1 1 *", profile="shop"))
    class Render(Flow):
        async def submit(self, job):
            return job.id

    client.profiles.add("shop", tabs=2)
    client.accounts.set("shop", gap=1.5)
    client.profiles.pause("shop")
    client.enqueue_many("render", [{"profile": "shop"}] * 2)
    with control_room(browser, client, **PHONE) as page:
        client.profiles.resume("shop")
        drain(app)
        page.goto("/timeline")
        first, second = (page.locator(f"#bar-{id} ul").text_content() for id in (1, 2))
        assert "waiting for a paused profile or account" in first
        assert "waiting for the account's pace" in second
        # With its outline, which is what keeps a short one in sight.
        widths = [each.bounding_box()["width"] for each in page.locator(".lock .is-lock").all()]
        assert len(widths) == 2
        assert min(widths) >= 2
        page.goto("/tasks")
        expect(page.locator("#schedules")).to_contain_text("0 6 1 1 *")


@posix_only("SIGSTOP")
def test_a_page_is_live_only_while_it_is(browser, client, tmp_path):
    client.profiles.add_many({"name": f"p{n}"} for n in range(40))
    command = [sys.executable, "-m", "leasewright", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
            link = f"{url}/#token={(tmp_path / 'home' / 'token').read_text().strip()}"
            with person(browser, link, expected="ERR_") as page:
                sign, warning = page.locator("#live"), page.locator("#stale")
                page.goto("/profiles")
                page.locator("#profile-p9 th").select_text()
                page.keyboard.press("End")
                expect(sign).to_have_text("Held")
                page.evaluate("getSelection().empty()")
                expect(sign).to_have_text("Live")
                for number in (signal.SIGSTOP, signal.SIGKILL):
                    server.send_signal(number)
                    expect(sign).to_have_text("Not live")
                    expect(warning).to_contain_text("out of date")
                    expect(warning).to_be_in_viewport()
                    expect(sign).not_to_be_in_viewport()
                    if number == signal.SIGSTOP:
                        server.send_signal(signal.SIGCONT)
                        expect(sign).to_have_text("Live")
        finally:
            server.kill()
