"""An agent: an official SDK's client, with a `leasewright mcp` process of its own."""

import contextlib
import re
import secrets
import sys

import psutil
from mcp import Client, StdioServerParameters, stdio_client

from tests.agents.typescript import typescript_client
from tests.support.processes import processes_in

TASKS = "tests.agents.app"


class Agent:
    def __init__(self, client, folder):
        self.client = client
        self.folder = folder

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def process(self):
        return next(each for each in processes_in(self.folder) if "mcp" in each.cmdline())

    async def call(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.structured_content

    async def refusal(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result
        return result.content[0].text

    async def open(self, url):
        return Tab(self, await self.call("open_tab", url=url))


class Tab:
    def __init__(self, agent, seen):
        self.agent, self.name, self.id = agent, seen["tab"], int(seen["tab"])
        self.seen = seen

    def ref(self, words):
        return re.search(rf"{re.escape(words)}[^\n]*?\[ref=(\w+)\]", self.seen["snapshot"])[1]

    async def do(self, tool, on=None, **arguments):
        arguments |= {"ref": self.ref(on)} if on else {}
        answer = await self.agent.call(tool, tab=self.name, **arguments)
        self.seen = answer if "snapshot" in answer else self.seen
        return answer

    async def refusal(self, tool, **arguments):
        return await self.agent.refusal(tool, tab=self.name, **arguments)


def started_workers(fleet):
    """The processes of the workers that servers have started."""
    found = []
    for each in processes_in(fleet.folder):
        with contextlib.suppress(psutil.Error):
            found += [each] * (each.cmdline()[3:4] == ["leasewright.cli.services.mcp_worker"])
    return found


def workers_logs(fleet):
    return "".join(each.read_text() for each in sorted(fleet.folder.glob("operator/logs/*")))


def command(fleet, *options, tasks=TASKS, profile="studio", env=None):
    folder = fleet.folder / f"agent-{secrets.token_hex(3)}"
    folder.mkdir()
    words = ["-m", "leasewright", "mcp", *filter(None, [tasks]), "--profile", profile, *options]
    env = fleet.env | {"WORKER_LABEL": folder.name} | (env or {})
    return StdioServerParameters(command=sys.executable, args=words, env=env, cwd=folder)


@contextlib.asynccontextmanager
async def agent(fleet, *options, mode="auto", typescript=None, **how):
    """`typescript` is the major version of that SDK, to be used in place of Python's."""
    server = command(fleet, "--wait=120", *map(str, options), **how)
    with (server.cwd / "log").open("w") as log:
        if typescript:
            fields = server.model_dump(mode="json", include={"command", "args", "env", "cwd"})
            connecting = typescript_client(fields, log, typescript, timeout=150)
        else:
            connecting = Client(stdio_client(server, errlog=log), mode=mode)
        async with connecting as client:
            yield Agent(client, server.cwd)
