"""The dashboard in real Chromium."""

import asyncio
import csv
from typing import Literal

from playwright.sync_api import expect

from leasewright import App, Fail, File, Flow
from leasewright.demo.site import reference_image
from tests.web.control_room import PHONE, control_room, drain, press

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'>{{7*7}}" + "x" * 150


def doubting_app(submits):
    """Its flow loses the answer to each job's first submit, and has no way to recover."""
    app = App()

    @app.task(name="order", settle=0)
    class Order(Flow):
        note: str = ""

        async def submit(self, job):
            submits.append(job.id)
            if submits.count(job.id) == 1:
                raise ConnectionError(self.note)
            return "second try"

        async def collect(self, receipt):
            return receipt

    return app


def test_resolving_jobs_in_doubt_while_the_page_updates(browser, any_store):
    client, submits = any_store, []
    app = doubting_app(submits)
    client.profiles.add("shop")
    taken = client.enqueue("order", profile="shop")
    drain(app)

    with control_room(browser, client) as page:
        receipt = page.get_by_label(f"Receipt of job {taken.id}")
        receipt.focus()
        page.keyboard.type("00")
        lost = client.enqueue("order", profile="shop")
        client.profiles.add("other")
        client.profiles.review("other")
        drain(app)
        expect(page.get_by_text("2 jobs in doubt")).to_be_visible()
        expect(page.get_by_text("1 profile in review")).to_be_visible()
        expect(receipt).to_be_focused()
        page.keyboard.type("42")
        page.keyboard.press("Enter")
        expect(page.get_by_text("1 job in doubt")).to_be_visible()

        page.once("dialog", lambda dialog: dialog.dismiss())
        press(page, f"It was not submitted: job {lost.id}")
        assert client.jobs.get(lost.id).state == "in_doubt"
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, f"It was not submitted: job {lost.id}")
        press(page, "Approve other")
        expect(page.locator("#in-doubt, #in-review")).to_have_count(0)
        drain(app)
        expect(page.get_by_text("Nothing needs a person")).to_be_visible()

    assert client.jobs.get(taken.id).result == "0042"
    assert client.jobs.get(lost.id).result == "second try"
    assert submits == [taken.id, lost.id, lost.id]


def test_enqueueing_with_uploads_from_the_tasks_form(browser, client, tmp_path):
    app = App()

    @app.task
    async def frame(
        job,
        title: str,
        picture: File,
        extras: list[File] | None = None,
        copies: int = 1,
        style: Literal["oak", "steel"] = "oak",
        glass: bool = True,
        sizes: list[int] | None = None,
        untouched: str = "default",
    ):
        await job.save("framed #1.png", picture)
        names = [each.name for each in (picture, *extras)]
        return [title, names, copies, style, glass, sizes, untouched]

    client.profiles.add("shop", tags=["pool"])
    files = [tmp_path / name for name in ("fox 1.png", "a.png", "b.png")]
    for file in files:
        file.write_bytes(reference_image(1))

    with control_room(browser, client, app) as page:
        page.goto("/new-job")
        page.get_by_label("title").fill("007")
        page.get_by_label("picture").set_input_files(files[0])
        page.get_by_label("extras").set_input_files(files[1:])
        page.get_by_label("copies").fill("3")
        page.get_by_label("style").select_option(label="steel")
        page.get_by_label("glass").select_option(label="no")
        page.get_by_label("Kind of target").select_option("tag")
        page.get_by_label("Send it to").fill("pool")
        page.get_by_label("sizes").fill('["wide"]')
        press(page, "Enqueue")
        expect(page.get_by_role("alert")).to_contain_text("sizes.0")
        assert client.jobs.list() == []

        page.get_by_label("sizes").fill("[10, 20]")
        press(page, "Enqueue")
        page.wait_for_url("**/jobs/*")
        drain(app)
        preview = page.get_by_role("img", name="framed #1.png")
        preview.scroll_into_view_if_needed()
        page.wait_for_function("image => image.naturalWidth > 0", arg=preview.element_handle())

    (job,) = client.jobs.list()
    assert job.tag == "pool"
    assert job.result == ["007", [f.name for f in files], 3, "steel", False, [10, 20], "default"]


