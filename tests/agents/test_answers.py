"""Answers reach a TypeScript client whole, true and within the clients' limits."""

import json
import math
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.agents import large_app
from tests.agents.agents import agent
from tests.agents.parts import next_part, read_on
from tests.agents.typescript import Refused, typescript_client
from tests.support.processes import ROOT

ODD_SERVER = [sys.executable, "-m", "tests.agents.odd_server"]


async def within_limits(client, tool, arguments):
    result = await client.call_tool(tool, arguments)
    texts = [each.text for each in result.content if each.type == "text"]
    assert len(result.model_dump_json(by_alias=True).encode()) < 1_000_000
    assert len("".join(texts).encode()) <= (10_000 if result.is_error else 32_000)
    assert len(json.dumps(result.structured_content, ensure_ascii=False).encode()) <= 32_000
    return result


async def answer(client, tool, arguments):
    """A model is told the same, whichever of the two forms its client shows it."""
    result = await within_limits(client, tool, arguments)
    facts, *tree = (each.text for each in result.content)
    assert not result.is_error, facts
    assert json.loads(facts) | ({"snapshot": tree[0]} if tree else {}) == result.structured_content
    return result.structured_content


async def whole(client, tool, **arguments):
    return await read_on(await answer(client, tool, arguments), partial(answer, client))


async def refusal(client, tool, **arguments):
    result = await within_limits(client, tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_a_job_is_told_in_full_whatever_its_size(fleet):
    files, go = fleet.folder / "files", fleet.folder / "go"
    (files / "job-1").touch()
    async with agent(fleet, "--files", files, typescript=1, tasks=large_app.__name__) as someone:
        client = someone.client
        unwritten = await answer(client, "export", {"key": "k"})
        assert (unwritten["state"], unwritten["cost"]) == ("succeeded", "2")
        assert "do not send it again" in unwritten["note"] and "job-1" in unwritten["note"]
        (files / "job-1").unlink()
        export = await whole(client, "get_job", id=1)
        assert export["result"] == json.loads(Path(export["result_file"]).read_bytes())
        assert export["result"] == large_app.ROWS
        assert sorted(Path(each).name for each in export["files"]) == large_app.NAMES

        odd = await whole(client, "odd")
        assert odd["result"] == large_app.ODD | {"order": "9007199254740993"}
        assert "given as strings" in odd["note"]

        said = await refusal(client, "refuse")
        assert said.startswith("Job 3 failed") and "is the cause" in said and "new key" in said
        tool, arguments = next_part(said)
        assert "😀" * 3_900 in (await whole(client, tool, **arguments))["error"]

        slow = {"until": str(go), "key": "slow"}
        await client.order("cancelAtProgress", {"name": "slow", "arguments": slow})
        go.touch()
        assert (await whole(client, "slow", **slow))["result"] == "done"
    assert [job.attempts for job in fleet.client.jobs.list(task="slow")] == [1]


@pytest.mark.parametrize("major", [1, 2])
async def test_nothing_that_a_tool_does_breaks_the_protocol(major, tmp_path):
    command, *args = ODD_SERVER
    server = {"command": command, "args": args, "env": dict(os.environ), "cwd": str(ROOT)}
    with (tmp_path / "log").open("w") as log:
        async with typescript_client(server, log, major, timeout=150) as client:
            assert "get_part" in [each.name for each in (await client.list_tools()).tools]
            await check_values(client)
            await check_pictures(client)
            await check_errors(client)

            report = await client.order("cancelAtProgress", {"name": "hang", "arguments": {}})
            assert report["progress"] >= 1 and 0 < len(report["message"]) <= 500
            assert await whole(client, "until_cancelled") == {"cancelled": True}

            with pytest.raises(Refused, match="Parse error"):
                await client.call_tool("echo", {"json": "\ud83d"})
            assert await whole(client, "echo", json='{"a": 1}' + " " * 12_000_000) == {"a": 1}
    assert "KeyError" in (tmp_path / "log").read_text()


async def check_values(client):
    for letters in ("a", "注", "😀", "\0", '"\\', " \r\n\t\u2028"):
        text = (letters * 20_000)[:20_000]
        for told in ({"value": text}, {"url": "u", "snapshot": text, "next_start": 20_000}):
            assert await whole(client, "echo", json=json.dumps(told)) == told

    numbers = [2**53, -(2**63), 1 - 2**53, 1e300, True, math.nan, -math.inf]
    told = {"result": {"k\udc00": ["a\ud83d", *numbers]}, "note": "Its own."}
    heard = await whole(client, "echo", json=json.dumps(told))
    kept = [str(2**53), str(-(2**63)), 1 - 2**53, 1e300, True, "NaN", "-Infinity"]
    assert heard["result"] == {"k\ufffd": ["a\ufffd", *kept]}
    assert all(words in heard["note"] for words in ("Its own.", "U+FFFD", "as strings"))


async def check_pictures(client):
    async def show(length, **facts):
        told = {"image": "A" * length, "mime_type": "image/jpeg", **facts}
        return await within_limits(client, "echo", {"json": json.dumps(told)})

    (picture,) = (await show(700_000)).content
    assert (len(picture.data), picture.mime_type) == (700_000, "image/jpeg")

    dialogs = ['"' * 500] * 100
    result = await show(900_000, dialogs=dialogs)
    assert result.content[0].type == "image" and result.structured_content is None
    facts = json.loads(result.content[1].text)
    assert await read_on(facts, partial(answer, client)) == {"dialogs": dialogs}

    facts = (await show(1_800_000, dialogs=["a"])).structured_content
    assert "too large" in facts["note"] and facts["dialogs"] == ["a"]


async def check_errors(client):
    text = "The cause. " + '注"\n' * 100_000 + "What to do."
    said = await refusal(client, "fail", error="InvalidInput", json=json.dumps(text))
    assert said.startswith("The cause.") and said.endswith("What to do.")
    tool, arguments = next_part(said)
    assert await whole(client, tool, **arguments) == {"error": text}

    assert await refusal(client, "fail", error="InvalidInput", json='"a\\ud83d"') == "a\ufffd"
    for error in ("KeyError", "LeaseLost", "SystemExit", "CancelledError"):
        said = await refusal(client, "fail", error=error, json='"hunter2-hunter2"')
        assert f"unexpected {error} in fail" in said and "hunter2" not in said


def test_a_malformed_line_ends_nothing():
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }

    def request(id, **params):
        message = {"jsonrpc": "2.0", "id": id, "method": "tools/call"}
        return json.dumps(message | {"params": params | {"_meta": meta}}).encode()

    long = "x" * 2_000_000
    lines = [b"", b"{", b"\xff\0", b"[]", b"[" * 100_000, request(1, name="echo")[:-9]]
    lines += [request(2, name=long), request(3, name="echo", arguments=long)]
    lines += [request(4, name="echo", arguments={"json": '{"a": 1}'})]
    answers = {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(ODD_SERVER, cwd=ROOT, **pipes) as process:
        process.stdin.write(b"\n".join(lines) + b"\n")
        process.stdin.flush()
        while not answers.keys() >= {2, 3, 4}:
            line = process.stdout.readline()
            assert 0 < len(line) < 10_000
            answers[json.loads(line).get("id")] = json.loads(line)
    assert answers[2]["error"]["code"] == answers[3]["error"]["code"] == -32602
    assert answers[4]["result"]["structuredContent"] == {"a": 1}
