"""The TypeScript SDK's client, behind the methods of the Python one."""

import asyncio
import contextlib
import itertools
import json
import os

from mcp import types

from tests.support.programs import require_node_package

PACKAGES = {1: "@modelcontextprotocol/sdk", 2: "@modelcontextprotocol/client"}

_SCRIPT = __file__.removesuffix(".py") + "_client.cjs"
_LONGEST_LINE = 64 << 20


class Refused(Exception):
    """The SDK raised an error, as it does when a call has taken too long."""


class TypeScriptClient:
    def __init__(self, process, timeout):
        self._process, self._timeout = process, timeout
        self._ids, self._answers, self._reading = itertools.count(), {}, asyncio.Lock()

    async def list_tools(self):
        """As JavaScript holds them, and so as a client passes them on to its model."""
        return types.ListToolsResult.model_validate(await self.order("listTools"))

    async def call_tool(self, name, arguments):
        call, limits = {"name": name, "arguments": arguments}, {"timeout": self._timeout * 1000}
        return types.CallToolResult.model_validate(await self.order("callTool", call, limits))

    async def order(self, order, *values):
        id = next(self._ids)
        line = json.dumps({"id": id, "order": order, "values": values})
        self._process.stdin.write(line.encode() + b"\n")
        while id not in self._answers:
            async with self._reading:
                if id not in self._answers:
                    if not (line := await self._process.stdout.readline()):
                        raise Refused("The client has been closed.")
                    answer = json.loads(line)
                    self._answers[answer["id"]] = answer
        if "error" in (answer := self._answers.pop(id)):
            raise Refused(answer["error"])
        return answer.get("result")


@contextlib.asynccontextmanager
async def typescript_client(server, log, major=1, timeout=60):
    """`server` has the command, args, env and cwd. `timeout` is the SDK's own unless given."""
    node, modules = require_node_package(PACKAGES[major])
    process = await asyncio.create_subprocess_exec(
        *(node, _SCRIPT, str(major)),
        env=os.environ | {"NODE_PATH": str(modules)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=log,
        limit=_LONGEST_LINE,
    )
    try:
        client = TypeScriptClient(process, timeout)
        await client.order("connect", server)
        yield client
    finally:
        process.stdin.close()
        await process.wait()
