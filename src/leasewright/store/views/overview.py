"""What the dashboard reads, a page at a time."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import exists, func, or_, select

from leasewright.model import limits
from leasewright.model.records import Event, JobRecord, Phase, ProfileRecord
from leasewright.store import scope
from leasewright.store.changes.decisions import has_receipt_by_hand as has_receipt_by_hand
from leasewright.store.db import sql
from leasewright.store.db.schema import accounts, events, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import profiles as profile_store
from leasewright.store.views import events as event_store
from leasewright.store.views import job_views
from leasewright.store.views.filter_names import meant
from leasewright.store.views.job_views import Filter
from leasewright.store.views.paging import Page
from leasewright.store.views.search import in_text

_MOST_EVENTS = 50_000
_MOST_CAUSES = 5_000
_LOOK_BACK = 200_000
_HOOK_KINDS = ("lock_acquired", "lock_released", "lease_released", "lease_lost")
# Each kind of profile that the list can be narrowed to.
SHOWN = {
    "review": profiles.c.review.is_not(None),
    "paused": profiles.c.paused | accounts.c.paused,
    "trouble": profiles.c.trouble.is_not(None) | profiles.c.route_error.is_not(None),
    "leased": accounts.c.leased_profile == profiles.c.name,
}


def count_profiles(tx: Tx, show: str | None = None) -> int:
    query = select(func.count()).select_from(profiles.join(accounts)).where(scope.profiles(tx))
    return int(tx.scalar(query.where(SHOWN[show]) if show else query))


def profile_page(
    tx: Tx,
    *,
    show: str | None = None,
    search: str = "",
    account: str | None = None,
    tag: str | None = None,
    after: str = "",
    limit: int | None,
) -> list[ProfileRecord]:
    """By name. `search` looks in the name, account, tags and region."""
    query = select(profiles.c.name).join_from(profiles, accounts).where(profiles.c.name > after)
    query = query.where(scope.profiles(tx))
    if show:
        query = query.where(SHOWN[show])
    if account is not None:
        query = query.where(profiles.c.account == meant(tx, "account", account))
    if tag is not None:
        tag = meant(tx, "tag", tag)
        query = query.where(profiles.c.tags.regexp_match(f"(^| ){re.escape(tag)}( |$)"))
    if search:
        columns = profiles.c.name, profiles.c.account, profiles.c.tags, profiles.c.region
        query = query.where(or_(*(in_text(each, search) for each in columns)))
    names = [name for (name,) in tx.all(query.order_by(profiles.c.name).limit(limit))]
    return profile_store.listed(tx, names=names) if names else []


class History(NamedTuple):
    events: list[Event]
    earlier: int | None
    """The `before` of the next page, if there is one."""
    now: float
    """The database's time."""


def account_history(tx: Tx, account: str, before: int | None, limit: int) -> History:
    """The events of the jobs behind the account's latest starts, and of hooks among them."""
    starts = select(events.c.id, events.c.job).where(
        events.c.account == account,
        events.c.kind == "claimed",
        scope.events(tx),
        ~events.c.data.contains(f'"{Phase.POLL}"'),
        # A new profile's page leads here, and its account has its name unless it was given one.
        ~exists().where(profiles.c.name == events.c.profile, profiles.c.created_at > events.c.at),
    )
    if before is not None:
        starts = starts.where(events.c.id < before)
    found = tx.all(starts.order_by(events.c.id.desc()).limit(limit + 1))
    if not found:
        return History([], None, tx.now)
    shown = found[:limit]
    of_jobs = select(events).where(sql.among(events.c.job, "ids"), events.c.kind != "log")
    rows = tx.all(
        of_jobs.order_by(events.c.id.desc()).limit(_MOST_EVENTS),
        ids=sql.pack_each({start.job for start in shown}),
    )
    of_hooks = select(events).where(
        events.c.account == account,
        events.c.id.between(shown[-1].id, rows[0].id),
        events.c.job.is_(None),
        events.c.kind.in_(_HOOK_KINDS),
        scope.events(tx),
    )
    rows = [*rows, *tx.all(of_hooks.order_by(events.c.id).limit(_MOST_EVENTS))]
    earlier = shown[-1].id if len(found) > limit else None
    return History([event_store.record(row) for row in rows], earlier, tx.now)


def before_starts(
    tx: Tx,
    accounts_of: Collection[str],
    own: Sequence[Event],
    account_kinds: Collection[str],
    store_kinds: Collection[str],
) -> list[Event]:
    """What could have held up the jobs with these events, until the last began or was sent back."""
    last = max((event.id for event in own if event.kind != "enqueued"), default=limits.JOB_ID)
    first = min((event.id for event in own), default=last)
    of_account = select(events).where(
        events.c.account.in_(accounts_of),
        events.c.id.between(first - _LOOK_BACK, last),
        events.c.kind.in_(account_kinds),
    )
    of_store = select(events).where(
        events.c.id.between(first - _LOOK_BACK, min(last, first + _LOOK_BACK)),
        events.c.kind.in_(store_kinds),
    )
    found = (
        tx.all(each.order_by(events.c.id.desc()).limit(_MOST_CAUSES))
        for each in (of_account, of_store)
    )
    return sorted((event_store.record(row) for rows in found for row in rows), key=lambda e: e.id)


def job_page(tx: Tx, wanted: Filter, limit: int) -> Page[JobRecord]:
    """Newest first, but for the job whose id is searched for."""
    id = job_views.id_in(wanted.get("search") or "")
    found, before = job_views.page(tx, wanted, limit)
    first = []
    if id is not None and wanted.get("before") is None:
        first = job_views.listed(tx, wanted | {"ids": [id]}, 1)
    shown = [*first, *(job for job in found if job.id != id)]
    return Page(shown[:limit], shown[limit - 1].id if shown[limit:] else before)


def job_history(tx: Tx, id: int, limit: int) -> History:
    """Its latest events, oldest first, and without its log."""
    query = select(events).where(events.c.job == id, events.c.kind != "log", scope.events(tx))
    rows = tx.all(query.order_by(events.c.id.desc()).limit(limit))
    return History([event_store.record(row) for row in reversed(rows)], None, tx.now)


def job_log(tx: Tx, id: int, skip: int, limit: int) -> tuple[list[Event], int]:
    """Some lines of its log, the latest first, and how many it has."""
    own = events.c.job == id, events.c.kind == "log", scope.events(tx)
    lines = select(events.c.id).where(*own).order_by(events.c.id.desc()).offset(skip).limit(limit)
    query = select(events).where(sql.one_of(events.c.id, lines.correlate(None)))
    total = tx.scalar(select(func.count()).select_from(events).where(*own))
    return [event_store.record(row) for row in tx.all(query.order_by(events.c.id.desc()))], total
