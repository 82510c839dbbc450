"""What a reader of the events remembers, kept in the store so that it outlives `serve`."""

from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from leasewright.errors import StorageError
from leasewright.store import meta, webhook_feed
from leasewright.store.database import Database

M = TypeVar("M", bound=BaseModel)


class Bookmark(Generic[M]):
    def __init__(self, db: Database, name: str, first: M) -> None:
        """Read it, starting with `first` if there is none."""
        self._db = db
        self._name = name
        self._stored = db.read(meta.read).get(name) or db.write(
            meta.settle, name, first.model_dump_json()
        )
        try:
            self.value = first.model_validate_json(self._stored)
        except ValidationError:
            raise StorageError(
                f"The store's record `{name}` is from a newer release. Upgrade Leasewright."
            ) from None

    def save(self) -> bool:
        """False if another server saved first. Its value stands."""
        text = self.value.model_dump_json()
        if text != self._stored:
            if not self._db.write(webhook_feed.replace, self._name, self._stored, text):
                return False
            self._stored = text
        return True
