"""Reads the event history."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Row, Select, select

from leasewright.model.records import Event
from leasewright.model.values import moment
from leasewright.store import scope
from leasewright.store.db.schema import events
from leasewright.store.db.transaction import Tx
from leasewright.store.views import filter_names, horizon, paging
from leasewright.store.views.paging import Page


def listed(
    tx: Tx,
    *,
    job: int | None = None,
    account: str | None = None,
    after: int | None = None,
    limit: int,
) -> list[Event]:
    """Oldest first: the first `limit` events after that id or, with no id, the last `limit`.

    They end at the horizon, so that a reader who goes on from the last id skips none. One job's
    timeline is shown whole.
    """
    until = horizon.settled(tx) if job is None or after is not None else None
    rows = tx.all(_ordered(tx, job, account, after, until).limit(limit))
    return [*map(record, reversed(rows) if after is None else rows)]


def page(
    tx: Tx, job: int | None, account: str | None, after: int | None, until: int | None, limit: int
) -> Page[Event]:
    """As `listed`, up to the id `until`, and with fewer events if they are large."""
    query, latest = _ordered(tx, job, account, after, until), after is None
    measures, read = (events.c.id, paging.size_of(tx, events.c.data)), partial(map, record)
    found = paging.read(tx, [query], measures, limit, read, newest_first=latest)
    return Page(found.items[::-1], None) if latest else found


def _ordered(
    tx: Tx, job: int | None, account: str | None, after: int | None, until: int | None
) -> Select[Any]:
    query = select(events).where(scope.events(tx))
    if until is not None:
        query = query.where(events.c.id <= until)
    if job is not None:
        query = query.where(events.c.job == job)
    if account is not None:
        query = query.where(events.c.account == filter_names.meant(tx, "account", account))
    if after is None:
        return query.order_by(events.c.id.desc())
    return query.where(events.c.id > after).order_by(events.c.id)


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
