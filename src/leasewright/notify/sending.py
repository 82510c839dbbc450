"""The messages of one worker or server. Without the settings, nothing more is imported."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from leasewright.backend import Backend
from leasewright.settings import Settings

if TYPE_CHECKING:
    from leasewright.notify.receiver import Receiver
    from leasewright.notify.sender import Sender

# How long a process that is stopped goes on sending, and one that has drained and gets nowhere.
STOP_SECONDS = 3.0
DRAIN_SECONDS = 10.0


def receivers(settings: Settings) -> list["Receiver"]:
    """Only the operator's environment can say where messages go."""
    found: list[Receiver] = []
    if settings.notify:
        from leasewright.notify import services

        found += services.from_settings(settings)
    if settings.webhook_url:
        from leasewright.notify.webhook import Webhook

        found.append(Webhook(settings.webhook_url, settings.webhook_secret))
    return found


class Senders:
    """One for each receiver, so that none waits for another."""

    def __init__(self, settings: Settings | None) -> None:
        """It raises if a setting is bad."""
        self._receivers = receivers(settings) if settings else []
        self._senders: list[Sender] = []

    def __bool__(self) -> bool:
        return bool(self._receivers)

    def start(self, backend: Backend) -> None:
        if self._receivers:
            from leasewright.notify.sender import Sender

            self._senders = [Sender(backend, receiver) for receiver in self._receivers]
        for sender in self._senders:
            sender.start()

    def stop(self, drained: bool = False, stops: Callable[[], int] = lambda: 0) -> None:
        """Send what is due first. `stops` counts how often the process has been asked to stop."""
        started, asked = time.monotonic(), stops()
        for sender in self._senders:
            sender.leave(drained)

        def has_time(sender: "Sender") -> bool:
            since = max(started, sender.progress_at) if drained else started
            limit = DRAIN_SECONDS if drained else STOP_SECONDS
            return time.monotonic() < since + limit and stops() == asked < 2

        for sender in self._senders:
            while sender.is_alive() and has_time(sender):
                sender.join(0.05)
        for sender in self._senders:
            sender.abandon()
