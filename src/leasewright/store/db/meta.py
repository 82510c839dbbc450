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
ADDRESS = "server_address"
# The names of outboxes begin with these.
WEBHOOK, NOTIFY = "webhook", "notify"

_FACTS = select(meta).where(*(~meta.c.name.startswith(each) for each in (WEBHOOK, NOTIFY)))


def read(tx: Tx) -> dict[str, str]:
    """Without the outboxes, which may be large."""
    return dict(tx.all(_FACTS))


def get(tx: Tx, name: str, *, lock: bool = False) -> str | None:
    query = select(meta.c.value).where(meta.c.name == name)
    value: str | None = tx.scalar(query.with_for_update() if lock else query)
    return value


def put(tx: Tx, name: str, value: str) -> None:
    tx.put(meta, name=name, value=value)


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
    return str(get(tx, name))


def replace(tx: Tx, name: str, old: str, new: str) -> bool:
    """Change a value, unless another process has."""
    same = update(meta).where(meta.c.name == name, meta.c.value == old)
    return bool(tx.run(same.values(value=new)).rowcount)
