"""Reads the event history."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Row, select

from leasewright.model.records import Event
from leasewright.model.values import moment
from leasewright.store import scope
from leasewright.store.db.schema import events
from leasewright.store.db.transaction import Tx
from leasewright.store.views import horizon


def listed(
    tx: Tx,
    *,
    job: int | None = None,
    account: str | None = None,
    after: int | None = None,
    until: int | None = None,
    limit: int,
) -> list[Event]:
    """Oldest first: the first `limit` events after that id or, with no id, the last `limit`.

    They end at the horizon, so that a reader who goes on from the last id skips none. `until` is
    the horizon, if it was just read. One job's timeline is shown whole.
    """
    query = select(events).where(scope.events(tx)).limit(limit)
    if until is None and (job is None or after is not None):
        until = horizon.settled(tx)
    if until is not None:
        query = query.where(events.c.id <= until)
    if job is not None:
        query = query.where(events.c.job == job)
    if account is not None:
        query = query.where(events.c.account == account)
    if after is None:
        return [record(row) for row in reversed(tx.all(query.order_by(events.c.id.desc())))]
    return [record(row) for row in tx.all(query.where(events.c.id > after).order_by(events.c.id))]


def facts(tx: Tx, kinds: Collection[str], after: int, until: int) -> Sequence[tuple[str, str]]:
    among = events.c.id > after, events.c.id <= until, events.c.kind.in_(kinds)
    return tx.all(select(events.c.kind, events.c.data).where(*among))


def record(row: Row[Any]) -> Event:
    return Event(
        id=row.id,
        at=moment(row.at),
        kind=row.kind,
        job=row.job,
        account=row.account,
        profile=row.profile,
        token=row.token,
        worker=row.holder_name,
        data=json.loads(row.data) if row.data else {},
        actor=row.actor,
    )
