"""Changing and listing accounts. An account is listed while it has a profile."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import select, update

from leasewright.errors import Forbidden
from leasewright.model import funds, money
from leasewright.model.funds import Purse
from leasewright.model.money import Budget, Price
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import AccountRecord
from leasewright.model.values import moment, spell_seconds
from leasewright.store import scope
from leasewright.store.db.schema import accounts, profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.money import balances, budgets, purses
from leasewright.store.profiles import profile_states

_RESTS = "cooldown_until", "silent_until", "busy_until", "busy_pause"
NO_RESTS: dict[str, Any] = {**dict.fromkeys(_RESTS, 0), "dry": None}


def lock(tx: Tx, name: str) -> None:
    tx.all(select(accounts.c.name).where(accounts.c.name == name).with_for_update(key_share=True))


def change(tx: Tx, name: str, columns: Mapping[str, Any], event: str) -> None:
    get(tx, name)
    if tx.scope and not tx.scope.has_whole(name):
        raise Forbidden(f"Account {name} also has profiles that this token cannot change.")
    if columns:
        tx.run(update(accounts).where(accounts.c.name == name).values(dict(columns)))
        tx.emit(event, None, name, None, **columns)
        tx.notify()


def set_limits(
    tx: Tx,
    name: str,
    columns: Mapping[str, Any],
    by_task: Mapping[str, int | None],
    budget: Sequence[Budget] | None,
) -> None:
    """None lifts a task's `max_pending`, or every budget."""
    lock(tx, name)
    if by_task:
        merged = {**get(tx, name).max_pending_by_task, **by_task}
        kept = {task: most for task, most in merged.items() if most}
        columns = {**columns, "max_pending_by_task": json.dumps(kept) if kept else None}
    change(tx, name, columns, "account_changed")
    if budget is None or budget:
        budgets.set_account(tx, name, budget)


def resume(tx: Tx, name: str) -> None:
    change(tx, name, {"paused": False, **NO_RESTS}, "resumed")
    balances.forget(tx, name)


def get(tx: Tx, name: str) -> AccountRecord:
    if found := listed(tx, name):
        return found[0]
    raise profile_states.no_account(name)


def listed(tx: Tx, only: str | None = None) -> list[AccountRecord]:
    query = profile_states.PROFILE_STATES.order_by(profiles.c.account, profiles.c.name)
    query = query.where(scope.profiles(tx))
    if only is not None:
        query = query.where(profiles.c.account == only)
    members: dict[str, list[ProfileState]] = {}
    for row in tx.all(query):
        members.setdefault(row.account, []).append(ProfileState._make(row))
    pending = profile_states.pending(tx, members)
    own = purses.by_owner(tx, map(funds.of_account, members))
    prices = [*purses.prices(tx).values()] if own else []
    return [
        _record(group, pending.get(name, 0), own.get(funds.of_account(name), []), prices, tx.now)
        for name, group in members.items()
    ]


def _is_short(purse: Purse, prices: Sequence[Price]) -> bool:
    """Whether the balance is too low for the cheapest task, as far as that is known."""
    needs = [each.amount or purse.short_of for each in prices if each.unit == purse.unit]
    return purse._replace(reserved=0).credit < min(filter(None, needs), default=1)


def _record(
    members: list[ProfileState],
    pending: int,
    own: Sequence[Purse],
    prices: Sequence[Price],
    now: float,
) -> AccountRecord:
    first = members[0]
    dry = {unit for unit, each in funds.dry_units(first.dry).items() if each.until > now}
    held, names = first.leased(now), [member.name for member in members]
    return AccountRecord(
        name=first.account,
        profiles=names,
        paused=first.account_paused,
        cooldown_until=moment(first.cooldown_until) if first.cooldown_until > now else None,
        max_pending=first.max_pending,
        pending=pending,
        rate=f"{first.rate_count}/{spell_seconds(first.rate_period)}"
        if first.rate_period
        else None,
        gap=first.gap,
        holder=first.holder_name if held else None,
        leased_profile=first.leased_profile if held and first.leased_profile in names else None,
        token=first.token,
        lease_expires_at=moment(first.expires_at) if held else None,
        max_pending_by_task=json.loads(first.max_pending_by_task or "{}"),
        busy_until=moment(first.busy_until) if first.busy_until > now else None,
        spent=purses.spent(own),
        budget={
            each.unit: f"{money.exact(each.budget)}/{spell_seconds(each.period)}"
            for each in own
            if each.budget is not None and each.period
        },
        budget_left=purses.left(own),
        balance={each.unit: money.exact(each.balance) for each in own if each.balance is not None},
        balance_error=next((each.trouble for each in own if each.trouble), None),
        out_of_credit=sorted(dry | {each.unit for each in own if _is_short(each, prices)}),
    )
