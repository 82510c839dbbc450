"""Which blob holds the workbook that each batch was last sent."""

from sqlalchemy import select

from leasewright.store import files
from leasewright.store.db.schema import workbooks
from leasewright.store.db.transaction import Tx


def keep(tx: Tx, batch: str, blob: str) -> None:
    files.pin(tx, [blob])
    tx.put(workbooks, batch=batch, blob=blob)


def of_batch(tx: Tx, batch: str) -> str | None:
    blob: str | None = tx.scalar(select(workbooks.c.blob).where(workbooks.c.batch == batch))
    return blob
