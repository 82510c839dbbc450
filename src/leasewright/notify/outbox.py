"""What the store keeps for one receiver: how far it has been told, and what is yet to arrive.

One process at a time is its sender, which only saves the others the work. What makes a message
go out once is that it is added in the commit that moves `after`, and is taken before it is sent.
"""

import secrets
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from leasewright.errors import StorageError
from leasewright.notify.watch import Memory
from leasewright.store.db import meta
from leasewright.store.db.transaction import Tx


class Pending(BaseModel):
    event: int
    body: str
    part: str = ""
    """With `event`, it makes the id of a message that has no event of its own."""
    about: list[str] = Field(default_factory=list)
    """The keys of its concerns. If all are over before it has arrived, it is dropped."""
    tries: int = 0
    first_try: float | None = None
    next_try: float = 0
    taken_by: str | None = None
    """That process is sending it, and keeps `next_try` ahead for as long as it is."""

    @property
    def id(self) -> str:
        return f"{self.event}{self.part}"


class Outbox(BaseModel):
    version: Literal[1] = 1
    store: str = Field(default_factory=lambda: secrets.token_hex(6))
    """Keeps the ids of two stores apart at one receiver."""
    after: int
    pending: list[Pending] = Field(default_factory=list)
    memory: Memory = Field(default_factory=Memory)
    revision: int = 0
    """Counts the changes to `after` and `memory`."""


def read(tx: Tx, name: str, *, lock: bool = False) -> Outbox | None:
    try:
        stored = meta.get(tx, name, lock=lock)
        return Outbox.model_validate_json(stored) if stored else None
    except ValidationError:
        raise StorageError(
            f"The store's record `{name}` is from a newer release. Upgrade Leasewright."
        ) from None


def save(tx: Tx, name: str, outbox: Outbox) -> None:
    meta.put(tx, name, outbox.model_dump_json(exclude_none=True))


def sender(tx: Tx, name: str) -> tuple[str | None, float]:
    """The process that sends, if one does, and for how much longer."""
    who, until = (meta.get(tx, f"{name} sender") or "- 0").split()
    return (who, left) if (left := float(until) - tx.now) > 0 else (None, 0)


def set_sender(tx: Tx, name: str, who: str, seconds: float) -> None:
    meta.put(tx, f"{name} sender", f"{who} {tx.now + seconds if seconds else 0}")
