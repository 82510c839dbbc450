"""The flow probe pays for its submissions as a worker's jobs do."""

import pytest

from leasewright import Busy, InvalidInput
from leasewright.testing import probe_flow
from tests.support.shop import Shop


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def probe(leasewright_sandbox, shop):
    class InBrowser(shop.flow()):
        async def enter(self, request): ...

        async def collect(self):
            return self.prompt

    async def run(price=3, **options):
        app, client = shop.app(InBrowser, unit="video"), leasewright_sandbox.client
        a, b = {"prompt": "a fox", "price": 2}, {"prompt": "an owl", "price": price}
        return await probe_flow(client, app, "order", a, b, profile="test", **options)

    return run


def judge(outcome):
    return outcome.result == outcome.args["prompt"]


async def test_it_says_beforehand_what_it_then_takes(probe, shop, leasewright_sandbox):
    with pytest.raises(InvalidInput, match=r"up to 8 real .* cost up to 20 video"):
        await probe(judge=judge)
    with pytest.raises(InvalidInput, match=r"up to 12 real .* cost up to 30 video"):
        await probe()
    with pytest.raises(InvalidInput, match="The cost of task order must be"):
        await probe(price=-1, submit=True)
    assert not shop.visits

    assert (await probe(judge=judge, submit=True)).verdict == "isolated"
    assert shop.credit == 1000 - 20
    assert leasewright_sandbox.client.accounts.get("test").spent == {"video": 20}


async def test_it_stops_at_a_budget_that_was_set_before_any_worker_ran(
    probe, shop, leasewright_sandbox
):
    leasewright_sandbox.client.accounts.set("test", budget="8/day")
    report = await probe(judge=judge, submit=True)
    assert report.verdict == "inconclusive" and "budget of 8 video" in report.doubts[0]
    assert shop.credit == 1000 - 7


async def test_a_busy_site_is_no_verdict_on_the_lock(probe, shop, leasewright_sandbox):
    def busy_later(outcome):
        if len(shop.orders) == shop.visits == 4:
            shop.refusals = [Busy()]
        return judge(outcome)

    report = await probe(judge=busy_later, submit=True)
    assert report.verdict == "inconclusive" and "the site is busy" in report.doubts[0]
    assert not any(each.in_doubt for each in report.submissions)
    assert leasewright_sandbox.client.accounts.get("test").spent == {"video": 1000 - shop.credit}
