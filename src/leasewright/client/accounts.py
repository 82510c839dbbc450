"""`client.accounts`."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from leasewright.client.connection import Connection, threaded
from leasewright.model import limits
from leasewright.model.money import BudgetLike, check_budgets
from leasewright.model.records import AccountLike, AccountRecord
from leasewright.model.values import check_integer, check_name, check_rate, check_seconds
from leasewright.store.profiles import accounts


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


UNCHANGED: Any = _Unchanged()


def _most(pending: object) -> int | None:
    return None if pending is None else check_integer("max_pending", pending, 1, limits.COUNT)


class Accounts:
    """This is `client.accounts`. An account comes into being with its first profile."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: AccountLike) -> AccountRecord:
        """Return the account as it is now, or raise `NotFound`."""
        return self._connection.db.read(accounts.get, check_name("account", name))

    def list(self) -> builtins.list[AccountRecord]:
        """Return every account, by name."""
        return self._connection.db.read(accounts.listed)

    def set(
        self,
        name: AccountLike,
        *,
        max_pending: int | Mapping[str, int | None] | None = UNCHANGED,
        rate: str | None = UNCHANGED,
        gap: float | timedelta | str | None = UNCHANGED,
        budget: BudgetLike | None = UNCHANGED,
    ) -> AccountRecord:
        """Change the given limits; None lifts one. A `rate` is written as `10/h` or `3/15m`.

        A `budget` has a period, as in `200/day` or `video=20/week`, and leaves other units as they
        are. `max_pending` may be a dict, which has a limit for each task that it names.
        """
        columns: dict[str, Any] = {}
        by_task = {}
        if isinstance(max_pending, Mapping):
            by_task = {check_name("task", task): _most(most) for task, most in max_pending.items()}
        elif max_pending is not UNCHANGED:
            columns["max_pending"] = _most(max_pending)
            if max_pending is None:
                columns["max_pending_by_task"] = None
        if rate is not UNCHANGED:
            columns["rate_count"], columns["rate_period"] = (
                (None, None) if rate is None else check_rate(rate)
            )
        if gap is not UNCHANGED:
            columns["gap"] = None if gap is None else check_seconds("The gap", gap) or None
        given = [] if budget is UNCHANGED else budget
        budgets = None if given is None else check_budgets(given, periodic=True)
        name = check_name("account", name)
        self._connection.db.write(accounts.set_limits, name, columns, by_task, budgets)
        return self.get(name)

    def pause(self, name: AccountLike) -> AccountRecord:
        """Start no more jobs on any of the account's profiles."""
        name = check_name("account", name)
        self._connection.db.write(accounts.change, name, {"paused": True}, "paused")
        return self.get(name)

    def resume(self, name: AccountLike) -> AccountRecord:
        """End the account's pause and any rest, and have its balance read again."""
        self._connection.db.write(accounts.resume, check_name("account", name))
        return self.get(name)


class AsyncAccounts:
    """This has the methods of `Accounts`, to be awaited."""

    def __init__(self, blocking: Accounts) -> None:
        self._blocking = blocking

    get = threaded(Accounts.get)
    list = threaded(Accounts.list)
    set = threaded(Accounts.set)
    pause = threaded(Accounts.pause)
    resume = threaded(Accounts.resume)
