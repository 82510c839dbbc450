"""A paused task's evidence and the ways to resume it, in real Chromium and over HTTP."""

import asyncio
import html

import pytest
from playwright.sync_api import expect

from leasewright import App, Worker
from tests.support.waiting import until
from tests.web.control_room import PHONE, Questions, control_room, drain, in_thread, press, said
from tests.web.serving import body, caller

RENAMED = "Create <img src=x onerror=alert(1)>"


def creating_app(button):
    app = App()

    @app.task(halt_after=2, max_attempts=1)
    async def create(page):
        await page.set_content(f"<a href='#'>Help</a> <button>{html.escape(button[0])}</button>")
        await page.evaluate("console.error('<b>no model</b>')")
        wait = 1 if button[0] == RENAMED else 0
        await page.get_by_role("button", name="Generate").wait_for(timeout=wait)

    return app


def test_each_page_shows_what_was_missed_and_what_is_in_its_place(browser, client):
    app = creating_app([RENAMED])
    client.profiles.add("shop", tabs=1)
    *_, blocked = client.enqueue_many("create", [{"profile": "shop"}] * 3)
    drain(app)
    with control_room(browser, client, **PHONE) as page:
        for path in ("/", "/tasks", "/jobs/1", "/jobs/1/evidence"):
            page.goto(path)
            missed = page.locator(".missed").first
            expect(missed).to_contain_text('get_by_role("button", name="Generate")')
            expect(missed.get_by_role("listitem")).to_have_text(
                [f'button "{RENAMED}"', 'link "Help"']
            )
            shot = page.get_by_role("img", name="The tab").first.element_handle()
            page.wait_for_function("image => image.naturalWidth > 0", arg=shot)
            assert page.evaluate("document.documentElement.scrollWidth <= 375"), path
            assert "leasewright " not in page.inner_text("main")

        page.goto(f"/jobs/{blocked}")
        page.get_by_role("link", name="See why its task is paused").click()
        page.get_by_role("link", name="What the page had in job 1").click()
        expect(page.locator("#console")).to_contain_text("<b>no model</b>")
        expect(page.locator("#tree")).to_contain_text(RENAMED)


def test_all_jobs_are_resumed_from_a_trial_and_tasks_together(browser, client):
    app, ran, broken = App(), [], [True]

    @app.task(halt_after=2)
    async def create(job):
        if broken:
            raise RuntimeError("The site has changed.")
        ran.append(job.id)

    @app.task(name="a+b")
    async def other(job):
        ran.append(job.id)

    client.profiles.add_many([{"name": "shop"}, {"name": "resting"}])
    client.profiles.pause("resting")
    ids = client.enqueue_many("create", [{"profile": "shop"}] * 4)
    client.enqueue("create", profile="resting")
    drain(app)
    broken.clear()
    client.pause_task("a+b")
    ids.append(client.enqueue("a+b", profile="shop").id)
    with control_room(browser, client) as page:
        asked = Questions(page)
        press(page, "Resume the 2 tasks")
        expect(said(page)).to_have_text("Resumed 2 tasks.")
        assert asked.pop() == (
            "Resume tasks a+b, create? One job of create tries first, and the rest follow if it "
            "works. 5 jobs will run once a worker has the task. 1 job will still wait for "
            "something else."
        )
        assert [(each.paused, each.trial) for each in client.tasks()] == [(0, 0), (0, 1)]
        page.goto("/tasks")
        press(page, "Resume all jobs of create")
        expect(said(page)).to_have_text("Resumed all jobs of task create.")
        assert asked.pop().startswith("Resume task create? No job tries first. 4 jobs will run")
        assert not client.tasks()[1].trial

        for name in ("a+b", "create"):
            client.pause_task(name)
        worker = Worker(app)
        with in_thread(asyncio.run, worker.run()):
            try:
                until(client.workers)
                page.reload()
                press(page, "Resume all their jobs")
                expect(said(page)).to_have_text("Resumed all jobs of 2 tasks.")
                until(lambda: len(ran) == 5)
            finally:
                worker.stop()
        assert "No job tries first. 5 jobs will run. 1 job will still wait" in asked.pop()
    assert sorted(ran) == ids


@pytest.mark.quick
def test_resuming_several_is_refused_whole(api, client):
    client.enqueue("create", profile="studio")
    client.pause_task("create")
    assert "nowhere" in api.post("/tasks/resume?task=create&task=nowhere").text
    assert api.post("/tasks/resume").is_client_error
    assert client.tasks()[0].paused
    assert not body(api.post("/tasks/resume?task=create"))[0]["paused"]
    with caller(api.server.url, headers=api.headers) as pages:
        assert pages.get("/ask/tasks/resume?task=create").status_code == 409
        assert "has no evidence" in pages.get("/jobs/1/evidence").text
