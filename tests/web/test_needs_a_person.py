"""Dead workers, schedules, failures and failing polls on the overview, in real Chromium."""

import asyncio
from pathlib import Path

from playwright.sync_api import expect

from leasewright import App, Fail, Flow, Schedule, Worker
from tests.support.processes import Fleet
from tests.support.system import posix_only
from tests.support.waiting import until
from tests.web.control_room import (
    PHONE,
    Questions,
    control_room,
    drain,
    in_thread,
    press,
    said,
    settled,
)

app, failing = App(), App()


@app.task(schedule=Schedule("0 0 29 2 *", profile="shop"))
async def report():
    Path("begun").touch()
    await asyncio.Event().wait()


@failing.task
async def refuse(row: int = 0):
    raise Fail("The site said no.")


@failing.task(name="render", poll_every=2, halt_after=None)
class Render(Flow):
    async def submit(self, job):
        return job.id

    async def poll(self):
        raise RuntimeError("no such status page")


def all_clear(page):
    return page.get_by_text("Nothing needs a person")


@posix_only("SIGKILL")
def test_a_killed_worker_and_its_schedule_need_a_person_until_they_are_dismissed(browser):
    with Fleet(__name__) as fleet:
        client = fleet.client
        client.profiles.add("shop")
        job = client.enqueue("report", profile="shop")
        worker = fleet.start(name="night", lease_ttl=3)
        until((worker.folder / "begun").exists)
        worker.kill()
        with control_room(browser, client) as page:
            Questions(page)
            expect(page.locator("#dead-workers")).to_contain_text("1 worker died")
            expect(page.locator("#stalled-schedules")).to_contain_text("No live worker has it")
            expect(page.locator("#unserved")).to_contain_text("1 job cannot go on")
            expect(page.locator("#counts")).to_contain_text("0 running")
            expect(all_clear(page)).to_have_count(0)
            client.jobs.cancel(job.id)

            page.goto("/workers")
            for words in ("night", "last heard from", "It held shop.", f"running job {job.id}."):
                expect(page.locator("#dead-workers")).to_contain_text(words)
            assert client.workers() == []
            press(page, "Dismiss worker night")
            expect(page.locator("#dead-workers")).to_have_count(0)

            page.goto("/")
            expect(page.locator("#stalled-schedules")).to_contain_text("1 schedule makes no jobs")
            expect(all_clear(page)).to_have_count(0)
            press(page, "Dismiss the schedules of report")
            expect(all_clear(page)).to_be_visible()


def test_failures_are_dismissed_singly_and_as_the_page_counted_them(browser, client):
    client.profiles.add("shop")
    rows = [{"profile": "shop", "args": {"row": n}} for n in range(8)]
    ids = client.enqueue_many("refuse", rows, batch="may")
    drain(failing)
    with control_room(browser, client, **PHONE) as page:
        asked = Questions(page)
        page.goto(f"/jobs/{ids[0]}")
        press(page, f"Dismiss job {ids[0]}")
        expect(page.get_by_role("heading", level=1)).to_contain_text("failed dismissed")
        page.goto("/batches")
        expect(page.locator("#batch-may")).to_contain_text("needs a person")

        page.goto("/")
        card = page.locator("#failed")
        expect(card).to_contain_text("7 jobs failed")
        card.get_by_role("button", name="Dismiss job").first.click()
        expect(card).to_contain_text("6 jobs failed")
        settled(page)
        # The page stays as it is while one of the jobs fails anew.
        page.route(page.url, lambda refresh: refresh.fulfill(body=""))
        client.jobs.retry(ids[0])
        drain(failing)
        expect(card).to_contain_text("6 jobs failed")
        press(page, "Dismiss all failed jobs")
        expect(said(page)).to_contain_text("Dismissed 6 of the jobs.")
        assert asked[0].startswith("Dismiss 6 failed jobs?")
        page.unroute_all(behavior="wait")
        expect(card).to_contain_text("1 job failed")
        expect(card.locator(f"#failed-{ids[0]}")).to_be_visible()

        page.goto("/batches/may")
        press(page, "Dismiss all failed jobs")
        expect(page.get_by_role("heading", level=1)).to_contain_text("ended")
        settled(page)
        page.goto("/")
        expect(all_clear(page)).to_be_visible()
    assert client.batches.get("may").counts == {"failed": 8}


def test_failing_polls_are_counted_and_can_all_be_seen(browser, client):
    client.profiles.add("shop")
    client.enqueue_many("render", [{"profile": "shop"}] * 12)
    worker = Worker(failing)
    with control_room(browser, client) as page, in_thread(asyncio.run, worker.run()):
        try:
            card = page.locator("#failing-polls")
            expect(card).to_contain_text("12 submitted jobs whose last try failed")
            expect(card.locator("tbody tr")).to_have_count(10)
            card.get_by_role("link", name="See all").press("Enter")
            expect(card.locator("tbody tr")).to_have_count(12)
        finally:
            worker.stop()
