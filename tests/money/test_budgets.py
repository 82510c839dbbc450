"""G18: what is spent, with what may have been, never passes a budget."""

import math
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial
from typing import ClassVar

import pytest

from leasewright import Flow, InvalidInput
from leasewright.model.funds import LOOK_AHEAD
from leasewright.model.money import Cost
from leasewright.store import fence
from leasewright.store.runs import payments, runs
from tests.money.shop import Shop, send, standing
from tests.store.harness import SETTLE, Store, at_once
from tests.support.stores import drain

pytestmark = pytest.mark.quick

DONE, OVER = "succeeded", "over_budget"
TEN = Cost("credits", 10_000_000)


@pytest.mark.parametrize("cost", [{"cost": 10}, {}], ids=["fixed", "varying"])
async def test_a_batch_stops_at_its_budget_before_a_tab_opens_and_goes_on_later(one, cost):
    shop, ids = Shop(), send(one, [10] * 6, batch="march")
    one.batches.set("march", budget=35)
    await drain(app := shop.app(**cost))

    assert standing(one, ids) == [DONE] * 3 + [OVER] * 3
    assert (len(shop.opened), one.jobs.get(ids[3]).attempts) == (3, 0)
    batch = one.batches.wait("march", timeout=0)
    assert [batch.spent, batch.budget, batch.budget_left] == [{"credits": n} for n in (30, 35, 5)]
    assert "5 left of its budget of 35 credits, and the job costs 10" in one.jobs.get(ids[3]).detail
    assert [job.id for job in one.jobs.list(reason=OVER)] == ids[:2:-1]

    one.batches.set("march", budget=50)
    assert standing(one, ids[3:]) == ["queued"] * 3
    await drain(app)
    assert standing(one, ids) == [DONE] * 5 + [OVER]
    one.batches.set("march", budget=None)
    await drain(app)
    assert one.batches.get("march").spent == {"credits": shop.taken()} == {"credits": 60}


async def test_tenths_add_up_exactly(one):
    ids = send(one, [0.1] * 4, batch="march")
    one.batches.set("march", budget="0.3")
    await drain(Shop().app())

    assert sorted(standing(one, ids)) == [OVER] + [DONE] * 3
    assert str(one.batches.get("march").spent["credits"]) == "0.3"


async def test_a_job_that_fits_goes_past_those_that_do_not_and_a_backlog_is_left_alone(one):
    shop, ids = Shop(), send(one, [50, 4, *range(100, 400)], batch="march")
    one.batches.set("march", budget=10)
    await drain(app := shop.app())

    assert shop.items == ["1"]
    assert one.batches.get("march").counts == {"succeeded": 1, "blocked": 301}
    assert [problem.count for problem in one.batches.show("march").problems] == [301]
    touched = {event.job for event in one.events(limit=10_000) if event.kind == "claimed"}
    assert LOOK_AHEAD < len(touched) <= LOOK_AHEAD + 5

    urgent = one.enqueue("buy", {"price": 1}, profile="a", batch="march", priority=1)
    one.jobs.edit(ids[0], {"price": 2})
    assert standing(one, [urgent.id, ids[0]]) == ["queued"] * 2
    await drain(app)
    assert shop.taken() == 7


async def test_a_worker_with_new_code_prices_the_blocked_jobs_again(one):
    shop, ids = Shop(), send(one, [10], batch="march")
    one.batches.set("march", budget=10)
    await drain(shop.app(cost=lambda flow: 100 * flow.price))
    assert standing(one, ids) == [OVER]
    await drain(shop.app())
    assert standing(one, ids) == [DONE]


async def test_followups_count_and_work_in_another_unit_or_with_no_cost_goes_on(one):
    shop = Shop()
    shop.add(app := shop.app(), "film", unit="video")

    @app.task
    async def plan(job):
        for task in ("buy", "buy", "film", "free"):
            job.enqueue(task)

    shop.add(app, "free", cost=None)
    one.enqueue("plan", profile="a", batch="march")
    one.batches.set("march", budget=10)
    await drain(app)

    assert [job.task for job in one.jobs.list(reason=OVER)] == ["buy"]
    assert one.batches.get("march").spent == {"credits": 10, "video": 10}
    (free,) = one.jobs.list(task="free")
    assert (free.cost, free.unit, free.submissions[0].end) == (None, None, DONE)


