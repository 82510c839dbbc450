"""G16: `Resubmit` pays again as often as it is allowed to, and no crash or restore adds to that."""

import asyncio
import contextlib
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from leasewright import Client, Conflict, Fail, Failure, Flow, NotSubmitted, Resubmit, Worker
from leasewright.store.db.schema import IS_UNCOUNTED, jobs
from tests.money.shop import Shop, send, standing
from tests.store.harness import Store
from tests.support.stores import drain, running
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

DONE = "succeeded"


@pytest.mark.parametrize("keep_page", [False, True])
async def test_each_submission_is_recorded_with_what_it_cost(one, keep_page):
    shop, (id,) = Shop(), send(one, [10], batch="march")
    shop.endings["0"] = [Resubmit("it crashed", refunded=True), Resubmit("it was blank")]
    await drain(shop.app(keep_page=keep_page))

    job = one.jobs.get(id)
    assert (job.state, job.attempts, job.cost, job.unit) == (DONE, 3, shop.taken(), "credits")
    assert [(s.receipt, s.cost, s.refunded, s.end, s.why) for s in job.submissions] == [
        (1, 0, True, "no_result", "it crashed"),
        (2, 10, False, "no_result", "it was blank"),
        (3, 10, False, DONE, None),
    ]
    assert [each.workspace for each in job.submissions] == [sale.workspace for sale in shop.sales]
    assert len({sale.workspace for sale in shop.sales}) == 3
    assert one.batches.get("march").spent == {"credits": 20}
    assert one.audit().breaches == []


async def test_only_a_person_who_asks_by_name_gets_more_than_max_attempts(one):
    shop, (id,) = Shop(), send(one, [10], tag="shop")
    shop.endings["0"] = [Resubmit("it crashed")] * 10
    await drain(app := shop.app())
    job = one.jobs.get(id)
    assert (job.reason, job.cost, len(shop.sales)) == ("no_result", 30, 3)
    assert f"job retry {id} --resubmit" in job.detail

    one.jobs.retry(id)
    await drain(app)
    assert (standing(one, [id]), len(shop.sales)) == (["no_result"], 3)

    quote = one.jobs.quote([id])
    for _ in range(2):  # It covers one failure.
        one.jobs.retry(id, resubmit=quote)
        await drain(app)
    job = one.jobs.get(id)
    assert (job.cost, [each.end for each in job.submissions]) == (60, ["no_result"] * 6)


async def test_a_retry_does_not_pay_for_the_submissions_that_a_failed_job_had_left(one):
    class Clumsy(Flow):
        async def enter(self, job):
            assert job.attempt > 1

    shop, (id,) = Shop(), send(one, [10])
    shop.endings["0"] = [Resubmit("it crashed")]
    await drain(app := shop.app(base=Clumsy, max_attempts=2))
    one.jobs.retry(id)
    await drain(app)
    assert (standing(one, [id]), len(shop.sales)) == (["no_result"], 1)


@pytest.mark.parametrize("refunded", [False, True])
async def test_a_refund_goes_back_to_the_budget_once(one, refunded):
    shop, ids = Shop(), send(one, [10, 10], batch="march")
    shop.endings["0"] = [Fail("moderated", refunded=refunded)]
    one.batches.set("march", budget=10)
    await drain(app := shop.app(cost=10))
    one.jobs.retry(ids[0])
    await drain(app)

    assert standing(one, ids) == ["gave_up", DONE if refunded else "over_budget"]
    assert one.batches.get("march").spent == {"credits": shop.taken()} == {"credits": 10}


async def test_the_files_of_an_ended_submission_are_not_the_jobs(one):
    class Checking(Flow):
        async def collect(self, job, receipt):
            await job.save(f"{receipt}.png", b"picture")
            if receipt == 1:
                raise Resubmit("it is blank")

    (id,) = send(one, [10])
    await drain(Shop().app(base=Checking))
    assert [each.name for each in one.jobs.get(id).artifacts] == ["2.png"]


def crashing(app, *points):
    """A worker that loses its lease at each of these checkpoints in turn."""
    worker, left = Worker(app), list(points)

    async def checkpoint(name, run):
        if left[:1] == [name]:
            left.pop(0)
            run.held.validity.end("of a test")
            run.held.validity.ensure()

    worker._checkpoint = checkpoint
    return worker.run(drain=True)


def by_history(shop, choose):
    class Unmarked(Flow):
        async def recover(self, job):
            own = [n for n, sale in enumerate(shop.sales, 1) if sale.item == self.item]
            if not (found := await choose(job, own)):
                raise NotSubmitted
            return found[0]

    return Unmarked


