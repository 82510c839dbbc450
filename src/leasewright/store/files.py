"""The rows that keep blobs alive.

A blob's key is its digest and a random generation. Pruning condemns a key by clearing its digest,
and whoever next stores the same bytes gets a new key, so a late delete can never hit a live blob.
"""

import secrets
from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import Double, bindparam, delete, select, true, update

from leasewright.errors import NotFound, StorageError
from leasewright.model.values import quoted
from leasewright.model.work import StoredFile
from leasewright.store.db import sql
from leasewright.store.db.schema import Name, blobs, files
from leasewright.store.db.transaction import Tx, upsert

INPUT = "input"
ARTIFACT = "artifact"
SCREENSHOT = "screenshot"
EVIDENCE = "evidence"
TRACE = "trace"
# A job has at most one file in each of these roles.
ONLY_NAME = {SCREENSHOT: "failure.png", EVIDENCE: "evidence.json", TRACE: "trace.zip.sealed"}

_PIN = update(blobs).where(sql.among(blobs.c.key, "keys"), blobs.c.digest.is_not(None))
_OF_JOBS = (
    select(files.c.job, files.c.name, files.c.blob, files.c.size)
    .where(sql.among(files.c.job, "ids"), files.c.role == bindparam("role"))
    .order_by(files.c.job, files.c.name)
)


def reserve(tx: Tx, digests: Collection[str]) -> dict[str, str]:
    """The key to store each digest under. Pruning leaves these alone for a while."""
    rows = sql.pack((f"{digest}.{secrets.token_hex(4)}", digest) for digest in sorted(digests))
    return dict(tx.direct(_reserve(tx.postgresql), offered=rows, now=tx.now))


@cache
def _reserve(postgresql: bool) -> Any:
    offered, now = sql.rows("offered", key=Name, digest=Name), bindparam("now", type_=Double)
    # SQLite needs the WHERE to tell the SELECT from the ON CONFLICT that follows it.
    fresh = select(offered.c.key, offered.c.digest, now).where(true())
    return (
        upsert(blobs, postgresql)
        .from_select(["key", "digest", "touched_at"], fresh)
        .on_conflict_do_update(index_elements=["digest"], set_={"touched_at": now})
        .returning(blobs.c.digest, blobs.c.key)
    )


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
        source = select(sql.rows("inputs", **columns)).where(true())
        statement = tx.upsert(files).from_select(list(columns), source).on_conflict_do_nothing()
        for part in sql.pack_in_parts(rows):
            tx.run(statement, inputs=part)


def set_only(tx: Tx, job: int, role: str, file: StoredFile | None) -> None:
    if file:
        attach(tx, job, role, file._replace(name=ONLY_NAME[role]))
    else:
        tx.run(delete(files).where(files.c.job == job, files.c.role == role))


def of_jobs(tx: Tx, ids: Collection[int], role: str) -> dict[int, list[StoredFile]]:
    found: dict[int, list[StoredFile]] = {}
    for job, *file in tx.all(_OF_JOBS, ids=sql.pack_each(ids), role=role):
        found.setdefault(job, []).append(StoredFile(*file))
    return found


def find(tx: Tx, job: int, role: str, name: str | None = None) -> StoredFile:
    for file in of_jobs(tx, [job], role).get(job, []):
        if file.name == ONLY_NAME.get(role, name):
            return file
    if role == TRACE:
        raise NotFound(
            f"Job {job} has no trace.", hint=f"Make one: leasewright job retry {job} --trace"
        )
    what = role if role in ONLY_NAME else f"artifact {quoted(name)}"
    raise NotFound(
        f"Job {job} has no {what}.", hint=f"See what it has with: leasewright job show {job}"
    )
