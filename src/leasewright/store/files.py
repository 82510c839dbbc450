"""The rows that keep blobs alive.

A blob's key is its digest and a random generation. Pruning condemns a key by clearing its digest,
and whoever next stores the same bytes gets a new key, so a late delete can never hit a live blob.
"""

import secrets
from collections.abc import Collection

from sqlalchemy import delete, insert, literal, select, true, update

from leasewright.errors import NotFound, StorageError
from leasewright.model.values import quoted
from leasewright.model.work import StoredFile
from leasewright.store import sql
from leasewright.store.schema import Name, blobs, files
from leasewright.store.transaction import Tx

INPUT = "input"
ARTIFACT = "artifact"
SCREENSHOT = "screenshot"
SCREENSHOT_NAME = "failure.png"

_PIN = update(blobs).where(sql.among(blobs.c.key, "keys"), blobs.c.digest.is_not(None))


def reserve(tx: Tx, digests: Collection[str]) -> dict[str, str]:
    """The key to store each digest under. Pruning leaves these alone for a while."""
    offered = sql.rows("offered", key=Name, digest=Name)
    # SQLite needs the WHERE to tell the SELECT from the ON CONFLICT that follows it.
    fresh = select(offered.c.key, offered.c.digest, literal(tx.now)).where(true())
    statement = (
        tx.upsert(blobs)
        .from_select(["key", "digest", "touched_at"], fresh)
        .on_conflict_do_update(index_elements=["digest"], set_={"touched_at": tx.now})
        .returning(blobs.c.digest, blobs.c.key)
    )
    rows = sql.pack((f"{digest}.{secrets.token_hex(4)}", digest) for digest in sorted(digests))
    return dict(tx.all(statement, offered=rows))


def pin(tx: Tx, keys: Collection[str]) -> None:
    """Call this in the transaction that starts to point to these blobs."""
    if keys and tx.run(_PIN, keys=sql.pack_each(keys), touched_at=tx.now).rowcount != len(keys):
        raise StorageError("A file was pruned between its upload and its use. Try again.")


def attach(tx: Tx, job: int, role: str, file: StoredFile) -> None:
    pin(tx, [file.blob])
    tx.put(files, job=job, role=role, name=file.name, blob=file.blob, size=file.size)


def attach_inputs(tx: Tx, inputs: Collection[tuple[int, StoredFile]]) -> None:
    if inputs:
        pin(tx, {file.blob for _, file in inputs})
        columns = {column.name: column.type for column in files.c}
        # The job's own row has the names, which need not be distinct.
        rows = {(job, INPUT, file.blob, file.blob, file.size) for job, file in inputs}
        source = select(sql.rows("inputs", **columns))
        tx.run(insert(files).from_select(list(columns), source), inputs=sql.pack(rows))


def set_screenshot(tx: Tx, job: int, screenshot: StoredFile | None) -> None:
    if screenshot:
        attach(tx, job, SCREENSHOT, screenshot._replace(name=SCREENSHOT_NAME))
    else:
        tx.run(delete(files).where(files.c.job == job, files.c.role == SCREENSHOT))


def of_jobs(tx: Tx, ids: Collection[int], role: str) -> dict[int, list[StoredFile]]:
    query = (
        select(files.c.job, files.c.name, files.c.blob, files.c.size)
        .where(sql.among(files.c.job, "ids"), files.c.role == role)
        .order_by(files.c.job, files.c.name)
    )
    found: dict[int, list[StoredFile]] = {}
    for job, *file in tx.all(query, ids=sql.pack_each(ids)):
        found.setdefault(job, []).append(StoredFile(*file))
    return found


def find(tx: Tx, job: int, role: str, name: str) -> StoredFile:
    for file in of_jobs(tx, [job], role).get(job, []):
        if file.name == name:
            return file
    what = "screenshot" if role == SCREENSHOT else f"artifact {quoted(name)}"
    raise NotFound(f"Job {job} has no {what}. See what it has with: leasewright job show {job}")
