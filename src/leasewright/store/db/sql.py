"""The few spellings in which SQLite and PostgreSQL differ.

Lists travel as one JSON parameter. A statement then has one text however long its list is, so it
is compiled and planned once, and a thousand rows cost one round trip.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from sqlalchemy import (
    BindParameter,
    Boolean,
    Column,
    ColumnElement,
    Integer,
    Subquery,
    Text,
    bindparam,
    literal_column,
)
from sqlalchemy import select as _select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

# PostgreSQL refuses a jsonb value over 256 MB, and needs several times a value's size to read it.
PART_BYTES = 8 * 1024 * 1024
PART_ROWS = 5_000
# Starting the encoder takes longer than spelling a small row, so rows are spelled in groups.
_GROUP = 32
_LONGEST_CHARACTER = 4

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def pack(items: Iterable[Any]) -> str:
    """The value for the parameter of `rows`, given tuples."""
    return _encode(list(items))


def pack_in_parts(items: Iterable[Any]) -> Iterator[str]:
    """As `pack`, for a list of any size: the value for each run of the statement, in order."""
    part: list[str] = []
    size = count = 0
    rest = iter(items)
    while group := [*islice(rest, min(_GROUP, PART_ROWS - count))]:
        together = _encode(group)[1:-1]
        fits = size + len(together) * _LONGEST_CHARACTER < PART_BYTES
        for text in [together] if fits else map(_encode, group):
            part.append(text)
            size += len(text.encode())
            count += len(group) if fits else 1
            if size >= PART_BYTES or count == PART_ROWS:
                yield f"[{','.join(part)}]"
                part, size, count = [], 0, 0
    if part:
        yield f"[{','.join(part)}]"


def pack_each(items: Iterable[Any]) -> str:
    """The value for the parameter of `among`, given single values."""
    return _encode([(item,) for item in items])


def rows(parameter: str | BindParameter[str], **columns: Any) -> Subquery:
    """A table read from the named parameter, with these columns of these types."""
    given = bindparam(parameter, type_=Text) if isinstance(parameter, str) else parameter
    source = _Elements(given).table_valued("value")
    cells = []
    for index, (name, kind) in enumerate(columns.items()):
        cell = _Cell(source.c.value, literal_column(str(index), Integer))
        cell.type = kind() if isinstance(kind, type) else kind
        cells.append(cell.label(name))
    return _select(*cells).select_from(source).subquery()


def among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """Whether the column's value is in the list that the named parameter holds."""
    return one_of(column, _select(rows(parameter, item=column.type).c.item))


def within(column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
    """As `among`, for a test of many rows against a long list that is given here."""
    listed = rows(bindparam(None, pack_each(values), type_=Text), item=column.type)
    return column.in_(_select(listed.c.item))


def one_of(column: ColumnElement[Any], query: Any) -> ColumnElement[bool]:
    """`IN`, spelled so that the query runs first and its results are looked up by index."""
    return _OneOf(column, query.scalar_subquery()).as_comparison(1, 2)


def looked_up(key: Column[Any], value: ColumnElement[Any], **rest: Any) -> ColumnElement[bool]:
    """`key = value` in a join with `rows`, spelled so that each of those rows looks its key up.

    With statistics from when the table was small, PostgreSQL would scan it instead. `rest` has
    the values of the key's other columns.
    """
    again = key.table.alias()
    found = _select(again.c[key.name]).where(again.c[key.name] == value).filter_by(**rest)
    return key == found.correlate_except(again).scalar_subquery()


class _Elements(FunctionElement[Any]):
    name = "elements"
    inherit_cache = True


class _Cell(FunctionElement[Any]):
    inherit_cache = True


class _OneOf(FunctionElement[bool]):
    type = Boolean()
    inherit_cache = True


def _arguments(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> list[str]:
    return [compiler.process(clause, **options) for clause in element.clauses]


def _spell(kind: type[FunctionElement[Any]], sqlite: str, postgresql: str) -> None:
    def on_sqlite(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> str:
        return sqlite.format(*_arguments(element, compiler, **options))

    def on_postgresql(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> str:
        declared = "" if kind is _Elements else element.type.compile(compiler.dialect)
        return postgresql.format(
            *_arguments(element, compiler, **options), type=declared.partition(" COLLATE")[0]
        )

    compiles(kind)(on_sqlite)
    compiles(kind, "postgresql")(on_postgresql)


_spell(_Elements, "json_each({0})", "jsonb_array_elements(CAST({0} AS jsonb))")
_spell(_Cell, "json_extract({0}, '$[{1}]')", "CAST({0} ->> {1} AS {type})")
_spell(_OneOf, "{0} IN {1}", "{0} = ANY(ARRAY{1})")
