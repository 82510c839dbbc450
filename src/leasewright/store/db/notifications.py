"""Hears that the database changed. That only hurries a worker: polling alone is correct."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from leasewright.store.db.database import Database
from leasewright.store.db.transaction import CHANNEL

_SQLITE_POLL = 0.05
# SQLite does not say who wrote. A process that commits so often in a second would hear mostly
# itself, and its claims find new jobs anyway.
_BUSY = 50
_BUSY_POLL = 0.25
_STOP_POLL = 0.5
_RECONNECT = 2.0


class Listener:
    """Calls `hear` from its own thread, with the route of a new job or with an empty string."""

    def __init__(self, db: Database, hear: Callable[[str], object]) -> None:
        self._db = db
        self._hear = hear
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="leasewright-listen", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        watch = self._watch_sqlite if self._db.path else self._watch_postgresql
        while not self._stopped.is_set():
            # Whatever is wrong with the database, the next poll reports it.
            with contextlib.suppress(Exception):
                pooled = self._db.engine.raw_connection()
                connection: Any = pooled.driver_connection
                pooled.detach()
                try:
                    watch(connection)
                finally:
                    # Closing would roll back first, and log a traceback if the server has gone.
                    pooled.invalidate()
                    connection.close()
            self._stopped.wait(_RECONNECT)

    def _watch_sqlite(self, connection: Any) -> None:
        seen, writes, pause = None, self._db.writes, _SQLITE_POLL
        while not self._stopped.wait(pause):
            own, writes = self._db.writes - writes, self._db.writes
            pause = _BUSY_POLL if own / pause >= _BUSY else _SQLITE_POLL
            version = connection.execute("PRAGMA data_version").fetchall()
            if version != seen:
                seen = version
                self._hear("")

    def _watch_postgresql(self, connection: Any) -> None:
        if connection.prepare_threshold is None:
            # Behind a pooler, LISTEN would stay on a session that other clients then get.
            self._stopped.wait()
            return
        connection.autocommit = True
        connection.execute(f"LISTEN {CHANNEL}")
        self._hear("")
        while not self._stopped.is_set():
            for notification in connection.notifies(timeout=_STOP_POLL):
                self._hear(notification.payload)
