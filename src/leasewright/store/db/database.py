"""Connections and transactions.

A transaction is a plain function that runs whole on the calling thread. Async code runs it in a
thread, so cancelling a task cannot split one.
"""

import re
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import unquote

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    create_engine,
    event,
    literal_column,
    make_url,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.pool import QueuePool

from leasewright.errors import InvalidInput, StorageError
from leasewright.model.secrets import redact
from leasewright.store.db import direct, faults, stalls, wal
from leasewright.store.db.faults import DatabaseUnavailable as DatabaseUnavailable
from leasewright.store.db.transaction import LOCK_WAIT, Context, Tx

P = ParamSpec("P")
T = TypeVar("T")

_FORM = "Write LEASEWRIGHT_DB as sqlite:///PATH or postgresql://user:password@host/database."
_OLDEST_SQLITE = (3, 35)
_TRIES = 3
_BEGIN_READ, _BEGIN_WRITE = text("BEGIN"), text("BEGIN IMMEDIATE")
# Without fullfsync, macOS leaves a commit in the drive's cache. Other systems ignore it.
_SQLITE_PRAGMAS = ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA foreign_keys = ON")
_SQLITE_NOW: Executable = select(literal_column("(julianday('now') - 2440587.5) * 86400"))
# Every write is meant to walk an index. A queue's tables grow from empty faster than their
# statistics do, and a plan cached in between would scan them whole.
_INDEXED = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "plan_cache_mode": "force_generic_plan",
}
# A commit that is acknowledged and then lost may be a job's intent. Only remote_apply is stronger.
_DURABLE = (
    "set_config('synchronous_commit', CASE current_setting('synchronous_commit') "
    "WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)"
)
# A cut network sends no error, so give up on silence. The URL's own options win.
_POSTGRESQL_OPTIONS = {
    "application_name": "leasewright",
    "connect_timeout": "10",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}
# The time limit is for each host, and a dead one must leave time to renew a lease at the next.
_SEVERAL_HOSTS_OPTIONS = {"target_session_attrs": "read-write", "connect_timeout": "5"}
_HOST_LIST = re.compile(r"postgres[\w+]*://(?:[^:/]*(?::[^@]*)?@)?+([^/?]*,[^/?]*)")
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]*))?")


