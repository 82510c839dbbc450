"""`leasewright worker`."""

import gc
import logging
import signal
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs
from leasewright.cli.options import LogFormat, connect, seconds

if TYPE_CHECKING:
    from leasewright.worker.worker import Worker

log = logging.getLogger("leasewright.worker")


def command(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_MODULE", help="tasks.py or package.module, with :NAME to pick an app."
        ),
    ],
    drain: Annotated[
        bool, typer.Option("--drain", help="Exit once nothing is left to do.")
    ] = False,
    browsers: Annotated[int, typer.Option(metavar="N", help="Most browsers open at once.")] = 4,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Most jobs running at once.")] = 32,
    lease_ttl: Annotated[
        str, typer.Option(metavar="SECONDS", help="How long a lease outlives a dead worker.")
    ] = "30",
    turn: Annotated[
        str, typer.Option(metavar="SECONDS", help="How long a profile runs while others wait.")
    ] = "20",
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Its name in timelines and lists.")
    ] = None,
    headed: Annotated[bool, typer.Option("--headed", help="Show the browsers' windows.")] = False,
    log_format: LogFormat = "text",
) -> None:
    """Run jobs, until Ctrl-C or SIGTERM.

    The first signal finishes any submit that has started, saves the profiles and releases their
    leases. A second interrupts those submits, which leaves their jobs in doubt.
    """
    # What is loaded stays for good. Collections would slow the start, and later stall every job.
    gc.disable()
    import asyncio

    from leasewright.cli.progress import queue_display, what_remains
    from leasewright.tasks.loading import load_app
    from leasewright.worker.worker import Worker

    gc.freeze()
    gc.enable()
    logs.configure(log_format)
    worker = Worker(
        load_app(source),
        browsers=browsers,
        concurrency=concurrency,
        lease_ttl=seconds("--lease-ttl", lease_ttl),
        turn=seconds("--turn", turn),
        name=name,
        headless=not headed,
    )
    with connect() as client:
        live = log_format == "text" and sys.stderr.isatty()
        with queue_display(client) if live else nullcontext():
            stopped = asyncio.run(_run(worker, drain))
        if stopped:
            log.info("Worker %s has stopped.", worker.name)
        else:
            log.info("Worker %s is done. %s", worker.name, what_remains(client))


async def _run(worker: "Worker", drain: bool) -> bool:
    """Whether a signal ended it."""
    import asyncio

    signals = 0

    def stop() -> None:
        nonlocal signals
        signals += 1
        worker.stop()
        if signals == 1:
            log.info("Stopping after any submit that has started. Press Ctrl-C again to force it.")
        elif signals == 2:
            log.warning("Stopping now. A submit that is cut short leaves its job in doubt.")

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    await worker.run(drain=drain)
    return signals > 0
