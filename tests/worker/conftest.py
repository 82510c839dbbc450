import pytest

from leasewright import App
from tests.support.stores import add_signed_in


@pytest.fixture
def app():
    return App()


@pytest.fixture
def studio(client, site):
    """Enqueues generations on a signed-in profile with four tabs."""
    add_signed_in(client, site, tabs=4)

    def generate(prompt, task="generate", **options):
        options = options or {"profile": "studio"}
        return client.enqueue(task, {"site": site.url, "prompt": prompt}, **options)

    return generate


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays.retry_delay", lambda failures: 0.01)
