"""Starts the worker that an MCP server needs, as a process that outlives the server.

A client kills its server seconds after closing it, which must cut off no submit and close no other
agent's tab. Servers of the same command share one worker.
"""

import contextlib
import hashlib
import logging
import os
import secrets
import socket
import sys
import time
from pathlib import Path

from leasewright.agents.presence import Mark, Orders, Presence
from leasewright.blobs.disk import disk_errors
from leasewright.errors import LeasewrightError
from leasewright.settings import Settings
from leasewright.system import processes
from leasewright.version import VERSION
from leasewright.worker.trial_import import Start

log = logging.getLogger("leasewright.agents")

_TIME_TO_START = 60.0
_LOGS_KEPT_FOR = 7 * 24 * 3600


class WorkerFailed(LeasewrightError):
    """The worker that was started has ended, or never began."""


class Launcher:
    def __init__(self, program: str, orders: Orders, start: Start) -> None:
        """`program` is the module that is the worker. Make this after importing the tasks."""
        self._program, self._orders, self._start = program, orders, start
        self._settings = settings = Settings.load()
        tasks = orders.source, next(iter(orders.texts), None)
        command = _digest(socket.gethostname(), settings.db_url, tasks, sorted({*orders.profiles}))
        self._presence = Presence(settings.home / "agents" / command)
        self._code = _digest(VERSION, sys.executable, orders.headless, sorted(orders.texts.items()))
        self._group = self._code + _digest(orders.lease_ttl, sorted(os.environ.items()))
        self._mark: Mark | None = None

    def ensure_worker(self, anew: bool) -> None:
        """Raises `WorkerFailed` if the last one failed, unless it is to be tried `anew`."""
        self._settings.make_home()
        presence = self._presence
        with disk_errors(f"start a worker from {presence.folder}"), presence.turn():
            if self._mark is None:
                # A worker that nobody uses may have the variables of before a change of settings.
                used = (each for each in presence.groups("server") if each.startswith(self._code))
                self._group = min(used, default=self._group)
                self._mark = presence.new_server(self._group)
                anew = True
            self._mark.take()
            if self._group in presence.groups("worker"):
                return
            if (failure := presence.failure(self._group)).exists() and not anew:
                raise WorkerFailed(failure.read_text(encoding="utf-8"))
            failure.unlink(missing_ok=True)
            self._launch()

    def close(self) -> None:
        if self._mark is not None:
            self._mark.close()
            self._presence.sweep()

    def _launch(self) -> None:
        import psutil

        orders, start, output = self._presence.orders(self._group), self._start, self._new_log()
        self._orders.write(orders)
        arguments = ["-P", "-m", self._program, str(orders)]
        pid = processes.start_detached(
            arguments, output, folder=start.folder, environment=start.environment
        )
        log.info("Started a worker as process %d. Its log is %s", pid, output)
        give_up = time.monotonic() + _TIME_TO_START
        while psutil.pid_exists(pid) and time.monotonic() < give_up and orders.exists():
            time.sleep(0.01)
        if orders.exists():
            raise WorkerFailed(f"The worker did not start. Its log is {output}")

    def _new_log(self) -> Path:
        (folder := self._settings.home / "logs").mkdir(exist_ok=True)
        for each in folder.glob("mcp-worker-*.log"):
            with contextlib.suppress(OSError):
                if each.stat().st_mtime < time.time() - _LOGS_KEPT_FOR:
                    each.unlink()
        return folder / f"mcp-worker-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.log"


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]
