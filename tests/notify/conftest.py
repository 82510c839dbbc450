import pytest

from leasewright.notify import news, sender, watch
from leasewright.store.views.concerns import Kind
from tests.notify.receivers import HttpReceiver, MailServer


@pytest.fixture(autouse=True)
def hastened(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sender, "_FIRST_DELAY", 0.05)
    monkeypatch.setattr(sender, "_LONGEST_DELAY", 0.4)
    monkeypatch.setattr(sender, "_LOOK_EVERY", 0.02)
    monkeypatch.setattr(news, "_LOOK_ALL_EVERY", 0.02)
    monkeypatch.setattr(news, "_LONGEST_REST", 0.1)
    monkeypatch.setattr("apprise.NotifyBase.request_rate_per_sec", 0)
    # So that what a message counts does not depend on the machine's speed.
    for kind, rule in watch._RULES.items():
        if rule.gather and kind is not Kind.NO_WORKER:
            monkeypatch.setitem(watch._RULES, kind, rule._replace(gather=300))


@pytest.fixture
def http():
    with HttpReceiver() as server:
        yield server


@pytest.fixture
def receiver(http, monkeypatch):
    """The webhook's."""
    for name, value in http.variables.items():
        monkeypatch.setenv(name, value)
    return http


@pytest.fixture
def mail(monkeypatch):
    with MailServer() as server:
        monkeypatch.setenv("LEASEWRIGHT_NOTIFY", server.url)
        yield server
