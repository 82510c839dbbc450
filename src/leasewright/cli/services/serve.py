"""`leasewright serve`."""

import logging
import signal
import sys
import time
from typing import Annotated

import typer

from leasewright.cli import folder_app, logs
from leasewright.cli.options import LogFormat, connect
from leasewright.cli.output import say
from leasewright.errors import LeasewrightError
from leasewright.system import console

log = logging.getLogger("leasewright.serve")


def command(
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="The port, or 0 for a free one.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name that a reverse proxy serves it under."),
    ] = None,
    app: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Your tasks, whose check ends a remote sign-in."),
    ] = None,
    log_format: LogFormat = "text",
) -> None:
    """Serve the control room, the HTTP API and the metrics, until Ctrl-C or SIGTERM.

    Every request needs a token. The server's own is LEASEWRIGHT_TOKEN, or else the file `token` in
    the home. Make one for each person with: leasewright token add
    """
    from leasewright.client.client import settings_of
    from leasewright.tasks.loading import load_app
    from leasewright.web.server import Server

    logs.configure(log_format)
    tasks = None if app is None else load_app(app)
    # Not an Event: a handler that interrupts its `wait` may wait for ever for its lock.
    signals: list[int] = []
    with connect() as client:
        server = Server(client, host=host, port=port, app=tasks, allowed_hosts=allow_host or ())
        for number in console.STOP_SIGNALS:
            signal.signal(number, lambda heard, _: signals.append(heard))
        with server:
            settings = settings_of(client)
            kept = "LEASEWRIGHT_TOKEN" if settings.token else settings.home / "token"
            log.info("Serving at %s with the token in %s", server.url, kept)
            if app is None and folder_app.exists():
                log.info("To use this folder's tasks and hooks, add --app %s", folder_app.FILE)
            if not server.on_loopback:
                log.warning("Other machines can connect, over plain HTTP. Put TLS in front.")
            # Anywhere but a terminal, the output is probably a log.
            if sys.stdout.isatty() and log_format == "text":
                say(f"Sign in with this link: {server.sign_in_url}")
            while not signals:
                time.sleep(0.1)
                if not server.running:
                    raise LeasewrightError("The server has failed. Its log has the cause.")
            # A second signal ends it at once.
            for number in console.STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
    log.info("The server has stopped.")