async def test_a_budget_that_names_no_unit_is_in_that_of_the_tasks(one):
    shop, ids = Shop(), send(one, [10] * 3, batch="march")
    one.batches.set("march", budget=20)
    one.accounts.set("a", budget="100/day")
    await drain(shop.app(unit="Tokens"))

    assert sorted(standing(one, ids)) == [OVER, DONE, DONE]
    assert one.batches.set("march", budget=25).budget == {"tokens": 25}
    assert one.accounts.get("a").budget == {"tokens": "100/1d"}


@pytest.mark.parametrize(("budget", "options"), [(500, {"cost": None}), ("credit=500", {})])
async def test_a_budget_that_would_hold_nothing_back_stops_the_batch(one, budget, options):
    shop, ids = Shop(), send(one, [10], batch="march")
    one.batches.set("march", budget=budget)
    await drain(app := shop.app(**options))

    assert (standing(one, ids), shop.sales) == ([OVER], [])
    assert "no task has a cost in credit" in one.jobs.get(ids[0]).detail
    one.batches.set("march", budget=None)
    await drain(app)
    assert standing(one, ids) == [DONE]


async def test_an_accounts_budget_is_for_any_stretch_of_its_period(one, clock):
    shop = Shop()
    one.profiles.add("b", tags=["shop"])
    one.accounts.set("a", budget="25/h")
    own, shared = send(one, [10] * 5, priority=1), send(one, [10] * 3, tag="shop")
    await drain(app := shop.app(cost=10))
    assert standing(one, own + shared) == [DONE] * 2 + [OVER] * 3 + [DONE] * 3

    clock.advance(3500)
    assert one.accounts.get("a").budget_left == {"credits": 5}
    clock.advance(200)
    await drain(app)
    assert standing(one, own) == [DONE] * 4 + [OVER]
    assert one.accounts.get("a").spent == {"credits": shop.taken("a")} == {"credits": 40}
    with pytest.raises(InvalidInput, match="No task has a cost in credit,"):
        one.accounts.set("a", budget="credit=5/day")


async def test_pruning_gives_no_budget_back(one, clock):
    shop = Shop()
    one.accounts.set("a", budget="10/week")
    send(one, [10])
    await drain(app := shop.app())
    clock.advance(2 * 86_400)
    assert one.prune("1d").jobs == 1

    ids = send(one, [10])
    await drain(app)
    assert standing(one, ids) == [OVER]


class Unsure(Flow):
    recover: ClassVar[None] = None

    async def submit(self):
        raise RuntimeError("the answer was lost")


async def test_a_job_in_doubt_counts_as_spent_until_it_is_settled(one, clock):
    shop, ids = Shop(), send(one, [10] * 3, batch="march")
    one.batches.set("march", budget=20)
    one.accounts.set("a", budget="20/h")
    await drain(shop.app(base=Unsure, cost=10, halt_after=None))
    assert standing(one, ids) == ["needs_decision"] * 2 + [OVER]
    clock.advance(7200)
    assert one.accounts.get("a").budget_left == {"credits": 0}

    one.jobs.resolve(ids[0], receipt="r")
    one.jobs.resolve(ids[1], not_submitted=True)
    assert [one.jobs.get(id).cost for id in ids] == [10, 0, None]
    assert one.batches.get("march").spent == {"credits": 10}
    assert one.accounts.get("a").budget_left == {"credits": 20}


def running_on_two_accounts(client, clock):
    store = Store(client, clock)
    client.profiles.add("b")
    ids = [store.enqueue("flow", profile=name, batch="march") for name in "ab"]
    client.batches.set("march", budget=15)
    holders = [store.lease(name) for name in "ab"]
    assert [held.claim() for held in holders] == [[id] for id in ids]
    return store, list(zip(holders, ids, strict=True))


