"""Streams the event history in the orders that the audit needs.

Each stream is one statement, and so one snapshot: neither a late commit nor pruning can leave a
hole in it. PostgreSQL's ids are not in commit order across the store, but they are within an
account and within a job's submissions, whose writers take their ids while they hold that row.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import func, select

from leasewright.store.db.schema import events, jobs
from leasewright.store.db.transaction import Tx

_ROWS_AT_A_TIME = 1_000


class Entry(NamedTuple):
    id: int
    kind: str
    job: int | None
    account: str
    token: int
    holder_name: str
    data: str | None
    """JSON text."""


_ENTRIES = select(*(events.c[field] for field in Entry._fields))


def size(tx: Tx) -> int:
    return int(tx.scalar(select(func.count()).select_from(events)))


def by_account(tx: Tx) -> Iterator[Entry]:
    """Everything written under a lease, one account after another."""
    query = _ENTRIES.where(events.c.account.is_not(None), events.c.token.is_not(None))
    return _stream(tx, query.order_by(events.c.account, events.c.id))


def by_job(tx: Tx, kinds: Collection[str]) -> Iterator[Entry]:
    query = _ENTRIES.where(events.c.job.is_not(None), events.c.kind.in_(kinds))
    return _stream(tx, query.order_by(events.c.job, events.c.id))


def shared_receipts(tx: Tx) -> list[tuple[Entry, int]]:
    """Each event of a receipt, recovered or given by hand, that a job like its own has too."""
    other = jobs.alias()
    twin = select(func.min(other.c.id)).where(
        other.c.receipt.is_not(None),
        other.c.receipt == jobs.c.receipt,
        other.c.task == jobs.c.task,
        other.c.account == jobs.c.account,
        other.c.id != jobs.c.id,
    )
    recovered = (events.c.kind == "receipt") & events.c.data.endswith('"recovered":true}')
    given = (events.c.kind == "resolved") & events.c.data.startswith('{"submitted":true')
    query = _ENTRIES.add_columns(twin.scalar_subquery()).join(jobs, jobs.c.id == events.c.job)
    rows = tx.all(query.where(recovered | given))
    return [(Entry._make(row[:-1]), row[-1]) for row in rows if row[-1] is not None]


def _stream(tx: Tx, query: Any) -> Iterator[Entry]:
    with tx.run(query.execution_options(yield_per=_ROWS_AT_A_TIME)) as rows:
        yield from map(Entry._make, rows)
