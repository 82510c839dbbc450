"""Copies a store's rows from one database to another, of either kind, a few at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Table, delete, func, insert, select, text
from sqlalchemy.exc import DBAPIError

from leasewright.store.db import counters, schema
from leasewright.store.db.database import Database
from leasewright.store.db.transaction import Tx
from leasewright.store.upkeep.pruning import UNREFERENCED

# A worker's row is about a process, and the target counts its final jobs as they arrive.
# A browser that has signed out since must not find itself signed in again.
_LEFT_BEHIND = (schema.workers, schema.final_counts, schema.sign_ins)
# Parents first.
_TABLES = [table for table in schema.metadata.sorted_tables if table not in _LEFT_BEHIND]
_COUNTED = (schema.jobs, schema.events, schema.snapshots, schema.starts, schema.questions)
# A login may take 32 MB, and a job's arguments and its result 1 MB each.
_ROWS_AT_A_TIME = {schema.logins: 1, schema.snapshots: 1, schema.jobs: 50, schema.batch_rows: 50}
_ROWS_AT_A_TIME |= {schema.extensions: 1, schema.profiles: 50, schema.questions: 50}
_SMALL_ROWS_AT_A_TIME = 1_000
_USED = select(schema.blobs.c.key).where(~UNREFERENCED)


def is_empty(tx: Tx) -> bool:
    """Whether there never was a profile or a job. A waiting worker's rows do not count."""
    return not any(tx.first(select(table).limit(1)) for table in (schema.accounts, schema.jobs))


def lock_all(tx: Tx) -> None:
    if tx.postgresql:
        tx.run(text(f"LOCK TABLE {', '.join(table.name for table in _TABLES)} IN EXCLUSIVE MODE"))


def copy(target: Tx, source: Database) -> float:
    """Replace the target's rows by the source's at one moment, and return that moment."""
    for table in reversed(_TABLES):
        target.run(delete(table))
    try:
        return source.read(_copy, target)
    except _TargetFailed as failed:
        raise failed.error from None


class _TargetFailed(Exception):
    """Carries the target's error past the source, which would report it as its own."""

    def __init__(self, error: DBAPIError) -> None:
        self.error = error


def _copy(source: Tx, target: Tx) -> float:
    if source.postgresql:
        # The level can only be chosen before a transaction's first query.
        source.connection.rollback()
        source.run(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"))
        source.lift_time_limits()
    for table in _TABLES:
        for rows in _pages(source, table):
            _write(target, table, rows)
    for table in _COUNTED:
        highest = source.scalar(select(func.max(table.c.id))) or 0
        if target.postgresql or table is not schema.starts:
            counters.skip_to(target, table, max(highest, counters.last_id(source, table)))
    return source.now


def _pages(tx: Tx, table: Table) -> Iterator[Sequence[Any]]:
    query = select(table).where(~UNREFERENCED) if table is schema.blobs else select(table)
    size = _ROWS_AT_A_TIME.get(table, _SMALL_ROWS_AT_A_TIME)
    with tx.run(query.execution_options(yield_per=size)) as rows:
        yield from rows.partitions(size)


def _write(tx: Tx, table: Table, rows: Sequence[Any]) -> None:
    connection = tx.connection
    try:
        if tx.postgresql:
            columns = ", ".join(f'"{column.name}"' for column in table.c)
            driver: Any = connection.connection.driver_connection
            with driver.cursor().copy(f"COPY {table.name} ({columns}) FROM STDIN") as stream:
                for row in rows:
                    stream.write_row(tuple(row))
        else:
            statement = str(insert(table).compile(connection))
            connection.exec_driver_sql(statement, list(map(tuple, rows)))
    except DBAPIError as error:
        raise _TargetFailed(error) from None
    except connection.dialect.loaded_dbapi.Error as error:
        raise _TargetFailed(DBAPIError(None, None, error)) from None


def used_blobs(tx: Tx, after: str) -> list[str]:
    """The next page of the blobs that a job or a snapshot points to."""
    query = _USED.where(schema.blobs.c.key > after).order_by(schema.blobs.c.key)
    return [key for (key,) in tx.all(query.limit(_SMALL_ROWS_AT_A_TIME))]


def is_used(tx: Tx, key: str) -> bool:
    return tx.first(_USED.where(schema.blobs.c.key == key)) is not None


def sizes(tx: Tx) -> tuple[int, int]:
    """How many profiles and jobs there are."""
    unpruned = select(func.count()).where(schema.jobs.c.pruned.is_(False))
    return tx.scalar(select(func.count()).select_from(schema.profiles)), tx.scalar(unpruned)
