"""The balance hook, and a site that says no. A hook needs a browser, even if it asks for none."""

import math

import pytest

from leasewright import Resubmit
from leasewright.model import funds
from tests.money.shop import Shop, send, standing
from tests.support.stores import drain

DONE, DRY = "succeeded", "out_of_credit"


async def test_charges_are_taken_off_a_balance_that_is_read_only_when_it_is_old(one, clock):
    shop = Shop(a=100)
    shop.endings["0"] = [Resubmit("failed", refunded=True)]
    send(one, [10] * 6)
    await drain(app := shop.app(hook=True))
    assert (shop.readings, one.accounts.get("a").balance) == ({"a": 1}, {"credits": 40})

    for readings, cause in enumerate([lambda: None, lambda: clock.advance(funds.BALANCE_LASTS)], 1):
        cause()
        send(one, [1])
        await drain(app)
        assert shop.readings == {"a": readings}

    ids = send(one, [50])
    await drain(app)
    account = one.accounts.get("a")
    assert (standing(one, ids), account.out_of_credit, shop.refusals) == ([DRY], ["credits"], {})
    assert "account a has 38 credits, and the job costs 50" in one.jobs.get(ids[0]).detail

    shop.balances["a"] = 60
    one.accounts.resume("a")
    assert standing(one, ids) == ["queued"]
    await drain(app)
    assert one.accounts.get("a").balance == {"credits": 10} == {"credits": shop.balances["a"]}


async def test_a_refusal_has_the_balance_read_and_then_cheaper_jobs_go_on(client):
    client.profiles.add("a")
    shop = Shop(a=100)
    send(client, [10])
    await drain(app := shop.app(hook=True))

    shop.balances["a"] = 6
    ids = send(client, [10, 10, 4])
    await drain(app)
    assert standing(client, ids) == [DRY, DRY, DONE]
    assert (shop.refusals, client.accounts.get("a").balance) == ({"a": 1}, {"credits": 2})


@pytest.mark.parametrize("answer", [None, "1,200 credits", math.nan, {"credit": 5}, KeyError("x")])
async def test_a_balance_that_is_no_number_says_so_and_pays_for_nothing(client, answer):
    client.profiles.add("a")
    shop = Shop()
    shop.add(app := shop.app(), "free", cost=None)

    @app.balance
    def balance():
        if isinstance(answer, Exception):
            raise answer
        return answer

    ids = send(client, [10]) + send(client, [0], "free")
    await drain(app)
    assert (standing(client, ids), shop.taken()) == ([DRY, DONE], 0)
    assert "the balance hook failed" in client.jobs.get(ids[0]).detail
    assert client.jobs.get(ids[0]).attempts == 0
    assert "the balance hook failed" in client.accounts.get("a").balance_error


async def test_a_hook_that_was_removed_holds_nothing_back(client):
    client.profiles.add("a")
    shop, ids = Shop(a=5), send(client, [10])
    await drain(shop.app(hook=True))
    shop.balances["a"] = 10
    await drain(shop.app())
    assert (standing(client, ids), client.accounts.get("a").balance) == ([DONE], {})


async def test_a_poor_account_does_not_take_up_each_job_before_a_rich_one(client, monkeypatch):
    # Each new reading has it try some more jobs, and a slow machine would leave time for several.
    monkeypatch.setattr(funds, "FIRST_RECHECK", funds.SLOWEST_RECHECK)
    for name in "ab":
        client.profiles.add(name, tags=["shop"])
    shop, ids = Shop(a=2, b=10_000), send(client, [10] * 150, tag="shop")
    await drain(shop.app(hook=True))

    assert set(standing(client, ids)) == {DONE}
    claims = [each for each in client.events(limit=100_000) if each.kind == "claimed"]
    assert sum(each.account == "a" for each in claims) < 75
