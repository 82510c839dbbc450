"""What an agent is told about money. The tools are called in this process, with no browser."""

import pytest

from leasewright import Fail, LeasewrightError, OutOfCredit
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.permissions import Permissions
from leasewright.agents.task_tools import TaskTools
from leasewright.agents.tool import Call
from tests.support.shop import Shop
from tests.support.stores import running

pytestmark = pytest.mark.quick


class Agent:
    def __init__(self, client, app):
        client.profiles.add("studio")
        jobs = AgentsJobs(client, Permissions(["studio"], None, []), lambda anew: None, 60)
        self.tools = {tool.name: tool for tool in TaskTools(app, jobs).tools(set())}

    async def call(self, tool, **arguments):
        return await self.tools[tool].run(Call(arguments, "agent"))

    async def refusal(self, tool, **arguments):
        with pytest.raises(LeasewrightError) as refused:
            await self.call(tool, **arguments)
        return str(refused.value)


def test_a_description_tells_the_price(client):
    shop = Shop()
    app = shop.app()
    app.task(name="film", cost=2.5, unit="video")(shop.flow())
    app.task(name="free")(shop.flow())
    said = {name: tool.description for name, tool in Agent(client, app).tools.items()}
    assert "costs 2.5 video" in said["film"] and "credits that depends on" in said["order"]
    assert "cost" not in said["free"]


@pytest.mark.parametrize("short_of", ["budget", "credit"])
async def test_a_job_that_cannot_be_paid_for_is_kept_and_runs_once(client, short_of):
    shop = Shop()
    shop.refusals = [OutOfCredit(600)] * (short_of == "credit")
    agent = Agent(client, app := shop.app())
    client.accounts.set("studio", budget="5/day" if short_of == "budget" else None)
    async with running(app):
        for _ in range(2):
            said = await agent.refusal("order", key="k")
            assert short_of in said and "Nothing has been paid for it. The job is kept" in said
            assert "Do not send it again" in said
        assert "budget" in await agent.refusal("order", key="other", budget=99)

        client.accounts.set("studio", budget="10/day")
        client.accounts.resume("studio")
        answer = await agent.call("get_job", id=1)
    assert answer == {"job": 1, "state": "succeeded", "result": 1, "cost": "10", "unit": "credits"}
    assert shop.orders == ["fox"]


async def test_an_agent_cannot_pay_again_for_a_job_that_failed_after_its_receipt(client):
    shop = Shop()
    shop.duds = {1}
    agent = Agent(client, app := shop.app(max_attempts=1))
    async with running(app):
        for _ in range(2):
            said = await agent.refusal("order", key="k")
            assert "It has cost 10 credits. The site took it." in said and "correct" not in said
        assert "belongs to job 1" in await agent.refusal("order", key="k", prompt="owl")
    assert shop.orders == ["fox"]


async def test_nor_for_one_that_failed_on_the_way_to_its_second_submission(client):
    shop = Shop()
    shop.duds = {1}

    class Picky(shop.flow()):
        async def configure(self):
            if self.prompt in shop.orders:
                raise Fail("it has had that prompt")

    agent = Agent(client, app := shop.app(Picky))
    async with running(app):
        said = await agent.refusal("order", key="k")
        assert "It has cost 10 credits." in said and "correct" not in said
        assert "belongs to job 1" in await agent.refusal("order", key="k", prompt="owl")
    assert shop.orders == ["fox"]
