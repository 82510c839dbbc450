import pytest

from leasewright import App


@pytest.fixture(autouse=True)
def short_waits(isolated_environment, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_KEY", "ab" * 32)
    monkeypatch.setattr("leasewright.worker.delays.retry_delay", lambda failures: 0.01)
    monkeypatch.setattr("leasewright.lease.asker._LOOK_EVERY", 0.02)


@pytest.fixture
def app():
    return App()


@pytest.fixture
def a(client):
    """A client whose store has the profile `a`."""
    client.profiles.add("a", tags=["shop"], tabs=4)
    return client


@pytest.fixture
def one(each_client):
    """As `a`, on each database."""
    each_client.profiles.add("a", tags=["shop"], tabs=4)
    return each_client


@pytest.fixture
def stills(tmp_path):
    paths = [tmp_path / f"still-{number}.png" for number in range(1, 5)]
    for path in paths:
        path.write_text(f"picture {path.stem}")
    return paths
