import errno
import hashlib
import os
import random
import shutil
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from leasewright.blobs import bucket
from leasewright.blobs.files import BlobStore, digest_file
from leasewright.errors import DamagedData, InvalidInput, StorageError
from tests.support.tcp_relay import TcpRelay

pytestmark = pytest.mark.quick

MB = 1024 * 1024
ABSENT = f"{'0' * 64}.1"


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("s3_location")
    return str(tmp_path / "blobs")


@pytest.fixture
def store(location):
    return created(location)


@pytest.fixture
def make_file(tmp_path):
    def make(size):
        path = tmp_path / f"input-{size}"
        path.write_bytes(random.Random(size).randbytes(size))
        return f"{digest_file(path)[0]}.1", path

    return make


def created(location):
    store = BlobStore(str(location))
    store.create_id()
    return store


def overwrite(store, name, data):
    store._place.write(name, [data])


def assert_outage(action, match):
    with pytest.raises(StorageError, match=match) as caught:
        action()
    assert not isinstance(caught.value, DamagedData)
    return "".join(traceback.format_exception(caught.value))


def test_digest_and_size(tmp_path):
    (tmp_path / "file").write_bytes(b"abc")
    assert digest_file(tmp_path / "file") == (hashlib.sha256(b"abc").hexdigest(), 3)


@pytest.mark.parametrize("size", [0, 10, 2 * MB, 9 * MB + 1])
def test_a_file_comes_back_whole(store, make_file, tmp_path, size):
    key, path = make_file(size)
    assert not store.exists(key)
    store.put(key, path)
    assert store.exists(key)
    store.get(key, tmp_path / "copy")
    assert digest_file(tmp_path / "copy") == digest_file(path)


def test_ranges(store, make_file):
    key, path = make_file(100)
    store.put(key, path)
    for start, end in [(0, None), (0, 1), (10, 20), (99, None), (5, 5), (90, 500), (200, None)]:
        assert b"".join(store.stream(key, start, end)) == path.read_bytes()[start:end]
    for start, end in [(-1, None), (5, 4)]:
        with pytest.raises(InvalidInput):
            store.stream(key, start, end)


def test_deleting_one_generation_keeps_the_other(store, make_file):
    key, path = make_file(10)
    store.put(key, path)
    store.put(f"{key}f", path)
    store.delete(key)
    store.delete(key)
    assert (store.exists(key), store.exists(f"{key}f")) == (False, True)


@pytest.mark.parametrize("size", [10, 10 * MB])
def test_a_file_that_changed_is_not_stored(store, make_file, size):
    key, path = make_file(size)
    with path.open("ab") as file:
        file.write(b"more")
    with pytest.raises(InvalidInput, match="changed while"):
        store.put(key, path)
    assert not store.exists(key)
    assert store.sweep_partials(0) == 0


def test_a_source_that_is_gone_is_named(store, tmp_path):
    assert_outage(lambda: store.put(ABSENT, tmp_path / "gone"), "Could not read .*gone")


def test_a_missing_blob_is_damage(store):
    with pytest.raises(DamagedData, match="is missing"):
        store.stream(ABSENT)


@pytest.mark.parametrize("damage", [b"", b"other bytes"])
def test_a_corrupt_blob_replaces_nothing(store, make_file, tmp_path, damage):
    key, _ = make_file(10)
    overwrite(store, f"{key[:2]}/{key}", damage)
    target = tmp_path / "out" / "file"
    target.parent.mkdir()
    target.write_text("old")
    with pytest.raises(DamagedData, match="checksum"):
        store.get(key, target)
    assert [path.read_text() for path in target.parent.iterdir()] == ["old"]
    with pytest.raises(DamagedData):
        next(store.stream(key))


def test_racers_agree_on_one_id(tmp_path):
    location = str(tmp_path / "blobs")
    assert BlobStore(location).read_id() is None
    start = threading.Barrier(8)

    def race(store):
        start.wait()
        return store.create_id()

    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(race, [BlobStore(location) for _ in range(8)]))
    assert ids == {BlobStore(location).read_id()}


def test_a_late_racer_keeps_the_first_id(store, monkeypatch):
    first = store.read_id()
    answers = iter([None])
    monkeypatch.setattr(store, "read_id", lambda: next(answers, BlobStore.read_id(store)))
    assert store.create_id() == first


def test_a_marker_from_a_newer_release_is_refused(store):
    overwrite(store, "leasewright-store", b"v2 something\n")
    with pytest.raises(DamagedData, match="newer release"):
        store.create_id()


@pytest.mark.parametrize("key", ["", "0" * 64, "../x", f"{ABSENT}\n", f"{ABSENT}/..", "A" * 64])
def test_bad_keys_are_refused(tmp_path, key):
    with pytest.raises(InvalidInput, match="not a blob key"):
        created(tmp_path).delete(key)


