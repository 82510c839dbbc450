"""Tasks as tools, and the protocol around them."""

import asyncio
import json
import subprocess

import jsonschema
import pytest
from mcp import MCPError

from leasewright.demo.site import expected_image, reference_image
from tests.agents.agents import agent, command, started_workers, workers_logs
from tests.support.stores import add_signed_in
from tests.support.waiting import until_async


async def test_one_key_pays_once_even_after_a_restart(fleet, site):
    files = fleet.folder / "files"
    (files / "fox.png").write_bytes(reference_image(1))
    order = {"site": site.url, "prompt": "a fox", "reference": "fox.png", "key": "fox-1"}

    async with agent(fleet, "--files", files) as someone:
        assert "needs a key" in await someone.refusal("generate", site=site.url, prompt="a fox")
        answers = await asyncio.gather(*(someone.call("generate", **order) for _ in range(3)))
        assert "belongs to job 1" in await someone.refusal(
            "generate", **order | {"prompt": "a cat"}
        )
    async with agent(fleet, "--files", files) as restarted:
        answers.append(await restarted.call("generate", **order))

    saved = files / "job-1" / "render.png"
    assert answers == [{"job": 1, "state": "succeeded", "result": None, "files": [str(saved)]}] * 4
    assert saved.read_bytes() == expected_image("a fox", reference_image(1))
    assert len(site.submissions) == 1


async def test_an_agent_corrects_a_failed_job_under_its_key_and_leaves_none_to_retry(fleet, site):
    wrong = {"site": site.url, "prompt": "forbidden", "key": "fox-1"}
    async with agent(fleet) as someone:
        assert "other arguments and the same key" in await someone.refusal("generate", **wrong)
        right = wrong | {"prompt": "a fox"}
        answers = await asyncio.gather(*(someone.call("generate", **right) for _ in range(3)))
        answers.append(await someone.call("generate", **wrong))

    assert [(each["job"], each["state"]) for each in answers] == [(1, "succeeded")] * 4
    assert fleet.client.jobs.retry_all(task="generate") == 0
    assert [each.prompt for each in site.submissions] == ["a fox"]


async def test_a_kill_in_the_middle_of_submit_pays_once(fleet, site):
    order, taken = {"site": site.url, "prompt": "fox", "key": "k"}, site.hold_submission(after=True)
    async with agent(fleet, "--lease-ttl=6") as killed:
        calling = asyncio.create_task(killed.call("generate", **order))
        await taken.wait_async()
        killed.process.kill()
        started_workers(fleet)[0].kill()
        with pytest.raises(MCPError):
            await calling
    async with agent(fleet) as restarted:
        assert (await restarted.call("generate", **order))["state"] == "succeeded"
    assert len(site.submissions) == 1


async def test_a_long_job_reports_progress_and_is_waited_on(fleet, site):
    reports, result = [], site.hold("/renders/*/download")

    async def note(progress, total, message):
        reports.append((progress, message))

    async with agent(fleet, "--wait=3") as someone:
        order = {"site": site.url, "prompt": "fox", "key": "k"}
        first = await someone.client.call_tool("generate", order, progress_callback=note)
        assert first.structured_content["next"] == "Call get_job."
        assert json.loads(first.content[0].text) == first.structured_content
        result.release()

        async def finished():
            return (await someone.call("get_job", id=1))["state"] == "succeeded"

        await until_async(finished)

    assert reports[1][0] > reports[0][0] and "Job 1 is" in reports[-1][1]


@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
async def test_the_tools_are_described_as_the_protocol_asks(fleet, site, mode):
    async with agent(fleet, mode=mode) as someone:
        tools = {tool.name: tool for tool in (await someone.client.list_tools()).tools}
        with pytest.raises(MCPError) as unknown:
            await someone.client.call_tool("evaluate", {})
        assert (await someone.call("task_click", key_argument="a", key="b"))["result"] == "a"
        assert "no such key" in await someone.refusal("task_click", key_argument="bad")
        assert "prompt is missing" in await someone.refusal("generate", site="", key="c")
        assert "ref: Field required" in await someone.refusal("click", tab="1")

    assert unknown.value.code == -32602
    assert set(tools) == {
        *("generate", "noisy", "task_click", "get_job", "open_tab", "navigate", "snapshot"),
        *("click", "type", "select", "upload", "download", "screenshot", "close_tab"),
        *("lock", "unlock", "get_part", "read"),
    }
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    hints = {name: tool.annotations for name, tool in tools.items()}
    assert {n for n, h in hints.items() if h.read_only_hint} == {
        "get_job",
        "get_part",
        "snapshot",
        "read",
        "screenshot",
    }
    assert hints["click"].destructive_hint and not hints["click"].idempotent_hint
    assert hints["generate"].destructive_hint and hints["generate"].idempotent_hint
    assert tools["generate"].input_schema["required"] == ["site", "prompt", "key"]
    assert "never pays twice" in tools["generate"].description
    assert [task.name for task in fleet.client.tasks()] == ["click", "generate", "noisy"]
    assert fleet.client.schedules() == []


async def test_a_profile_that_was_not_named_is_left_alone(fleet, site):
    add_signed_in(fleet.client, site, "bank")
    others = fleet.client.enqueue("click", {"key": "a"}, profile="bank")
    async with agent(fleet) as someone:
        for told in (
            await someone.refusal("open_tab", profile="bank", url=site.url),
            await someone.refusal("noisy", profile="bank"),
        ):
            assert "Profile 'bank' may not be used. This server has: studio" in told
        assert "not one of this server's" in await someone.refusal("get_job", id=others.id)
        await someone.open(site.url)
    assert fleet.client.jobs.get(others.id).attempts == 0


def test_standard_output_has_only_the_protocol(fleet):
    server = command(fleet)
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    call = {"name": "noisy", "arguments": {}, "_meta": meta}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [server.command, *server.args]
    with subprocess.Popen(words, env=server.env, cwd=server.cwd, text=True, **pipes) as process:
        print(json.dumps(request), file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline())
        rest, errors = process.communicate(timeout=60)

    assert answer["result"]["structuredContent"] == {"job": 1, "state": "succeeded", "result": ""}
    assert (rest, process.returncode) == ("", 0)
    assert "while importing" in errors
    for words in ("by Python", "to the descriptor", "by a child"):
        assert words in workers_logs(fleet)
    assert "Traceback" not in errors


async def test_an_agent_gets_no_job_of_a_removed_profile_of_the_same_name(fleet, site):
    order = {"key_argument": "private", "key": "first"}
    async with agent(fleet) as someone:
        assert (await someone.call("task_click", **order))["result"] == "private"
        await asyncio.to_thread(fleet.client.profiles.remove, "studio")
        fleet.client.profiles.add("studio")
        assert "not one of this server's" in await someone.refusal("get_job", id=1)
        assert "of an earlier profile" in await someone.refusal("task_click", **order)
