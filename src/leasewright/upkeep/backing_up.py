"""Copies a live store to a folder."""

import contextlib
import shutil
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from leasewright import system
from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.blobs.files import digest_file
from leasewright.errors import Conflict, DamagedData, StorageError
from leasewright.model.record_marks import shows
from leasewright.model.values import moment
from leasewright.store.db import integrity, meta
from leasewright.store.db.database import Database
from leasewright.store.upkeep import transfer
from leasewright.upkeep import backup_folder
from leasewright.upkeep.backup_folder import BLOBS, DATABASE, MANIFEST, Manifest

# A blob outlives its last use by an hour, so a second try nearly always has all that it needs.
_TRIES = 5


@shows("folder", "jobs", "profiles", "size", counted=["skipped"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Backup:
    """This says where a backup is, when it was made and what it holds."""

    folder: Path
    created_at: datetime
    profiles: int
    jobs: int
    blobs: int
    size: int
    """In bytes."""
    skipped: list[str]
    """The blobs that the store had already lost."""

    @classmethod
    def of(cls, folder: Path, manifest: Manifest) -> Self:
        facts = manifest.model_dump(include={"profiles", "jobs", "blobs", "size", "skipped"})
        return cls(folder=folder, created_at=moment(manifest.created_at), **facts)


class _Pruned(Exception):
    """A blob that the copied rows point to has been pruned since."""


def back_up(backend: Backend, folder: Path, skip_damaged: bool) -> Backup:
    integrity.check(backend.db)
    _claim(folder)
    try:
        for _ in range(_TRIES):
            with contextlib.suppress(_Pruned):
                manifest = _copy(backend, folder, skip_damaged)
                backup_folder.write_manifest(folder, manifest)
                return Backup.of(folder, manifest)
        raise StorageError("Files were pruned faster than they were copied. Try again after prune.")
    except BaseException:
        with contextlib.suppress(OSError):
            (folder / MANIFEST).unlink(missing_ok=True)
            _remove_database(folder)
            shutil.rmtree(folder / BLOBS)
        raise


def _claim(folder: Path) -> None:
    with disk_errors(f"make the folder {folder}"), contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True, exist_ok=True)
        if all(each.name == "lost+found" for each in folder.iterdir()):
            # Of two backups that start together, one fails here.
            (folder / BLOBS).mkdir(mode=0o700)
            system.files.make_private(folder / BLOBS)
            return
    raise Conflict(f"{folder} is not an empty folder. Give each backup a new one.")


def _remove_database(folder: Path) -> None:
    for path in folder.glob(f"{DATABASE}*"):
        path.unlink()


def _copy(backend: Backend, folder: Path, skip_damaged: bool) -> Manifest:
    path = folder / DATABASE
    with disk_errors(f"write {path}"):
        _remove_database(folder)
        # Arguments and results are not encrypted.
        path.touch(mode=0o600)
        system.files.make_private(path)
    with backup_folder.opened(path) as copy:
        created_at = copy.write(transfer.copy, backend.db)
        blobs, size, skipped = _copy_blobs(backend, copy, folder, skip_damaged)
        profiles, jobs = copy.read(transfer.sizes)
        known = copy.read(meta.read)
    _make_one_file(path)
    digest, database_size = digest_file(path)
    return Manifest(
        created_at=created_at,
        key_fingerprint=known[meta.KEY_FINGERPRINT],
        blob_store_id=known[meta.BLOB_STORE_ID],
        database_sha256=digest,
        profiles=profiles,
        jobs=jobs,
        blobs=blobs,
        size=size + database_size,
        skipped=skipped,
    )


def _make_one_file(path: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode = DELETE")
        Path(f"{path}.lock").unlink(missing_ok=True)
    except (sqlite3.Error, OSError) as error:
        raise StorageError(f"Could not write {path}: {error}.") from None


def _copy_blobs(
    backend: Backend, copy: Database, folder: Path, skip_damaged: bool
) -> tuple[int, int, list[str]]:
    """How many were copied, their size, and those that were skipped."""
    skipped: list[str] = []
    pruned: list[str] = []

    def fetch(key: str) -> int | None:
        path = backup_folder.blob_path(folder, key)
        try:
            with disk_errors(f"write {path}"):
                if not path.exists():
                    path.parent.mkdir(exist_ok=True)
                    backend.blobs.get(key, path)
                return path.stat().st_size
        except StorageError as error:
            if not backend.db.read(transfer.is_used, key):
                pruned.append(key)
            elif not isinstance(error, DamagedData):
                raise
            elif skip_damaged:
                skipped.append(key)
            else:
                advice = "To back up all the rest, use --skip-damaged."
                raise DamagedData(f"No backup was made. {error} {advice}") from None
            return None

    blobs = size = 0
    for copied in backup_folder.each_blob(copy, fetch):
        if copied is not None:
            blobs, size = blobs + 1, size + copied
    # Only now, so that the next try finds every other blob already here.
    if pruned:
        raise _Pruned
    return blobs, size, sorted(skipped)
