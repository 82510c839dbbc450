"""Ends a page at a number of items or of bytes, whichever comes first.

The items are measured before any is read, so a reader's memory does not grow with their size.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import reduce
from operator import add
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Row, Select, func

from leasewright.model.limits import MB
from leasewright.store.db import sql
from leasewright.store.db.transaction import Tx

T = TypeVar("T")

PAGE_BYTES = 4 * MB


class Page(NamedTuple, Generic[T]):
    items: list[T]
    next: int | None
    """The id to go on from, unless this is the last page."""


def size_of(tx: Tx, *texts: Any) -> ColumnElement[int]:
    # PostgreSQL knows a text's bytes without fetching it, but not its characters.
    length = func.octet_length if tx.postgresql else func.length
    return reduce(add, (func.coalesce(length(each), 0) for each in texts))


def fitting(sizes: Iterable[Sequence[int]], limit: int) -> Page[int]:
    """Of ids with their sizes, the first ones, up to and with the one that fills a page."""
    ids, room = list[int](), PAGE_BYTES
    for id, size in sizes:
        if len(ids) == limit or room < 0:
            return Page(ids, ids[-1])
        ids.append(id)
        room -= size
    return Page(ids, None)


def read(
    tx: Tx,
    queries: Sequence[Select[Any]],
    measures: tuple[ColumnElement[int], ColumnElement[int]],
    limit: int,
    records: Callable[[Sequence[Row[Any]]], Iterable[T]],
    *,
    newest_first: bool = False,
    **given: Any,
) -> Page[T]:
    """A page from queries that are in the order of their ids. `measures` are the id and size."""
    with ExitStack() as cursors:

        def sizes(query: Select[Any]) -> Iterator[Any]:
            narrow = query.with_only_columns(*measures, maintain_column_froms=True)
            # SQLite measures a row only once it is asked for.
            return iter(cursors.enter_context(tx.run(narrow.limit(limit + 1), **given)))

        merged = heapq.merge(*map(sizes, queries), key=lambda row: row[0], reverse=newest_first)
        ids, following = fitting(merged, limit)
    if not ids:
        return Page([], None)
    # With their conditions again, since on PostgreSQL a row may have changed meanwhile.
    chosen = (query.order_by(None).where(sql.among(measures[0], "page")) for query in queries)
    rows = {r.id: r for query in chosen for r in tx.all(query, page=sql.pack_each(ids), **given)}
    return Page([*records([rows[id] for id in ids if id in rows])], following)
