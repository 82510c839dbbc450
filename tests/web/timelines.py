"""A store whose history is made by moving its clock, for the timeline's tests."""

from dataclasses import replace

import pytest

from leasewright.store import fence
from tests.store.harness import Holding, Store
from tests.support.clock import Clock

A_YEAR = 365 * 86_400


class PatientStore(Store):
    def worker(self, name="worker", ttl=A_YEAR):
        return super().worker(name, ttl)


def patient_store(client, monkeypatch):
    """Its leases do not expire, and their claims are stamped by the moved clock too."""

    def prepared(held, work, *args, job=None):
        moved = held.lease.clock_offset + held._clock.offset - held._offset
        lease = replace(held.lease, clock_offset=moved)
        return fence.Write(lease, lease.now(), work, args, job)

    monkeypatch.setattr(Holding, "prepared", prepared)
    client.profiles.add("studio")
    return PatientStore(client, Clock(monkeypatch))


@pytest.fixture
def store(each_client, monkeypatch):
    return patient_store(each_client, monkeypatch)
