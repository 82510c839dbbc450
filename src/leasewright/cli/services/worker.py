"""`leasewright worker`."""

import logging
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

import typer

from leasewright.cli import logs
from leasewright.cli.options import LogFormat, connect, loading, seconds
from leasewright.system import processes

if TYPE_CHECKING:
    from leasewright.client.client import Client

_CAUSES_SHOWN = 10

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
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart gracefully when the code is saved.")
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
    if reload:
        processes.stay_restartable()
    with loading():
        from leasewright.cli.jobs.progress import queue_display, what_remains
        from leasewright.tasks.loading import importing
        from leasewright.worker import process
        from leasewright.worker.reloading import Reloader
        from leasewright.worker.worker import Worker

    logs.configure(log_format)
    reloader = Reloader(source, reload=reload)
    with importing():
        app = reloader.load()
    worker = Worker(
        app,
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
            ended_by = process.run(worker, drain, reloader)
        if ended_by == "signal":
            log.info("Worker %s has stopped.", worker.name)
        elif ended_by is None:
            ended = process.tally(worker)
            log.info("Worker %s is done. %s %s", worker.name, ended, what_remains(client))
            _report_unpaid(client)
    if ended_by == "reload":
        reloader.restart()


def _report_unpaid(client: "Client") -> None:
    from leasewright.client.client import backend_of
    from leasewright.model.values import count
    from leasewright.worker.unpaid import unpaid_jobs

    for cause, jobs in unpaid_jobs(backend_of(client).db).most_common(_CAUSES_SHOWN):
        log.warning("%s cannot be paid for: %s", count(jobs, "job"), cause)
