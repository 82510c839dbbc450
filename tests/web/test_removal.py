"""A removal spares a person's new login, and whatever waits for a lease can be called off."""

import asyncio
import contextlib
import json
import socket
import threading

import pytest
from playwright.sync_api import expect

from leasewright import AsyncClient
from leasewright.client.client import backend_of
from leasewright.demo.site.server import Response, Server
from leasewright.errors import Conflict, TimedOut
from leasewright.lease.asker import Asker
from leasewright.lease.standalone import hold_profile
from leasewright.profiles import removal
from leasewright.store.views.holders import ByHand
from leasewright.web.remote import session
from tests.support.holding import held, is_waited_for
from tests.support.waiting import until, until_async
from tests.web.control_room import PATIENCE, Questions, control_room, in_thread, press, said
from tests.web.serving import TOKEN, body
from tests.web.test_remote import open_view, sign_in


def names(client):
    return [profile.name for profile in client.profiles.list()]


@pytest.mark.parametrize("purpose", ByHand)
def test_a_removal_is_refused_at_once_while_a_person_holds_the_profile(each_client, purpose):
    client = each_client
    client.profiles.add("studio")
    refusal = rf"someone is signing in to it \({purpose} on "
    with held(client, purpose), pytest.raises(Conflict, match=refusal):
        client.profiles.remove("studio", timeout=5)
    assert names(client) == ["studio"]


def test_http_refuses_it_as_a_conflict(api, client):
    with held(client, ByHand.WINDOW):
        assert "is signing in" in body(api.delete("/profiles/studio?timeout=5"), 409)["detail"]


def test_a_login_that_is_made_between_two_looks_is_kept(each_client, site, tmp_path, monkeypatch):
    client = each_client
    client.profiles.add("studio")
    (state := tmp_path / "state.json").write_text(json.dumps(site.storage_state("ada")))

    @contextlib.asynccontextmanager
    async def after_an_import(*args, **options):
        await asyncio.to_thread(client.profiles.import_login, "studio", state)
        async with hold_profile(*args, **options) as lease:
            yield lease

    with monkeypatch.context() as patch:
        patch.setattr(removal, "hold_profile", after_an_import)
        with pytest.raises(Conflict, match="by someone has changed its login since you asked"):
            client.profiles.remove("studio")
    assert len(client.profiles.snapshots("studio")) == 1

    client.profiles.remove("studio")
    assert names(client) == []


@pytest.mark.parametrize("purpose, name", [("script", "studio"), (ByHand.WINDOW, "sibling")])
def test_another_save_does_not_stop_a_removal(each_client, purpose, name):
    client = each_client
    client.profiles.add("studio")
    client.profiles.add("sibling", account="studio")
    with contextlib.ExitStack() as waiting, held(client, purpose, name):
        removing = waiting.enter_context(in_thread(client.profiles.remove, "studio"))
        until(lambda: is_waited_for(client), what="the wait")
    removing.result()
    assert names(client) == ["sibling"]


