"""`mcp --budget` through real clients and servers, judged by what the site saw."""

import asyncio
import subprocess

from tests.agents.agents import agent, command

PAID = {"tasks": "tests.agents.paid_app"}


async def test_a_budget_holds_across_servers_and_restarts_until_a_person_raises_it(fleet, site):
    def order(key):
        return {"site": site.url, "prompt": key, "key": key}

    async with (
        agent(fleet, "--budget", "25/day", typescript=1, **PAID) as one,
        agent(fleet, "--budget", "25/day", typescript=2, **PAID) as other,
    ):
        said = {tool.name: tool.description for tool in (await one.client.list_tools()).tools}
        assert "10 credits with their defaults" in said["generate"]
        assert "budget is 25 credits per 1d" in said["generate"]
        assert "cannot count what is clicked" in said["open_tab"]
        callers = zip("abcd", [one, other] * 2, strict=True)
        results = await asyncio.gather(
            *(each.client.call_tool("generate", order(key)) for key, each in callers)
        )
    assert sum(not each.is_error for each in results) == len(site.submissions) == 2
    assert all("does not fit" in each.content[0].text for each in results if each.is_error)

    paid = site.submissions[0].prompt
    async with agent(fleet, "--budget", "credits=30/day", "--idle=5m", typescript=1, **PAID) as one:
        assert (await one.call("generate", **order(paid)))["budget_left"] == {"credits": "10"}
        assert "20 spent and 10 left" in await one.refusal("generate", **order("e"), seconds=6)
        answer = await one.call("generate", **order("e"))
    assert (answer["cost"], answer["budget_left"]) == ("10", {"credits": "0"})
    assert len(site.submissions) == len(fleet.client.jobs.list(task="generate")) == 3
    assert not fleet.client.audit().breaches


def test_a_server_does_not_start_with_a_budget_that_would_hold_nothing_back(fleet):
    server = command(fleet, "--budget", "video=8/day", **PAID)
    where = {"env": server.env, "cwd": server.cwd}
    ended = subprocess.run(
        [server.command, *server.args], input="", capture_output=True, text=True, **where
    )
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "No task of this server has a cost in video" in ended.stderr