def test_adding_editing_pausing_and_removing_a_profile(browser, client):
    client.profiles.add("first")
    with control_room(browser, client) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/new-profile")
        page.get_by_label("Name").fill("no spaces")
        page.get_by_label("Tags").fill("eu paid")
        page.get_by_label("Locale").fill("de")
        page.get_by_label("Proxy").fill("http://ada:hunter2@127.0.0.1:9")
        press(page, "Add the profile")
        expect(page.get_by_role("alert")).to_contain_text("not a valid profile name")
        page.get_by_label("Name").fill("zoë+1@shop")
        press(page, "Add the profile")
        expect(page.get_by_role("heading", level=1)).to_contain_text("zoë+1@shop")
        assert "hunter2" not in page.content()

        page.get_by_label("Tabs").fill("3")
        page.get_by_label("Locale").fill("")
        press(page, "Save")
        expect(page.get_by_text("Saved zoë+1@shop.")).to_be_visible()
        saved = client.profiles.get("zoë+1@shop")
        assert (saved.tabs, saved.locale, saved.tags) == (3, None, ["eu", "paid"])
        assert client.events()[-1].data == {"settings": ["locale", "tabs"]}

        job = client.enqueue("anything", profile=saved.name)
        page.goto("/profiles")
        press(page, "Pause zoë+1@shop")
        expect(page.get_by_role("button", name="Resume zoë+1@shop")).to_be_visible()
        page.goto("/")
        expect(page.get_by_text("1 job blocked: paused")).to_be_visible()
        press(page, "Resume zoë+1@shop")
        expect(page.get_by_text("Jobs that no worker knows")).to_be_visible()
        press(page, f"Cancel job {job.id}")
        press(page, f"Retry job {job.id}")
        expect(page.locator("#recent .pill")).to_have_text("queued")

        page.goto("/profiles/first")
        press(page, "Remove first")
        expect(page.get_by_text("Removed first.")).to_be_visible()
        assert [profile.name for profile in client.profiles.list()] == [saved.name]
        page.goto("/workers#token=from-a-second-link")
        page.wait_for_function("() => location.hash === ''")
        press(page, "Sign out")
        expect(page.get_by_label("Token", exact=True)).to_be_visible()


def test_hostile_text_stays_text_and_every_page_fits_a_phone(browser, client, tmp_path):
    app = doubting_app([])

    @app.task
    async def shout(job, text: str = HOSTILE):
        job.log.warning("%s", text)
        await job.save("drawing.svg", "<svg xmlns='http://www.w3.org/2000/svg' onload='alert(3)'/>")
        async with job.lock("create"):
            await asyncio.sleep(0.01)
        raise Fail(text)

    client.profiles.add("shop", region=HOSTILE[:90])
    failed = client.enqueue("shout", {"text": HOSTILE}, profile="shop", key=HOSTILE)
    doubted = client.enqueue("order", {"note": HOSTILE}, profile="shop")
    with (tmp_path / "sheet.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", HOSTILE], [HOSTILE, HOSTILE]])
    client.enqueue_file("shout", file.name, profile="shop", batch="sheet", keep=[HOSTILE])
    drain(app)
    client.pause_task("order", HOSTILE)
    client.tokens.add("x" * 60, role="viewer", tags=["y" * 60])
    client.profiles.review("shop", HOSTILE)
    client.enqueue("shout", {HOSTILE[:60]: 1}, profile="shop")

    quoting = ["/", "/jobs", f"/jobs/{failed.id}", f"/jobs/{doubted.id}", "/new-job?task=shout"]
    quoting += ["/batches/sheet", f"/new-job?copy_of={failed.id}", "/tasks"]
    quoting += ["/profiles", "/profiles/shop", "/profiles/shop/sign-in", "/profiles/<img src=x>"]
    others = ["/timeline", "/workers", "/new-profile", f"/jobs?search={HOSTILE}"]
    others += ["/batches", "/new-batch", "/people"]
    with control_room(browser, client, **PHONE) as page:
        dialogs = []
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        for path in quoting + others:
            page.goto(path)
            assert ("<img src=x" in page.inner_text("main")) or path in others, path
            assert page.locator("main :is(img, script, iframe, object)").count() == 0, path
            for text_size in ("100%", "200%"):
                page.evaluate("size => document.documentElement.style.fontSize = size", text_size)
                assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        assert dialogs == []


def test_no_button_can_be_pressed_before_its_script_has_come(browser, client):
    client.profiles.add("studio")
    scripts = """performance.getEntriesByType("resource")
        .filter((each) => each.initiatorType === "script")
        .map((each) => each.renderBlockingStatus)"""

    with control_room(browser, client) as page:
        for path in ("/profiles/studio/sign-in", "/batches/new", "/jobs/new"):
            page.goto(path)
            assert page.evaluate(scripts) == ["blocking"] * page.locator("script").count(), path
