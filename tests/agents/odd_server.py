"""The protocol's side of a server, with tools that answer and fail as they are told to."""

import asyncio
import json
import sys

from mcp.server.stdio import stdio_server

from leasewright.agents.server import make_server
from leasewright.agents.tool import Effect, Tool
from leasewright.errors import InvalidInput, LeaseLost

ERRORS = {
    each.__name__: each
    for each in (InvalidInput, KeyError, LeaseLost, SystemExit, asyncio.CancelledError)
}
cancelled = asyncio.Event()


async def echo(call):
    """Its argument is JSON in ASCII, so that it can hold what the protocol cannot."""
    return json.loads(call.arguments["json"])


async def fail(call):
    raise ERRORS[call.arguments["error"]](await echo(call))


async def hang(call):
    call.status = "\ud83d" + "😀" * 500_000
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.set()


async def until_cancelled(call):
    return {"cancelled": await cancelled.wait()}


async def main():
    runs = (echo, fail, hang, until_cancelled)
    tools = [
        Tool(run.__name__, "\ud83d", {"type": "object"}, run, Effect.READS, True) for run in runs
    ]
    server = make_server(tools)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
