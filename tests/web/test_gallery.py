"""A batch of pictures and videos is looked through and made again, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from leasewright.web.dashboard import batch_pages
from leasewright.web.server import Server
from tests.support.shots import Studio
from tests.web.control_room import PHONE, control_room, drain, person, press, settled, tab_to

RECORD = """async () => {
  const canvas = Object.assign(document.createElement("canvas"), { width: 64, height: 48 });
  const recorder = new MediaRecorder(canvas.captureStream(), { mimeType: "video/webm;codecs=vp8" });
  const parts = [];
  recorder.ondataavailable = ({ data }) => data.size && parts.push(data);
  recorder.start(50);
  for (let hue = 0; parts.length < 5; hue += 9) {
    const pen = Object.assign(canvas.getContext("2d"), { fillStyle: `hsl(${hue} 60% 50%)` });
    pen.fillRect(0, 0, 64, 48);
    await new Promise((go) => setTimeout(go, 30));
  }
  await new Promise((go) => ((recorder.onstop = go), recorder.stop()));
  return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
}"""
HOSTILE = "<img src=x onerror=alert(1)> a fox"


@pytest.fixture
def studio(client, tmp_path):
    return Studio(client, tmp_path)


def tile(page, row):
    return page.locator(f"#row-{row} .tile")


def shows(page, row):
    expect(page.get_by_role("dialog", name=f"Row {row}", exact=True)).to_be_visible()


def on_stage(page, job, name="still.png"):
    shown = page.locator(f"#stage > [src$='/jobs/{job}/artifacts/{name}']").element_handle()
    page.wait_for_function("file => file.naturalWidth || file.played?.length", arg=shown)
    return shown


def offered(page, price):
    button = page.get_by_role("button", name=f"Make again {price}", exact=True)
    expect(button).to_be_enabled()
    return button


def test_the_keyboard_goes_through_every_row_across_pages(browser, client, studio, monkeypatch):
    monkeypatch.setitem(batch_pages._ROWS, "gallery", 3)
    studio.banned.add("banned")
    studio.send(HOSTILE, "banned", "an owl", "a hen", "a cat")
    drain(studio.app)
    studio.send("not yet")

    with control_room(browser, client) as page:
        page.goto("/batches/may")
        expect(page.locator(".tile")).to_contain_text([HOSTILE, "banned the prompt", "an owl"])
        expect(page.locator(".tile img")).to_have_count(2)
        tab_to(page, "link", f"Row 2 {HOSTILE}")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        shows(page, 3)
        expect(page.locator("#stage")).to_have_text("This row has no picture.")
        page.keyboard.press("ArrowLeft")
        on_stage(page, 1)
        expect(page.locator("#viewer dd")).to_contain_text([HOSTILE, "Ann"])
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#viewer-said")).to_have_text("This is the first row.")
        for _ in range(3):
            page.keyboard.press("ArrowRight")
        shows(page, 5)
        on_stage(page, 4)
        address = page.url
        page.keyboard.press("End")
        expect(page.locator("#stage")).to_have_text("This row has no picture yet.")
        page.keyboard.press("Escape")
        expect(tile(page, 7)).to_be_focused()
        page.keyboard.press("Enter")
        shows(page, 7)
        page.keyboard.press("Home")
        shows(page, 2)
        page.go_back()
        expect(tile(page, 2)).to_be_focused()

        page.goto(address)
        on_stage(page, 4)
        press(page, "Close")
        expect(tile(page, 5)).to_be_focused()

        page.get_by_role("link", name="Succeeded", exact=True).click()
        expect(page.locator(".tile b")).to_have_text(["Row 2", "Row 4", "Row 5"])
        tile(page, 2).click()
        shows(page, 2)
        page.keyboard.press("ArrowRight")
        shows(page, 4)
        page.keyboard.press("Escape")
        page.get_by_role("link", name="Table").click()
        expect(page.locator("#rows tbody th")).to_have_text(["2", "4", "5", "6"])


def test_the_first_picture_brings_the_gallery_and_a_video_plays_on(browser, client, studio):
    studio.send("film", "an owl", trial=1)
    with control_room(browser, client) as page:
        studio.clip = bytes(page.evaluate(RECORD))
        page.goto("/batches/may")
        expect(page.locator("#summary")).to_contain_text("There are no files yet.")
        expect(page.get_by_role("link", name="Download all files")).to_have_count(0)
        drain(studio.app)
        expect(tile(page, 2).locator(".marks span")).to_have_text(["Video", "3 files"])
        expect(page.get_by_role("link", name="Download all files")).to_be_visible()
        tile(page, 2).click()
        video = on_stage(page, 3, "clip.webm")
        names = page.locator("#viewer .files bdi")
        expect(names).to_have_text(["clip.webm", "notes.txt", "still.png"])
        button = offered(page, "for 10 credits, plus its follow-ups")
        button.focus()

        client.batches.resume("may")
        client.batches.set("may", budget=1_000)
        drain(studio.app)
        expect(page.locator("#row-3 img")).to_be_attached()
        for _ in range(2):
            page.wait_for_event("requestfinished", lambda asked: asked.url.endswith("/rows/2"))
        assert video.evaluate("video => video.isConnected && !video.paused")
        expect(button).to_be_focused()
        page.keyboard.press("ArrowDown")
        on_stage(page, 1)


def test_a_row_is_made_again_once_however_it_is_pressed(browser, client, studio):
    studio.send("a fox")
    drain(studio.app)
    ann, bo = (client.tokens.add(name, role="operator") for name in ("ann", "bo"))
    with (
        Server(client) as server,
        person(browser, f"{server.url}/#token={ann}") as page,
        person(browser, f"{server.url}/#token={bo}") as other,
    ):
        for each in (page, other):
            each.goto("/batches/may")
        # With no live refresh, it goes on showing what it saw after its own last action.
        other.route(re.compile(r"/batches/may(\?.*)?$"), lambda route: route.fulfill(status=409))
        for each in (page, other):
            tile(each, 2).click()
        offered(page, "for 10 credits").dblclick()
        expect(page.locator("#viewer-said")).to_have_text("Row 2 was sent again, as job 2.")
        drain(studio.app)
        on_stage(page, 2)
        offered(other, "for 10 credits").click()
        expect(other.locator("#viewer-said")).to_contain_text("as job 2.")
        assert len(client.jobs.list()) == 2

        earlier = page.locator("[data-part=earlier]")
        expect(earlier).to_contain_text("Made again by ann")
        earlier.get_by_role("link", name="still.png", exact=True).click()
        on_stage(page, 1)
        expect(page.locator("#stage")).to_have_text("Earlier result, of job 1")

        offered(page, "for 10 credits").focus()
        page.keyboard.down("Enter")
        expect(page.locator("#viewer-said")).to_contain_text("as job 3.")
        dearer = studio.priced(25)
        drain(dearer)
        offered(page, "for 25 credits").focus()
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")
        settled(page)

        offered(other, "for 10 credits").click()
        expect(other.locator("#viewer-said")).to_contain_text("as job 3.")
        drain(studio.priced(40))
        offered(other, "for 25 credits").click()
        expect(other.locator("#viewer-said")).to_contain_text("its price has changed")
        offered(other, "for 40 credits")
        drain(dearer)
        expect(page.locator("#spent")).to_have_text("Spent 45 credits")
    assert studio.sold == ["a fox"] * 3


def test_a_viewer_swipes_through_it_on_a_phone_and_is_offered_no_payment(browser, client, studio):
    studio.send("a fox " * 80, "an owl")
    drain(studio.app)
    token = client.tokens.add("bo", role="viewer")
    with Server(client) as server, person(browser, f"{server.url}/#token={token}", **PHONE) as page:
        fits = (
            "() => [...document.querySelectorAll('html, dialog')].every(n => n.scrollWidth <= 375)"
        )
        page.goto("/batches/may")
        tile(page, 2).tap()
        on_stage(page, 1)
        assert page.evaluate(fits)
        touch = page.context.new_cdp_session(page)
        for kind, xs in [("Start", [300]), ("Move", [200]), ("Move", [100]), ("End", [])]:
            points = [{"x": x, "y": 200} for x in xs]
            touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
        on_stage(page, 2)
        expect(page.locator("[data-part=again]")).to_be_empty()
        page.get_by_role("button", name="Previous row").tap()
        shows(page, 2)
        page.get_by_role("button", name="Close").tap()
        expect(tile(page, 2)).to_be_focused()
