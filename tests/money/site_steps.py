"""Steps for the tests that are judged by the demo site's books."""

import json
from collections import Counter

import pytest

from leasewright import App
from tests.examples.applications import example

PRICE = 10


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("leasewright.worker.delays._FIRST_POLL", 0.2)
    monkeypatch.setattr("leasewright.worker.delays.retry_delay", lambda failures: 0.01)
    monkeypatch.setattr("leasewright.model.funds.FIRST_RECHECK", 1)


@pytest.fixture
def renders(site, monkeypatch):
    """The example's module, aimed at the test's site."""
    site.set_price("image", PRICE)
    monkeypatch.setattr(module := example("renders"), "SITE", site.url)
    return module


@pytest.fixture
def add_accounts(site, tmp_path):
    """Each is signed in to both forms of the site, and has the tag `studio`."""

    def add(client, *names, tabs=2):
        for name in names:
            state = site.storage_state(name, app=True)
            state["cookies"] = site.storage_state(name)["cookies"]
            (path := tmp_path / f"{name}.json").write_text(json.dumps(state))
            client.profiles.add(name, tags=["studio"], tabs=tabs)
            client.profiles.import_login(name, path)

    return add


def app_of(flow, check=None, **options):
    app = App()
    app.task(name="render", cost=PRICE, **options)(flow)
    if check:
        app.check(check)
    return app


def paid_for(site):
    return Counter(each.prompt for each in site.submissions)


def events(client, kind):
    return [each for each in client.events(after=0, limit=100_000) if each.kind == kind]


def assert_books_agree(client, site, unit="credits"):
    for account in client.accounts.list():
        assert account.spent.get(unit, 0) == site.taken(account.name, unit), account.name
    costs = [job.cost or 0 for job in client.jobs.list() if job.unit == unit]
    assert sum(costs) == site.taken(unit=unit)
    assert client.audit().breaches == []
