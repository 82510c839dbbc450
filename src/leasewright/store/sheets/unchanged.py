"""Finds the rows of a file that its batch has just as they are, while holding little for each.

They are paired as `matching` would pair them, and nothing needs to be stored for them. Wherever
the order of that module's rules could matter, the rows are left to it.
"""

from array import array
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from sqlalchemy import func, select

from leasewright.store.db.schema import batch_rows, row_aliases
from leasewright.store.db.transaction import Tx
from leasewright.store.sheets.sheet import Sheet

_NO_MORE = -1


class Unchanged:
    def __init__(self, tx: Tx, sheet: Sheet, batch: str, layouts: list[dict[str, Any]]) -> None:
        # By sign, the first of the sheet's rows that is not paired. By index, the next of its like.
        self._first: dict[bytes, int] = {}
        self._next = array("i")
        self._aliased: set[int] = set()
        layout = sheet.file and sheet.file.layout
        if layout and layout not in layouts:
            return
        self._layout = layouts.index(layout) if layout else None
        self._by_id = sheet.has_ids
        # A row's name is what it is paired by first.
        name = batch_rows.c.job if self._by_id else batch_rows.c.key
        counted = func.count(), func.count(batch_rows.c.fingerprint), func.count(name)
        query = select(*counted, func.count(name.distinct())).where(batch_rows.c.batch == batch)
        rows, identified, named, names = tx.first(query)
        if not rows or identified < rows or names < named or _repeats(_names(sheet)):
            return
        if not named:
            if any(_names(sheet)) or sheet.has_former_keys:
                return
            # Another row of the sheet may have a better claim to one of these.
            aliased = select(row_aliases.c.row).where(row_aliases.c.batch == batch).distinct()
            self._aliased = {row for (row,) in tx.all(aliased)}
        signs = [
            _sign(
                marks.exported_as, marks.key or sheet.taken_key(index), marks.identity, marks.cells
            )
            if name or not named
            else None
            for index, (name, marks) in enumerate(zip(_names(sheet), sheet.marks, strict=True))
        ]
        self._next = array("i", [_NO_MORE]) * len(signs)
        for index in reversed(range(len(signs))):
            if sign := signs[index]:
                self._next[index], self._first[sign] = self._first.get(sign, _NO_MORE), index

    def index_of(
        self,
        number: int,
        job: int,
        key: str | None,
        fingerprint: str,
        cells_digest: str | None,
        content: str | None,
        layout: int | None,
    ) -> int | None:
        """The sheet's row that is this stored one. Ask in the order of the batch's rows."""
        if not self._first:
            return None
        sign = _sign(job if self._by_id else None, key, fingerprint, cells_digest)
        # If this one is left to `matching`, so are the later ones that are like it.
        index = self._first.pop(sign, None)
        if index is None or content is None or layout != self._layout or number in self._aliased:
            return None
        if self._next[index] != _NO_MORE:
            self._first[sign] = self._next[index]
        return index


def _names(sheet: Sheet) -> Iterator[int | str | None]:
    if sheet.has_ids:
        return (marks.exported_as for marks in sheet.marks)
    return (marks.key or sheet.taken_key(index) for index, marks in enumerate(sheet.marks))


def _repeats(names: Iterable[int | str | None]) -> bool:
    """It may say so wrongly, which only costs time."""
    hashes = array("q", map(hash, filter(None, names)))
    return len({*hashes}) < len(hashes)


def _sign(id: int | None, key: str | None, identity: str, cells: str | None) -> bytes:
    return blake2b(f"{id}\n{identity}\n{cells}\n{key or ''}".encode(), digest_size=15).digest()
