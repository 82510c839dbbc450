"""Remote sign-in, from a real page to a profile's real browser."""

import asyncio
import logging
import queue
import re

import pytest
from playwright.sync_api import expect

from leasewright import App
from leasewright.demo.site import PASSWORD
from leasewright.web.login_server import serve_sign_in
from leasewright.web.remote import session
from leasewright.web.server import Server
from tests.support import stores
from tests.support.generation import Generate, is_signed_in
from tests.support.records import in_full
from tests.support.servers import free_port
from tests.support.waiting import until
from tests.web.control_room import (
    Questions,
    control_room,
    drain,
    in_thread,
    person,
    press,
    said,
)


@pytest.fixture
def app(site):
    app = App()
    app.task(name="generate", poll_every=0.1)(Generate)

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    return app


def open_view(page, url=""):
    page.goto("/profiles/studio/sign-in")
    page.get_by_label("Address to open").fill(url)
    press(page, "Open the browser")
    expect(page.get_by_text("You hold the lease")).to_be_visible()


def sign_in(page, site, user):
    expect(page.locator("#address")).to_have_value(f"{site.url}/login")
    # Only a picture of the whole form shows that its first field has the focus.
    page.wait_for_function("""() => {
      const canvas = document.getElementById("picture");
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return new Set(new Uint32Array(data.buffer)).size > 200;
    }""")
    page.locator("#keys").focus()
    page.keyboard.type(user)
    page.keyboard.press("Tab")
    page.keyboard.type(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("#address")).to_have_value(f"{site.url}/account")


def test_a_person_signs_in_and_the_blocked_jobs_succeed(browser, client, site, app, caplog):
    caplog.set_level(logging.DEBUG)
    client.profiles.add("studio", tabs=2)
    prompts = ["a fox", "an owl"]
    jobs = [
        client.enqueue("generate", {"site": site.url, "prompt": prompt}, profile="studio")
        for prompt in prompts
    ]
    drain(app)

    with control_room(browser, client, app) as page:
        expect(page.get_by_text("2 jobs blocked: needs review")).to_be_visible()
        page.locator("#in-review").get_by_role("link", name="Sign in to studio").click()
        press(page, "Open the browser")
        expect(page.locator("#address")).to_have_value(f"{site.url}/login")
        assert client.profiles.get("studio").holder.startswith("remote sign-in")

        press(page, "Hand back")
        expect(page.get_by_text("still signed out")).to_be_visible()
        assert client.profiles.get("studio").reason == "needs_review"

        sign_in(page, site, "zoë")
        press(page, "Hand back")
        page.get_by_role("link", name="Go to the overview").click()
        expect(page.locator("#in-review")).to_have_count(0)
        drain(app)
        expect(page.locator("#recent .pill")).to_have_text(["succeeded"] * 2)

    assert [client.jobs.get(job.id).attempts for job in jobs] == [1, 1]
    assert sorted((each.account, each.prompt) for each in site.submissions) == [
        ("zoë", prompt) for prompt in prompts
    ]
    recorded = caplog.text + in_full(client.events(limit=1_000))
    assert "ë" not in recorded
    assert '"key"' not in recorded


def test_the_view_waits_for_a_submit_that_has_started(browser, client, site, app):
    stores.add_signed_in(client, site)
    job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
    submit = site.hold_submission()

    with control_room(browser, client) as page, in_thread(asyncio.run, stores.drain(app)) as worker:
        try:
            submit.wait()
            page.goto("/profiles/studio/sign-in")
            press(page, "Open the browser")
            expect(page.get_by_text("Waiting for the lease of account studio")).to_be_visible()
            assert client.jobs.get(job.id).phase == "submit"
        finally:
            submit.release()
        expect(page.get_by_text("You hold the lease")).to_be_visible()
        assert client.jobs.get(job.id).receipt is not None
        press(page, "Close")
        expect(page.get_by_text("nothing was approved")).to_be_visible()
        worker.result()

    assert client.jobs.get(job.id).state == "succeeded"
    assert len(site.submissions) == 1


def test_one_viewer_at_a_time_and_an_abandoned_view_approves_nothing(browser, client, monkeypatch):
    client.profiles.add("studio")
    client.profiles.review("studio")

    with control_room(browser, client) as page:
        open_view(page)
        token = client.profiles.get("studio").token
        second = page.context.new_page()
        second.goto("/profiles/studio/sign-in")
        expect(second.get_by_text("open in another window")).to_be_visible()

        page.close()
        until(lambda: second.reload() and _joined(second), what="the view to be free")
        assert client.profiles.get("studio").token == token

        with monkeypatch.context() as patch:
            patch.setattr(session, "IDLE_SECONDS", 0)
            expect(second.get_by_text("There was no input")).to_be_visible()
        assert client.profiles.get("studio").holder is None

        open_view(second)
        monkeypatch.setattr(session, "GONE_SECONDS", 0)
        second.close()
        until(lambda: client.profiles.get("studio").holder is None, what="the release")

    assert client.profiles.get("studio").reason == "needs_review"


def _joined(page):
    words = page.get_by_text(re.compile("You hold the lease|open in another window"))
    return "You hold" in words.inner_text()


