"""Runs a statement on the driver itself, at a third of the processor time that SQLAlchemy needs."""

import contextlib
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Connection, Dialect
from sqlalchemy.exc import DBAPIError


class _Compiled(NamedTuple):
    query: str
    constants: dict[str, Any]
    order: Sequence[str] | None
    """Of its parameters, if the driver takes them by position."""
    row: Callable[[Any], Any]


def execute(connection: Connection, statement: Any, parameters: dict[str, Any]) -> list[Any]:
    """Its rows, as named tuples. It fails as it would through SQLAlchemy."""
    driver: Any = connection.connection.driver_connection
    query, constants, order, row = _compile(statement, connection.dialect, tuple(parameters))
    given = constants | parameters
    try:
        if order is not None:
            return [*map(row, driver.execute(query, [given[name] for name in order]).fetchall())]
        # A cursor that repeats its query keeps what it has worked out about the types.
        cursors = connection.info.setdefault("cursors", {})
        cursor = cursors.get(query) or cursors.setdefault(query, driver.cursor())
        cursor.execute(query, given)
        return [*map(row, cursor.fetchall())] if cursor.rownumber is not None else []
    except connection.dialect.loaded_dbapi.Error as error:
        if lost := getattr(driver, "closed", False):
            # SQLAlchemy drops the pool's other connections only if it meets the loss itself.
            with contextlib.suppress(DBAPIError):
                connection.exec_driver_sql("SELECT 1")
        failure = connection.dialect.loaded_dbapi.Error
        raise DBAPIError.instance(
            query, None, error, failure, connection_invalidated=lost
        ) from None
    except BaseException:
        # An answer may still be on its way.
        connection.invalidate()
        raise


@lru_cache(maxsize=256)
def _compile(statement: Any, dialect: Dialect, names: tuple[str, ...]) -> _Compiled:
    compiled = statement.compile(dialect=dialect, column_keys=list(names))
    columns = [*getattr(statement, "exported_columns", ())]
    named = namedtuple("Row", [str(column.key) for column in columns], rename=True)  # type: ignore[misc]
    row: Callable[[Any], Any] = partial(tuple.__new__, named)
    flags = [at for at, column in enumerate(columns) if isinstance(column.type, Boolean)]
    if flags and not dialect.supports_native_boolean:
        row = partial(_with_flags, row, flags)
    return _Compiled(str(compiled), compiled.params, compiled.positiontup, row)


def _with_flags(row: Callable[[Any], Any], flags: list[int], stored: Any) -> Any:
    """SQLite gives a flag as a number."""
    cells = [*stored]
    for at in flags:
        if cells[at] is not None:
            cells[at] = cells[at] != 0
    return row(cells)
