"""The newest copy of a profile's folder outlives a failed snapshot, and no broken one is stored."""

import asyncio
import contextlib
import shutil

import pytest

from leasewright import App, AsyncClient, StorageError
from leasewright.blobs.files import _MARKER_NAME
from leasewright.lease import saved_folder
from leasewright.lease.holder import LeaseHolder
from tests.lease.logins.pages import everywhere, run
from tests.support.stores import drain
from tests.support.waiting import until_async

on_both_blob_stores = pytest.mark.parametrize("blobs", ["folder", "s3"], indirect=True)


@pytest.fixture
def blobs(request, monkeypatch, tmp_path):
    """Sets up a store that a second home can share."""
    on_s3 = getattr(request, "param", None) == "s3"
    location = request.getfixturevalue("s3_location") if on_s3 else str(tmp_path / "blobs")
    monkeypatch.setenv("LEASEWRIGHT_BLOBS", location)
    monkeypatch.setenv("LEASEWRIGHT_DB", f"sqlite:///{tmp_path / 'store.db'}")
    monkeypatch.setenv("LEASEWRIGHT_KEY", "0123456789abcdef" * 4)


@pytest.fixture
async def studio(blobs, client, url):
    client.profiles.add("studio")
    await run(url, "put('old')")


@contextlib.contextmanager
def no_blob_store(client):
    store = client._connection.backend().blobs
    marker = f"v1 {store.read_id()}\n".encode()
    store._place.delete(_MARKER_NAME)
    yield
    store._place.create(_MARKER_NAME, marker)


async def fail_to_store(client, url, token="new", browsers=1):
    """Change the token, in the first of some browsers whose snapshots all fail."""
    async with AsyncClient() as own:
        await asyncio.to_thread(own._connection.backend)
        with no_blob_store(client):
            for script in [f"put('{token}')", *["get()"] * (browsers - 1)]:
                async with own.lease("studio") as context:
                    await context.pages[0].goto(url)
                    found = await context.pages[0].evaluate(script)
    return found


@on_both_blob_stores
async def test_a_folder_that_cannot_be_stored_is_kept_used_and_stored_later(
    studio, client, url, cli, tmp_path, monkeypatch
):
    assert await fail_to_store(client, url, browsers=2) == everywhere("new")
    assert len(client.profiles.snapshots("studio")) == 1
    assert "There is no blob store" in client.profiles.get("studio").unsaved
    assert "in part" in cli("profile show studio").out
    assert "not fully saved" in cli("profile list").err
    with pytest.raises(StorageError, match="has yet to store it"):
        await run(url, "get()", home=tmp_path / "elsewhere")

    monkeypatch.setattr("leasewright.lease.holder._STORE_EVERY", 0.05)
    async with LeaseHolder(client._connection.backend(), "a worker") as holder:
        storing = asyncio.create_task(holder.keep_storing())
        await until_async(lambda: client.profiles.get("studio").unsaved is None)
        storing.cancel()
        await asyncio.wait([storing])
    assert await run(url, "get()", home=tmp_path / "elsewhere") == everywhere("new")
    assert not list(tmp_path.glob("home/profiles/studio/unsaved-*"))


async def test_a_kept_folder_does_not_undo_a_later_login(
    studio, client, url, tmp_path, monkeypatch
):
    await fail_to_store(client, url)
    monkeypatch.setattr(saved_folder, "WAIT_FOR_UNSAVED", 0)
    await run(url, "put('newest')", home=tmp_path / "elsewhere")
    assert await run(url, "get()") == everywhere("newest")


async def test_a_kept_folder_does_not_undo_a_rollback(studio, client, url):
    await fail_to_store(client, url)
    (only,) = client.profiles.snapshots("studio")
    await asyncio.to_thread(client.profiles.rollback, "studio", only.id)
    assert client.profiles.get("studio").unsaved is None
    assert await run(url, "get()") == everywhere("old")


@pytest.mark.parametrize("copy", ["idle", "unsaved-*"])
async def test_a_local_copy_that_lost_a_part_is_not_used(studio, client, url, tmp_path, copy):
    if copy != "idle":
        await fail_to_store(client, url)
    (part,) = tmp_path.glob(f"home/profiles/studio/{copy}/Default/File System")
    shutil.rmtree(part)
    found = await run(url, "get()")
    assert (found["indexed"], found["file"]) == ("old", "old")


@pytest.mark.parametrize(
    ("blobs", "part"),
    [("folder", "profiles"), ("s3", "profiles"), ("folder", "profiles/*/live-*/Default")],
    indirect=["blobs"],
)
async def test_a_folder_deleted_under_a_worker_is_no_snapshot(studio, client, url, tmp_path, part):
    app = App()

    @app.task(max_attempts=1)
    async def visit(page, delete: bool):
        await page.goto(url)
        if delete:
            (doomed,) = tmp_path.glob(f"home/{part}")
            shutil.rmtree(doomed, ignore_errors=True)
            return await page.evaluate("document.cookie = 'token=new'")
        return await page.evaluate("get()")

    before = client.profiles.snapshots("studio")
    client.enqueue("visit", {"delete": True}, profile="studio")
    await drain(app)
    assert client.profiles.snapshots("studio") == before
    assert "was deleted" in client.profiles.get("studio").unsaved

    *_, job = (client.enqueue("visit", {"delete": d}, profile="studio") for d in (True, False))
    await drain(app)
    assert client.jobs.get(job.id).result == everywhere("old") | {"cookie": "new"}
    assert client.profiles.get("studio").unsaved is None