@pytest.mark.parametrize("then", ["after_intent", "after_submit"])
@pytest.mark.parametrize("point", ["before_resubmit", "after_resubmit"])
async def test_a_crash_around_resubmit_gives_one_new_submission(one, point, then):
    shop, (id,) = Shop(), send(one, [10])
    shop.endings["0"] = [Resubmit("it crashed", refunded=True)]
    await crashing(shop.app(base=by_history(shop, lambda job, own: job.unheld(own))), point, then)

    job = one.jobs.get(id)
    assert (job.state, job.receipt, len(shop.sales), job.cost) == (DONE, 2, 2, shop.taken())


async def test_neither_recover_nor_a_person_can_take_the_earlier_receipt(one):
    shop, (id,) = Shop(), send(one, [10])
    shop.endings["0"] = [Resubmit("it crashed")]
    careless = by_history(shop, lambda job, own: asyncio.sleep(0, own))
    await crashing(shop.app(base=careless), "after_resubmit", "after_submit")

    job = one.jobs.get(id)
    assert job.reason == "needs_decision"
    assert "receipt of this job's earlier submission" in job.error.message
    with pytest.raises(Conflict, match="belongs to an earlier submission"):
        one.jobs.resolve(id, receipt=1)


async def test_recover_knows_its_job_and_which_receipts_are_free(one):
    one.profiles.add("b")
    shop, seen = Shop(), []

    async def choose(job, own):
        seen.append((job.batch, job.row, job.intent_at, await job.unheld([3, "1", 2, 9])))
        return [3]

    app = shop.app(base=by_history(shop, choose))
    for profile in "ab":
        send(one, [10], profile=profile)
        await drain(app)
    before, (id,) = datetime.now(UTC), send(one, [10], batch="march")
    await crashing(app, "after_submit")
    assert seen == [("march", 1, one.jobs.get(id).intent_at, [3, 2, 9])]
    assert seen[0][2] >= before


@contextlib.contextmanager
def restored(backup, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASEWRIGHT_DB", f"sqlite:///{tmp_path / 'restored.db'}")
    with Client() as client:
        client.restore(backup, settle=0)
        yield client


@pytest.mark.parametrize("backed_up", ["queued", "waiting"])
async def test_a_restore_pays_for_nothing_twice_and_keeps_the_budget(
    one, backed_up, tmp_path, monkeypatch
):
    """The lost time used up the budget, so even an urgent new job must not start."""
    one.profiles.add("b", tags=["shop"])
    shop, ready = Shop(), asyncio.Event()
    (old,) = send(one, [10], tag="shop", batch="march")
    shop.endings["0"] = [Resubmit("it crashed")] * 2
    one.batches.set("march", budget=30)

    class Held(Flow):
        async def poll(self):
            return ready.is_set()

    if backed_up == "waiting":
        async with running(shop.app(base=Held)):
            await until_async(lambda: shop.sales and standing(one, [old]) == ["waiting"])
    one.backup(tmp_path / "backup")
    await drain(app := shop.app())
    assert shop.taken() == 30

    with restored(tmp_path / "backup", tmp_path, monkeypatch) as client:
        (fresh,) = send(client, [20], tag="shop", batch="march", priority=1)
        await drain(app)
        assert (standing(client, [old, fresh]), shop.taken()) == ([DONE, "over_budget"], 30)
        assert client.batches.get("march").spent == {"credits": 30}
        assert [each.receipt for each in client.jobs.get(old).submissions] == [1, 2, 3]


async def test_after_a_restore_intent_at_is_no_later_than_the_lost_submission(
    one, tmp_path, monkeypatch
):
    shop, (id,) = Shop(), send(one, [10])
    one.backup(tmp_path / "backup")
    await drain(shop.app())
    made_at = one.jobs.get(id).intent_at

    async def choose(job, own):
        return own if job.intent_at <= made_at else []

    with restored(tmp_path / "backup", tmp_path, monkeypatch) as client:
        await drain(shop.app(base=by_history(shop, choose)))
        assert (standing(client, [id]), len(shop.sales)) == ([DONE], 1)


def test_a_restored_job_holds_its_budget_while_it_goes_from_one_submission_to_the_next(one, clock):
    store = Store(one, clock)
    id = store.enqueue("flow", profile="a")
    held = store.lease("a")
    held.claim()
    held.submit(id)
    one.mark_restored(settle=0)
    held = store.lease("a")
    assert held.claim() == [id]

    failure = Failure(phase="poll", boundary="after_receipt", cause="no_result", message="failed")
    held.end(id, resubmit=True, failure=failure)
    assert store.db.read(lambda tx: tx.scalar(select(jobs.c.id).where(IS_UNCOUNTED))) == id