class Database:
    def __init__(self, url: str, *, idle_limit: float = 10.0) -> None:
        """`idle_limit` is how long PostgreSQL lets a frozen process sit in a transaction."""
        self.context = Context()
        self.writes = 0
        self.url = _parse(url)
        self.path = sqlite_file(url)
        self.engine = _sqlite(self.url) if self.path else _postgresql(self.url)
        self._file = self.path.resolve() if self.path else None
        self._wal = wal.log_of(self.path) if self.path else None
        # SQLite's own wait for its write lock is a sleep, so threads queue here instead.
        self._writing: AbstractContextManager[Any] = (
            threading.Lock() if self.path else nullcontext()
        )
        # Set for one transaction at a time, since a pooler may lend the session to others.
        local = {
            "idle_in_transaction_session_timeout": f"{idle_limit * 1000:.0f}",
            "lock_timeout": f"{LOCK_WAIT}s",
            "jit": "off",
        }
        self._begin_plain = _postgresql_now(local)
        self._begin_indexed = _postgresql_now(local | _INDEXED)

    def __str__(self) -> str:
        if self.path:
            return str(self.path)
        shown = self.url.set(drivername="postgresql").render_as_string(hide_password=True)
        return redact(shown).replace("%2C", ",")

    def write(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        with stalls.writing(), self._writing:
            self.writes += 1
            return self._transact(_BEGIN_WRITE, True, lambda tx: work(tx, *args, **kwargs))

    def write_and_yield(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `write`, for one of a long series."""
        started = time.monotonic()
        result = self.write(work, *args, **kwargs)
        if self.path:
            # Other processes poll for SQLite's one write lock, and must sometimes find it free.
            time.sleep(time.monotonic() - started)
        return result

    def read(self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return self._transact(_BEGIN_READ, False, lambda tx: work(tx, *args, **kwargs))

    def read_indexed(
        self, work: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """As `read`, for queries that are repeated often and written to walk an index."""
        return self._transact(_BEGIN_READ, True, lambda tx: work(tx, *args, **kwargs))

    def close(self) -> None:
        self.engine.dispose()

    def _transact(self, begin: Executable, indexed: bool, work: Callable[[Tx], T]) -> T:
        tries_left, started = _TRIES, time.monotonic()
        while True:
            tx = None
            try:
                with self.engine.connect() as connection:
                    self._open(connection, begin)
                    asked_at = time.monotonic()
                    now = self._begin(connection, indexed)
                    tx = Tx(connection, now, asked_at, self.context, self._file)
                    result = work(tx)
                    tx.flush()
                    connection.commit()
                    return result
            except DBAPIError as error:
                if self._waits_on(error, tx, started):
                    continue
                tries_left -= 1
                stale_connection = tx is None and error.connection_invalidated
                deadlock = faults.sqlstate(error.orig) == faults.DEADLOCK
                if read_only := faults.is_read_only(error.orig):
                    # After a failover, only a new connection finds the primary.
                    self.engine.dispose()
                if not (tries_left and (stale_connection or deadlock or read_only)):
                    raise self.explain(error) from None

    def _waits_on(self, error: DBAPIError, tx: Tx | None, started: float) -> bool:
        """Whether it was kept from a lock, and should ask again."""
        if tx is not None:
            gave_way = tx.turn == "shared" and faults.sqlstate(error.orig) == faults.LOCK_TIMEOUT
            return gave_way and time.monotonic() - started < LOCK_WAIT
        # Whoever has SQLite's lock may take as long as it needs, unless it has stopped writing.
        if self._file and self._wal and faults.is_busy(error.orig):
            with suppress(OSError):
                written_at = max(file.stat().st_mtime for file in (self._file, self._wal))
                return abs(time.time() - written_at) < LOCK_WAIT
        return False

    def _open(self, connection: Connection, begin: Executable) -> None:
        if self._wal and begin is _BEGIN_WRITE:
            wal.checkpoint_if_due(connection, self._wal)
        # SQLAlchemy sees no direct statement, and commits only what it knows to have begun.
        connection.begin()
        if self._wal:
            direct.execute(connection, begin, {})

    def _begin(self, connection: Connection, indexed: bool) -> float:
        """Run the transaction's first statement, which gives the database's time."""
        query = self._begin_indexed if indexed else self._begin_plain
        return float(direct.execute(connection, _SQLITE_NOW if self._wal else query, {})[0][0])

    def explain(self, error: DBAPIError) -> StorageError:
        cause = redact(str(error.orig).partition("\n")[0]).rstrip(".")
        kind = faults.classify(error)
        if kind is not StorageError:
            return kind(f"The database {self} cannot be used: {cause}.")
        if faults.sqlstate(error.orig) == faults.UNTRANSLATABLE and "encoding" in cause:
            cause += ". Move the store to a database with the encoding UTF8"
        return StorageError(f"The database {self} reported an error: {cause}.")


def _postgresql_now(settings: dict[str, str]) -> Executable:
    calls = [f"set_config('{name}', '{value}', true)" for name, value in settings.items()]
    return select(*map(literal_column, ["date_part('epoch', clock_timestamp())", _DURABLE, *calls]))


def sqlite_file(text: str) -> Path | None:
    """The file that a database's URL names, if it is SQLite's."""
    url = _parse(text)
    return Path(url.database or "") if url.drivername == "sqlite" else None


def _parse(text: str) -> URL:
    try:
        url = _make_url(text.strip())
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


def _make_url(text: str) -> URL:
    """SQLAlchemy takes libpq's `h1:5432,h2:5432` only in the form `?host=h1,h2&port=5432,5432`."""
    listed = _HOST_LIST.match(text)
    if not listed:
        return make_url(text)
    hosts, ports = [], []
    for each in listed[1].split(","):
        if not (address := _HOST.fullmatch(each)):
            raise ValueError
        hosts.append(unquote(address["ipv6"] or address["name"]))
        ports.append(address["port"] or "")
    url = make_url(text[: listed.start(1)] + text[listed.end(1) :])
    query = {"host": ",".join(hosts)} | ({"port": ",".join(ports)} if any(ports) else {})
    return url.update_query_dict(query)


def _sqlite(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StorageError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Leasewright needs 3.35 or later."
        )
    engine = _engine(url, isolation_level=None, timeout=LOCK_WAIT, check_same_thread=False)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in (*_SQLITE_PRAGMAS, *wal.PRAGMAS):
            connection.execute(pragma).close()

    return engine


def _postgresql(url: URL) -> Engine:
    several = "," in ",".join(url.normalized_query.get("host", ()))
    defaults = _POSTGRESQL_OPTIONS | (_SEVERAL_HOSTS_OPTIONS if several else {})
    options = {name: value for name, value in defaults.items() if name not in url.query}
    try:
        # Left to follow a SQL_ASCII database, psycopg would return bytes for text.
        engine = _engine(url, **options, client_encoding="UTF8")
    except ArgumentError:
        raise InvalidInput("The database URL needs one port number for each host.") from None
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
