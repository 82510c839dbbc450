"""`OutOfCredit` and `Busy`, and exceptions in a phase where they mean nothing."""

import pytest

from leasewright import App, Busy, Flow, NotSubmitted, OutOfCredit, Resubmit
from leasewright.model.funds import SLOWEST_RECHECK
from tests.money.shop import Shop, send, standing
from tests.support.stores import drain, running
from tests.support.waiting import until_async

pytestmark = pytest.mark.quick

DONE, DRY = "succeeded", "out_of_credit"


@pytest.mark.parametrize("cost", [{}, {"cost": None}], ids=["priced", "no cost"])
async def test_jobs_leave_a_dry_account_with_no_attempt_spent(one, cost):
    shop = Shop(a=10)
    shop.add(app := shop.app(**cost), "other", unit="video", cost=1)
    shared, own = send(one, [10] * 6, tag="shop"), send(one, [10])
    other = send(one, [0], "other", priority=-1)
    async with running(app):
        await until_async(lambda: standing(one, own + other) == [DRY, DONE])
        one.profiles.add("b", tags=["shop"])
        await until_async(lambda: set(standing(one, shared)) == {DONE})

    assert [one.jobs.get(id).attempts for id in shared + own] == [1] * 6 + [0]
    assert (shop.taken("a"), shop.taken("b")) == (10, 50)
    assert one.accounts.get("a").spent.get("credits") == (None if cost else 10)


async def test_the_tabs_behind_a_refused_one_do_not_submit(one):
    shop, ids = Shop(), send(one, [10] * 4)
    shop.refuse = lambda flow: OutOfCredit(resets_in=3600)
    await drain(app := shop.app())
    assert (standing(one, ids), shop.refusals) == ([DRY] * 4, {"a": 1})
    assert "is out of credits until" in one.jobs.get(ids[0]).detail

    shop.refuse = lambda flow: None
    await drain(app)
    assert shop.sales == []
    one.accounts.resume("a")
    await drain(app)
    assert standing(one, ids) == [DONE] * 4


async def test_a_dry_account_is_tried_again_by_a_new_worker_and_after_a_pause(one, clock):
    shop, ids = Shop(a=0), send(one, [10] * 2)
    await drain(app := shop.app())
    assert one.accounts.get("a").out_of_credit == ["credits"]
    shop.balances["a"] = 10
    await drain(app)
    assert sorted(standing(one, ids)) == [DRY, DONE]
    clock.advance(SLOWEST_RECHECK)
    assert sorted(standing(one, ids)) == ["queued", DONE]


async def test_a_job_that_is_always_refused_does_not_hold_up_the_rest(one):
    one.profiles.set("a", tabs=1)
    shop, ids = Shop(), send(one, [10] * 3)
    shop.refuse = lambda flow: flow.item == "0" and OutOfCredit()
    for _ in range(2):
        await drain(shop.app())
    assert standing(one, ids) == [DRY, DONE, DONE]


async def test_a_busy_account_submits_nothing_and_goes_on_with_other_work(one):
    shop, ids = Shop(), send(one, [10] * 4)
    shop.refuse = lambda flow: shop.sales and Busy(3600)
    app = shop.app()
    app.task(name="read")(lambda: None)
    async with running(app):
        await until_async(lambda: one.accounts.get("a").busy_until)
        plain = one.enqueue("read", profile="a").id
        expected = ["queued"] * 3 + [DONE] * 2
        await until_async(lambda: sorted(standing(one, [*ids, plain])) == expected)
        waiting = one.jobs.list(state="queued")
        assert (shop.refusals, {job.attempts for job in waiting}) == ({"a": 1}, {0})
        assert "whose site is busy, until" in waiting[0].detail
        assert one.accounts.get("a").spent == {"credits": 10}

        shop.refuse = lambda flow: None
        one.accounts.resume("a")
        await until_async(lambda: set(standing(one, ids)) == {DONE})


async def test_with_no_time_given_it_backs_off_until_the_site_has_finished_a_job(one, monkeypatch):
    monkeypatch.setattr("leasewright.store.profiles.health._FIRST_BUSY", 300)

    class Slow(Flow):
        async def poll(self):
            return bool(shop.refusals)

    shop, ids = Shop(), send(one, [10] * 2)
    shop.refuse = lambda flow: shop.sales and not shop.refusals and Busy()
    async with running(shop.app(base=Slow)):
        await until_async(lambda: standing(one, ids) == [DONE] * 2)
    assert [e.data["seconds"] for e in one.events(limit=1000) if e.kind == "busy"] == [300]


@pytest.mark.parametrize(("error", "reason"), [(Busy(3600), "cooldown"), (OutOfCredit(3600), DRY)])
async def test_a_plain_task_may_be_turned_away_too(client, error, reason):
    app, calls = App(), []

    @app.task
    async def post():
        calls.append(1)
        raise error

    client.profiles.add("a", tabs=1)
    ids = client.enqueue_many("post", [{"profile": "a"}] * 2)
    await drain(app)
    assert (standing(client, ids), calls, client.jobs.get(ids[0]).attempts) == (
        [reason] * 2,
        [1],
        0,
    )


def raising(phase, error):
    async def step(self):
        raise error

    return type("Raising", (Flow,), {phase: step})


@pytest.mark.parametrize("keep_page", [False, True])
@pytest.mark.parametrize(
    ("phase", "error", "advice", "paid"),
    [
        ("poll", NotSubmitted(), "Raise Resubmit", 10),
        ("poll", Busy(), "Cooldown", 10),
        ("collect", OutOfCredit(), "Raise Resubmit", 10),
        ("configure", Resubmit("x"), "raise NotSubmitted, Busy or OutOfCredit", 0),
        ("submit", Resubmit("x"), "is for poll and collect", 0),
    ],
)
async def test_an_exception_in_the_wrong_phase_fails_at_once_and_says_what_to_raise(
    client, phase, error, advice, paid, keep_page
):
    client.profiles.add("a")
    shop, (id,) = Shop(), send(client, [10])
    await drain(shop.app(base=raising(phase, error), keep_page=keep_page))

    job = client.jobs.get(id)
    assert (job.state, job.reason, job.attempts) == ("failed", "wrong_phase", 1)
    assert advice in job.error.message
    assert job.cost == shop.taken() == paid


@pytest.mark.parametrize("error", [Busy(), OutOfCredit(), Resubmit("x")], ids=repr)
async def test_only_a_plain_not_submitted_from_recover_lets_a_job_pay_again(client, error):
    class Lost(raising("recover", error)):
        async def submit(self):
            submits.append(1)
            raise RuntimeError("the answer was lost")

    client.profiles.add("a")
    submits, (id,) = [], send(client, [10])

    def recovered():
        return [each for each in client.jobs.events(id) if each.data.get("phase") == "recover"][1:]

    async with running(Shop().app(base=Lost)):
        await until_async(recovered)
    job = client.jobs.get(id)
    assert (job.state, job.cost, submits) == ("in_doubt", 10, [1])
    assert job.reason == (None if isinstance(error, Busy) else "needs_decision")
