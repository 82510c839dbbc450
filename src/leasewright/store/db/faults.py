"""Tells the database's errors that may pass from those that a transaction would meet again."""

import sqlite3

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from leasewright.errors import StorageError

DEADLOCK = "40P01"
LOCK_TIMEOUT = "55P03"
UNTRANSLATABLE = "22P05"
_READ_ONLY = "25006"
# Whole classes of SQLSTATE, and single codes.
_PASSING = (
    "08",  # connection exception
    "25P03",  # idle_in_transaction_session_timeout
    "40",  # transaction rollback
    "53",  # insufficient resources
    "55006",  # object_in_use
    LOCK_TIMEOUT,
    "57",  # operator intervention
    "58",  # system error
)
_OVERLOADED = (
    "25P04",  # transaction_timeout
    "53200",  # out_of_memory
    "53400",  # configuration_limit_exceeded
    "57014",  # query_canceled, as by statement_timeout
)
_SQLITE_PASSING = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_INTERRUPT,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_SCHEMA,
)


class DatabaseUnavailable(StorageError):
    """The database is down, read-only, locked or full. The same transaction may work later."""


class DatabaseOverloaded(DatabaseUnavailable):
    """It ran out of time or memory: either it is busy, or the transaction is too much for it."""


def sqlstate(cause: BaseException | None) -> str:
    return getattr(cause, "sqlstate", None) or ""


def is_read_only(cause: BaseException | None) -> bool:
    return sqlstate(cause) == _READ_ONLY or _sqlite_code(cause) == sqlite3.SQLITE_READONLY


def is_busy(cause: BaseException | None) -> bool:
    return _sqlite_code(cause) == sqlite3.SQLITE_BUSY


def classify(error: DBAPIError) -> type[StorageError]:
    state, code = sqlstate(error.orig), _sqlite_code(error.orig)
    if state in _OVERLOADED or code == sqlite3.SQLITE_NOMEM:
        return DatabaseOverloaded
    # An error at connecting has no code, and says nothing about the transaction.
    unreachable = (
        not (state or code)
        and error.statement is None
        and isinstance(error, OperationalError | InterfaceError)
    )
    passing = state.startswith(_PASSING) or code in _SQLITE_PASSING or is_read_only(error.orig)
    if passing or unreachable or error.connection_invalidated:
        return DatabaseUnavailable
    return StorageError


def _sqlite_code(cause: BaseException | None) -> int:
    """The primary result code, which is the low byte of the extended one."""
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF
