"""Loads what the gate needs: profiles with their accounts, and the room left in each account."""

import json
import math
from collections.abc import Collection, Iterable
from typing import Any

from sqlalchemy import Double, bindparam, func, select

from leasewright.errors import NotFound
from leasewright.model import limits, routes
from leasewright.model.profile_state import CLAIMED_FLOW, UNLIMITED, AccountQuota, ProfileState
from leasewright.model.records import Phase, State
from leasewright.model.values import quoted
from leasewright.store.db import sql
from leasewright.store.db.schema import Name, accounts, jobs, profiles, starts
from leasewright.store.db.transaction import Tx


def _column(field: str) -> Any:
    if field == "account_paused":
        return accounts.c.paused.label(field)
    return profiles.c[field] if field in profiles.c else accounts.c[field]


PROFILE_STATES = select(*map(_column, ProfileState._fields)).join_from(profiles, accounts)
_BY_NAME = PROFILE_STATES.where(sql.among(profiles.c.name, "names"))
_BY_ACCOUNT = PROFILE_STATES.where(sql.among(profiles.c.account, "names"))

_PENDING = (
    select(jobs.c.account, func.count())
    .where(jobs.c.pending.is_(True), sql.among(jobs.c.account, "names"))
    .group_by(jobs.c.account)
)
_is_due_soon = jobs.c.due_soon_at.between(bindparam("since"), bindparam("now"))
_TAKEN = _PENDING.add_columns(jobs.c.task, func.count().filter(_is_due_soon)).group_by(jobs.c.task)
_CLAIMED_AHEAD = select(jobs.c.account, jobs.c.task).where(
    jobs.c.state == State.RUNNING.value, jobs.c.phase == Phase.CONFIGURE.value, ~jobs.c.pending
)
_STARTING = (
    select(jobs.c.account, func.count())
    .where(jobs.c.state == State.RUNNING.value, jobs.c.paced)
    .group_by(jobs.c.account)
)
_windows = sql.rows("windows", account=Name, since=Double)
_in_window = starts.c.at > _windows.c.since
_STARTED = (
    select(
        starts.c.account,
        func.count().filter(_in_window),
        func.min(starts.c.at).filter(_in_window),
        func.max(starts.c.at),
    )
    .join_from(_windows, starts, starts.c.account == _windows.c.account)
    .group_by(starts.c.account)
)


def named(tx: Tx, names: Iterable[str]) -> dict[str, ProfileState]:
    rows = tx.direct(_BY_NAME, names=sql.pack_each(names))
    return {row[0]: ProfileState._make(row) for row in rows}


def one(tx: Tx, name: str) -> ProfileState:
    if found := named(tx, [name]).get(name):
        return found
    raise no_profile(name)


def account_fields(tx: Tx, name: str) -> dict[str, Any]:
    """The fields that a profile would have from this account, which may be a new one."""
    own = {field: _column(field) for field in ProfileState._fields if field not in profiles.c}
    row = tx.first(select(*own.values()).where(accounts.c.name == name))
    blank = (None if getattr(column, "nullable", False) else 0 for column in own.values())
    return dict(zip(own, row or blank, strict=True))


def no_profile(name: str) -> NotFound:
    return NotFound(
        f"There is no profile {quoted(name)}.",
        hint="See them with: leasewright profile list, "
        "or add one with: leasewright profile add NAME",
    )


def no_account(name: str) -> NotFound:
    return NotFound(
        f"There is no account {quoted(name)}.", hint="See them with: leasewright account list"
    )


def serving(tx: Tx, wanted: Iterable[str]) -> list[ProfileState]:
    """Every profile that is on one of these routes."""
    names: dict[str, set[str]] = {}
    for route in wanted:
        kind, name = routes.split_route(route)
        names.setdefault(routes.PROFILE if kind == routes.SUBMITTED else kind, set()).add(name)
    found = named(tx, names[routes.PROFILE]) if routes.PROFILE in names else {}
    if routes.ACCOUNT in names:
        for row in tx.all(_BY_ACCOUNT, names=sql.pack_each(names[routes.ACCOUNT])):
            found[row[0]] = ProfileState._make(row)
    if tags := names.get(routes.TAG):
        tagged = tx.all(select(profiles.c.name, profiles.c.tags).where(profiles.c.tags != ""))
        found |= named(tx, (name for name, has in tagged if not tags.isdisjoint(has.split())))
    return list(found.values())


def pending(tx: Tx, account_names: Collection[str]) -> dict[str, int]:
    if not account_names:
        return {}
    return dict(tx.all(_PENDING, names=sql.pack_each(account_names)))


def quotas(
    tx: Tx, states: Iterable[ProfileState], *, ahead: bool = False
) -> dict[str, AccountQuota]:
    """The room of each account that has a limit. `ahead` adds the places that are soon free."""
    limited = {each.account: each for each in states if each.has_max_pending or each.paced}
    found = places(tx, limited.values(), ahead=ahead)
    for account, task in tx.direct(_CLAIMED_AHEAD) if found else ():
        if account in found:
            found[account] = found[account].less(task, CLAIMED_FLOW)
    for account, pace in _paces(tx, [each for each in limited.values() if each.paced]).items():
        quota = found.get(account, UNLIMITED)
        found[account] = quota._replace(paced=pace.paced, paced_at=pace.paced_at)
    return found


def places(
    tx: Tx, states: Iterable[ProfileState], *, ahead: bool = False
) -> dict[str, AccountQuota]:
    """What the pending jobs leave of each account's `max_pending`."""
    limited = {each.account: each for each in states if each.has_max_pending}
    if not limited:
        return {}
    flows = {name: each.max_pending or math.inf for name, each in limited.items()}
    by_task = {name: json.loads(each.max_pending_by_task or "{}") for name, each in limited.items()}
    # The other tabs are for the polls that free the places.
    tabs = {name: each.tabs // 2 if ahead else 0 for name, each in limited.items()}
    counted_ahead = set()
    soon = {"now": tx.now, "since": tx.now - limits.DUE_SOON_FOR}
    for account, taken, task, due in tx.all(_TAKEN, names=sql.pack_each(limited), **soon):
        if freed := min(due, tabs[account]):
            tabs[account] -= freed
            counted_ahead.add(account)
        flows[account] -= taken - freed
        if task in by_task[account]:
            by_task[account][task] -= taken - freed
    return {
        name: AccountQuota(flows[name], by_task=by_task[name], ahead=name in counted_ahead)
        for name in limited
    }


def _paces(tx: Tx, paced: list[ProfileState]) -> dict[str, AccountQuota]:
    if not paced:
        return {}
    starting = dict(tx.all(_STARTING))
    windows = sql.pack((each.account, tx.now - (each.rate_period or 0)) for each in paced)
    started = {row[0]: row[1:] for row in tx.all(_STARTED, windows=windows)}
    found = {}
    for each in paced:
        in_window, oldest, latest = started.get(each.account, (0, 0.0, 0.0))
        allowed, waits = math.inf, []
        if each.rate_count and each.rate_period:
            allowed = each.rate_count - in_window
            if allowed <= 0:
                waits.append(oldest + each.rate_period)
        if each.gap:
            # One at a time: the gap is counted from when the one before is known to be over.
            allowed = min(allowed, 1)
            if latest + each.gap > tx.now:
                allowed = 0
                waits.append(latest + each.gap)
        found[each.account] = AccountQuota(
            paced=allowed - starting.get(each.account, 0), paced_at=max(waits, default=None)
        )
    return found
