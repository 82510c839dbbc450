"""`leasewright mcp`."""

import contextlib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from leasewright.cli import logs
from leasewright.cli.options import connect, load, loading, seconds
from leasewright.errors import InvalidInput


@contextlib.contextmanager
def _models_built_on_use() -> Iterator[None]:
    """The SDK defines hundreds of pydantic models, of which a server uses a dozen."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]


def command(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[FILE_OR_MODULE]", help="The tasks to offer, with their hooks."),
    ] = None,
    profiles: Annotated[
        list[str] | None,
        typer.Option("--profile", metavar="NAME", help="A profile that the agent may use."),
    ] = None,
    files: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The only folder that it may read and write files in."),
    ] = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[UNIT=]AMOUNT/PERIOD",
            help="The most that its calls of tasks may cost, as in 200/day. Give it once for each "
            "unit that it may spend. Clicks in a tab are not counted.",
        ),
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="TIME", help="How long a call may take. Its work then goes on.")
    ] = "45",
    idle: Annotated[
        str, typer.Option(metavar="TIME", help="How long a tab stays open without being used.")
    ] = "10m",
    lock_timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long a tab may hold the lock.")
    ] = "60",
    lease_ttl: Annotated[
        str, typer.Option(metavar="SECONDS", help="How long a lease outlives a dead worker.")
    ] = "30",
    headed: Annotated[bool, typer.Option("--headed", help="Show the browsers' windows.")] = False,
) -> None:
    """Serve tasks and signed-in tabs to an AI agent, over MCP on standard input and output.

    Each agent starts a server of its own, and all of them can use one profile at the same time.
    """
    if find_spec("mcp") is None:
        raise InvalidInput('This needs the mcp extra. In the checkout: pip install ".[mcp]"')
    with loading(), _models_built_on_use():
        from leasewright.agents import process
        from leasewright.agents.configuration import check_store, expanded
        from leasewright.agents.launcher import Launcher
        from leasewright.agents.presence import Orders
        from leasewright.lease.heartbeat import SHORTEST_TTL
        from leasewright.model.values import check_seconds
        from leasewright.tasks import sources
        from leasewright.tasks.app import App
        from leasewright.tasks.loading import importing
        from leasewright.worker.trial_import import Start

    source, files = source and expanded(source), files and Path(expanded(files)).absolute()
    options = process.Options(
        profiles=profiles or [],
        budget=budget or [],
        files=files,
        wait=seconds("--wait", wait),
        idle=seconds("--idle", idle),
        lock_timeout=seconds("--lock-timeout", lock_timeout),
    )
    ttl = check_seconds("--lease-ttl", lease_ttl, SHORTEST_TTL)
    start = Start.now()
    streams = process.take_standard_streams()
    logs.configure()
    with importing():
        app = load(source) if source else App()
    orders = Orders(
        source=source,
        profiles=options.profiles,
        lease_ttl=ttl,
        headless=not headed,
        path=start.path,
        texts=dict(sources.loaded),
    )
    launcher = Launcher("leasewright.cli.services.mcp_worker", orders, start)
    with connect() as client:
        check_store(client, options.profiles)
        process.run(client, app, options, launcher, streams)
