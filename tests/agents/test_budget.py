"""G18 for an agent's budget. The tools are called in this process, with no browser."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from pydantic import model_validator

from leasewright import App, Fail, InvalidInput, LeasewrightError, Resubmit
from leasewright.agents.budget import Budget
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.permissions import Permissions
from leasewright.agents.task_tools import TaskTools
from leasewright.agents.tool import Call
from leasewright.cli import main
from leasewright.model import routes
from leasewright.model.funds import LOOK_AHEAD
from leasewright.model.money import Cost
from leasewright.model.work import NewJobs, new_job
from leasewright.notify import words
from leasewright.store import fence, scope
from leasewright.store.changes import calls
from leasewright.store.db import schema
from leasewright.store.money import agent_budgets
from leasewright.store.runs import runs
from leasewright.store.views import concerns, money_views
from tests.money.shop import Shop, standing
from tests.store.harness import SETTLE, TASKS, store
from tests.support.stores import drain
from tests.web.serving import serving
from tests.web.test_wait_causes import STEP, told

__all__ = ["store"]
pytestmark = pytest.mark.quick

DAY = 86_400
DONE, OVER = "succeeded", "over_budget"
BUY = {"buy": TASKS["flow"]}
on_sqlite = pytest.mark.parametrize("db_url", ["sqlite"], indirect=True)


class Server:
    """Its calls do not wait for their jobs."""

    def __init__(self, store, app, *budget, profiles=("studio",)):
        jobs = AgentsJobs(store.client, Permissions(profiles, None, []), lambda anew: None, 0)
        self.budget = Budget(store.client, app, profiles, budget)
        self.tools = {each.name: each for each in TaskTools(app, jobs, self.budget).tools(set())}

    async def call(self, key, tool="buy", **arguments):
        return await self.tools[tool].run(Call({"key": key, "item": key} | arguments, "agent"))

    async def refusal(self, *args, **arguments):
        with pytest.raises(LeasewrightError) as refused:
            await self.call(*args, **arguments)
        return str(refused.value)


def with_followups(app):
    """`plan` costs nothing, and leads through further plans to a purchase."""

    @app.task
    async def plan(job, item: str, steps: int = 0, task: str = "buy", on: str = "studio"):
        if steps:
            job.enqueue("plan", {"item": item, "steps": steps - 1, "task": task, "on": on})
        else:
            job.enqueue(task, {"item": item}, profile=on)

    return app


def blocked(store):
    return store.jobs.list(reason=OVER, limit=1_000)


def intent(held, job, amount=10):
    return runs.store_intent, job, held.grant.profile.revision, SETTLE, credits(amount)


def credits(amount):
    return Cost("credits", amount * 10**6)


@pytest.mark.parametrize("cost", [{"cost": 10}, {}], ids=["fixed", "varying"])
async def test_a_call_that_does_not_fit_leaves_no_job_to_pay_later(store, cost):
    shop = Shop()
    server = Server(store, app := shop.app(**cost), "25/day")
    answers = await asyncio.gather(*map(server.call, "abcdef"), return_exceptions=True)
    refusals = [str(each) for each in answers if isinstance(each, LeasewrightError)]
    assert len(refusals) == 4
    assert all("0 spent, 20 set aside" in each and "1d after the site" in each for each in refusals)
    await drain(app)

    said = await server.refusal("g")
    assert "costs 10 credits" in said and "25 credits per 1d: 20 spent and 5 left" in said
    assert "Nothing was queued or paid" in said and "Only a person can raise" in said
    again = await server.call(shop.items[0])
    assert (again["state"], again["budget_left"]) == (DONE, {"credits": "5"})

    room = datetime.fromisoformat(re.search(r"room for it from (.*?) UTC", said)[1] + "Z")
    store.after((room - store.from_now(0)).total_seconds() - STEP)
    await server.refusal("g")
    store.after(STEP)
    await drain(app)
    assert len(store.jobs.list()) == len(shop.sales) == 2
    await server.call("g")
    await drain(app)
    assert shop.taken() == 30 and not store.client.audit().breaches


async def test_what_is_spent_stays_with_the_profiles_and_each_server_keeps_its_own_limit(store):
    store.profiles.add("other")
    shop = Shop()
    small = Server(store, app := shop.app(), "10/day")
    await small.call("a")
    await drain(app)
    large = Server(store, app, "20/7d", profiles=["other", "studio"])
    unlimited = Server(store, app)
    for server in (small, Server(store, app, "credits=10/24h"), Server(store, app, "15/day")):
        assert "10 spent" in await server.refusal("b")

    assert "budget_left" not in await unlimited.call("c")
    store.enqueue("buy", {"item": "d"})
    assert (await large.call("e", profile="studio"))["budget_left"] == {"credits": "0"}
    await large.refusal("f", profile="other")
    await drain(app)
    await Server(store, app, "10/day", profiles=["other"]).call("g")
    await drain(app)
    assert sorted(shop.items) == [*"acdeg"]
    assert "whole budget" in await small.refusal("h", price=11)
    assert not store.client.audit().breaches


async def test_followups_stop_at_the_budget_of_their_call_and_build_no_backlog(store):
    store.profiles.add("other")
    shop = Shop()
    server = Server(store, app := with_followups(shop.app()), "15/day")
    for key in "ab":
        await server.call(key, "plan", steps=2, on="other")
        await drain(app)
    (job,) = blocked(store)
    assert "the agent on studio has 5 left of its budget of 15 credits per 1d" in job.detail
    assert "leasewright mcp" in job.hint and shop.opened == ["a"]
    assert "Follow-ups of an earlier call" in await server.refusal("c", "plan")

    raised, unlimited = Server(store, app, "20/day"), Server(store, app)
    for other in (raised, unlimited):
        await other.call("a", "plan", steps=2, on="other")
    await unlimited.call("b", "plan", steps=2, on="other")
    await unlimited.call("mine", "plan")
    await drain(app)
    assert shop.items == ["a", "mine"]

    await raised.call("b", "plan", steps=2, on="other")
    await drain(app)
    assert shop.items == ["a", "mine", "b"] and not store.client.audit().breaches
    own = store.enqueue("plan", {"item": "person"})
    await drain(app)
    assert all(routes.is_agents(row.lane) == (row.id < own) for row in store.rows(schema.jobs))


@on_sqlite
async def test_a_unit_with_no_budget_cannot_be_spent_and_a_task_with_no_cost_goes_on(store):
    shop = Shop()
    shop.add(app := with_followups(shop.app()), "film", unit="video")
    shop.add(app, "free", cost=None)
    server = Server(store, app, "0/day")
    assert "allows no video" in await server.refusal("a", "film")
    await server.call("b", "plan", task="film")
    await server.call("c", price=0)
    await drain(app)
    await server.call("d", "free")
    await drain(app)
    assert shop.items == ["c", "d"]
    assert "has no budget in video" in blocked(store)[0].detail
    assert "need more video" in await server.refusal("e", "plan", task="film")

    both = Server(store, app, "0/day", "video=10/h")
    answer = await both.call("b", "plan", task="film")
    assert answer["budget_left"] == {"credits": "0", "video": "0"}
    await drain(app)
    assert shop.items == ["c", "d", "b"]


@on_sqlite
async def test_a_backlog_of_followups_is_not_priced_one_by_one(store):
    shop = Shop()
    app = shop.app()

    @app.task
    async def many(job, item: str):
        for number in range(3 * LOOK_AHEAD):
            job.enqueue("buy", {"item": f"{number}"})

    await Server(store, app, "20/day").call("a", "many")
    await drain(app)
    assert shop.taken() == 20 and len(blocked(store)) == 3 * LOOK_AHEAD - 2
    claimed = {each.job for each in store.client.events(limit=10_000) if each.kind == "claimed"}
    assert len(claimed) < 2 * LOOK_AHEAD


async def test_resubmits_refunds_and_the_sites_own_price_all_count(store):
    class Dearer:
        async def collect(self, job):
            if self.item == "dearer":
                await job.set_cost(12)

    shop = Shop()
    shop.endings = {"refund": [Fail("no", refunded=True)], "dud": [Resubmit("no result")] * 3}
    server = Server(store, app := shop.app(base=Dearer), "40/day")
    for key in ("refund", "dearer", "dud"):
        await server.call(key)
        await drain(app)
    assert shop.items == ["refund", "dearer", "dud", "dud"]
    assert "It has cost 20 credits. The job is kept" in await server.refusal("dud")
    (budget,) = store.client.status().agent_budgets
    assert (budget.spent, budget.set_aside, budget.budget_left) == (32, 10, 0)
    assert not store.client.audit().breaches


async def test_a_correction_is_priced_anew_and_counts_even_for_a_job_that_a_person_sent(store):
    class Picky:
        async def configure(self):
            if self.item == "bad":
                raise Fail("no")

    shop = Shop()
    app = shop.app(base=Picky)
    id = store.enqueue("buy", {"item": "bad"}, key="k")
    await drain(app)
    server = Server(store, app, "20/day")
    assert "whole budget" in await server.refusal("k", item="good", price=21)
    assert (store.jobs.get(id).args, store.jobs.get(id).state) == ({"item": "bad"}, "failed")
    assert (await server.call("k", item="good", price=20))["job"] == id
    await drain(app)
    assert shop.items == ["good"] and "20 spent" in await server.refusal("l")


async def test_a_job_in_doubt_counts_in_every_period_until_it_is_settled(store):
    server = Server(store, Shop().app(), "10/day")
    job, held = (await server.call("a"))["job"], store.lease()
    held.claim(tasks=BUY)
    assert held.write(*intent(held, job)) is None
    store.after(2 * DAY)
    assert store.state(job) == "in_doubt" and "10 spent" in await server.refusal("b")
    store.jobs.resolve(job, not_submitted=True)
    store.jobs.cancel(job)
    await server.call("b")


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize("locked", [True, False])
async def test_two_accounts_that_pay_at_once_pass_it_only_without_its_lock(
    store, monkeypatch, locked
):
    store.profiles.add("other")
    server = Server(store, Shop().app(), "10/day", profiles=["studio", "other"])
    commits = []
    for name in ("studio", "other"):
        job, held = (await server.call(name, profile=name, price=1))["job"], store.lease(name)
        held.claim(tasks=BUY)
        commits.append((fence.commit, held.holder_id.id, [held.prepared(*intent(held, job))]))
    if not locked:
        monkeypatch.setattr(agent_budgets, "lock", lambda tx: None)
    with ThreadPoolExecutor(1) as thread, store.uncommitted(*commits[0]):
        second = thread.submit(store.db.write, *commits[1])
        store.until_blocked() if locked else second.result()
    assert (second.result() == [None]) != locked
    found = [each.message for each in store.client.audit().breaches]
    assert len(found) == (not locked) and all(
        "the agent on other, studio to 20" in m for m in found
    )


@pytest.mark.parametrize("db_url", ["postgresql"], indirect=True)
def test_of_two_servers_that_ask_at_once_for_the_last_of_it_one_gets_it(store):
    store.profiles.add("other")
    app, price = Shop().app(), credits(10)

    def call(*profiles):
        budget = Server(store, app, "10/day", profiles=profiles).budget.stored
        asked = calls.Call("buy", "studio", budget, price, {"buy": price})
        job = new_job("buy", {}, {"agent": asked.agent}, profile="studio")
        return calls.send, NewJobs([job], {}, {}), asked

    first, other = call("studio"), call("studio", "other")
    with ThreadPoolExecutor(1) as thread, store.uncommitted(*first):
        second = thread.submit(store.db.write, *other)
        store.until_blocked()
    assert "10 set aside" in str(second.exception())


async def test_neither_pruning_nor_a_restore_gives_any_of_it_back(store):
    shop = Shop()
    server = Server(store, app := shop.app(), "20/7d")
    await server.call("a")
    await drain(app)
    store.after(DAY)
    assert store.client.prune("1h").jobs == 1
    lost = (await server.call("b"))["job"]
    shop.sales.append(shop.sales[0]._replace(workspace=store.jobs.get(lost).workspace, item="b"))
    store.client.mark_restored(settle=0)
    assert "10 spent, 10 set aside" in await server.refusal("c")
    await drain(app)
    assert standing(store.client, [lost]) == [DONE] and shop.items == ["a", "b"]
    assert "20 spent" in await server.refusal("c") and not store.client.audit().breaches


async def test_a_person_sees_the_budget_and_why_a_job_waits(store, capsys):
    server = Server(store, app := with_followups(Shop().app(cost=10)), f"10/{2 * STEP}s")
    for key in "ab":
        await server.call(key, "plan")
        await drain(app)
    (job,) = blocked(store)

    assert main(["status"]) == 1
    assert re.search(r"studio\W+credits\W+10/2000s\W+10\W+10\W+0 ", capsys.readouterr().out)
    (message,) = store.db.read(lambda tx: [words.message(tx, [c]) for c in concerns.standing(tx)])
    assert message.title == "Jobs of the agent on studio wait for its budget"
    assert "leasewright mcp" in message.hint
    with serving(store.client) as api:
        assert api.get("/status").json()["agent_budgets"][0]["spent"] == "10"
        page = api.get(str(api.base_url.copy_with(path="/"))).text
    assert "The agent on studio has used up" in page and "New calls have 0 left" in page
    assert "Change the budget" not in page

    def as_a_stranger(tx):
        tx.scope = scope.of_tags(tx, ["elsewhere"])
        return money_views.of_agents(tx)

    assert store.db.read(as_a_stranger) == []
    store.after(3 * STEP)
    await drain(app)
    assert told(store, job.id) == [(OVER, 2), ("queued", 1)]
    store.after(8 * DAY)
    assert store.client.status().agent_budgets == []


@on_sqlite
def test_a_description_has_the_price_with_default_arguments_where_that_is_known(store):
    class Prompted:
        prompt: str

    class Rounded(Prompted):
        @model_validator(mode="after")
        def round_up(self):
            self.price = 50
            return self

    shop = Shop()
    shop.add(app := shop.app(), "prompted", Prompted)
    shop.add(app, "rounded", Rounded)
    shop.add(app, "by_length", Prompted, cost=lambda flow: len(flow.prompt))
    shop.add(app, "film", cost=2, unit="video")
    shop.add(app, "free", cost=None)
    said = {name: each.description for name, each in Server(store, app, "50/day").tools.items()}
    known = {name for name, text in said.items() if "with their defaults" in text}
    assert known == {"buy", "prompted"} and "10 credits with their" in said["prompted"]
    assert "depends on its arguments." in said["rounded"] and "50 credits per 1d" in said["buy"]
    assert "costs 2 video" in said["film"] and "allows no video" in said["film"]
    assert "no stated price" in said["free"]


@on_sqlite
def test_a_budget_that_is_bad_or_would_hold_nothing_back_is_refused(store):
    shop = Shop()
    paid, films = shop.app(), shop.app(unit="video")
    for app, given, cause in [
        (paid, ["200"], "needs a period"),
        (paid, ["-1/day"], "from 0"),
        (paid, [""], "from 0"),
        (paid, ["5/often"], "period"),
        (paid, ["video=5/day"], "cost in video.* theirs in: credits"),
        (paid, ["5/day", "credits=50/7d"], "given twice"),
        (films, ["5/day", "video=6/day"], "given twice"),
        (shop.app(cost=None), ["5/day"], "Give the flow a cost"),
        (App(), ["5/day"], "not clicks in a tab"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            Server(store, app, *given)
    with pytest.raises(InvalidInput, match="a --profile"):
        Server(store, paid, "5/day", profiles=[])
    assert store.client.status().agent_budgets == []
    assert [*Server(store, films, "5/day").budget.stored.by_unit] == ["video"]
