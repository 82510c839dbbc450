"""What a user can test about money in the sandbox, judged by a shop's own books."""

import asyncio

import pytest

from leasewright import Busy, Conflict, NotSubmitted, OutOfCredit
from leasewright.model import funds
from tests.support.shop import Shop


@pytest.fixture
def sandbox(leasewright_sandbox):
    leasewright_sandbox.timeout, leasewright_sandbox.poll_every = 30, 0.02
    leasewright_sandbox.settle = 0
    return leasewright_sandbox


@pytest.fixture
def shop():
    return Shop()


def outcomes(jobs):
    return sorted(job.reason or job.state for job in jobs)


def test_a_budget_blocks_the_rest_until_it_is_raised(sandbox, shop):
    app = shop.app()
    for _ in range(3):
        sandbox.enqueue("order")
    sandbox.client.accounts.set("test", budget="25/day")
    assert outcomes(sandbox.drain(app)) == ["over_budget", "succeeded", "succeeded"]
    assert sandbox.run(app, "order", {"price": 6}).reason == "over_budget"
    assert sandbox.run(app, "order", {"price": 5}).cost == 5

    sandbox.client.accounts.set("test", budget="41/day")
    assert outcomes(sandbox.drain(app)) == ["succeeded"] * 5
    assert shop.credit == 1000 - 41


def test_a_budget_may_be_in_the_unit_of_a_task_that_has_not_run(sandbox, shop):
    app = shop.app()
    app.task(name="film", cost=3, unit="video")(shop.flow())
    sandbox.run(app, "order")
    sandbox.client.accounts.set("test", budget="video=2/day")
    assert sandbox.run(app, "film").reason == "over_budget"


@pytest.mark.parametrize("told_by", ["the hook", "the site", "the site, with a time"])
def test_a_top_up_between_two_drains_is_noticed(sandbox, told_by):
    shop = Shop(credit=5)
    app = shop.app(balance=told_by == "the hook")
    shop.refusals = [OutOfCredit(resets_in=3600)] * ("time" in told_by)
    job = sandbox.run(app, "order")
    assert (job.state, job.reason, job.attempts) == ("blocked", "out_of_credit", 0)
    assert shop.visits == (told_by != "the hook")
    with pytest.raises(Conflict, match="would run too"):
        sandbox.run(app, "order")

    shop.credit = 10
    assert outcomes(sandbox.drain(app)) == ["succeeded"]
    assert (shop.orders, shop.credit) == (["fox"], 0)


def test_a_dry_account_stays_dry_however_long_the_drain_takes(sandbox, monkeypatch):
    monkeypatch.setattr(funds, "FIRST_RECHECK", 1.0)
    shop = Shop(credit=0)
    app = shop.app()

    @app.task
    async def slow():
        await asyncio.sleep(2.5)

    sandbox.enqueue("order")
    sandbox.enqueue("slow")
    assert outcomes(sandbox.drain(app)) == ["out_of_credit", "succeeded"]
    assert shop.visits == 1


def test_a_busy_site_is_not_waited_for(sandbox, shop):
    shop.refusals = [Busy(600), *[Busy()] * 6]
    job = sandbox.run(shop.app(), "order")
    assert (job.state, job.attempts, job.cost, shop.visits) == ("succeeded", 1, 10, 8)
    waits = [each.data["seconds"] for each in sandbox.client.events() if each.kind == "busy"]
    assert waits[0] == 600
    assert len(sandbox.assert_lock_contract(job)) == 8


def test_a_site_that_stays_busy_leaves_the_job_queued_and_other_work_done(sandbox, shop):
    app, shop.refusals = shop.app(), [Busy(600)] * 100

    @app.task
    async def plain(): ...

    sandbox.enqueue("order")
    sandbox.enqueue("plain")
    order, other = sandbox.drain(app)
    assert (order.state, order.attempts, other.state) == ("queued", 0, "succeeded")
    assert "whose site is busy" in order.detail and not shop.orders

    shop.refusals.clear()
    assert outcomes(sandbox.drain(app)) == ["succeeded"] * 2


def test_a_long_batch_gets_through_a_site_that_is_often_busy(sandbox, shop):
    class EveryOther(shop.flow()):
        async def enter(self):
            if not shop.visits % 2:
                shop.refusals.append(Busy(600))

    for _ in range(12):
        sandbox.enqueue("order")
    assert outcomes(sandbox.drain(shop.app(EveryOther))) == ["succeeded"] * 12


def test_a_busy_recover_is_not_waited_for(sandbox, shop):
    told = [Busy(600)] * 2

    class Slow(shop.flow()):
        async def recover(self, job):
            if told:
                raise told.pop()
            return await super().recover(job)

    job = sandbox.run(shop.app(Slow), "order", crash_at="after_submit")
    assert (job.state, told, shop.orders) == ("succeeded", [], ["fox"])


def test_a_pause_outlasts_a_drain(sandbox, shop):
    sandbox.client.accounts.pause("test")
    assert sandbox.run(shop.app(), "order").reason == "paused"


@pytest.mark.parametrize(
    "crash_at", ["before_resubmit", "after_resubmit", ["after_resubmit", "after_collect"]]
)
def test_a_crash_around_resubmit_gives_one_new_submission(sandbox, shop, crash_at):
    shop.duds = {1}
    job = sandbox.run(shop.app(), "order", crash_at=crash_at)
    assert (job.result, job.cost, shop.orders) == (2, 20, ["fox"] * 2)
    assert [each.end for each in job.submissions] == ["no_result", "succeeded"]
    assert [window.receipt for window in sandbox.assert_lock_contract(job)] == [1, 2]


def test_a_job_that_never_gets_a_result_is_paid_for_max_attempts_times(sandbox, shop):
    shop.duds = {1, 2, 3}
    job = sandbox.run(shop.app(max_attempts=2), "order")
    assert (job.state, job.cost, len(shop.orders)) == ("failed", 20, 2)


def test_a_right_recover_passes_beside_resubmissions_and_refusals(sandbox, shop):
    shop.duds = {1, 3, 5}

    class Refused(shop.flow()):
        async def enter(self, job):
            if job.id == 3 and shop.visits == 4:
                shop.refusals.append(Busy(600))

    jobs = sandbox.assert_recovers(shop.app(Refused), "order")
    assert ([job.result for job in jobs], shop.visits) == ([2, 4, 6], 7)


def test_a_recover_that_finds_nothing_fails(sandbox, shop):
    class Blind(shop.flow()):
        async def recover(self):
            raise NotSubmitted

    with pytest.raises(AssertionError, match="was submitted again"):
        sandbox.assert_recovers(shop.app(Blind), "order")


def test_a_resubmission_does_not_hide_a_recover_that_takes_what_is_not_its_own(sandbox, shop):
    shop.duds = {"a stranger's"}

    class Greedy(shop.flow()):
        async def recover(self):
            return "a stranger's"

    with pytest.raises(AssertionError, match="recover must raise NotSubmitted here"):
        sandbox.assert_recovers(shop.app(Greedy), "order")
