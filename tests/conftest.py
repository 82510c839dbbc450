"""Fixtures for every test. Servers are imported when asked for, to keep collection quick."""

import os
import shlex

import pytest

LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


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

    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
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
