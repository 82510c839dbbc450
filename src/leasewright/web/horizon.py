"""How far the events can be read by id.

On PostgreSQL, event 8 can commit before event 7. A reader that moved on to 8 would never see 7.
"""

import threading
import time

from leasewright.client.client import Client
from leasewright.errors import StorageError
from leasewright.store import webhook_feed
from leasewright.store.webhook_feed import Head

_LOOK_EVERY = 0.01
_PATIENCE = 0.5
_FIRST_PATIENCE = 30.0


class Horizon:
    """Threads may share one."""

    def __init__(self, client: Client) -> None:
        self._connection = client._connection
        self._lock = threading.Lock()
        self._settled: int | None = None
        self._awaited: Head | None = None

    def settled(self) -> int:
        """An id up to which no further event will appear: the last one, unless a writer hangs."""
        started = time.monotonic()
        wanted = self._look()
        while self._settled is None or self._settled < wanted:
            waited = time.monotonic() - started
            if self._settled is not None and waited > _PATIENCE:
                break
            if waited > _FIRST_PATIENCE:
                raise StorageError("A transaction that adds events has not ended. Try again.")
            time.sleep(_LOOK_EVERY)
            self._look()
        return self._settled

    def _look(self) -> int:
        with self._lock:
            head = self._connection.db.read(webhook_feed.head)
            if not head.writers:
                self._settled, self._awaited = head.last, None
            elif self._awaited is None:
                self._awaited = head
            elif not self._awaited.writers & head.writers:
                self._settled, self._awaited = self._awaited.last, head
            return head.last
