"""One transaction: its connection, its time, and the events that it will append."""

import json
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    Connection,
    CursorResult,
    Executable,
    Table,
    Text,
    bindparam,
    func,
    insert,
    select,
    text,
)

from leasewright.model.access import Scope
from leasewright.model.profile_state import Lease
from leasewright.model.secret_arguments import Sealer
from leasewright.store.db import direct, sql
from leasewright.store.db.schema import events

CHANNEL = "leasewright"
CHUNK = sql.PART_ROWS
LOCK_WAIT = 60

_COLUMNS = {column.name: column.type for column in events.c if column.name not in ("id", "actor")}
_APPEND = insert(events).from_select(
    [*_COLUMNS, "actor"], select(sql.rows("events", **_COLUMNS), bindparam("who", type_=Text))
)
_NOTIFY = select(func.pg_notify(CHANNEL, bindparam("route", type_=Text)))
_APPEND_AND_NOTIFY = _NOTIFY.add_cte(_APPEND.cte())
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Context(NamedTuple):
    """What every transaction of one `Database` object is given."""

    cipher: Sealer | None = None
    actor: str | None = None
    """Whom its events name."""
    scope: Scope | None = None
    """What lists show and changes may touch, where that is limited."""


class Tx:
    def __init__(
        self,
        connection: Connection,
        now: float,
        asked_at: float,
        context: Context,
        file: Path | None,
    ) -> None:
        self.cipher, self.actor, self.scope = context
        self.connection = connection
        self.now = now
        self.asked_at = asked_at
        """The monotonic time just before `now` was read, and after any wait for SQLite's lock."""
        self.clock_offset = now - time.monotonic()
        self.file = file
        """SQLite's database, with any symbolic link followed."""
        self.turn: Literal["alone", "shared"] | None = None
        """See `turns`."""
        self.postgresql = connection.dialect.name == "postgresql"
        self._events: list[tuple[Any, ...]] = []
        self._notified: set[str] = set()

    def run(self, statement: Executable, /, **parameters: Any) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def all(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(statement, parameters).all()

    def direct(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        """As `all`, for a constant that runs for every job. It need not give rows."""
        return direct.execute(self.connection, statement, parameters)

    def first(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).first()

    def scalar(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).scalar()

    def begin_turn(self, turn: Literal["alone", "shared"]) -> None:
        self.turn = turn
        # The wait for it may have been long.
        self.now = time.monotonic() + self.clock_offset

    def lift_time_limits(self) -> None:
        """Let this transaction last as long as a whole store needs."""
        if self.postgresql:
            for limit in ("idle_in_transaction_session_timeout", "statement_timeout"):
                self.run(text(f"SET LOCAL {limit} = 0"))

    def upsert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return upsert(table, self.postgresql)

    def put(self, table: Table, /, **row: Any) -> None:
        """Insert the row, or change the given columns of the one with its primary key."""
        self.connection.execute(_put(table, self.postgresql, tuple(row)), row)

    def emit(
        self,
        kind: str,
        job: int | None = None,
        account: str | None = None,
        profile: str | None = None,
        /,
        **data: Any,
    ) -> None:
        """Record a change that was not made under a lease."""
        encoded = _encode(data) if data else None
        self._events.append((self.now, kind, job, account, profile, None, None, encoded))

    def emit_under(
        self, lease: Lease, at: float, kind: str, job: int | None, data: dict[str, Any] | None
    ) -> None:
        encoded = _encode(data) if data else None
        self._events.append(
            (at, kind, job, lease.account, lease.profile, lease.token, lease.worker, encoded)
        )

    def notify(self, route: str = "") -> None:
        """Hurry the workers: a job is due on this route, or with no route, something changed."""
        self._notified.add(route)

    def flush(self) -> None:
        route = next(iter(self._notified)) if len(self._notified) == 1 else ""
        notify = self.postgresql and bool(self._notified)
        for part in sql.pack_in_parts(self._events):
            if notify:
                self.direct(_APPEND_AND_NOTIFY, events=part, who=self.actor, route=route)
            else:
                self.direct(_APPEND, events=part, who=self.actor)
        if notify and not self._events:
            self.direct(_NOTIFY, route=route)
        self._events.clear()
        self._notified.clear()


def upsert(table: Table, postgresql: bool) -> Any:
    if postgresql:
        from sqlalchemy.dialects.postgresql import insert as postgresql_insert

        return postgresql_insert(table)
    from sqlalchemy.dialects.sqlite import insert as sqlite_insert

    return sqlite_insert(table)


@cache
def _put(table: Table, postgresql: bool, names: tuple[str, ...]) -> Any:
    new = upsert(table, postgresql)
    changes = {name: new.excluded[name] for name in names}
    return new.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
