"""What an agent is told of a job that waits for a person's answer."""

import pytest

from leasewright import App
from tests.agents.test_money import Agent
from tests.support.stores import running

pytestmark = pytest.mark.quick

app = App()


@app.task
async def pick(job, keep_page: bool):
    return await job.ask("Which?", choices=["fox", "owl"], keep_page=keep_page)


@pytest.mark.parametrize(("keep_page", "state"), [(False, "blocked"), (True, "running")])
async def test_an_agent_is_told_that_a_person_must_answer(client, keep_page, state):
    agent = Agent(client, app)
    assert set(agent.tools) == {"pick", "get_job"}
    async with running(app):
        said = await agent.refusal("pick", keep_page=keep_page)
        assert "A person must act" in said and "waits for the answer to question 1" in said
        assert "do not answer for them" in said and "goes on by itself" in said
        assert client.jobs.get(1).state == state
        client.questions.answer(1, "owl")
        assert (await agent.call("get_job", id=1))["result"] == "owl"
