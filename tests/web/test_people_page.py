"""Giving a person a token, in a real browser."""

import pytest
from playwright.sync_api import expect

from leasewright.web.server import Server
from tests.web.control_room import PHONE, Questions, control_room, person, press, said, settled


def add(page, name, tags=""):
    settled(page)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Tags").fill(tags)
    press(page, "Add the token")


def test_a_tag_that_no_profile_has_is_asked_about_and_marked(browser, client):
    client.profiles.add("shop", tags=["shops"])
    with control_room(browser, client) as page:
        asked = Questions(page)
        page.goto("/people")
        asked.answer = False
        with page.expect_event("dialog"):
            add(page, "ann", "Shops")
        settled(page)
        assert client.tokens.list() == []

        asked.answer = True
        add(page, "ann", "shops")
        expect(page.locator("#token-ann")).to_contain_text("shops")
        assert asked == [
            "No profile has the tag 'Shops'. The nearest is 'shops'. Add the token all the same?"
        ]
        add(page, "bob", "shops, video")
        expect(page.locator("#token-bob .warn")).to_have_text("video: no profile has it")
        client.profiles.add("studio", tags=["video"])
        expect(page.locator("#token-bob .warn")).to_have_count(0)


def test_a_token_is_copied_and_never_passes_for_the_next_persons(browser, client):
    with Server(client) as server, person(browser, server.sign_in_url) as page:
        page.goto("/people")
        add(page, "ann")
        expect(page.get_by_label("The token of ann")).to_be_visible()
        settled(page)
        press(page, "Copy")
        expect(said(page)).to_have_text("Copied the token.")
        page.get_by_label("Name").press("Control+V")
        pasted = page.get_by_label("Name").input_value()

        add(page, "Ann")
        expect(page.get_by_role("alert")).to_contain_text("already a token named Ann")
        expect(page.locator("#given")).to_be_hidden()
        expect(page.locator("#given-token")).to_have_value("")
        with person(browser, f"{server.url}/#token={pasted}") as hers:
            expect(hers.locator("#caller")).to_contain_text("ann")


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_each_page_shows_who_is_signed_in_and_in_which_role(browser, client, screen):
    token = client.tokens.add("ann", role="operator", tags=["eu", "us"])
    with (
        Server(client) as server,
        person(browser, f"{server.url}/#token={token}", **screen) as page,
    ):
        for words in ("ann", "operator for eu, us"):
            expect(page.get_by_role("banner").get_by_text(words, exact=True)).to_be_in_viewport()
