"""Profiles' pages never say that all is well when it is not, in real Chromium."""

import pytest
from playwright.sync_api import expect

from leasewright import App
from leasewright.web.server import Server
from tests.cli.profiles.test_secrets_and_check import stored
from tests.support import stores
from tests.support.generation import is_signed_in
from tests.web.control_room import (
    Questions,
    click_twice,
    control_room,
    drain,
    person,
    press,
    said,
    settled,
    tab_to,
)


@pytest.fixture
def backlog(client):
    client.profiles.add("shop", account="team", tags=["eu"])
    for target in ({"profile": "shop"}, {"account": "team"}, {"tag": "eu"}, {"tag": "eu"}):
        client.enqueue("t", **target)


def test_an_action_says_what_it_does_to_jobs_before_it_is_confirmed(browser, client, backlog):
    with control_room(browser, client) as page:
        asked = Questions(page)
        asked.answer = False
        page.goto("/profiles/shop")
        expect(page.get_by_role("link", name="4 jobs waiting for shop")).to_be_visible()
        page.get_by_label("Tags").fill("us")
        page.get_by_label("Account", exact=True).fill("")
        for button in ("Save", "Pause shop", "Remove shop"):
            with page.expect_event("dialog"):
                press(page, button)
            settled(page)
        assert "3 jobs will be blocked for want of that tag or account" in asked[0]
        assert "4 jobs will be blocked until then" in asked[1]
        assert "4 jobs will be blocked" in asked[2]
        assert len(client.jobs.list(state="queued")) == 4

        asked.answer = True
        press(page, "Save")
        expect(said(page)).to_have_text("Saved shop.")
        assert client.profiles.get("shop").account == "shop"
        page.goto("/")
        expect(page.get_by_text("3 jobs blocked: no profile")).to_be_visible()


def test_the_backlog_of_a_paused_profile_has_its_tags_and_accounts_jobs(browser, client, backlog):
    client.profiles.review("shop", "it asks for a code")
    client.profiles.pause("shop")
    with control_room(browser, client) as page:
        page.goto("/profiles")
        expect(page.locator("#profile-shop .state")).to_contain_text("it asks for a code")
        page.goto("/profiles/shop")
        expect(page.locator("#review")).to_contain_text("it asks for a code")
        page.get_by_role("link", name="4 jobs waiting for shop").click()
        expect(page.locator("tbody .pill")).to_have_text(["blocked"] * 4)


def test_a_profile_is_green_only_while_a_check_says_that_it_is_signed_in(browser, client, site):
    app = App()

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url)

    @app.task
    async def look(page): ...

    def run_a_job():
        client.enqueue("look", profile="studio")
        drain(app)

    client.profiles.add("new")
    stores.add_signed_in(client, site)
    with control_room(browser, client) as page:
        page.goto("/profiles")
        expect(page.locator("tbody .pill")).to_have_text(["never signed in", "not yet checked"])
        expect(page.locator(".pill.good")).to_have_count(0)
        page.goto("/profiles/studio")
        run_a_job()
        expect(page.locator("h1 .pill.good")).to_have_text("ready")
        site.sign_out("studio")
        run_a_job()
        expect(page.locator("h1 .pill")).to_have_text("needs review")
        expect(page.locator("#login")).to_have_text("signed out at the last check")
        assert "leasewright " not in page.inner_text("main")
        page.goto("/")
        assert "leasewright " not in page.inner_text("main")


@pytest.mark.parametrize(
    ("button", "path"), [("Approve", "/"), ("Resume", "/profiles?show=paused")]
)
def test_a_double_click_acts_on_one_profile(browser, client, button, path):
    for name in "abc":
        client.profiles.add(name)
        (client.profiles.review if button == "Approve" else client.profiles.pause)(name)
    with control_room(browser, client) as page:
        page.goto(path)
        first = page.get_by_role("button", name=f"{button} a")
        click_twice(page, f"{button} a", lambda: expect(first).to_have_count(0))
    assert [profile.ready for profile in client.profiles.list()] == [True, False, False]


def test_a_secret_is_set_by_keyboard_and_never_shown(browser, client):
    client.profiles.add("shop")
    with control_room(browser, client, permissions=["clipboard-write"]) as page:
        Questions(page)
        page.goto("/profiles/shop")
        tab_to(page, "textbox", "Secret's name")
        page.keyboard.type("password")
        page.keyboard.press("Tab")
        page.keyboard.type("hunter2")
        page.keyboard.press("Enter")
        expect(page.locator("#secret-password")).to_be_visible()
        expect(page.get_by_label("Secret's value")).to_have_value("")
        assert "hunter2" not in page.content() + page.request.get("/profiles/shop").text()
        page.get_by_label("Secret's name").fill("password")
        page.evaluate("text => navigator.clipboard.writeText(text)", "\ufeff one\r\n\r\ntwo \r\n")
        page.get_by_label("Secret's value").press("ControlOrMeta+v")
        with page.expect_response("**/secrets/password"):
            page.keyboard.press("Enter")
        assert stored(client) == {"password": " one\n\ntwo "}
        press(page, "Remove secret password")
        expect(page.locator("#secret-password")).to_have_count(0)


def test_an_admin_lets_a_person_in_and_out_and_each_role_sees_its_own_buttons(browser, client):
    client.profiles.add("shop", tags=["eu"])
    client.profiles.add("other")
    client.enqueue("t", profile="shop")

    def buttons(page):
        found = set()
        for path in ("/", "/jobs", "/jobs/1", "/profiles", "/profiles/shop", "/batches", "/tasks"):
            page.goto(path)
            found |= {*page.locator("main :is(button, .button)").all_inner_texts()}
        return found - {"Filter", "Export CSV"}

    with Server(client) as server, person(browser, server.sign_in_url) as admin:
        Questions(admin)
        admin.goto("/people")
        admin.get_by_label("Name").fill("ann")
        admin.get_by_label("Tags").fill("eu")
        press(admin, "Add the token")
        expect(admin.locator("#token-ann")).to_contain_text("viewer")
        token = admin.get_by_label("The token of ann").input_value()
        operators = client.tokens.add("bob", role="operator")
        with person(browser, f"{server.url}/#token={operators}") as bob:
            found = buttons(bob)
            assert {"Cancel", "Send a sheet"} <= found
            assert not {"Pause", "Sign in", "Save", "Remove"} & found
        with person(browser, f"{server.url}/#token={token}") as ann:
            assert buttons(ann) == set()
            ann.goto("/profiles")
            expect(ann.locator("tbody tr")).to_have_count(1)
            press(admin, "Remove ann")
            expect(ann.locator("#stale")).to_contain_text("You are signed out")


def test_the_form_saves_a_choice_a_switch_and_a_list(browser, client):
    client.profiles.add("shop")
    with control_room(browser, client) as page:
        page.goto("/profiles/shop")
        page.get_by_label("After a lost lease").select_option(label="Send it to review")
        page.get_by_label("HTTPS errors").select_option(label="Ignored")
        page.get_by_label("Permissions").fill("midi camera")
        press(page, "Save")
        expect(page.locator("#facts")).to_contain_text("camera, midi")

    saved = client.profiles.get("shop")
    assert (saved.on_lost, saved.ignore_https_errors) == ("review", True)
    assert client.events()[-1].data["settings"] == ["ignore_https_errors", "on_lost", "permissions"]
