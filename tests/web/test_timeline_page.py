"""The timeline and a job's phases, in real Chromium."""

import asyncio
import contextlib
import math
import re
import socket
import threading
from itertools import combinations

import pytest
from playwright.sync_api import expect

from leasewright import App, Cooldown, Flow, NeedsReview, Worker
from leasewright.store.db import schema
from leasewright.web.timeline import chart
from tests.support.waiting import until
from tests.web.control_room import PHONE, control_room, drain, in_thread, tab_to
from tests.web.test_timeline_paging import a_busy_day, lives_and_renders
from tests.web.timelines import patient_store

GUESSES = re.compile("free (tab|browser|place)|between attempts")


@contextlib.contextmanager
def working(app):
    stop = threading.Event()

    async def work():
        worker = Worker(app)
        running = asyncio.create_task(worker.run())
        await asyncio.to_thread(stop.wait)
        worker.stop()
        await running

    with in_thread(asyncio.run, work()) as call:
        try:
            yield
        finally:
            stop.set()
        call.result()


def has(client, job, kind):
    return any(event.kind == kind for event in client.jobs.events(job.id))


def waits_of(page, job):
    """The causes that its own page names."""
    page.goto(f"/jobs/{job.id}")
    expect(page.locator("#phases")).not_to_contain_text(GUESSES)
    lines = page.get_by_role("list", name="Durations").get_by_role("listitem").all_inner_texts()
    found = (re.fullmatch(r"waiting for (.+) [\d.]+ \w+", line) for line in lines)
    return {each[1] for each in found if each} - {"the lock", "the result"}


def test_what_held_each_job_back_is_named_on_its_page_and_on_the_timeline(browser, client):
    app, signals = App(), {"review": NeedsReview("a challenge"), "rest": Cooldown(3_600)}

    @app.task
    async def note(job):
        if signal := signals.pop(job.profile.name, None):
            raise signal

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client.profiles.add("proxy", proxy=f"http://127.0.0.1:{closed.getsockname()[1]}")
        client.profiles.add_many([{"name": "review"}, {"name": "rest"}])
        client.profiles.add("region", region="DE")
        jobs = {
            "an unreachable proxy": client.enqueue("note", profile="proxy"),
            "a missing profile": client.enqueue("note", tag="art"),
            "a profile in the right region": client.enqueue("note", profile="region", region="US"),
            "a review": client.enqueue("note", profile="review"),
            "the account's rest to end": client.enqueue("note", profile="rest"),
        }
        with working(app):
            until(lambda: len(client.jobs.list(state="blocked")) == len(jobs))
    client.profiles.set("proxy", proxy=None)
    client.profiles.add("painter", tags=["art"])
    client.profiles.set("region", region="US")
    client.profiles.approve("review")
    client.accounts.resume("rest")
    drain(app)

    with control_room(browser, client) as page:
        for cause, job in jobs.items():
            assert waits_of(page, job) - {"its retry delay"} == {cause}
            page.goto(f"/timeline?account={client.jobs.get(job.id).account}")
            expect(page.locator("#legend")).to_contain_text(f"waiting for {cause}")
            expect(page.locator("#chart")).not_to_contain_text(GUESSES)


def test_max_pending_is_named_in_the_queue_and_after_configure(browser, client):
    app, done = App(), threading.Event()

    @app.task(name="render")
    class Render(Flow):
        async def submit(self, job):
            return job.id

        async def poll(self):
            return done.is_set()

    client.profiles.add("studio", tabs=2)
    client.accounts.set("studio", max_pending=1)
    # An earlier render was brief, so the next job is claimed ahead of its place.
    brief = {"task": "render", "ended_at": 0, "job": 0, "not_before": 0.4, "not_after": 0.5}
    client._connection.backend().db.write(lambda tx: tx.put(schema.renders, **brief))
    first, ahead, queued = (client.enqueue("render", profile="studio") for _ in range(3))
    with control_room(browser, client) as page, working(app):
        until(lambda: has(client, ahead, "place_queued"))
        page.goto(f"/jobs/{ahead.id}")
        last_box = page.locator("#phases .track rect").last
        expect(last_box).to_contain_text("waiting for room under max_pending")
        done.set()
        until(lambda: client.jobs.get(queued.id).state == "succeeded")
        assert waits_of(page, first) == set()
        assert waits_of(page, queued) == {"room under max_pending"}


def test_a_job_that_waits_for_a_logins_code_is_not_drawn_as_running(browser, client):
    app, codes = App(), []

    @app.check
    async def signed_in(page):
        return bool(codes)

    @app.login
    async def sign_in(page, profile):
        codes.append(await profile.ask("The code"))

    @app.task
    async def look(page):
        return page.url

    client.profiles.add("studio")
    job = client.enqueue("look", profile="studio")
    with control_room(browser, client) as page, working(app):
        (question,) = until(client.questions.list)
        assert waits_of(page, job) == {"the answer to a login's question"}
        client.questions.answer(question.id, "123456")
        until(lambda: client.jobs.get(job.id).state == "succeeded")
        assert waits_of(page, job) == {"the answer to a login's question"}


