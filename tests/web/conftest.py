import pytest

from leasewright import Client
from tests.web.control_room import viewers_browser
from tests.web.serving import serving


@pytest.fixture
def api(client):
    """The API of a store that has one profile, `studio`."""
    client.profiles.add("studio")
    with serving(client) as api:
        yield api


@pytest.fixture(scope="module")
def shared_api(tmp_path_factory):
    """As `api`, for tests that change nothing that another reads. Its client is `.client`."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        # Module fixtures are set up before the environment is isolated.
        for name in ("DB", "BLOBS", "KEY", "WEBHOOK_URL"):
            patch.delenv(f"LEASEWRIGHT_{name}", raising=False)
        patch.setenv("LEASEWRIGHT_HOME", str(home))
        with Client() as client:
            client.profiles.add("studio")
            with serving(client, allowed_hosts=["jobs.example.com"]) as api:
                api.client = client
                yield api


@pytest.fixture
def postgres_client(postgres_url):
    with Client(postgres_url) as client:
        client.profiles.add("studio")
        yield client


@pytest.fixture(params=["sqlite", "postgresql-and-s3"])
def any_store(request, monkeypatch):
    """As `client`: once on one machine's store, and once on the kind that several share."""
    if request.param != "sqlite":
        monkeypatch.setenv("LEASEWRIGHT_DB", request.getfixturevalue("postgres_url"))
        monkeypatch.setenv("LEASEWRIGHT_BLOBS", request.getfixturevalue("s3_location"))
    with Client() as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with viewers_browser() as launched:
        yield launched
