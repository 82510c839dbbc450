"""`client.accounts`."""

from __future__ import annotations

import builtins
from datetime import timedelta
from typing import Any

from leasewright.client.connection import Connection, threaded
from leasewright.model import limits
from leasewright.model.records import AccountRecord
from leasewright.model.values import check_integer, check_name, check_rate, check_seconds
from leasewright.store.profiles import accounts


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


UNCHANGED: Any = _Unchanged()


class Accounts:
    """This is `client.accounts`. An account comes into being with its first profile."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, name: str) -> AccountRecord:
        """Return the account as it is now, or raise `NotFound`."""
        return self._connection.db.read(accounts.get, check_name("account", name))

    def list(self) -> builtins.list[AccountRecord]:
        """Return every account, by name."""
        return self._connection.db.read(accounts.listed)

    def set(
        self,
        name: str,
        *,
        max_pending: int | None = UNCHANGED,
        rate: str | None = UNCHANGED,
        gap: float | timedelta | str | None = UNCHANGED,
    ) -> AccountRecord:
        """Change the given limits; None lifts one. A `rate` is written as `10/h` or `3/15m`."""
        columns: dict[str, Any] = {}
        if max_pending is not UNCHANGED:
            columns["max_pending"] = (
                None
                if max_pending is None
                else check_integer("max_pending", max_pending, 1, limits.COUNT)
            )
        if rate is not UNCHANGED:
            columns["rate_count"], columns["rate_period"] = (
                (None, None) if rate is None else check_rate(rate)
            )
        if gap is not UNCHANGED:
            columns["gap"] = None if gap is None else check_seconds("The gap", gap) or None
        return self._change(name, columns, "account_changed")

    def pause(self, name: str) -> AccountRecord:
        """Start no more jobs on any of the account's profiles."""
        return self._change(name, {"paused": True}, "paused")

    def resume(self, name: str) -> AccountRecord:
        """End the account's pause, and any cooldown."""
        return self._change(
            name, {"paused": False, "cooldown_until": 0, "silent_until": 0}, "resumed"
        )

    def _change(self, name: str, columns: dict[str, Any], event: str) -> AccountRecord:
        self._connection.db.write(accounts.change, check_name("account", name), columns, event)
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