def test_earlier_leads_through_every_job_with_no_gap(browser, client, monkeypatch):
    store = patient_store(client, monkeypatch)
    lives, _ = lives_and_renders(store, a_busy_day(store, 1))
    spans, seen = [], set()
    with control_room(browser, client) as page:
        page.goto("/timeline")
        while True:
            times = page.locator("#span time").all()
            spans.append([each.get_attribute("datetime") for each in times])
            drawn = page.locator(".bar > a").all_inner_texts()
            expect(page.locator("#chart h2")).to_contain_text(f"{len(drawn)} jobs")
            seen |= {int(each.split()[1]) for each in drawn}
            if not (earlier := page.get_by_role("link", name="Earlier")).count():
                break
            with page.expect_navigation():
                earlier.click()
    assert len(spans) > 1
    assert [since for since, _ in spans[:-1]] == [until for _, until in spans[1:]]
    assert seen == {*lives}


@pytest.fixture
def one_job(client, monkeypatch):
    store = patient_store(client, monkeypatch)
    job = store.enqueue("flow")
    store.profiles.pause("studio")
    store.after(3 * 3_600)
    store.profiles.resume("studio")
    held = store.lease()
    held.claim()
    held.note("lock_acquired", job, lock="create")
    held.submit(job)
    held.note("lock_released", job, lock="create", by="receipt")
    store.after(600)
    held.succeed(job)


@pytest.mark.usefixtures("one_job")
def test_durations_can_be_read_by_keyboard_by_touch_and_by_a_screen_reader(browser, client):
    def lines(page):
        return page.get_by_role("listitem").filter(has_text=re.compile(r" (3 h|10 min)$"))

    spoken = ["waiting for a paused profile or account 3 h", "waiting for the result 10 min"]
    with control_room(browser, client) as page:
        page.goto("/timeline")
        tab_to(page, "link", "job 1")
        expect(lines(page)).to_have_count(0)
        page.keyboard.press("Tab")
        expect(page.locator(":focus").get_by_role("img")).to_have_accessible_name(
            "Durations of job 1"
        )
        page.keyboard.press("Enter")
        page.evaluate("live.refresh({ always: true })")
        expect(lines(page)).to_have_text(spoken)
    with control_room(browser, client, **PHONE) as page:
        page.goto("/timeline")
        page.get_by_role("img", name="Durations of job 1").tap()
        expect(lines(page)).to_have_text(spoken)
        page.get_by_role("img", name="Who held the create lock").tap()
        expect(page.get_by_role("listitem").filter(has_text="job 1: ")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.goto("/jobs/1")
        expect(lines(page)).to_have_text(spoken)


# Each gives its strokes, and the colours that it paints as a canvas reads them.
LOOKS = """(entries) => entries.map((entry) => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const rgb = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  };
  const { fill, stroke } = getComputedStyle(entry.querySelector("rect"));
  if (fill === "none") return [entry.textContent, "hollow", [rgb(stroke)]];
  if (!fill.startsWith("url")) return [entry.textContent, "solid", [rgb(fill)]];
  const [ground, marks] = document.getElementById(fill.match(/#([\\w-]+)/)[1]).children;
  const colours = [getComputedStyle(ground).fill, getComputedStyle(marks).stroke];
  return [entry.textContent, marks.getAttribute("d"), colours.map(rgb)];
})"""
# What is left of linear RGB to eyes that lack one kind of cone, near enough.
EYES = {
    "usual": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
    "no red": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "no green": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "no blue": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}
TO_XYZ = ((0.434, 0.376, 0.190), (0.213, 0.715, 0.072), (0.018, 0.109, 0.873))
FAR_APART = 15


def distance(one, other, eye):
    """In CIELAB, where about 2 is just noticeable."""

    def times(matrix, colour):
        return [max(sum(a * b for a, b in zip(row, colour, strict=True)), 0) for row in matrix]

    def lab(rgb):
        x, y, z = (n ** (1 / 3) for n in times(TO_XYZ, times(eye, [(n / 255) ** 2.2 for n in rgb])))
        return 116 * y, 500 * (x - y), 200 * (y - z)

    return math.dist(lab(one), lab(other))


@pytest.mark.usefixtures("one_job")
def test_no_two_entries_of_the_legend_look_alike(browser, client, monkeypatch):
    draw, every = chart.draw, [*chart.LABELS.items()]
    monkeypatch.setattr(chart, "draw", lambda *args: draw(*args)._replace(legend=every))
    alike = []
    with control_room(browser, client) as page:
        page.goto("/timeline")
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            looks = page.locator("#legend li").evaluate_all(LOOKS)
            assert len({label for label, _, _ in looks}) == len(every)
            for name, eye in EYES.items():
                for (one, strokes, ours), (other, its, theirs) in combinations(looks, 2):
                    apart = (distance(*pair, eye) for pair in zip(ours, theirs, strict=False))
                    if strokes == its and max(apart) < FAR_APART:
                        alike.append((scheme, name, one, other))
                faint = (e for e in looks if e[2][1:] and distance(*e[2], eye) < 2 * FAR_APART)
                alike += [(scheme, name, label, "its own ground") for label, _, _ in faint]
    assert not alike, alike
