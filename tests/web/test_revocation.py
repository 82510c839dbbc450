"""What was taken from a token stays taken: after a restore, and in the middle of a request."""

import asyncio
import json
import shutil
import threading

import httpx
import pytest
from playwright.sync_api import expect

from leasewright import AsyncClient, Client, NotFound
from leasewright.client.jobs import Jobs
from leasewright.model.records import Phase
from leasewright.store.db import schema
from leasewright.store.runs import artifacts
from leasewright.web import sessions
from leasewright.web.server import Server
from tests.support.waiting import until
from tests.upkeep.backups.conftest import cli, elsewhere, folder, same_key_everywhere, store
from tests.web.control_room import in_thread, person, press, said
from tests.web.serving import BEARER, TOKEN, caller
from tests.web.test_people import holder_of, signed_in

__all__ = ["cli", "elsewhere", "folder", "same_key_everywhere", "store"]


def answer(server, token=None, headers=None):
    with caller(server.url, headers=headers or {"Authorization": f"Bearer {token}"}) as http:
        return http.get("/api/v1/jobs")


def test_a_restored_token_works_only_once_it_is_confirmed(client, elsewhere, db_url, tmp_path):
    client.profiles.add("studio")
    ann, bob, eve = (client.tokens.add(name, role="admin") for name in ("ann", "bob", "eve"))
    client.backup(tmp_path / "backup")
    client.tokens.remove("eve")

    new = elsewhere(db=db_url if db_url.startswith("postgres") else None)
    assert new.restore(tmp_path / "backup").unconfirmed_tokens == ["ann", "bob", "eve"]
    new.mark_nothing_lost()
    with Server(new, token=TOKEN) as server, caller(server.url) as http:
        refused = answer(server, eve)
        assert refused.status_code == 401
        assert "leasewright token confirm eve" in refused.json()["detail"]
        for path in ("session", "tokens/eve/confirm"):
            own = http.post(f"/api/v1/{path}", headers={"Authorization": f"Bearer {eve}"})
            assert own.status_code == 401
        with pytest.raises(NotFound, match="no token"):
            new.tokens.confirm("eve", "nobody")
        new.tokens.confirm("ANN")
        assert http.post("/api/v1/tokens/bob/confirm", headers=BEARER).status_code == 204
        assert [answer(server, each).status_code for each in (ann, bob, eve)] == [200, 200, 401]
    confirmed = [each for each in new.events() if each.kind == "token_confirmed"]
    assert [(each.data["name"], each.actor) for each in confirmed] == [
        ("ann", None),
        ("bob", "server token"),
    ]


def test_marking_a_store_as_restored_ends_every_sign_in_and_says_how_to_confirm(cli):
    cli("profile add studio")
    ann, _, _ = (cli(f"token add {name} --role viewer").out.strip() for name in "abc")
    with Client() as client, Server(client, token=TOKEN) as server:
        browsers = [signed_in(server, each) for each in (ann, TOKEN)]
        said = cli("restore --in-place").out
        assert "3 tokens (a, b, c)" in said
        assert "leasewright token confirm NAME" in said
        assert cli("token list").out.count("unconfirmed") == 3
        assert answer(server, ann).status_code == 401
        assert cli("token confirm a b").code == 0
        assert [each["unconfirmed"] for each in cli("token list --json").json] == [0, 0, 1]
        assert answer(server, ann).status_code == 200
        assert [answer(server, headers=each).status_code for each in browsers] == [401, 401]

    async def confirm():
        async with AsyncClient() as client:
            await client.tokens.confirm("c")

    asyncio.run(confirm())
    assert "unconfirmed" not in cli("token list").out


@pytest.mark.parametrize(("verdict", "status"), [("--nothing-lost", 200), ("--in-place", 401)])
def test_the_tokens_of_a_copied_home_wait_for_a_person(cli, folder, monkeypatch, verdict, status):
    cli("profile add studio")
    ann = cli("token add ann --role admin").out.strip()
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(shutil.copytree(folder / "home", folder / "copy")))
    with Client() as client, Server(client) as server:
        assert answer(server, ann).status_code == 401
        assert cli(f"restore {verdict}").code == 0
        assert answer(server, ann).status_code == status