@pytest.mark.parametrize(
    "call, content",
    [
        ("DELETE /api/v1/profiles/studio", ""),
        ("PATCH /api/v1/profiles/studio", '{"account": "other"}'),
        ("PUT /api/v1/profiles/studio/login", '{"cookies": [], "origins": []}'),
        ("POST /api/v1/profiles/studio/rollback", "{}"),
    ],
)
def test_hanging_up_ends_a_wait(api, client, site, tmp_path, call, content):
    (state := tmp_path / "state.json").write_text(json.dumps(site.storage_state("ada")))
    for _ in range(2):
        client.profiles.import_login("studio", state)
    content = state.read_text() if call.startswith("PUT") else content
    request = (
        f"{call} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    )
    with held(client):
        with socket.create_connection(("127.0.0.1", api.base_url.port)) as connection:
            connection.sendall(request.encode())
            until(lambda: is_waited_for(client), what="the wait")
        until(lambda: not is_waited_for(client), what="the wait to end")
    assert client.profiles.get("studio").account == "studio"
    assert [each.current for each in client.profiles.snapshots("studio")] == [True, False]


async def test_cancelling_an_async_call_ends_its_wait(client):
    client.profiles.add("studio")
    async with AsyncClient() as other, hold_profile(backend_of(client), "studio", "script", 60):
        with pytest.raises(TimedOut):
            await other.profiles.remove("studio", timeout=0)
        removing = asyncio.create_task(other.profiles.remove("studio"))
        await until_async(lambda: is_waited_for(client), what="the wait")
        removing.cancel()
        await until_async(lambda: not is_waited_for(client), what="the wait to end")
    assert names(client) == ["studio"]


async def test_a_code_that_a_person_gives_the_login_hook_stops_a_removal(client):
    client.profiles.add("studio")
    async with hold_profile(backend_of(client), "studio", "worker", 60) as lease:
        asking = asyncio.create_task(Asker(lease).ask("The code", 60))
        removing = asyncio.create_task(asyncio.to_thread(client.profiles.remove, "studio"))
        await until_async(lambda: is_waited_for(client), what="the wait")
        (question,) = await until_async(client.questions.list, what="the question")
        client.questions.answer(question.id, "481516")
        await asking
    with pytest.raises(Conflict, match="since you asked"):
        await removing


def test_a_person_who_signs_in_is_named_told_of_a_wait_and_keeps_the_login(browser, client, site):
    client.profiles.add("studio")
    token = client.tokens.add("ann", role="admin")
    with control_room(browser, client) as page, browser.new_context() as anns:
        page.goto("/profiles/studio")
        asked, origin = Questions(page), page.url.removesuffix("/profiles/studio")
        view = anns.new_page()
        view.goto(f"{origin}/profiles/studio/sign-in?url={site.url}/login#token={token}")
        press(view, "Open the browser")
        expect(view.get_by_text("You hold the lease")).to_be_visible()

        press(page, "Remove studio")
        expect(said(page)).to_contain_text("was not removed: ann is signing in to it")
        assert asked == []

        page.locator("#field-account").evaluate(
            "n => n.closest('details')?.toggleAttribute('open', true)"
        )
        page.locator("#field-account").fill("other")
        page.locator("#field-account").press("Enter")
        expect(said(page)).to_contain_text("while ann is signing in")
        expect(view.locator("#waiter")).to_contain_text("profile set on")
        said(page).get_by_role("button", name="Cancel").click()
        expect(page.get_by_text("You cancelled the wait.")).to_be_visible()
        expect(view.locator("#waiter")).to_be_empty()

        sign_in(view, site, "ada")
        press(view, "Hand back")
        expect(view.get_by_role("link", name="Go to the overview")).to_be_visible()
    profile = client.profiles.get("studio")
    assert (profile.account, profile.saved_at is not None) == ("studio", True)


def test_a_removal_ends_with_cancel_and_with_its_page(browser, client):
    client.profiles.add("studio")
    endings = [
        lambda tab: tab.keyboard.press("Enter"),  # Cancel has the focus.
        lambda tab: tab.goto("/jobs"),
        lambda tab: tab.close(),
    ]
    with control_room(browser, client) as page, held(client):
        for end in endings:
            tab = page.context.new_page()
            tab.goto("/profiles/studio")
            Questions(tab)
            press(tab, "Remove studio")
            expect(said(tab)).to_contain_text("This waits up to 2 minutes for script on")
            until(lambda: is_waited_for(client), what="the wait")
            end(tab)
            until(lambda: not is_waited_for(client), what="the wait to end")
    assert names(client) == ["studio"]


def test_a_sign_in_that_finishes_in_a_left_view_stops_its_removal(browser, client, monkeypatch):
    monkeypatch.setattr(session, "GONE_SECONDS", 3600)
    client.profiles.add("studio")
    approved, taken = threading.Event(), threading.Event()

    def respond(request):
        if request.path == "/approval":
            approved.wait(PATIENCE / 1000)
            return Response(headers={"Set-Cookie": "login=new"})
        if request.path == "/taken":
            taken.set()
        return Response(b"<script>fetch('/approval').then(() => fetch('/taken'))</script>")

    with contextlib.ExitStack() as stack, control_room(browser, client) as page:
        stack.callback((site := Server(0, respond)).stop)
        Questions(page)
        open_view(view := page.context.new_page(), url := f"http://127.0.0.1:{site.port}/")
        expect(view.locator("#address")).to_have_value(url)
        view.close()
        page.goto("/profiles/studio")
        expect(page.locator("#left")).to_be_visible()
        press(page, "Remove studio")
        expect(said(page)).to_contain_text("for a sign-in view that was left")
        until(lambda: is_waited_for(client), what="the wait")
        approved.set()
        until(taken.is_set, what="the login")
        monkeypatch.setattr(session, "GONE_SECONDS", 0)
        expect(said(page)).to_contain_text("has changed its login since you asked")
    assert names(client) == ["studio"]


def test_going_back_to_a_left_view_stops_its_removal(browser, client, monkeypatch):
    monkeypatch.setattr(session, "GONE_SECONDS", 3600)
    client.profiles.add("studio")
    with control_room(browser, client) as page:
        Questions(page)
        open_view(view := page.context.new_page())
        view.goto("/jobs")
        page.goto("/profiles/studio")
        expect(page.locator("#left")).to_be_visible()
        press(page, "Remove studio")
        expect(said(page)).to_contain_text("for a sign-in view that was left")
        until(lambda: is_waited_for(client), what="the wait")
        view.goto("/profiles/studio/sign-in")
        expect(said(page)).to_contain_text("is signing in to it")
    assert names(client) == ["studio"]
