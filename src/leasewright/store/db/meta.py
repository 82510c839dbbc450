"""Facts about the store as a whole, such as which key and which blob store belong to it."""

import contextlib
from pathlib import Path

from sqlalchemy import select, text, update

from leasewright.store.db.schema import jobs, meta
from leasewright.store.db.transaction import Tx

KEY_FINGERPRINT = "key_fingerprint"
BLOB_STORE_ID = "blob_store_id"
DIGESTS_KEYED = "digests_keyed"
IDENTITY = "database_identity"


def read(tx: Tx) -> dict[str, str]:
    return dict(tx.all(select(meta)))


def identity(tx: Tx) -> str:
    """A number that a rename, an upgrade or a physical replica keeps, and a copy does not."""
    if tx.postgresql:
        return str(tx.scalar(text(f"SELECT CAST(CAST('{jobs.name}' AS regclass) AS oid)")))
    # An open database goes on working when its file is moved or deleted.
    with contextlib.suppress(OSError):
        return str(Path(str(tx.connection.engine.url.database)).stat().st_ino)
    return read(tx).get(IDENTITY, "")


def settle(tx: Tx, name: str, value: str) -> str:
    """Store the value unless another process has stored one, and return the one that stands."""
    tx.run(tx.upsert(meta).on_conflict_do_nothing(), name=name, value=value)
    return read(tx)[name]


def replace(tx: Tx, name: str, old: str, new: str) -> bool:
    """Change a value, unless another process has."""
    same = update(meta).where(meta.c.name == name, meta.c.value == old)
    return bool(tx.run(same.values(value=new)).rowcount)
