"""A receipt that a person gave is corrected under a real worker, judged by the shop's books."""

import asyncio
import contextlib

import pytest

from leasewright import App, Conflict, Fail, Flow, Resubmit
from leasewright.worker.execution.attempt import Attempt
from tests.support.stores import drain, kinds, running, until_state
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

WRONG = "someone else's"


class Shop:
    """It loses the answer to the first sale. With the wrong receipt, a phase waits to be let go."""

    def __init__(self, held_in="poll", then=None):
        self.sales, self.polled = [], []
        self.reached, self.go = asyncio.Event(), asyncio.Event()
        self.app, shop = App(), self

        async def mislead(job, phase):
            if phase != held_in:
                return
            await job.save("early.txt", WRONG)
            await job.set_cost(7)
            shop.reached.set()
            await shop.go.wait()
            await job.save("late.txt", WRONG)
            await job.set_cost(3)
            await job.progress(0.5, WRONG)
            if phase == "collect":
                job.enqueue("buy")
            if then:
                raise then

        @self.app.task(name="buy", cost=10, settle=0, halt_after=1)
        class Buy(Flow):
            async def configure(self, job):
                await job.save("form.txt", "its own")

            async def submit(self, job):
                shop.sales.append(job.id)
                if len(shop.sales) == 1:
                    raise ConnectionError
                return f"sale {len(shop.sales)}"

            async def poll(self, job, receipt):
                shop.polled.append(receipt)
                if receipt == WRONG:
                    await mislead(job, "poll")
                return True

            async def collect(self, job, receipt):
                if receipt == WRONG:
                    await mislead(job, "collect")
                else:
                    await job.save("result.txt", receipt)
                return receipt

    async def send(self, client):
        client.accounts.set("a", max_pending=1)
        job = client.enqueue("buy", profile="a", batch="may")
        await drain(self.app)
        client.resume_task("buy", all=True)
        client.jobs.resolve(job.id, receipt=WRONG)
        return job

    @contextlib.asynccontextmanager
    async def misled(self, client):
        job = await self.send(client)
        async with running(self.app):
            await asyncio.wait_for(self.reached.wait(), 60)
            yield job


def assert_paid_once_for(client, job, receipt):
    (done,) = client.jobs.list()
    assert (done.id, done.state, done.result, done.cost) == (job.id, "succeeded", receipt, 10)
    assert [each.name for each in done.artifacts] == ["form.txt", "result.txt"]
    assert (done.error, done.progress_text, done.warnings) == (None, None, [])
    assert [(each.receipt, each.refunded) for each in done.submissions] == [(receipt, False)]
    assert client.accounts.get("a").spent == client.batches.get("may").spent == {"credits": 10}
    assert not client.tasks()[0].paused
    assert client.audit().breaches == []


@pytest.mark.parametrize("phase", ["poll", "collect"])
async def test_the_run_is_stopped_and_the_right_receipt_is_polled(one, phase):
    shop = Shop(phase)
    async with shop.misled(one) as job:
        corrected = one.jobs.resolve(job.id, receipt="sale 1", replace=True)
        assert (corrected.receipt, corrected.cost) == ("sale 1", 10)
        await until_state(one, job, "succeeded")
    assert (shop.sales, shop.polled) == ([job.id], [WRONG, "sale 1"])
    assert_paid_once_for(one, job, "sale 1")


@pytest.mark.parametrize(
    ("phase", "error"),
    [
        ("collect", None),
        ("collect", RuntimeError("no such button")),
        ("poll", Resubmit("it failed", refunded=True)),
        ("poll", Fail("it was refused", refunded=True)),
    ],
    ids=["success", "error", "resubmit", "fail"],
)
async def test_a_run_that_ends_before_it_hears_of_it_decides_nothing(
    one, monkeypatch, phase, error
):
    monkeypatch.setattr(Attempt, "cancel", lambda _: None)
    shop = Shop(phase, error)
    async with shop.misled(one) as job:
        one.jobs.resolve(job.id, receipt="sale 1", replace=True)
        shop.go.set()
        await until_async(lambda: one.jobs.get(job.id).final or one.tasks()[0].paused)
    assert shop.sales == [job.id]
    assert_paid_once_for(one, job, "sale 1")


async def test_a_refund_that_the_wrong_receipt_showed_is_taken_back(one):
    shop = Shop("poll", Fail("it was refused", refunded=True))
    shop.go.set()
    job = await shop.send(one)
    await drain(shop.app)
    assert (one.jobs.get(job.id).state, one.jobs.get(job.id).cost) == ("failed", 0)
    for receipt in ("another slip", "sale 1"):
        assert one.jobs.resolve(job.id, receipt=receipt, replace=True).cost == 10
    await drain(shop.app)
    assert_paid_once_for(one, job, "sale 1")


async def test_it_was_not_submitted_after_all(one):
    shop = Shop("collect")
    async with shop.misled(one) as job:
        with pytest.raises(Conflict, match="not in doubt"):
            one.jobs.resolve(job.id, not_submitted=True)
        one.jobs.resolve(job.id, not_submitted=True, replace=True)
        await until_state(one, job, "succeeded")
    assert kinds(one, job).count("intent") == len(shop.sales) == 2
    assert_paid_once_for(one, job, "sale 2")
