"""The program of the worker that `leasewright mcp` starts. It is given the file of its orders."""

import logging
import sys
from pathlib import Path

from leasewright.agents.presence import Mark, Orders, Presence
from leasewright.system import console, files

log = logging.getLogger("leasewright.worker")


def main(file: Path) -> None:
    console.use_utf8()
    presence, group, orders = Presence(file.parent), file.stem, Orders.read(file)
    if not (mark := presence.worker(group)).take():
        return
    # The server waits for this, so it comes before the slow imports.
    files.patiently(Path.unlink, file)
    try:
        _work(orders, presence, group, mark)
    except Exception as error:
        from leasewright.errors import LeasewrightError
        from leasewright.model.secrets import redact

        known = isinstance(error, LeasewrightError)
        log.error("%s", error, exc_info=not known)
        cause = redact(str(error) if known else f"{type(error).__name__}: {error}")
        presence.failure(group).write_text(cause, encoding="utf-8", errors="replace")
        sys.exit(1)


def _work(orders: Orders, presence: Presence, group: str, mark: Mark) -> None:
    from leasewright.cli.options import loading

    with loading():
        from leasewright.agents.worker import AgentsWork, AgentsWorker
        from leasewright.cli import logs
        from leasewright.tasks import sources
        from leasewright.tasks.app import App
        from leasewright.tasks.loading import importing, load_app
        from leasewright.worker import process

    logs.configure()
    sys.path[:] = orders.path
    sources.preset.update(orders.texts)
    with importing():
        app = load_app(orders.source) if orders.source else App()
    sources.preset.clear()
    work = AgentsWork(orders.profiles, presence, group, mark)
    worker = AgentsWorker(app, work, lease_ttl=orders.lease_ttl, headless=orders.headless)
    try:
        process.run(worker, drain=True)
        log.info("Worker %s has stopped.", worker.name)
    finally:
        # Nobody watches this process, so a thread that a task left must not keep it for ever.
        process.exit_soon()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
