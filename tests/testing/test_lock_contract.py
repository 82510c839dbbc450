"""The assertion of the lock's contract can fail."""

import asyncio
from datetime import UTC, datetime

import pytest

from leasewright import App, Flow
from leasewright.model.records import Event
from leasewright.testing.lock_contract import LockHistory
from leasewright.worker.execution.locks import Locks

pytestmark = pytest.mark.quick


class Order(Flow):
    async def submit(self):
        await asyncio.sleep(0.1)
        return "receipt"


def app_with(**options):
    app = App()
    app.task(name="order", **options)(Order)
    return app


def test_a_flow_with_no_lock(leasewright_sandbox):
    job = leasewright_sandbox.run(app_with(lock=None), "order")
    with pytest.raises(AssertionError, match="Job 1 ran submit with no lock"):
        leasewright_sandbox.assert_lock_contract(job)


def test_a_submit_that_holds_it_too_long(leasewright_sandbox):
    job = leasewright_sandbox.run(app_with(), "order")
    leasewright_sandbox.assert_lock_contract(job, max_hold=120)
    with pytest.raises(AssertionError, match="Wait for results in poll"):
        leasewright_sandbox.assert_lock_contract(job, max_hold=0.05)


def test_jobs_that_never_ran(leasewright_sandbox):
    job = leasewright_sandbox.enqueue("order")
    with pytest.raises(AssertionError, match="No job took a lock"):
        leasewright_sandbox.assert_lock_contract()
    with pytest.raises(AssertionError, match="Job 1 never took a lock"):
        leasewright_sandbox.assert_lock_contract(job)


def test_a_lock_that_lets_two_jobs_in(leasewright_sandbox, monkeypatch):
    monkeypatch.setattr(Locks, "_may_have", lambda *_: True)
    monkeypatch.setattr(Locks, "_release", lambda *_: None)
    leasewright_sandbox.enqueue("order")
    leasewright_sandbox.enqueue("order")
    leasewright_sandbox.drain(app_with())
    with pytest.raises(AssertionError, match=r"took the lock create while job \d held it"):
        leasewright_sandbox.assert_lock_contract()


@pytest.mark.parametrize(
    ("kind", "data", "breach"),
    [
        ("download", {}, "downloaded inside the lock create"),
        ("phase", {"phase": "collect"}, "ran collect inside the lock create"),
        ("claimed", {"phase": "poll"}, "ran poll inside the lock create"),
    ],
)
def test_work_inside_a_lock_that_is_never_released(kind, data, breach):
    breaches = history(("lock_acquired", {"lock": "create"}), (kind, data)).breaches
    assert breaches == [f"Job 1 {breach}.", "Job 1 never released the lock create."]


def test_a_lock_dies_with_its_lease():
    found = history(("lock_acquired", {"lock": "create"}), ("lease_lost", {}))
    assert (found.breaches, found.windows[0].ended_by) == ([], "crash")


def history(*happenings):
    common = {"at": datetime.now(UTC), "job": 1, "account": "a", "profile": "a", "token": 1}
    events = [Event(id=0, kind=kind, data=data, worker="w", **common) for kind, data in happenings]
    return LockHistory(events, {1})
