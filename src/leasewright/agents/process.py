"""The process of an MCP server. It runs no job, so a client may kill it at any moment."""

import asyncio
import contextlib
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import anyio
from mcp.server.stdio import stdio_server

from leasewright.agents.budget import Budget
from leasewright.agents.jobs import AgentsJobs
from leasewright.agents.launcher import Launcher
from leasewright.agents.permissions import Permissions
from leasewright.agents.server import make_server
from leasewright.agents.tab_tools import TabTools
from leasewright.agents.tabs import Tabs
from leasewright.agents.task_tools import TaskTools
from leasewright.client.client import Client, backend_of
from leasewright.tasks.app import App


@dataclass(frozen=True, kw_only=True)
class Options:
    profiles: list[str]
    budget: list[str]
    files: Path | None
    wait: float
    idle: float
    lock_timeout: float


def take_standard_streams() -> tuple[TextIO, TextIO]:
    """From here on, whatever a task or its child prints goes to standard error."""
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace", newline="\n")
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def run(
    client: Client, app: App, options: Options, launcher: Launcher, streams: tuple[TextIO, TextIO]
) -> None:
    permissions = Permissions(options.profiles, options.files, backend_of(client).own_places)
    budget = Budget(client, app, options.profiles, options.budget)
    jobs = AgentsJobs(client, permissions, launcher.ensure_worker, options.wait)
    # An orderly end would wait for the thread that reads the input, and nothing needs one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with contextlib.closing(launcher):
        asyncio.run(_serve(app, jobs, budget, options, streams))


async def _serve(
    app: App, jobs: AgentsJobs, budget: Budget, options: Options, streams: tuple[TextIO, TextIO]
) -> None:
    tabs = Tabs(jobs, options.idle, options.lock_timeout)
    tools = budget.with_warning(TabTools(tabs, jobs).tools())
    server = make_server(TaskTools(app, jobs, budget).tools({each.name for each in tools}) + tools)
    try:
        async with stdio_server(*map(anyio.wrap_file, streams)) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())
    finally:
        await tabs.close()
