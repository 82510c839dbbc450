"""What the pages say of a profile's login, after a person has had its browser or mended it."""

import pytest
from playwright.sync_api import expect

from leasewright import App
from leasewright.demo.site import PASSWORD
from leasewright.web.remote import session
from tests.support import stores
from tests.support.generation import Generate, is_signed_in
from tests.support.waiting import until
from tests.web.control_room import control_room, drain, press


@pytest.fixture
def app(site):
    app = App()
    app.task(name="generate", poll_every=0.1)(Generate)

    @app.check
    async def check(page):
        return await is_signed_in(page, site.url) and await page.inner_text("#user")

    return app


def open_view(page, url):
    page.goto("/profiles/studio/sign-in")
    page.get_by_label("Address to open").fill(url)
    press(page, "Open the browser")
    expect(page.locator("#address")).to_have_value(url)


def close(page, words="You closed the view. The lease is free"):
    press(page, "Close")
    expect(page.locator("#words")).to_contain_text(words)


def shows(page, pills, login):
    page.goto("/profiles/studio")
    assert page.locator("h1 .pill").all_inner_texts() == pills
    assert page.inner_text("#login").startswith(login)


@pytest.mark.quick
def test_the_api_has_the_same_state(api):
    found = api.get("/profiles/studio").json()
    assert (found["state"], found["login"], found["ready"]) == (*["never_signed_in"] * 2, True)


@pytest.mark.quick
def test_the_list_offers_a_sign_in_to_a_profile_that_has_none(api):
    assert "Sign in to studio" in api.get(api.base_url.join("/profiles")).text


def test_no_verdict_outlasts_a_visit(browser, client, site, app, monkeypatch):
    stores.add_signed_in(client, site)
    client.profiles.check("studio", app)
    with control_room(browser, client) as page:
        shows(page, ["ready"], "signed in at the last check")
        open_view(page, f"{site.url}/account")
        close(page)
        shows(page, ["not yet checked"], "not yet checked")

    with control_room(browser, client, app) as page:
        open_view(page, f"{site.url}/account")
        site.sign_out("studio")
        close(page, "The check says that it is signed out.")
        shows(page, ["signed out"], "signed out at the last check")
        expect(page.locator("#next")).to_contain_text("runs the login hook")

        open_view(page, f"{site.url}/login")
        assert client.profiles.get("studio").login == "not_yet_checked"
        monkeypatch.setattr(session, "GONE_SECONDS", 0)
        page.goto("/")
        until(lambda: client.profiles.get("studio").holder is None, what="the release")
        shows(page, ["signed out"], "signed out at the last check")


def test_a_look_at_the_sign_in_page_is_no_sign_in(browser, client, site, app):
    site.pages["/form"] = "<script>document.cookie = 'form=1'; fetch('/seen')</script>"
    client.profiles.add("studio")

    def visit(page, typing, *words):
        site.requests.clear()
        open_view(page, f"{site.url}/form")
        if typing:
            page.locator("#keys").press("a")
        until(lambda: any(each.path == "/seen" for each in site.requests), what="the form")
        close(page, *words)

    with control_room(browser, client, app) as page:
        visit(page, True, "signed out")
        shows(page, ["never signed in"], "never signed in")
    with control_room(browser, client) as page:
        visit(page, False)
        shows(page, ["never signed in"], "never signed in")
        visit(page, True)
        shows(page, ["not yet checked"], "not yet checked")


def test_hand_back_says_what_happened(browser, client, site, app):
    stores.add_signed_in(client, site, user="bob", identity="ann")
    with control_room(browser, client, app) as page:
        notice, profile = page.locator("#notice"), page.context.new_page()
        open_view(page, f"{site.url}/account")
        site.go_down(503)
        press(page, "Hand back")
        expect(notice).to_contain_text("could not tell whether it is signed in")
        expect(notice).to_contain_text("answered 503")
        shows(profile, ["backing off"], "not yet checked")

        site.come_up()
        press(page, "Hand back")
        expect(notice).to_contain_text("is signed in as 'bob'")
        shows(profile, ["wrong identity", "needs review"], "signed in as the wrong user")
        assert "signed out" not in profile.inner_text("main")

        site.sign_out("bob")
        press(page, "Hand back")
        expect(notice).to_contain_text("still signed out")
        shows(profile, ["needs review"], "signed out at the last check")
        assert "bob" not in profile.inner_text("main")


def test_a_closed_view_ends_no_review_and_keeps_its_reason_true(browser, client, site):
    answers = [False, True]
    app = App()

    @app.check
    async def check():
        return answers.pop(0)

    stores.add_signed_in(client, site)
    client.profiles.check("studio", app)
    with control_room(browser, client, app) as page:
        open_view(page, f"{site.url}/account")
        close(page, "The check says that it is signed in. The lease is free")
        shows(page, ["needs review"], "signed in at the last check")
        assert "nobody has approved it" in page.inner_text("#detail")


def test_the_jobs_go_on_once_the_missing_secret_is_set(browser, client, site, app):
    @app.login
    async def login(request, profile):
        form = {"username": "ann", "password": profile.secret("password")}
        await request.post(f"{site.url}/login", form=form)

    client.profiles.add("studio")
    job = client.enqueue("generate", {"site": site.url, "prompt": "a fox"}, profile="studio")
    drain(app)
    with control_room(browser, client, app) as page:
        shows(page, ["needs review"], "never signed in")
        expect(page.locator("#detail")).to_contain_text("has no secret password")
        page.get_by_label("Secret's name").fill("password")
        page.get_by_label("Secret's value").fill(PASSWORD)
        press(page, "Set the secret")
        expect(page.locator("#detail")).to_have_count(0)
        for path in ("/", "/profiles", "/jobs"):
            page.goto(path)
            assert "no secret" not in page.inner_text("main")
        assert "no secret" not in str(client.jobs.get(job.id).detail)
        drain(app)
        shows(page, ["ready"], "signed in at the last check")
    assert [(each.account, each.prompt) for each in site.submissions] == [("ann", "a fox")]
