"""Says which of a client's questions are open."""

from collections.abc import Sequence

from leasewright.client.client import Client, backend_of
from leasewright.client.waiting import asking
from leasewright.model.records import JobRecord


def open_in(client: Client, batch: str | None = None) -> str:
    return asking.open_in(backend_of(client).db, batch)


def of_profiles(client: Client, jobs: Sequence[JobRecord] | None = None) -> list[str]:
    return asking.of_profiles(backend_of(client).db, jobs)
