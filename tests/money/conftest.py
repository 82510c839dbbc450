import pytest

from tests.support.clock import Clock


@pytest.fixture
def one(each_client):
    """A client on each database, whose store has the profile `a`."""
    each_client.profiles.add("a", tags=["shop"], tabs=4)
    return each_client


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)
