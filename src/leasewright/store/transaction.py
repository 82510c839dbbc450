"""One transaction: its connection, its time, and the events that it will append."""

import json
import time
from collections.abc import Sequence
from typing import Any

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
)

from leasewright.model.standing import Lease
from leasewright.store import sql
from leasewright.store.schema import events

CHANNEL = "leasewright"
CHUNK = 5_000

_COLUMNS = {column.name: column.type for column in events.c if column.name != "id"}
_APPEND = insert(events).from_select(list(_COLUMNS), select(sql.rows("events", **_COLUMNS)))
_NOTIFY = select(func.pg_notify(CHANNEL, bindparam("news", type_=Text)))
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Tx:
    def __init__(self, connection: Connection, now: float) -> None:
        self.connection = connection
        self.now = now
        self.clock_offset = now - time.monotonic()
        self.postgresql = connection.dialect.name == "postgresql"
        self._events: list[tuple[Any, ...]] = []
        self._news: set[str] = set()

    def run(self, statement: Executable, /, **parameters: Any) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def all(self, statement: Executable, /, **parameters: Any) -> Sequence[Any]:
        return self.connection.execute(statement, parameters).all()

    def first(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).first()

    def scalar(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.connection.execute(statement, parameters).scalar()

    def upsert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.postgresql:
            from sqlalchemy.dialects.postgresql import insert as postgresql_insert

            return postgresql_insert(table)
        from sqlalchemy.dialects.sqlite import insert as sqlite_insert

        return sqlite_insert(table)

    def put(self, table: Table, /, **row: Any) -> None:
        """Insert the row, or change the given columns of the one with its primary key."""
        statement = self.upsert(table).values(row)
        self.run(statement.on_conflict_do_update(index_elements=table.primary_key, set_=row))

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
        self._news.add(route)

    def flush(self) -> None:
        for start in range(0, len(self._events), CHUNK):
            self.run(_APPEND, events=sql.pack(self._events[start : start + CHUNK]))
        self._events.clear()
        if self._news and self.postgresql:
            news = self._news.pop() if len(self._news) == 1 else ""
            self.run(_NOTIFY, news=news)