@pytest.mark.parametrize("step", ["reserve", "intent"])
def test_of_two_accounts_that_ask_at_once_for_the_last_of_a_budget_one_gets_it(one, clock, step):
    store, ((first, its), (second, other)) = running_on_two_accounts(one, clock)

    def ask(held, job):
        if step == "reserve":
            return held.prepared(payments.reserve, job, TEN, False)
        return held.prepared(runs.store_intent, job, 0, SETTLE, TEN)

    def refused(answer):
        return bool(answer.refusal if step == "reserve" else answer)

    if store.db.path:
        answers = at_once(
            *(partial(h.commit, ask(h, j)) for h, j in ((first, its), (second, other)))
        )
        assert sorted(refused(each) for (each,) in answers) == [False, True]
        return

    def second_asks():
        # A worker that waits too long for a lock starts its commit again.
        while isinstance(
            answer := at_once(partial(second.commit, ask(second, other)))[0], Exception
        ):
            pass
        return answer[0]

    with ThreadPoolExecutor(1) as thread:
        with store.uncommitted(fence.commit, first.holder_id.id, [ask(first, its)]):
            answer = thread.submit(second_asks)
            store.until_blocked()
        assert refused(answer.result())


async def test_a_budget_that_is_lowered_while_a_job_fills_in_its_form_still_holds(one):
    class Lowering(Flow):
        async def enter(self):
            one.batches.set("march", budget=5)

    shop, ids = Shop(), send(one, [10], batch="march")
    await drain(shop.app(base=Lowering))
    assert (standing(one, ids), shop.sales, one.jobs.get(ids[0]).attempts) == ([OVER], [], 0)


@pytest.mark.parametrize("phase", ["configure", "collect"])
async def test_set_cost_corrects_the_price(one, phase):
    def correct(self, job):
        job.set_cost("12.5")

    shop, ids = Shop(), send(one, [10] * 3, batch="march")
    one.profiles.set("a", tabs=1)
    one.accounts.set("a", max_pending=1)
    one.batches.set("march", budget=36 if phase == "configure" else 30)
    await drain(shop.app(base=type("Correcting", (Flow,), {phase: correct})))

    assert standing(one, ids) == [DONE, DONE, OVER]
    assert one.jobs.get(ids[0]).cost == Decimal("12.5")
    assert one.accounts.get("a").spent == one.batches.get("march").spent == {"credits": 25}


async def test_a_cost_that_is_no_amount_fails_its_job_and_pays_for_nothing(one):
    costs = [-1, math.inf, math.nan, None, "dear", ZeroDivisionError("by zero"), 3]

    def cost(flow):
        if isinstance(given := costs[int(flow.item)], Exception):
            raise given
        return given

    shop, ids = Shop(), send(one, [3] * len(costs))
    await drain(shop.app(cost=cost))

    assert standing(one, ids) == ["invalid_cost"] * 6 + [DONE]
    assert (shop.opened, one.accounts.get("a").spent) == (["6"], {"credits": 3})
    assert "The cost of task buy must be a number from 0" in one.jobs.get(ids[0]).error.message
    assert "raised ZeroDivisionError: by zero" in one.jobs.get(ids[5]).error.message


def test_max_pending_may_be_for_one_task(one, clock):
    store = Store(one, clock)
    one.accounts.set("a", max_pending={"flow": 2, "other": 1})
    ids = [store.enqueue("flow", profile="a") for _ in range(3)]
    plain, held = store.enqueue("plain", profile="a"), store.lease("a")
    assert (held.claim(), held.claim()) == ([*ids[:2], plain], [])
    assert "max_pending for task flow" in one.jobs.get(ids[2]).detail

    assert one.accounts.set("a", max_pending={"flow": None}).max_pending_by_task == {"other": 1}
    assert held.claim() == ids[2:]


async def test_a_worker_reads_no_purse_for_jobs_that_have_no_cost(one, monkeypatch):
    shop, ids = Shop(), send(one, [10] * 3, "free", batch="march")
    shop.add(app := shop.app(), "free", cost=None)
    with monkeypatch.context() as patched:
        patched.delattr("leasewright.store.money.purses.read")
        patched.delattr("leasewright.store.money.purses.change")
        await drain(app)
    assert standing(one, ids) == [DONE] * 3