@pytest.mark.parametrize("text", ["", "gs://bucket", "s3://", "s3://key:hunter2@bucket/prefix"])
def test_bad_locations_are_refused(s3_location, text):
    with pytest.raises(InvalidInput, match="LEASEWRIGHT_BLOBS") as caught:
        BlobStore(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("mount_point_remains", [False, True])
def test_an_unmounted_disk_is_an_outage(tmp_path, make_file, mount_point_remains):
    root = tmp_path / "blobs"
    store = created(root)
    key, path = make_file(10)
    shutil.rmtree(root)
    if mount_point_remains:
        root.mkdir()
    assert_outage(lambda: store.put(key, path), "no blob store")
    assert_outage(lambda: store.get(key, tmp_path / "copy"), "no blob store")
    assert_outage(lambda: store.exists(key), "no blob store")
    assert_outage(lambda: store.delete(key), "no blob store")
    assert store.read_id() is None
    assert root.exists() == mount_point_remains
    assert list(root.glob("*")) == []


def test_a_full_disk_stores_nothing(tmp_path, make_file, monkeypatch):
    store = created(tmp_path / "blobs")
    key, path = make_file(10)

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert_outage(lambda: store.put(key, path), "disk is full")
    assert not store.exists(key)
    assert store.sweep_partials(0) == 0


def test_a_killed_write_is_invisible_and_swept_when_old(tmp_path, make_file):
    store = created(tmp_path / "blobs")
    key, _ = make_file(10)
    os.mkfifo(tmp_path / "pipe")
    code = "import sys; from leasewright.blobs.files import *; "
    code += "BlobStore(sys.argv[1]).put(*sys.argv[2:])"
    command = [sys.executable, "-c", code, store.location, key, tmp_path / "pipe"]
    with subprocess.Popen(command) as writer, (tmp_path / "pipe").open("wb", buffering=0) as pipe:
        pipe.write(bytes(3 * MB))
        writer.kill()
    assert not store.exists(key)
    assert store.sweep_partials(older_than=3600) == 0
    assert store.sweep_partials(older_than=0) == 1


MEASURE_MEMORY = """
import sys, threading, time, psutil
from leasewright.blobs.files import BlobStore

location, key, path = sys.argv[1:]
store = BlobStore(location)
store.create_id()
used = [psutil.Process().memory_info().rss]

def watch():
    while True:
        used.append(psutil.Process().memory_info().rss)
        time.sleep(0.005)

threading.Thread(target=watch, daemon=True).start()
store.put(key, path)
store.get(key, path)
store.delete(key)
print(max(used) - used[0])
"""


def test_memory_stays_flat(location, tmp_path):
    path = tmp_path / "large"
    with path.open("wb") as file:
        file.truncate(128 * MB)
    command = [sys.executable, "-c", MEASURE_MEMORY, location, f"{digest_file(path)[0]}.1", path]
    growth = int(subprocess.check_output(command))
    path.unlink()
    assert growth < 96 * MB


def test_a_bucket_that_goes_down_and_comes_back(s3, s3_location, make_file, monkeypatch):
    monkeypatch.setattr(bucket, "SHORTEST_PAUSE", timedelta(milliseconds=10))
    key, path = make_file(10)
    with TcpRelay(s3.url) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        store = created(s3_location)
        store.put(key, path)
        relay.stop()
        assert_outage(lambda: store.stream(key), "cannot be reached")
        relay.start()
        assert store.exists(key)


def test_a_bucket_that_goes_silent(s3, s3_location, monkeypatch):
    monkeypatch.setattr(bucket, "SILENCE_TIMEOUT", timedelta(milliseconds=100))
    monkeypatch.setattr(bucket, "RETRY_TIMEOUT", timedelta(milliseconds=100))
    with TcpRelay(s3.url) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        relay.blackhole()
        assert_outage(BlobStore(s3_location).read_id, "did not answer in time")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("AWS_ENDPOINT_URL", "127.0.0.1:9000"), ("AWS_ACCESS_KEY_ID", "pasted\n")],
)
def test_malformed_variables_are_named(s3_location, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidInput, match=variable):
        BlobStore(s3_location)


def test_a_missing_bucket_is_an_outage(s3_location):
    store = BlobStore("s3://no-such-bucket/prefix")
    assert_outage(store.create_id, "bucket")
    assert_outage(lambda: store.stream(ABSENT), "bucket")


def test_wrong_credentials_are_named_and_not_shown(s3_location, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    shown = assert_outage(BlobStore(s3_location).read_id, "access was refused")
    assert "hunter2" not in shown
