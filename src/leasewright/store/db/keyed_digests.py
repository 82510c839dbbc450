"""Keys the plain digests of jobs' arguments that releases up to 1.1 stored.

It is no Alembic revision because it needs the store's key. A keyed digest is made from the plain
one, so even a pruned row stays recognised. It may be cut short, or run in several processes.
"""

import re

from sqlalchemy import Table, bindparam, or_, select, tuple_, update

from leasewright.store.db import meta, turns
from leasewright.store.db.database import Database
from leasewright.store.db.schema import batch_rows, jobs, row_aliases, schedules
from leasewright.store.db.transaction import Tx

_AT_A_TIME = 5_000
_PLAIN = re.compile(r"\b[0-9a-f]{16,}\b")
_IN_A_ROW_KEY = re.compile(r"(?<=^row-1:)[0-9a-f]{32}(?=:[0-9]+$)")
_DIGESTS = {
    jobs: {"key": _IN_A_ROW_KEY, "fingerprint": _PLAIN},
    batch_rows: dict.fromkeys(("fingerprint", "content", "cells_digest"), _PLAIN),
    schedules: {"name": re.compile(r"(?<= )[0-9a-f]{16}$")},
}


def upgrade(db: Database) -> None:
    if meta.DIGESTS_KEYED in db.read(meta.read):
        return
    for table in _DIGESTS:
        after: tuple[object, ...] | None = ()
        while after is not None:
            after = db.write(_key_page, table, after)
    db.write(_alias_edited_rows)
    db.write(meta.settle, meta.DIGESTS_KEYED, "yes")


def _alias_edited_rows(tx: Tx) -> None:
    """An edited job has the digests of what was sent and of what it is now. Its row needs both."""
    tx.lift_time_limits()
    edited = select(*batch_rows.c["batch", "row"], jobs.c.fingerprint).join_from(
        batch_rows, jobs, jobs.c.id == batch_rows.c.job
    )
    if aliases := [
        {"batch": batch, "row": row, "digest": digest}
        for batch, row, digests in tx.all(edited.where(jobs.c.edited.is_not(None)))
        for digest in digests.split()
    ]:
        tx.connection.execute(tx.upsert(row_aliases).on_conflict_do_nothing(), aliases)


def _key_page(tx: Tx, table: Table, after: tuple[object, ...]) -> tuple[object, ...] | None:
    """Returns the primary key to go on from, or None at the end."""
    cipher = tx.cipher
    assert cipher
    turns.take(tx)
    patterns, place = _DIGESTS[table], list(table.primary_key)
    query = select(*place, *(table.c[name].label(f"old_{name}") for name in patterns))
    query = query.where(or_(*(table.c[name].is_not(None) for name in patterns)))
    if after:
        query = query.where(tuple_(*place) > after)
    page = tx.all(query.order_by(*place).limit(_AT_A_TIME).with_for_update())
    changed = [
        {f"its_{column.name}": row._mapping[column] for column in place}
        | {
            name: text and pattern.sub(lambda digest: cipher.keyed(digest[0]), text)
            for (name, pattern), text in zip(patterns.items(), row[len(place) :], strict=True)
        }
        for row in page
    ]
    if changed:
        this = (column == bindparam(f"its_{column.name}") for column in place)
        tx.connection.execute(update(table).where(*this), changed)
    return tuple(page[-1][: len(place)]) if len(page) == _AT_A_TIME else None
