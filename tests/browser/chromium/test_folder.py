import errno
import io
import json
import os
import shutil
import socket
import sqlite3
import sys
import tarfile
from contextlib import closing

import pytest
import zstandard

from leasewright.browser.chromium.archive import pack
from leasewright.browser.chromium.folder import ProfileFolder, copy_chromium_folder
from leasewright.errors import DamagedData, InvalidInput, StorageError

pytestmark = pytest.mark.quick

KEPT = {"Default/Cookies": "jar", "Default/IndexedDB/Cache/data": "a site's own name"}
DROPPED = {"Default/Cache/x": "", "Default/Code Cache/x": "", "SingletonCookie": ""}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    files = [p for p in folder.rglob("*") if p.is_file() and p.name != ".leasewright-sentinel"]
    return {p.relative_to(folder).as_posix(): p.read_text() for p in files}


def giving(data):
    return lambda path: path.write_bytes(data)


def archive_of(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, kind, data in members:
            member = tarfile.TarInfo(name)
            member.type, member.size, member.linkname = kind, len(data), ".."
            tar.addfile(member, io.BytesIO(data))
    return zstandard.compress(buffer.getvalue())


@pytest.fixture
def snapshot(tmp_path):
    pack(fill(tmp_path / "source", KEPT | DROPPED), tmp_path / "archive")
    return (tmp_path / "archive").read_bytes()


@pytest.fixture
def folder(tmp_path):
    return ProfileFolder(tmp_path / "profile")


def test_a_current_copy_is_reused_and_any_other_is_not(folder, snapshot, tmp_path):
    live = folder.check_out("one", giving(snapshot))
    assert contents(live) == KEPT
    folder.check_in(fill(live, {"new": "2"}), "two")
    dirty = folder.check_out("two", None)
    assert contents(dirty) == KEPT | {"new": "2"}
    live = folder.check_out("two", giving(snapshot))
    assert contents(live) == KEPT
    assert list((tmp_path / "profile").iterdir()) == [live]
    folder.check_in(fill(live, {"new": "3"}), "three")
    assert contents(folder.check_out("one", giving(snapshot))) == KEPT
    assert contents(folder.check_out(None, None)) == {}
    folder.remove()
    assert not (tmp_path / "profile").exists()


def test_a_swept_folder_can_be_neither_packed_nor_checked_in(folder, snapshot, tmp_path):
    stale = folder.check_out("one", giving(snapshot))
    folder.check_in(folder.check_out("one", giving(snapshot)), "two")
    with pytest.raises(StorageError):
        pack(stale, tmp_path / "stale")
    folder.check_in(stale, "stale")
    assert contents(folder.check_out("two", None)) == KEPT


def test_damage_is_reported_and_the_local_copy_is_kept(folder, snapshot, tmp_path):
    folder.check_in(folder.check_out("good", giving(snapshot)), "good")
    trailer = (".leasewright-format", tarfile.REGTYPE, b"1")
    for damaged in (
        b"",
        b"not an archive",
        snapshot[: len(snapshot) // 2],
        snapshot[:-1] + bytes([snapshot[-1] ^ 1]),
        archive_of(("Cookies", tarfile.REGTYPE, b"")),
        archive_of((".leasewright-format", tarfile.REGTYPE, b"2")),
        archive_of(("../outside", tarfile.REGTYPE, b""), trailer),
        archive_of(("link", tarfile.SYMTYPE, b""), trailer),
    ):
        with pytest.raises(DamagedData):
            folder.check_out("bad", giving(damaged))
        assert [path.name for path in (tmp_path / "profile").iterdir()] == ["idle"]
    assert contents(folder.check_out("good", None)) == KEPT


def test_a_full_disk_or_a_huge_folder_leaves_no_archive(tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    source = fill(tmp_path / "source", KEPT)
    monkeypatch.setattr(tarfile.TarFile, "addfile", full)
    with pytest.raises(StorageError, match="disk is full"):
        pack(source, tmp_path / "archive")
    os.truncate(source / "Default/Cookies", 5 << 30)
    with pytest.raises(StorageError, match="4 GiB"):
        pack(source, tmp_path / "archive")
    with pytest.raises(InvalidInput, match="4 GiB"):
        copy_chromium_folder(source, tmp_path / "archive")
    assert not (tmp_path / "archive").exists()


def test_import_takes_one_profile_or_the_last_used(tmp_path):
    source = fill(tmp_path / "chrome", KEPT | DROPPED | {"Profile 1/Cookies": "second"})

    def imported(path):
        before = contents(source)
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        copy_chromium_folder(path, tmp_path / "copy")
        assert contents(source) == before
        return contents(tmp_path / "copy")

    assert imported(source) == KEPT
    assert imported(source / "Profile 1") == {"Default/Cookies": "second"}
    fill(source, {"Local State": json.dumps({"profile": {"last_used": "Profile 1"}})})
    assert imported(source) == {"Default/Cookies": "second"}
    assert imported(source / "Default") == KEPT
    for wrong in (tmp_path, tmp_path / "absent", source / "Local State"):
        with pytest.raises(InvalidInput, match="not a Chromium profile"):
            imported(wrong)
    if sys.platform == "win32":
        (source / "lockfile").touch()
    else:
        (source / "SingletonLock").symlink_to(f"{socket.gethostname()}-{os.getpid()}")
    with pytest.raises(InvalidInput, match="running browser"):
        imported(source / "Profile 1")


@pytest.mark.parametrize(("value", "warned"), [(b"v10\xff", False), (b"v11\xff", True)])
def test_import_warns_of_cookies_under_a_desktops_keyring(tmp_path, caplog, value, warned):
    (tmp_path / "desktop").mkdir()
    with closing(sqlite3.connect(tmp_path / "desktop" / "Cookies")) as jar, jar:
        jar.execute("CREATE TABLE cookies AS SELECT ? AS encrypted_value", [value])

    copy_chromium_folder(tmp_path / "desktop", tmp_path / "copy")

    # Only on Linux does v10 mark a key that every Chromium has.
    assert ("keyring" in caplog.text) == (warned or sys.platform != "linux")