def test_a_server_notices_a_database_that_is_put_back_under_it(postgres_client):
    ann = postgres_client.tokens.add("ann", role="admin")
    with Server(postgres_client) as server:
        assert answer(server, ann).status_code == 200
        # As `pg_restore` leaves it: the stored id is that of a table that has gone.
        stale = {"name": "database_identity", "value": "1"}
        postgres_client._connection.db.write(lambda tx: tx.put(schema.meta, **stale))
        until(lambda: answer(server, ann).status_code == 401)


def test_the_holder_is_told_why_and_an_admin_confirms_on_the_people_page(browser, client):
    client.profiles.add("studio")
    ann = client.tokens.add("ann", role="operator", tags=["shops"])
    client.tokens.add("eve", role="admin")
    client.mark_restored()
    with (
        Server(client) as server,
        person(browser, server.sign_in_url) as page,
        browser.new_context() as anns,
    ):
        (hers := anns.new_page()).goto(f"{server.url}/#token={ann}")
        expect(hers.get_by_role("alert")).to_contain_text("until an admin has confirmed it")
        page.goto("/people")
        press(page, "Confirm ann")
        expect(said(page)).to_have_text("Confirmed the token ann.")
        expect(page.locator("#token-ann")).not_to_contain_text("unconfirmed")
        assert answer(server, ann).status_code == 200
    assert [each.unconfirmed for each in client.tokens.list()] == [False, True]


def test_a_download_ends_with_its_token(store, monkeypatch):
    job, held = store.enqueue(), store.lease()
    held.claim()
    held.write(artifacts.add, job, store.file("x" * 3_000_000), Phase.RUN, None)
    removed, stream = threading.Event(), Jobs.stream

    def slowly(*args):
        for chunk in stream(*args):
            yield chunk
            removed.wait(60)

    monkeypatch.setattr(Jobs, "stream", slowly)
    with Server(store.client) as server:
        ann = holder_of(store.client, server, "viewer")
        with ann.stream("GET", f"/api/v1/jobs/{job}/artifacts/result.txt") as download:
            next(chunks := download.iter_bytes())
            store.client.tokens.remove("viewer")
            removed.set()
            with pytest.raises(httpx.TransportError):
                list(chunks)
            assert download.num_bytes_downloaded <= 2**20


@pytest.fixture
def admitted(monkeypatch):
    """Set once the server has let a request in."""
    event, caller_of = threading.Event(), sessions.Sessions.caller

    async def noting(*args):
        found = await caller_of(*args)
        event.set()
        return found

    monkeypatch.setattr(sessions.Sessions, "caller", noting)
    return event


def test_a_wait_gives_no_answer_to_a_token_that_was_removed_meanwhile(client, admitted):
    client.profiles.add("studio")
    job = client.enqueue("plain", profile="studio").id
    with Server(client) as server:
        ann = holder_of(client, server, "viewer")
        with in_thread(ann.get, f"/api/v1/jobs/{job}/wait") as waiting:
            admitted.wait(60)
            client.tokens.remove("viewer")
            client.jobs.cancel(job)
            assert waiting.result().status_code == 401


def test_an_upload_that_outlasts_its_token_sends_nothing(client, admitted):
    client.profiles.add("studio")
    text = json.dumps({"task": "plain", "profile": "studio"}).encode()

    def slowly():
        yield text[:9]
        admitted.wait(60)
        client.tokens.remove("operator")
        yield text[9:]

    with Server(client) as server:
        ann, kind = holder_of(client, server, "operator"), {"Content-Type": "application/json"}
        assert ann.post("/api/v1/jobs", content=slowly(), headers=kind).status_code == 401
    assert client.jobs.list() == []
