"""What a release stored opens whole in every later one. Never edit a recorded store."""

from pathlib import Path

import pytest

from leasewright import Client
from leasewright.profiles.leased import hold_profile
from tests.compatibility.sample_store import KEY, PROXY, app, remember
from tests.support.releases import unpack
from tests.support.stores import drain


@pytest.fixture(params=["1.0", "1.1"])
def released_store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_KEY", KEY)
    unpack(Path(__file__).with_name(f"store-{request.param}.tgz").read_bytes(), tmp_path / "home")
    if request.param != "1.0":
        # Later releases notice that this is a copy.
        with Client() as client:
            client.mark_nothing_lost()


async def test_a_released_store_opens_and_its_jobs_carry_on(released_store, client):
    done, failed, doubtful, submitted, queued, cancelled = reversed(client.jobs.list())
    assert (done.state, done.result) == ("succeeded", {"fox": "🦊"})
    assert b"".join(client.jobs.stream(done.id, "note.txt")) == b"an artifact"
    assert (failed.reason, failed.error.message) == ("gave_up", "no such item")
    assert (doubtful.state, cancelled.state) == ("in_doubt", "cancelled")
    assert (submitted.state, submitted.reason, queued.reason) == ("blocked", "paused", "paused")
    assert client.enqueue(remember, profile="studio", key="first").id == done.id
    assert (client.accounts.get("me").rate, client.accounts.get("me").token) == ("1000/1h", 1)

    client.profiles.resume("studio")
    client.jobs.resolve(doubtful.id, receipt="receipt-3")
    await drain(app)

    assert client.jobs.get(doubtful.id).result == "receipt-3"
    assert client.jobs.get(submitted.id).result == "receipt-4"
    login = ["login=cookie", "local storage", "IndexedDB"]
    assert client.jobs.get(queued.id).result == [*login, "input.txt", "an input"]
    assert client.audit().breaches == []


async def test_a_released_proxy_password_still_decrypts(released_store, client):
    async with hold_profile(client._connection.backend(), "abroad", "test", 60) as held:
        assert held.browser.proxy.url == PROXY
