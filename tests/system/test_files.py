"""Names, long paths, open files and permissions, which Windows treats in its own ways."""

import contextlib
import io
import tarfile
import threading

import pytest
import zstandard

from leasewright import App, Client, StorageError
from leasewright.blobs.disk import write_atomically, write_private
from leasewright.browser.chromium import archive
from leasewright.browser.chromium.folder import ProfileFolder, folder_name, profiles_with_unsaved
from leasewright.settings import Settings
from leasewright.sheets.export.writer import whole_or_not_at_all
from leasewright.system import files
from tests.support.stores import drain
from tests.support.system import is_private, windows_only


def test_the_key_and_a_private_file_are_shut_to_other_users(client, studio, tmp_path):
    write_private(tmp_path / "private", [b"x"])
    with whole_or_not_at_all(tmp_path / "plain") as export:
        export.write_text("for colleagues too")
    assert is_private(tmp_path / "home")
    assert is_private(tmp_path / "home" / "key")
    assert is_private(tmp_path / "private")
    assert not is_private(tmp_path / "plain")


def test_profiles_that_differ_in_case_or_are_named_as_devices_get_their_own_folders(tmp_path):
    names = ["shop", "Shop", "SHOP", "nul", "CON", "com1.eu", "shop."]
    for name in names:
        folder = ProfileFolder(tmp_path / folder_name(name))
        live = folder.check_out(None, print)
        folder.keep(live, ["mark"], signed_in=True)
    assert profiles_with_unsaved(tmp_path) == set(names)
    assert folder_name("shop") == "shop"


async def test_artifacts_of_any_name_are_fetched_into_a_long_path(client, studio, tmp_path):
    app, names = App(), ["nul", "CON.txt", "_CON.txt", "aux.tar.gz", "n" * 190]

    @app.task
    async def save(job):
        for name in names:
            await job.save(name, name)

    job = client.enqueue("save", profile="studio")
    await drain(app)
    fetched = client.jobs.fetch(job.id, to=tmp_path / ("d" * 120) / ("e" * 120))
    assert sorted(files.long_path(path).read_text() for path in fetched) == sorted(names)
    assert all(files.local_name(path.name) == path.name for path in fetched)


def test_a_snapshot_holds_paths_of_any_length(tmp_path):
    deep = "/".join(["Default", "IndexedDB", "o" * 150, "p" * 150])
    files.long_path(tmp_path / "from" / deep).mkdir(parents=True)
    files.long_path(tmp_path / "from" / deep / "file").write_text("kept")
    archive.pack(tmp_path / "from", tmp_path / "packed")
    (tmp_path / "to").mkdir()
    archive.unpack(tmp_path / "packed", tmp_path / "to")
    assert files.long_path(tmp_path / "to" / deep / "file").read_text() == "kept"
    files.remove_tree(tmp_path / "to")
    assert not (tmp_path / "to").exists()


@windows_only
def test_a_snapshot_from_linux_opens_without_the_names_that_windows_cannot_hold(tmp_path, caplog):
    names = ["kept", "KEPT", "..\\out", "C:out", "a:stream", "nul", ".leasewright-format"]
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        for name in names:
            (member := tarfile.TarInfo(name)).size = 1
            tar.addfile(member, io.BytesIO(b"1"))
    (tmp_path / "packed").write_bytes(zstandard.compress(plain.getvalue()))
    (tmp_path / "to").mkdir()
    archive.unpack(tmp_path / "packed", tmp_path / "to")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["kept", "packed", "to"]
    assert caplog.text.count("is left out") == 5


@windows_only
def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    (target := tmp_path / "export.csv").write_text("old")
    with target.open() as scanner:
        # Closed only once a try has failed.
        monkeypatch.setattr(files.time, "sleep", lambda _: scanner.close())
        write_atomically(target, [b"new"])
        assert scanner.closed
    assert target.read_text() == "new"


@windows_only
def test_a_file_that_stays_open_is_named_and_left_whole(tmp_path):
    (target := tmp_path / "export.csv").write_text("old")
    with target.open(), pytest.raises(StorageError, match=r"export\.csv"):
        write_atomically(target, [b"new"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_closed_client_leaves_no_file_open(tmp_path):
    home = tmp_path / "Jörg's 狐 home"
    with Client(home=home) as client:
        client.profiles.add("studio")
        client.enqueue("echo", profile="studio")
    with Client(home=home.rename(tmp_path / "moved")) as client:
        assert len(client.jobs.list()) == 1


def test_those_who_make_the_key_together_get_the_same_one():
    keys, together = [], threading.Barrier(4)

    def make():
        together.wait()
        keys.append(Settings.load().ensure_secret("key"))

    with contextlib.ExitStack() as stack:
        for thread in [threading.Thread(target=make) for _ in range(4)]:
            thread.start()
            stack.callback(thread.join)
    assert keys == [keys[0]] * 4


@windows_only
def test_browser_flags_keep_their_backslashes(monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_BROWSER_ARGS", r'--a=C:\x "--b=C:\Program Files\y"')
    assert Settings.load().browser_flags == (r"--a=C:\x", r"--b=C:\Program Files\y")
