"""Inserts many rows, given column by column. What they all have in common is sent once.

So is a column that repeats another, its *twin*.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Integer, Table, Text, select, text, true

from leasewright.store.db import sql
from leasewright.store.db.transaction import CHUNK, Tx

T = TypeVar("T")

# Fewer rows share one statement, since a new one takes longer to compile than they do to send.
MANY = 100
# The most bytes that JSON takes for a character.
_ESCAPED_BYTES = 6
_CACHE_KIB = 24 * 1024


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := [*islice(rest, CHUNK)]:
        yield chunk


@contextmanager
def larger_cache(tx: Tx) -> Iterator[None]:
    """For an index of digests. SQLite would write a page of it out, and read one, for each row."""
    if tx.postgresql:
        yield
        return
    before = tx.scalar(text("PRAGMA cache_size"))
    tx.run(text(f"PRAGMA cache_size = -{_CACHE_KIB}"))
    try:
        yield
    finally:
        if not tx.connection.invalidated:
            tx.run(text(f"PRAGMA cache_size = {before}"))


class Inserter:
    """`finish` adds clauses to the INSERT. With `in_order`, ids rise in the order of the rows."""

    def __init__(
        self, table: Table, finish: Callable[[Any], Any] | None = None, *, in_order: bool = False
    ) -> None:
        self._table, self._finish, self._in_order = table, finish, in_order
        self._statements: dict[tuple[Any, ...], Any] = {}

    def __call__(self, tx: Tx, columns: Mapping[str, Sequence[Any]]) -> list[Any]:
        """The columns have one length, and those that may be null have no default."""
        count = len(next(iter(columns.values())))
        own, same, twins = dict(columns), {}, {}
        if count >= MANY:
            # The first stays, so that there is a list with an entry for each row.
            for name, values in islice(columns.items(), 1, None):
                if values[0] == values[-1] and values.count(values[0]) == count:
                    same[name] = own.pop(name)[0]
                elif (
                    twin := next(each for each in own if self._is_twin(each, name, columns))
                ) != name:
                    twins[name] = twin
                    del own[name]
            same = {name: value for name, value in same.items() if value is not None}
        shape = tx.postgresql, tuple(own), tuple(same), tuple(twins.items())
        if (statement := self._statements.get(shape)) is None:
            statement = self._statements[shape] = self._statement(tx, own, same, twins)
        rows = zip(*own.values(), *[range(count)] * self._in_order, strict=True)
        parts = [sql.pack(rows)] if self._is_one_part(own, count) else sql.pack_in_parts(rows)
        shared = {"same": sql.pack([[*same.values()]])} if same else {}
        return [row for part in parts for row in tx.direct(statement, new=part, **shared)]

    def _is_twin(self, one: str, other: str, columns: Mapping[str, Sequence[Any]]) -> bool:
        alike = type(self._type(one)) is type(self._type(other))
        return alike and columns[one] == columns[other]

    def _is_one_part(self, own: Mapping[str, Sequence[Any]], count: int) -> bool:
        """Whether that is sure without spelling each row by itself, which is slow."""
        if not MANY <= count <= sql.PART_ROWS:
            return False
        texts = (values for name, values in own.items() if isinstance(self._type(name), Text))
        letters = sum(sum(map(len, filter(None, values))) for values in texts)
        return letters * _ESCAPED_BYTES <= sql.PART_BYTES

    def _type(self, name: str) -> Any:
        return self._table.c[name].type

    def _statement(
        self, tx: Tx, own: Iterable[str], same: Iterable[str], twins: Mapping[str, str]
    ) -> Any:
        order = {"place_in_list": Integer} if self._in_order else {}
        new = sql.rows("new", **{name: self._type(name) for name in own}, **order)
        cells: dict[str, Any] = {name: new.c[name] for name in own}
        cells |= {name: new.c[twin].label(name) for name, twin in twins.items()}
        if same:
            # As JSON too, so that a time is rounded alike in whichever way it travels.
            shared = sql.rows("same", **{name: self._type(name) for name in same})
            cells |= {name: select(shared.c[name]).scalar_subquery() for name in same}
        source = select(*cells.values()).where(true()).order_by(*(new.c[name] for name in order))
        statement = tx.upsert(self._table).from_select([*cells], source)
        return self._finish(statement) if self._finish else statement
