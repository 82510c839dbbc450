"""What the webhook and an Apprise URL have in common."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from leasewright.backend import Backend
from leasewright.store.db.transaction import Tx
from leasewright.store.views.concerns import Concern, Kind


class Receiver(Protocol):
    label: str
    """For logs. A URL may hold a key, so it has no part of one."""
    is_person: bool
    """A person is told of causes, and not of the past. A program is told of every event, too."""
    kinds: Collection[Kind]
    events: Collection[str]
    at_once: int

    def outbox_name(self, backend: Backend) -> str: ...

    def of_events(self, tx: Tx, events: Sequence[Any]) -> list[tuple[int, str]]:
        """The bodies of messages, each after its event's id."""

    def of_concerns(self, tx: Tx, found: list[Concern], event: int) -> list[str]: ...

    def send(self, id: str, body: str, address: str | None) -> str | None:
        """Why it was not delivered, if it was not. `address` is the server's."""

    def send_test(self, address: str | None) -> str | None: ...