def test_a_host_with_no_display_offers_the_view_through_a_link(browser, client, site):
    client.profiles.add("studio")
    client.profiles.review("studio")
    lines = queue.Queue()

    with in_thread(
        serve_sign_in, client, "studio", f"{site.url}/login", announce=lines.put
    ) as call:
        announced = lines.get(timeout=90)
        with person(browser, re.search(r"http://\S+#token=\S+", announced)[0]) as page:
            press(page, "Open the browser")
            try:
                sign_in(page, site, "ada")
            finally:
                press(page, "Hand back")
            expect(page.get_by_text("not yet checked")).to_be_visible()
        assert call.result() is True

    assert "ssh -L" in announced
    profile = client.profiles.get("studio")
    assert (profile.ready, profile.holder) == (True, None)
    assert profile.saved_at is not None


def test_handing_back_the_wrong_account_approves_nothing(browser, client, site):
    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url) and await page.inner_text("#user")

    stores.add_signed_in(client, site, user="bob", identity="ann")
    client.profiles.review("studio")

    with control_room(browser, client, app=app) as page:
        open_view(page)
        press(page, "Hand back")
        expect(page.get_by_text("is signed in as 'bob'")).to_be_visible()
        assert client.profiles.get("studio").reason == "needs_review"

        client.profiles.set("studio", identity=None)
        press(page, "Hand back")
        expect(page.locator("#words")).to_contain_text("Its jobs can run again")
        profile = client.profiles.get("studio")
        assert (profile.identity, profile.identity_learned) == ("bob", True)


def test_handing_back_says_no_more_than_is_known(browser, client, site, app):
    client.profiles.add("studio")
    with control_room(browser, client) as page:
        open_view(page)
        press(page, "Hand back")
        expect(page.locator("#words:not(.good)")).to_contain_text("not yet checked")
        page.goto("/profiles/studio")
        expect(page.locator("h1 .pill")).to_have_text("not yet checked")

    client.profiles.pause("studio")
    with control_room(browser, client, app) as page:
        open_view(page)
        expect(page.locator("#address")).to_have_value(f"{site.url}/login")
        press(page, "Hand back")
        expect(page.locator("#notice")).to_contain_text("still signed out")
        sign_in(page, site, "ada")
        expect(page.locator("#notice")).to_be_empty()
        press(page, "Hand back")
        expect(page.locator("#words:not(.good)")).to_contain_text("Its jobs still cannot run")
        expect(page.locator("#words")).to_contain_text("paused")


@pytest.mark.parametrize("part", ["site", "profile's proxy"])
def test_the_view_says_what_cannot_be_reached(browser, client, site, part):
    nobody = f"http://127.0.0.1:{free_port()}"
    client.profiles.add("studio", proxy=None if part == "site" else nobody)
    with control_room(browser, client) as page:
        open_view(page, nobody if part == "site" else site.url)
        expect(page.locator("#notice")).to_contain_text(f"the {part} cannot be reached")


def test_a_view_that_was_left_shows_as_left_and_a_removal_says_what_it_waits_for(
    browser, client, monkeypatch
):
    client.profiles.add("studio")
    with control_room(browser, client) as page:
        asked, view = Questions(page), page.context.new_page()
        open_view(view)
        view.close()
        page.goto("/profiles/studio")
        expect(page.locator("#left")).to_contain_text("Its sign-in view was left")
        press(page, "Remove studio")
        expect(said(page)).to_contain_text("for a sign-in view that was left")
        assert "This waits up to" in asked[0]
        monkeypatch.setattr(session, "GONE_SECONDS", 0)
        expect(said(page)).to_have_text("Removed studio.")


def test_a_view_whose_token_is_removed_says_so(browser, client):
    client.profiles.add("studio")
    token = client.tokens.add("ann", role="admin")
    with Server(client) as server, person(browser, f"{server.url}/#token={token}") as page:
        open_view(page)
        client.tokens.remove("ann")
        expect(page.locator("#words")).to_contain_text("You are signed out of the control room")


def test_a_left_view_ends_with_its_token_and_nobody_approves_in_anothers_name(
    browser, client, monkeypatch
):
    monkeypatch.setattr(session, "GONE_SECONDS", 3600)
    client.profiles.add("studio")
    client.profiles.review("studio")
    tokens = {name: client.tokens.add(name, role="admin") for name in ("ann", "bob", "eve")}

    def leave_a_view(name):
        with person(browser, f"{server.url}/#token={tokens[name]}") as page:
            open_view(page)
        until(lambda: server.web.state.visits["studio"].viewer is None)

    with Server(client) as server:
        leave_a_view("eve")
        client.tokens.remove("eve")
        until(lambda: client.profiles.get("studio").holder is None, what="the release")
        leave_a_view("ann")
        with person(browser, f"{server.url}/#token={tokens['bob']}") as page:
            open_view(page)
            press(page, "Hand back")
            until(lambda: client.profiles.get("studio").review is None, what="the approval")
    assert [each.actor for each in client.events() if each.kind == "approved"] == ["bob"]
