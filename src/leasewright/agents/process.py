"""The process of an MCP server: the protocol on a thread, and a worker once one is needed.

The worker has the main thread, as it does by itself. A task that blocks its loop then holds up no
answer to the agent.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.permissions import Permissions
from leasewright.agents.server import make_server
from leasewright.agents.tab_tools import TabTools
from leasewright.agents.tabs import Tabs
from leasewright.agents.task_tools import TaskTools
from leasewright.agents.worker import AgentsWorker
from leasewright.client.client import Client, backend_of
from leasewright.tasks.app import App
from leasewright.worker import process

log = logging.getLogger("leasewright.agents")

# On Windows, a wait without a limit would not hear Ctrl-C.
_WAKE_EVERY = 0.5


@dataclass(frozen=True, kw_only=True)
class Options:
    profiles: list[str]
    files: Path | None
    wait: float
    idle: float
    lock_timeout: float
    lease_ttl: float
    headless: bool


def take_standard_streams() -> tuple[TextIO, TextIO]:
    """From here on, whatever a task or its child prints goes to standard error."""
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace", newline="\n")
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def run(client: Client, app: App, options: Options, streams: tuple[TextIO, TextIO]) -> None:

    permissions = Permissions(options.profiles, options.files, backend_of(client).own_places)
    worker = AgentsWorker(
        app, options.profiles, lease_ttl=options.lease_ttl, headless=options.headless
    )
    wanted, agent_gone = threading.Event(), Future[None]()
    jobs = AgentsJobs(client, permissions, wanted.set, options.wait)

    def speak() -> None:
        try:
            asyncio.run(_serve(app, jobs, options, streams))
        except Exception:
            log.exception("The MCP server failed")
        finally:
            agent_gone.set_result(None)
            wanted.set()

    threading.Thread(target=speak, name="leasewright-mcp", daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while not wanted.wait(_WAKE_EVERY):
        pass
    if not agent_gone.done():
        process.run(worker, drain=False, until=agent_gone)


async def _serve(
    app: App, jobs: AgentsJobs, options: Options, streams: tuple[TextIO, TextIO]
) -> None:
    tabs = Tabs(jobs, options.idle, options.lock_timeout)
    tools = TabTools(tabs, jobs).tools()
    server = make_server(TaskTools(app, jobs).tools({each.name for each in tools}) + tools)
    try:
        async with stdio_server(*map(anyio.wrap_file, streams)) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
    finally:
        await tabs.close()
