"""Following the events by id without missing one, as the webhook, the stream and the metrics do."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import func, select, text, update

from leasewright.model.records import Event
from leasewright.store import events as history
from leasewright.store.schema import events, meta
from leasewright.store.transaction import Tx

# Drawing an id locks the sequence until the transaction's end, after its rows can be seen.
_DRAWING = text(
    "SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    f"AND relation = pg_get_serial_sequence('{events.name}', 'id')::regclass"
)


class Head(NamedTuple):
    last: int
    """The largest id that can be seen."""
    writers: frozenset[str]
    """The transactions that may yet commit a smaller one."""


def head(tx: Tx) -> Head:
    # In this order: whoever drew a smaller id did so before `last` was read.
    last = tx.scalar(select(func.max(events.c.id))) or 0
    return Head(last, frozenset(tx.run(_DRAWING).scalars() if tx.postgresql else ()))


def of_kinds(tx: Tx, kinds: Collection[str], after: int, until: int) -> list[Event]:
    query = select(events).where(
        events.c.id > after, events.c.id <= until, events.c.kind.in_(kinds)
    )
    return [history.record(row) for row in tx.all(query.order_by(events.c.id))]


def facts(tx: Tx, kinds: Collection[str], after: int, until: int) -> Sequence[tuple[str, str]]:
    """As `of_kinds`, with only each event's kind and its data as JSON text."""
    query = select(events.c.kind, events.c.data)
    return tx.all(query.where(events.c.id > after, events.c.id <= until, events.c.kind.in_(kinds)))


def replace(tx: Tx, name: str, old: str, new: str) -> bool:
    """Move a reader's place on, unless another process has."""
    same = update(meta).where(meta.c.name == name, meta.c.value == old)
    return bool(tx.run(same.values(value=new)).rowcount)
