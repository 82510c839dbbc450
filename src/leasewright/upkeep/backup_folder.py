"""What a backup's folder holds. Every later release must read it.

backup.json        the manifest, written last
database.sqlite3   the rows, in the schema of the release that made it, which migrations upgrade
blobs/ab/KEY       each blob that the rows point to; a key begins with the blob's SHA-256
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from leasewright.blobs.disk import disk_errors, write_atomically
from leasewright.errors import DamagedData, NotFound, StorageError
from leasewright.store.db.database import Database
from leasewright.store.db.migrate import migrate
from leasewright.store.upkeep import transfer
from leasewright.system import files

T = TypeVar("T")

MANIFEST = "backup.json"
DATABASE = "database.sqlite3"
BLOBS = "blobs"

_IN_PATHS = "/\\:"
_FORMAT = 1
_BLOBS_AT_ONCE = 4


class Manifest(BaseModel):
    created_at: float
    key_fingerprint: str
    blob_store_id: str
    database_sha256: str
    profiles: int
    jobs: int
    blobs: int
    size: int
    skipped: list[str]
    """The blobs that the store had already lost."""


def blob_path(folder: Path, key: str) -> Path:
    return folder / BLOBS / key[:2] / key


def damaged(folder: Path, problem: str) -> DamagedData:
    return DamagedData(f"The backup in {folder} is damaged: {problem}. Use another backup.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Make the backup count, once all else in it would survive a power cut."""
    content = manifest.model_dump()
    whole = {"format": _FORMAT, "sha256": _checksum(content), "backup": content}
    with disk_errors(f"write to {folder}"):
        for each in (*(folder / BLOBS).iterdir(), folder / BLOBS, folder):
            files.sync_folder(each)
        write_atomically(folder / MANIFEST, [json.dumps(whole, indent=2).encode()])
        files.sync_folder(folder)
        files.sync_folder(folder.parent)


def read_manifest(folder: Path) -> Manifest:
    with disk_errors(f"read {folder}"):
        if not (folder / MANIFEST).is_file():
            if (folder / DATABASE).exists():
                raise damaged(folder, f"it has no {MANIFEST}, so it was never finished")
            raise NotFound(
                f"There is no backup in {folder}. Give the folder that `leasewright backup` made."
            )
        text = (folder / MANIFEST).read_bytes()
    with contextlib.suppress(ValueError, LookupError, TypeError):
        whole = json.loads(text)
        if whole["format"] > _FORMAT:
            raise _newer(folder)
        if whole["sha256"] == _checksum(whole["backup"]):
            return Manifest.model_validate(whole["backup"])
    raise damaged(folder, f"{MANIFEST} fails its checksum")


def _newer(folder: Path) -> StorageError:
    return StorageError(
        f"The backup in {folder} was made by a newer release. Upgrade Leasewright to restore it."
    )


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Database]:
    """The SQLite file, made if need be, in this release's schema."""
    with contextlib.closing(
        Database(f"sqlite:///{quote(os.fsencode(path), safe=_IN_PATHS)}")
    ) as db:
        migrate(db)
        yield db


def each_blob(db: Database, work: Callable[[str], T]) -> Iterator[T]:
    """Do the work for every blob that the rows point to, a few at once."""
    after = ""
    with ThreadPoolExecutor(_BLOBS_AT_ONCE) as threads:
        while keys := db.read(transfer.used_blobs, after):
            yield from threads.map(work, keys)
            after = keys[-1]
