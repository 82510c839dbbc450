"""The events behind one page of an account's timeline."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, and_, exists, func, select

from leasewright.model import limits
from leasewright.model.records import Event, Phase
from leasewright.store import scope
from leasewright.store.db import sql
from leasewright.store.db.schema import IS_PUT_BACK, events, jobs, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.views.events import record

MOST_JOBS = 300
MOST_EVENTS = 50_000
LOOK_BACK = 20_000
# A holder's events are stored a moment after their time, and so not quite in its order.
_OUT_OF_ORDER = 200
_HOOK_KINDS = ("lock_acquired", "lock_released", "lease_released", "lease_lost")


class AccountHistory(NamedTuple):
    events: list[Event]
    """Of each job that may have been active since the oldest of `starts`, and of the hooks."""
    starts: list[Event]
    """The claims that were not for a poll, latest first."""
    more: bool
    """There are earlier starts."""
    partial: bool
    """There were too many jobs or events to read them all."""
    until: float | None
    now: float


def account_history(tx: Tx, account: str, before: int | None, limit: int) -> AccountHistory:
    """Up to the time of the event `before`, and back through `limit` starts."""
    until, last = (None, limits.JOB_ID) if before is None else _end(tx, account, before)
    own = events.c.account == account, events.c.id <= last
    query = select(events).where(*own, is_start(events), _is_own_claim(), scope.events(tx))
    if until is not None:
        query = query.where(events.c.at < until)
    found = tx.all(query.order_by(events.c.id.desc()).limit(limit + 1))
    starts, more = found[:limit], len(found) > limit
    if not starts:
        return AccountHistory([], [], False, False, until, tx.now)
    since = min(start.at for start in starts) if more else 0
    started = {start.job for start in starts}
    others = sorted(_unfinished(tx, account, last, since, until) - started, reverse=True)
    ids = [*started, *others]
    rows = of_jobs(tx, ids[:MOST_JOBS], events.c.kind != "log")
    partial = len(ids) > MOST_JOBS or len(rows) == MOST_EVENTS
    of_hooks = select(events).where(
        events.c.account == account,
        events.c.id.between(starts[-1].id, min(last, rows[0].id)),
        events.c.job.is_(None),
        events.c.kind.in_(_HOOK_KINDS),
        scope.events(tx),
    )
    rows = [*rows, *tx.all(of_hooks.order_by(events.c.id).limit(MOST_EVENTS))]
    claims = sorted(map(record, starts), key=lambda claim: claim.at, reverse=True)
    return AccountHistory([*map(record, rows)], claims, more, partial, until, tx.now)


def of_jobs(tx: Tx, ids: Iterable[int], which: ColumnElement[bool]) -> Sequence[Row[Any]]:
    """Latest first."""
    query = select(events).where(sql.among(events.c.job, "ids"), which)
    # A sum, so that the primary key cannot serve it.
    return tx.all(
        query.order_by((events.c.id + 0).desc()).limit(MOST_EVENTS), ids=sql.pack_each(ids)
    )


def is_start(source: Any) -> ColumnElement[bool]:
    return and_(source.c.kind == "claimed", ~source.c.data.contains(f'"{Phase.POLL}"'))


def latest_of(account: str, last: int, limit: int) -> Select[Any]:
    """The account's events, back from that id."""
    query = select(events).where(events.c.account == account, events.c.id <= last)
    return query.order_by(events.c.id.desc()).limit(limit)


def pending_on(accounts: Collection[str]) -> Select[Any]:
    return select(jobs.c.id).where(jobs.c.pending.is_(True), jobs.c.account.in_(accounts))


def _is_own_claim() -> ColumnElement[bool]:
    # A new profile's page leads here, and its account has its name unless it was given one.
    namesake = profiles.c.name == events.c.profile, profiles.c.created_at > events.c.at
    return and_(events.c.kind == "claimed", ~exists().where(*namesake).correlate(events))


def _end(tx: Tx, account: str, before: int) -> tuple[float, int]:
    """The time of that event, and an id that none of the account's earlier events is past."""
    at = select(events.c.at).where(events.c.id <= before).order_by(events.c.id.desc()).limit(1)
    later = select(events.c.id).where(events.c.account == account, events.c.id > before)
    near = later.order_by(events.c.id).limit(_OUT_OF_ORDER).subquery()
    return tx.scalar(at) or 0, tx.scalar(select(func.max(near.c.id))) or before


def _unfinished(tx: Tx, account: str, last: int, since: float, until: float | None) -> set[int]:
    """The jobs that had begun on the account by `until`, and had not ended for good by `since`.

    One that was put back may be silent for long, so those are looked for apart from the rest.
    """
    end = tx.now + limits.SECONDS if until is None else until
    recent = latest_of(account, last, LOOK_BACK).subquery()
    put_back = select(*events.c["job", "account"]).where(IS_PUT_BACK, events.c.at <= end)
    rests = put_back.order_by(events.c.at.desc()).limit(LOOK_BACK).subquery()
    sources = (
        select(recent.c.job).where(recent.c.kind == "claimed"),
        select(rests.c.job).where(func.coalesce(rests.c.account, account) == account),
        pending_on([account]).limit(LOOK_BACK),
    )
    # Spelled so that the job's own events are read, and not the account's.
    claim = events.c.job == jobs.c.id, events.c.account + "" == account, events.c.at + 0 < end
    claimed = select(events.c.id).where(*claim, _is_own_claim()).limit(1).correlate(jobs)
    found: set[int] = set()
    for source in sources:
        query = select(jobs.c.id).where(
            sql.one_of(jobs.c.id, source.correlate(None)),
            func.coalesce(jobs.c.finished_at, since) >= since,
            claimed.scalar_subquery().is_not(None),
            scope.jobs(tx),
        )
        found.update(tx.run(query.order_by((jobs.c.id + 0).desc()).limit(MOST_JOBS + 1)).scalars())
    return found
