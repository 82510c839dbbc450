"""Brings a database to this release's schema, however many processes start at once."""

import math
import threading
from pathlib import Path

from sqlalchemy import column, func, select, table, text
from sqlalchemy.exc import DBAPIError

from leasewright.errors import StorageError
from leasewright.store.db import meta
from leasewright.store.db.database import Database
from leasewright.store.db.schema import VERSION_TABLE, accounts, workers
from leasewright.store.db.transaction import Tx

# Oldest first. Listed here so that a current database is recognised without loading Alembic.
REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006", "0007", "0008")

_ADVISORY_LOCK = 0x6C65617365
# SQL_ASCII stores the UTF-8 that it is sent, as it is.
_ENCODINGS = ("UTF8", "SQL_ASCII")
# Alembic keeps the running migration in a global.
_alembic = threading.Lock()


def migrate(db: Database) -> None:
    if db.path:
        _prepare_file(db, db.path)
    if db.read(_revision, db) != REVISIONS[-1]:
        db.write(_upgrade, db)


def _prepare_file(db: Database, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with db.engine.connect() as connection:
            if connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal":
                return
            from filelock import FileLock

            # SQLite refuses, and does not wait, when two processes change the mode together.
            with FileLock(f"{path}.lock"):
                connection.exec_driver_sql("PRAGMA journal_mode = WAL").scalar()
    except OSError as error:
        raise StorageError(f"Cannot make the database {path}: {error.strerror}.") from None
    except DBAPIError as error:
        raise db.explain(error) from None


def _revision(tx: Tx, db: Database) -> str | None:
    exists = (
        "SELECT to_regclass(:name) IS NOT NULL"
        if tx.postgresql
        else "SELECT count(*) FROM sqlite_master WHERE name = :name"
    )
    if not tx.scalar(text(exists), name=VERSION_TABLE):
        _check_encoding(tx, db)
        return None
    found: str | None = tx.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    if found is not None and found not in REVISIONS:
        raise StorageError(
            f"The database {db} was written by a newer release of Leasewright (schema {found}; "
            f"this release knows up to {REVISIONS[-1]}). Upgrade Leasewright on this machine."
        )
    return found


def _check_encoding(tx: Tx, db: Database) -> None:
    """Asked of a new store only, since one that exists must go on opening."""
    if tx.postgresql and (found := tx.scalar(text("SHOW server_encoding"))) not in _ENCODINGS:
        raise StorageError(
            f"The database {db} has the encoding {found}, which cannot hold every text that a "
            "site may send. Make one with: CREATE DATABASE NAME ENCODING 'UTF8' LOCALE 'C' "
            "TEMPLATE template0"
        )


def _upgrade(tx: Tx, db: Database) -> None:
    if tx.postgresql:
        # Loading Alembic can outlast the idle limit on a busy machine.
        tx.run(text("SET LOCAL idle_in_transaction_session_timeout = '120s'"))
        tx.run(text("SET LOCAL lock_timeout = 0"))
        tx.run(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
    if (found := _revision(tx, db)) == REVISIONS[-1]:
        return
    if found:
        # First without the locks, so that a refusal holds up nobody's heartbeat.
        _refuse_if_in_use(tx, db)
        if tx.postgresql:
            tx.run(text(f"LOCK TABLE {workers.name}, {accounts.name}"))
            _refuse_if_in_use(tx, db)
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx.connection})
    config.set_main_option("script_location", "leasewright.store.db:migrations")
    with _alembic:
        command.upgrade(config, "head")


def _refuse_if_in_use(tx: Tx, db: Database) -> None:
    """Whoever is there has opened the old schema, and so is of an older release."""
    if meta.read(tx).get(meta.IDENTITY) not in (None, meta.identity(tx)):
        return  # A copy has the rows of the original's workers.
    alive, last = [], tx.now
    # A lease that was taken since its holder's last heartbeat outlasts the holder's row.
    lease = select(func.max(accounts.c.expires_at)).where(accounts.c.holder == workers.c.id)
    holders = select(*workers.c["name", "pid", "host", "expires_at"], lease.scalar_subquery())
    for name, pid, host, seen_until, held_until in tx.all(holders.order_by(workers.c.name)):
        if (until := max(seen_until, held_until or 0)) > tx.now:
            alive.append(f"{name} (process {pid} on {host})")
            last = max(last, until)
    if alive:
        raise StorageError(
            f"The database {db} cannot be upgraded while an older release of Leasewright works on "
            f"it: {', '.join(alive)}. Nothing was changed. Stop each one, and try again. If they "
            f"have died, their leases end within {math.ceil(last - tx.now)} s."
        )
