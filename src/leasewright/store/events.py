"""Reads the event history."""

import json
from typing import Any

from sqlalchemy import Row, select

from leasewright.model.records import Event
from leasewright.model.values import moment
from leasewright.store.schema import events
from leasewright.store.transaction import Tx


def listed(
    tx: Tx,
    *,
    job: int | None = None,
    account: str | None = None,
    after: int | None = None,
    limit: int,
) -> list[Event]:
    """Oldest first: the first `limit` events after that id or, with no id, the last `limit`."""
    query = select(events).limit(limit)
    if job is not None:
        query = query.where(events.c.job == job)
    if account is not None:
        query = query.where(events.c.account == account)
    if after is None:
        return [record(row) for row in reversed(tx.all(query.order_by(events.c.id.desc())))]
    return [record(row) for row in tx.all(query.where(events.c.id > after).order_by(events.c.id))]


def record(row: Row[Any]) -> Event:
    return Event(
        id=row.id,
        at=moment(row.at),
        kind=row.kind,
        job=row.job,
        account=row.account,
        profile=row.profile,
        token=row.token,
        worker=row.worker,
        data=json.loads(row.data) if row.data else {},
    )
