"""The tools, as the TypeScript SDKs receive and call them."""

import asyncio

import jsonschema
import pytest

from tests.agents.agents import agent
from tests.agents.awkward_app import LONG
from tests.agents.client_rules import compile_with_ajv, published_names, refusals

POST = 1234567890123456789


@pytest.mark.parametrize("sdk", [1, 2])
async def test_awkward_tasks_are_accepted_and_get_what_was_meant(fleet, sdk):
    files = fleet.folder / "files"
    for name in "ab":
        (files / name).write_text(f"file {name}")

    async with agent(
        fleet, "--files", files, tasks="tests.agents.awkward_app", typescript=sdk
    ) as someone:
        listed = (await someone.client.order("listTools"))["tools"]
        assert refusals(listed) == []
        await asyncio.to_thread(compile_with_ajv, listed)
        tools = {tool.get("title", tool["name"]): tool for tool in listed}
        names = published_names(listed)

        async def result(task, arguments):
            jsonschema.validate(arguments, tools[task]["inputSchema"])
            return (await someone.call(tools[task]["name"], **arguments))["result"]

        part = {names["名前"]: "脚"}
        order = {"item": {names["名前"]: "机", names["部品"]: [part | {names["部品"]: [part]}]}}
        leg = {"名前": "脚", "部品": [{"名前": "脚", "部品": []}]}
        assert await result("注文", order) == ["ordered", {"名前": "机", "部品": [leg]}]
        assert await result("取消", {}) == "cancelled"

        sizes = {names["größe"]: [3, 4], names["vorlagen_für"]: ["a", "b"], "scale": 2}
        assert await result("resize", sizes) == ["(3, 4)", ["file a", "file b"], 2]
        assert names["größe"] in await someone.refusal("resize", **sizes | {names["größe"]: [3]})
        outside = sizes | {names["vorlagen_für"]: ["a", "../b"]}
        assert "is outside" in await someone.refusal("resize", **outside)

        own = {"key_argument": "C", "rest": [1, ["x"]]}
        ours = {"profile": "studio", "key": "k"}
        assert await result("3d.render", own | ours) == "['C', [1, ['x']], None, inf]"

        assert await result(LONG, {"post": str(POST)}) == f"{POST} 0"
        assert (await someone.call(LONG, post=1, page_id=str(POST)))["result"] == f"1 {POST}"
        for rounded in (POST, 2**53 + 1, 10**22 + 1):
            told = await someone.refusal(tools[LONG]["name"], post=1, page_id=rounded)
            assert "page_id has too many digits" in told

    assert len(fleet.client.jobs.list()) == 6
    for task in ("注文", "取消", "3d.render", LONG):
        assert task in tools[task]["description"]
    assert not [tool["name"] for tool in listed if tool["description"].endswith("…")]
    paint = tools["paint"]
    assert paint["description"].startswith("Paint a picture.")
    assert "7 credits" in paint["description"] and "never pays twice" in paint["description"]
    assert paint["inputSchema"]["description"].endswith("The last words.")
    assert tools["get_job"]["inputSchema"]["properties"]["id"]["type"] == "integer"
