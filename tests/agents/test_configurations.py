"""The manual's settings for each client, run as a client runs them, and settings that are wrong."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import psutil
import pytest

from leasewright import Client
from leasewright.browser.chromium.finder import find_browser
from leasewright.demo.site import expected_image
from tests.agents.agents import Agent
from tests.agents.typescript import Refused, typescript_client
from tests.support.manual import blocks
from tests.support.processes import ROOT, is_alive, send
from tests.support.stores import add_signed_in
from tests.support.waiting import until, until_async

MANUAL = ROOT / "docs" / "agents.md"
TASKS = f"""
import sys

sys.path.append({str(ROOT)!r})
from leasewright import App
from tests.support.generation import Generate

app = App()
app.task(name="generate", cost=2, poll_every=0.2, settle=0.1)(Generate)
"""


def configurations():
    """The entry for our server in each block, by the key that its clients look under."""
    for language, parse in (("json", json.loads), ("toml", tomllib.loads)):
        for _, code in blocks(MANUAL, language):
            if "/srv/studio" in code:
                ((key, servers),) = parse(code).items()
                yield key, servers["leasewright"]


def server_in(studio, entry):
    """The SDK adds its few default variables, and Claude Desktop starts a server in `/`."""
    entry = json.loads(json.dumps(entry).replace("/srv/studio", str(studio)))
    ours = {
        "LEASEWRIGHT_BROWSER": str(find_browser(os.getenv("LEASEWRIGHT_BROWSER"), headless=True))
    }
    ours |= {
        n: os.environ[n] for n in ("LEASEWRIGHT_BROWSER_ARGS", "PYTHONPATH") if n in os.environ
    }
    return {
        "command": entry["command"],
        "args": entry["args"],
        "env": ours | entry["env"],
        "cwd": "/",
    }


@pytest.fixture
def studio(tmp_path, site):
    """The folder of a user who has followed the manual."""
    studio = tmp_path / "my studio"
    (studio / "files").mkdir(parents=True)
    (studio / ".venv").symlink_to(sys.prefix)
    (studio / "tasks.py").write_text(TASKS)
    with Client(home=studio / ".leasewright") as client:
        add_signed_in(client, site, tabs=4)
    yield studio

    def none_left():
        left = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                home = process.environ().get("LEASEWRIGHT_HOME", "")
                if Path(home).is_relative_to(studio) and is_alive(process):
                    left.append(process)
                    send(process, signal.SIGTERM)
        return not left

    until(none_left, timeout=120, what="the servers' processes to end")


def test_the_manual_has_each_clients_form():
    found = dict(configurations())
    assert list(found) == ["mcpServers", "servers", "mcp_servers"]
    assert found["servers"]["type"] == "stdio"
    assert len({json.dumps([e["command"], e["args"], e["env"]]) for e in found.values()}) == 1


@pytest.mark.parametrize(
    ("entry", "major"),
    [pytest.param(entry, n % 2 + 1, id=key) for n, (key, entry) in enumerate(configurations())],
)
async def test_a_configuration_of_the_manual_works(entry, major, studio, site):
    async with typescript_client(server_in(studio, entry), None, major) as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        assert tools >= {"generate", "get_job", "open_tab"}

        # On a slow machine the default --wait runs out, and the agent is told to call again.
        async def opened():
            result = await client.call_tool("open_tab", {"url": f"{site.url}/account"})
            assert not result.is_error or "Try again" in result.content[0].text, result
            return result.structured_content

        async def generated():
            order = {"site": site.url, "prompt": "a fox", "key": "fox"}
            answer = await Agent(client, studio).call("generate", **order)
            return answer if answer["state"] == "succeeded" else None

        assert "Sign out" in (await until_async(opened, timeout=120))["snapshot"]
        job = await until_async(generated, timeout=120)

    (file,) = map(Path, job["files"])
    assert file.is_relative_to(studio / "files") and file.read_bytes() == expected_image("a fox")
    assert (job["cost"], len(site.submissions)) == ("2", 1)


async def test_a_tilde_is_expanded_as_a_shell_would(studio):
    server = server_in("~", dict(configurations())["mcpServers"])
    server["command"] = server["command"].replace("~", str(studio))
    server["env"]["HOME"] = str(studio)
    async with typescript_client(server, None) as client:
        order = {"site": "", "prompt": "", "reference": "fox.png", "key": "k"}
        said = await Agent(client, studio).refusal("generate", **order)
    assert f"no file 'fox.png' in {studio / 'files'}" in said


async def test_a_wrong_home_is_named_in_the_clients_log_and_is_not_made(studio, tmp_path):
    server = server_in(studio, dict(configurations())["mcpServers"])
    server["env"]["LEASEWRIGHT_HOME"] = str(wrong := studio / "wrong")
    with (tmp_path / "log").open("w") as log, pytest.raises(Refused):
        async with typescript_client(server, log):
            pass
    assert f"There is no Leasewright store at {wrong}" in (tmp_path / "log").read_text()
    assert not wrong.exists()


def test_other_wrong_settings_are_named_and_make_nothing(studio):
    (studio / "broken.py").write_text("import not_installed\n")
    right = server_in(studio, dict(configurations())["mcpServers"])
    before = sorted(studio.iterdir())
    for changes, env, cause in [
        ({"studio": "stduio"}, {}, f"no profile 'stduio' in the store at {studio}"),
        ({}, {"LEASEWRIGHT_HOME": ""}, f"no Leasewright store at {studio / 'files'}"),
        ({}, {"LEASEWRIGHT_DB": f"sqlite:///{studio}/a.db"}, f"store at {studio / 'a.db'}"),
        ({f"{studio}/tasks.py": f"{studio}/broken.py"}, {}, "No module named 'not_installed'"),
        ({f"{studio}/files": "gone"}, {}, f"{studio / 'files' / 'gone'} is not a folder"),
    ]:
        done = subprocess.run(
            [right["command"], *(changes.get(each, each) for each in right["args"])],
            env=right["env"] | env,
            cwd=studio / "files",
            input="",
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr and "Traceback" not in done.stderr
    assert sorted(each for each in studio.iterdir() if each.name != "__pycache__") == before
    assert not any((studio / "files").iterdir())
