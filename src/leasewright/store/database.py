"""Connections and transactions.

A transaction is a plain function that runs whole on the calling thread. Async code runs it in a
thread, so cancelling a task cannot split one.
"""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError
from sqlalchemy.pool import QueuePool

from leasewright.errors import InvalidInput, StorageError
from leasewright.model.secrets import redact
from leasewright.store.transaction import Tx

P = ParamSpec("P")
T = TypeVar("T")

_FORM = "Write LEASEWRIGHT_DB as sqlite:///PATH or postgresql://user:password@host/database."
_OLDEST_SQLITE = (3, 35)
_LOCK_WAIT = 60
_TRIES = 3
_DEADLOCK = "40P01"
_SQLITE_NOW = "SELECT (julianday('now') - 2440587.5) * 86400"
# Every write is meant to walk an index. A queue's tables grow from empty faster than their
# statistics do, and a plan cached in between would scan them whole.
_INDEXED = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "plan_cache_mode": "force_generic_plan",
}
# A cut network sends no error, so give up on silence. The URL's own options win.
_POSTGRESQL_OPTIONS = {
    "application_name": "leasewright",
    "connect_timeout": "10",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}


class DatabaseUnavailable(StorageError):
    """The database is down, locked or full. The same transaction may work later."""


class Database:
    def __init__(self, url: str, *, idle_limit: float = 10.0) -> None:
        """`idle_limit` is how long PostgreSQL lets a frozen process sit in a transaction."""
        self.url = _parse(url)
        self.path = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        self.engine = _sqlite(self.url) if self.path else _postgresql(self.url)
        # SQLite's own wait for its write lock is a sleep, so threads queue here instead.
        self._writing: AbstractContextManager[Any] = (
            threading.Lock() if self.path else nullcontext()
        )
        # Set for one transaction at a time, since a pooler may lend the session to others.
        local = {
            "idle_in_transaction_session_timeout": f"{idle_limit * 1000:.0f}",
            "lock_timeout": f"{_LOCK_WAIT}s",
            "jit": "off",
        }
        self._begin_plain = _postgresql_now(local)
        self._begin_indexed = _postgresql_now(local | _INDEXED)

    def __str__(self) -> str:
        if self.path:
            return str(self.path)
        return redact(self.url.set(drivername="postgresql").render_as_string(hide_password=True))

    def write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._writing:
            return self._transact("BEGIN IMMEDIATE", True, lambda tx: work(tx, *args, **kwargs))

    def read(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transact("BEGIN", False, lambda tx: work(tx, *args, **kwargs))

    def read_indexed(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `read`, for queries that are repeated often and written to walk an index."""
        return self._transact("BEGIN", True, lambda tx: work(tx, *args, **kwargs))

    def close(self) -> None:
        self.engine.dispose()

    def _transact(self, begin: str, indexed: bool, work: Callable[[Tx], T]) -> T:
        tries_left = _TRIES
        while True:
            tries_left -= 1
            tx = None
            try:
                with self.engine.connect() as connection:
                    tx = Tx(connection, self._begin(connection, begin, indexed))
                    result = work(tx)
                    tx.flush()
                    connection.commit()
                    return result
            except DBAPIError as error:
                stale_connection = tx is None and error.connection_invalidated
                deadlock = getattr(error.orig, "sqlstate", None) == _DEADLOCK
                if not (tries_left and (stale_connection or deadlock)):
                    raise self.explain(error) from None

    def _begin(self, connection: Connection, begin: str, indexed: bool) -> float:
        if self.path:
            connection.exec_driver_sql(begin)
            query = _SQLITE_NOW
        else:
            query = self._begin_indexed if indexed else self._begin_plain
        return float(connection.exec_driver_sql(query).scalar_one())

    def explain(self, error: DBAPIError) -> StorageError:
        cause = redact(str(error.orig).partition("\n")[0]).rstrip(".")
        if error.connection_invalidated or isinstance(error, OperationalError | InterfaceError):
            return DatabaseUnavailable(f"The database {self} cannot be used: {cause}.")
        return StorageError(f"The database {self} reported an error: {cause}.")


def _postgresql_now(settings: dict[str, str]) -> str:
    calls = ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())
    return f"SELECT date_part('epoch', clock_timestamp()), {calls}"


def _parse(text: str) -> URL:
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise InvalidInput(f"The database URL cannot be read. {_FORM}") from None
    kind = url.drivername.partition("+")[0]
    if kind in ("postgres", "postgresql"):
        # The rest of such a password would be taken for the host or the database, and shown.
        if text.split(":", 2)[-1].count("@") > 1:
            raise InvalidInput("Write the @ in the database password as %40.")
        return url.set(drivername="postgresql+psycopg")
    if kind != "sqlite":
        raise InvalidInput(f"Leasewright does not run on {kind}. {_FORM}")
    if not url.database or url.database == ":memory:":
        raise InvalidInput(f"The SQLite database must be a file. {_FORM}")
    return URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))


def _sqlite(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StorageError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Leasewright needs 3.35 or later."
        )
    engine = _engine(url, isolation_level=None, timeout=_LOCK_WAIT, check_same_thread=False)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgresql(url: URL) -> Engine:
    options = {name: value for name, value in _POSTGRESQL_OPTIONS.items() if name not in url.query}
    try:
        engine = _engine(url, **options)
    except ImportError:
        raise InvalidInput(
            'PostgreSQL needs the postgres extra. In the checkout: pip install ".[postgres]"'
        ) from None

    @event.listens_for(engine, "connect", insert=True)
    def configure(connection: Any, _: object) -> None:
        from psycopg import IsolationLevel

        connection.isolation_level = IsolationLevel.READ_COMMITTED
        # A pooler announces a made-up process id. Behind one, prepared statements may land on
        # another client's session.
        (serving,) = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
        connection.commit()
        connection.prepare_threshold = 1 if serving == connection.info.backend_pid else None

    return engine


def _engine(url: URL, **connect_args: Any) -> Engine:
    # Unlimited overflow: a heartbeat must never wait for another thread's connection.
    return create_engine(
        url,
        poolclass=QueuePool,
        pool_size=4,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
        # It takes a join through `sql.looked_up` for no join at all.
        enable_from_linting=False,
        connect_args=connect_args,
    )
