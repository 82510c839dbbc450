"""Fixtures for every test. Servers are imported when asked for, to keep collection quick."""

import contextlib
import gc
import os
import shlex
import signal
import sys
import tempfile
import zlib
from pathlib import Path

import pytest

LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

SERVERS = {"postgres", "postgresql", "s3", "s3_location", "site", "libreoffice", "sheetjs"}


def is_quick(item):
    """A file is marked as a whole, and the mark leaves out its cases that ask for a server."""
    cases = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
    return item.get_closest_marker("quick") and SERVERS.isdisjoint([*item.fixturenames, *cases])


def in_parallel_order(items):
    """Files are mixed, so that those that mostly wait run beside those that mostly compute.

    One that needs a longer timeout comes in the first half. The quick ones come last, so that no
    core stands idle while another ends a long file.
    """
    long = {item.path for item in items if item.get_closest_marker("timeout")}
    slow = {item.path for item in items if not item.get_closest_marker("quick")}

    def place(item):
        mixed = zlib.crc32(item.nodeid.partition("::")[0].encode())
        return mixed // 2 if item.path in long else mixed + (item.path not in slow) * 2**32

    return sorted(items, key=place)


def pytest_collection_modifyitems(config, items):
    if config.option.markexpr == "quick":
        items[:] = filter(is_quick, items)
    if os.getenv("PYTEST_XDIST_WORKER"):
        items[:] = in_parallel_order(items)


def pytest_configure(config):
    # Or xdist would leave the files with the fewest tests, which are the slowest, to the end.
    config.option.loadscopereorder = False
    # A shell starts a background command with Ctrl-C ignored, and our processes would inherit it.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN and not os.getenv("PYTEST_XDIST_WORKER"):
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # For good, since fixtures of a wider scope start workers and servers too.
    for name in ("NOTIFY", "WEBHOOK_URL", "WEBHOOK_SECRET", "PUBLIC_URL"):
        os.environ.pop(f"LEASEWRIGHT_{name}", None)
    # The tests start Playwright's driver hundreds of times, and Node would compile it each time.
    os.environ.setdefault("NODE_COMPILE_CACHE", str(Path(sys.prefix, "node-cache")))


def pytest_collection():
    # What is imported stays for good, so looking through it for garbage is wasted.
    gc.disable()


def pytest_collection_finish():
    # The libraries that the tests import would be gone through at every full collection.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def pytest_ignore_collect(collection_path, config):
    """Importing the other files would take a good part of the minute."""
    if config.option.markexpr == "quick" and collection_path.match("test_*.py"):
        return b"mark.quick" not in collection_path.read_bytes()
    return None


@pytest.fixture(autouse=True)
def quick_means_no_browser_or_server(request, monkeypatch):
    if is_quick(request.node):
        monkeypatch.setenv("LEASEWRIGHT_BROWSER", "a quick test has no browser")
        monkeypatch.delattr("tests.support.servers.ServerProcess.start")


def is_about_opening(item):
    """The tests of opening and upgrading a store take no short cut to a new one."""
    return item.nodeid.startswith(("tests/store/db/", "tests/compatibility/"))


@pytest.fixture(autouse=True)
def quick_new_stores(request, monkeypatch):
    if not is_about_opening(request.node):
        from tests.support import migrations, statements

        monkeypatch.setattr("alembic.command.upgrade", migrations.upgrade)
        monkeypatch.setattr("leasewright.store.db.database.create_engine", statements.create_engine)


@pytest.fixture(autouse=True)
def quick_new_servers(monkeypatch):
    if fields := sys.modules.get("fastapi._compat.v2"):
        from tests.support import validators

        monkeypatch.setattr(fields, "TypeAdapter", validators.type_adapter)


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Keep the developer's own store out of reach, and browsers on loopback."""
    for name in list(os.environ):
        if name.startswith("LEASEWRIGHT_") and name != "LEASEWRIGHT_BROWSER":
            monkeypatch.delenv(name)
    monkeypatch.setenv("LEASEWRIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LEASEWRIGHT_BROWSER_ARGS", shlex.quote(LOOPBACK_ONLY))


@pytest.fixture(scope="session")
def postgres():
    """A shared cluster. A test that stops or restarts one makes its own `Postgres()`."""
    from tests.support.postgres import Postgres

    if port := os.environ.get("TEST_POSTGRES_PORT"):
        # Under Wine, which cannot start one.
        yield Postgres(running_at=int(port))
    else:
        with Postgres() as server:
            yield server


@pytest.fixture(scope="session")
def migrated_database(postgres):
    """It has the tables of a store, and has never been opened as one."""
    from leasewright.store.db.database import Database
    from leasewright.store.db.migrate import migrate

    url = postgres.create_database()
    with contextlib.closing(Database(url)) as db:
        migrate(db)
    return url


@pytest.fixture
def postgres_url(postgres, request):
    """An empty database. That of `each_client` has its tables, since a copy is quicker."""
    copied = "each_client" in request.fixturenames and not is_about_opening(request.node)
    template = request.getfixturevalue("migrated_database") if copied else None
    url = postgres.create_database(template=template)
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgresql"])
def db_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture(scope="session")
def s3():
    from tests.support.s3 import S3Server

    with S3Server() as server:
        yield server


@pytest.fixture
def s3_location(s3, monkeypatch):
    """An unused `s3://` location, with the environment set to reach it."""
    for name in list(os.environ):
        if name.startswith("AWS_"):
            monkeypatch.delenv(name)
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3.new_location()


@pytest.fixture
def site():
    """The demo site, with faults to switch on and renders that are ready at once."""
    from tests.support.faulty_site import FaultySite

    with FaultySite(render_seconds=0) as running:
        yield running


@pytest.fixture
def client():
    """A client of the store that the environment names: SQLite, unless a fixture changed it."""
    from leasewright import Client

    with Client() as opened:
        yield opened


@pytest.fixture
def each_client(db_url, monkeypatch):
    """As `client`, once on each database. Workers started in the test use the same one."""
    from leasewright import Client

    monkeypatch.setenv("LEASEWRIGHT_DB", db_url)
    with Client() as opened:
        yield opened


@pytest.fixture
def disk():
    """A small file system to fill. Its path is short, to leave room for Chromium's sockets."""
    from tests.support.disk import small_disk

    with tempfile.TemporaryDirectory(dir="/tmp") as folder, small_disk(Path(folder)) as mounted:
        yield mounted or pytest.skip("This user may not mount a tmpfs.")


@pytest.fixture
def orders(each_client, tmp_path):
    from tests.support.orders import Orders

    each_client.profiles.add("a")
    return Orders(each_client, tmp_path)


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    from tests.support.spreadsheets import LibreOffice

    return LibreOffice(tmp_path_factory.mktemp("libreoffice"))


@pytest.fixture(scope="session")
def sheetjs():
    from tests.support.spreadsheets import SheetJS

    return SheetJS()
