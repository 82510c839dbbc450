"""People are told of a dead worker, and of a schedule that makes no jobs."""

from leasewright import Schedule
from leasewright.notify import news
from tests.store.harness import Store
from tests.store.views.test_missing_workers import start
from tests.support.clock import Clock
from tests.support.waiting import until
from tests.web.serving import serving


def test_a_server_tells_of_a_dead_worker_and_its_schedule(client, mail, monkeypatch):
    monkeypatch.setattr(news, "_WORKERS_START_WITHIN", 0)
    client.profiles.add("studio")
    store = Store(client, Clock(monkeypatch))
    start(store, "night", schedule=Schedule("0 0 29 2 *", profile="studio"))
    wanted = {"Worker night has died", "A schedule of task plain makes no jobs"}
    with serving(client):
        until(lambda: store.clock.advance(10) or wanted <= {*mail.subjects})
