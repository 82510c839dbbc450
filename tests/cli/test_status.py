"""`leasewright status`, and dismissing from the command line."""

import pytest

from leasewright import Schedule
from tests.store.harness import Store
from tests.store.jobs.test_dismissing import fail
from tests.store.views.test_missing_workers import BRIEF, start
from tests.support.clock import Clock

pytestmark = pytest.mark.quick


def test_status_says_what_needs_a_person_until_it_is_dismissed(cli, client, studio, monkeypatch):
    store = Store(client, Clock(monkeypatch))
    one, _ = fail(store, store.enqueue(), store.enqueue())
    start(store, "night", schedule=Schedule("0 0 29 2 *", profile="studio"))
    store.clock.advance(BRIEF)
    code, out, _ = cli("status")
    shown = " ".join(out.split())
    assert code == 1
    assert "dead workers 1 stalled schedules 1 failed jobs 2" in shown
    assert "night dead" in shown and "No live worker has it." in shown

    assert cli("job dismiss", one).out == "Dismissed 1 job.\n"
    assert cli("job dismiss --state failed").out == "Dismissed 1 job.\n"
    cli("job dismiss").refused("by their ids or by filters")
    cli("status --dismiss nobody").refused("no worker")
    assert cli("schedule dismiss plain").code == 0
    assert cli("status --dismiss night") == (
        0,
        "Nothing needs a person.\n\nNo worker is running.\n",
        "",
    )
    assert cli("status --json").json["dead_workers"] == []
