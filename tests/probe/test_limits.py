"""The flow probe submits only when a worker's job could."""

from leasewright.model import gate
from tests.probe.test_flow import ByRequest, probe

__all__ = ["probe"]


async def test_it_notices_that_the_exit_has_moved(probe, site, leasewright_sandbox, monkeypatch):
    # The gap outlasts the check, so one falls due before the second submission.
    monkeypatch.setattr(gate, "_HEALTHY_RECHECK", 0.5)
    client = leasewright_sandbox.client
    client.accounts.set("test", gap=1)
    client.profiles.set("test", region="US", region_url=f"{site.url}/region")
    site.region = "US"

    class Moving(ByRequest):
        async def collect(self):
            site.region = "DE"

    report = await probe(Moving)
    assert "its exit is in DE" in report.doubts[0]
    assert len(site.submissions) == 1
