"""The events, for the parts of our server that follow them: the stream and the metrics."""

from collections.abc import Collection, Iterator, Sequence
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from leasewright.client.client import Client
from leasewright.errors import StorageError
from leasewright.model.records import Event
from leasewright.store.db import meta
from leasewright.store.views import events, horizon

M = TypeVar("M", bound=BaseModel)


class EventFeed:
    def __init__(self, client: Client) -> None:
        self._connection = client._connection

    def settled(self) -> int:
        """The id up to which no further event can appear."""
        return self._connection.db.read(horizon.settled)

    def page(
        self, job: int | None, account: str | None, after: int | None, limit: int
    ) -> tuple[list[Event], int, bool]:
        """The events that are safe to hand out, the id to go on from, and whether more wait."""
        settled = self.settled()
        found, last = self._connection.db.read(events.page, job, account, after, settled, limit)
        return found, last or max(settled, after or 0), last is not None

    def of_job(self, job: int, limit: int) -> Iterator[list[Event]]:
        """Its whole history, a page at a time."""
        after: int | None = 0
        while after is not None:
            found, after = self._connection.db.read(events.page, job, None, after, None, limit)
            yield found

    def facts(self, kinds: Collection[str], after: int, until: int) -> Sequence[tuple[str, str]]:
        """The kind of each such event, and its data as JSON text."""
        return self._connection.db.read(events.facts, kinds, after, until)


class Bookmark(Generic[M]):
    """What a reader of the events remembers, kept in the store so that it outlives `serve`."""

    def __init__(self, feed: EventFeed, name: str, first: M) -> None:
        """Read it, starting with `first` if there is none."""
        self._db = db = feed._connection.db
        self._name = name
        self._stored = db.read(meta.get, name) or db.write(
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
            if not self._db.write(meta.replace, self._name, self._stored, text):
                return False
            self._stored = text
        return True
