"""A login follows the lease to workers that share no disk, and is never silently lost."""

import json
import os
import signal
import subprocess

import pytest

from leasewright.browser.chromium.finder import find_browser
from leasewright.demo.site.routes import login_of
from tests.conftest import LOOPBACK_ONLY
from tests.faults.steps import TTL, events, reaches, run
from tests.support.processes import processes_in, send, worker_of
from tests.support.stores import add_signed_in
from tests.support.waiting import until


def blob_files(fleet):
    return set(fleet.folder.glob("blobs/??/*"))


def assert_signed_in(site, worker):
    visits = [visit for visit in site.requests if worker_of(visit) == worker.label]
    assert {visit.account for visit in visits} == {"studio"}


def test_a_rotated_cookie_and_local_storage_survive_a_kill_and_are_stored_encrypted(fleet, site):
    add_signed_in(fleet.client, site)
    victim = fleet.start(lease_ttl=TTL)
    run(fleet, "visit")
    old, token = login_of(site.requests[-1]), "a-token-in-local-storage"
    site.rotate_login("studio")
    run(fleet, "visit", {"store": {"token": token}})
    victim.kill()

    heir = fleet.start()
    assert run(fleet, "visit")["storage"] == {"token": token}
    assert_signed_in(site, heir)
    new = login_of(site.requests[-1])
    assert new != old

    assert heir.stop() == 0
    fleet.client.close()
    assert len(blob_files(fleet)) >= 2
    stored = [path.read_bytes() for path in (*blob_files(fleet), *fleet.folder.glob("store.db*"))]
    stored.append(fleet.logs(lines=1000).encode())
    # Compression would hide a secret too, so zstd's mark must not show either.
    for plain in (old.encode(), new.encode(), f"kept:{token}".encode(), b"\x28\xb5\x2f\xfd"):
        assert not any(plain in content for content in stored)


def test_a_current_local_copy_downloads_nothing_and_a_foreign_lock_is_ignored(fleet, site):
    add_signed_in(fleet.client, site)
    first = fleet.start()
    run(fleet, "visit", {"store": {"draft": "one"}})
    assert first.stop() == 0
    for path in blob_files(fleet):
        path.unlink()
    (first.home / "profiles/studio/idle/SingletonLock").symlink_to("another-host-4242")

    # The headless shell would not mind the lock.
    full_browser = str(find_browser(None, headless=False))
    fleet.start(home=first.home, env={"LEASEWRIGHT_BROWSER": full_browser})
    assert run(fleet, "visit")["storage"] == {"draft": "one"}
    assert [(visit.path, visit.account) for visit in site.requests if not visit.account] == []
    assert events(fleet, "setback") == []


def test_a_folder_that_a_live_browser_has_open_is_refused(fleet, site):
    add_signed_in(fleet.client, site)
    home = fleet.folder / "home-shared"
    (folder := home / "profiles/studio/idle").mkdir(parents=True)
    command = [find_browser(os.getenv("LEASEWRIGHT_BROWSER"), headless=True), "--headless"]
    command += ["--no-sandbox", "--remote-debugging-port=0", f"--user-data-dir={folder}"]
    with subprocess.Popen([*command, LOOPBACK_ONLY], cwd=home, stderr=subprocess.DEVNULL) as other:
        try:
            until((folder / "DevToolsActivePort").exists, what="the other browser to start")
            job = fleet.client.enqueue("visit", profile="studio")
            fleet.start(home=home).until_logged(f"has the profile folder {folder.parent} open")
            assert site.requests == []
            assert other.poll() is None
        finally:
            for process in processes_in(home):
                send(process, signal.SIGKILL)
    assert reaches(fleet, job).attempts == 1


@pytest.mark.parametrize("harm", ["fails its checksum", "is missing"])
def test_a_harmed_snapshot_is_reported_and_rollback_mends_it(fleet, site, harm):
    client = fleet.client
    add_signed_in(client, site)
    earlier = blob_files(fleet)
    (state := fleet.folder / "state.json").write_text(json.dumps(site.storage_state("studio")))
    client.profiles.import_login("studio", state)
    (snapshot,) = blob_files(fleet) - earlier
    if harm == "is missing":
        snapshot.unlink()
    else:
        snapshot.write_bytes(snapshot.read_bytes()[:-1])
    snapshots = client.profiles.snapshots("studio")

    job, worker = client.enqueue("visit", profile="studio"), fleet.start()
    blocked = reaches(fleet, job, "blocked")
    assert (blocked.reason, blocked.attempts) == ("needs_review", 0)
    review = client.profiles.get("studio").review
    assert harm in review
    assert "leasewright profile rollback studio" in blocked.hint
    until(lambda: client.profiles.get("studio").holder is None, what="the lease to be released")
    assert site.requests == []
    assert client.profiles.snapshots("studio") == snapshots

    client.profiles.rollback("studio")
    reaches(fleet, job)
    assert_signed_in(site, worker)
