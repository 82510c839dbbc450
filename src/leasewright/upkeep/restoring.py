"""Checks a backup, and fills an empty store from it."""

import contextlib
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from leasewright.backend import Backend
from leasewright.blobs.cipher import key_with
from leasewright.blobs.disk import disk_errors
from leasewright.blobs.files import BlobStore, digest_file
from leasewright.errors import Conflict, InvalidInput
from leasewright.model.record_marks import shows
from leasewright.model.values import check_seconds
from leasewright.settings import Settings
from leasewright.store.db import integrity, keyed_digests, meta, schema
from leasewright.store.db.database import Database
from leasewright.store.db.migrate import migrate
from leasewright.store.db.transaction import Context, Tx
from leasewright.store.jobs.restored import Search as Search
from leasewright.store.upkeep import after_restore, transfer
from leasewright.store.upkeep.after_restore import RestoreSummary as RestoreSummary
from leasewright.upkeep import backup_folder
from leasewright.upkeep.backing_up import Backup
from leasewright.upkeep.backup_folder import (
    DATABASE,
    Manifest,
    blob_path,
    damaged,
    each_blob,
)


@shows("leases", "in_doubt", "undecided", "repeated")
@dataclass(frozen=True, slots=True, kw_only=True)
class Restored(RestoreSummary):
    """This is a `RestoreSummary` that also describes the backup that filled the store."""

    backup: Backup


def mark(db: Database, settle: object) -> RestoreSummary:
    seconds = check_seconds("The time to settle", settle)
    integrity.check(db)
    return db.write(after_restore.mark, seconds)


def check(settings: Settings, folder: Path) -> Backup:
    manifest = _read_manifest(settings, folder)
    with _verified(settings, folder, manifest):
        return Backup.of(folder, manifest)


def restore(
    settings: Settings, connect: Callable[..., Backend], folder: Path, settle: object
) -> Restored:
    """The blobs go first, and the rows in one commit, so one that is cut short can be repeated."""
    seconds = check_seconds("The time to settle", settle)
    manifest = _read_manifest(settings, folder)
    skipped = set(manifest.skipped)
    with _verified(settings, folder, manifest) as source:
        _check_target(settings, manifest)
        # A new store would take the key without its file's marks, which the backup's may have.
        key = key_with(manifest.key_fingerprint, settings.keys())
        Backend(replace(settings, key=key), create=True).close()
        backend = connect(create=True)

        def upload(key: str) -> None:
            if key not in skipped:
                backend.blobs.put(key, blob_path(folder, key))

        deque(each_blob(source, upload), maxlen=0)
        source.context = Context(backend.cipher)
        keyed_digests.upgrade(source)
        marked = backend.db.write(_fill, backend.db, source, seconds)
    return Restored(**asdict(marked), backup=Backup.of(folder, manifest))


def _read_manifest(settings: Settings, folder: Path) -> Manifest:
    manifest = backup_folder.read_manifest(folder)
    if not key_with(manifest.key_fingerprint, settings.keys()):
        problem = "the key here is another" if settings.secret("key") else "there is no key here"
        raise InvalidInput(
            f"The backup in {folder} needs the encryption key of its store, and {problem}. Set "
            "LEASEWRIGHT_KEY to that key. A generated one is the file `key` in the old home."
        )
    return manifest


@contextlib.contextmanager
def _verified(settings: Settings, folder: Path, manifest: Manifest) -> Iterator[Database]:
    """The backup's rows, in a copy that can be upgraded, once every byte has been checked."""
    skipped = set(manifest.skipped)

    def verify(path: Path, digest: str) -> None:
        if not path.is_file():
            raise damaged(folder, f"{path.relative_to(folder)} is missing")
        if digest_file(path)[0] != digest:
            raise damaged(folder, f"{path.relative_to(folder)} fails its checksum")

    def verify_blob(key: str) -> None:
        if key not in skipped:
            verify(blob_path(folder, key), key.partition(".")[0])

    verify(folder / DATABASE, manifest.database_sha256)
    settings.make_home()
    with contextlib.ExitStack() as stack:
        with disk_errors(f"copy the backup's database to {settings.home}"):
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory("", "restore-", settings.home)
            )
            copy = shutil.copyfile(folder / DATABASE, Path(scratch, DATABASE))
        source = stack.enter_context(backup_folder.opened(copy))
        deque(each_blob(source, verify_blob), maxlen=0)
        yield source


def _check_target(settings: Settings, manifest: Manifest) -> None:
    with contextlib.closing(Database(settings.db_url)) as db:
        migrate(db)
        db.read(_refuse_unless_empty, db)
        known = db.read(meta.read)
    if known.get(meta.KEY_FINGERPRINT) not in (None, manifest.key_fingerprint):
        raise Conflict(f"The database {db} was set up with another key. Restore into a new one.")
    # The backup's own blob store may have outlived its database.
    blobs = BlobStore(settings.blob_location)
    if blobs.read_id() not in (None, manifest.blob_store_id, known.get(meta.BLOB_STORE_ID)):
        raise Conflict(
            f"{blobs.location} is the blob store of another database. "
            "Set LEASEWRIGHT_BLOBS to a new folder or prefix."
        )


def _refuse_unless_empty(tx: Tx, db: Database) -> None:
    if not transfer.is_empty(tx):
        raise Conflict(
            f"The database {db} already has profiles or jobs, and a backup is only restored into "
            "an empty one. Set LEASEWRIGHT_HOME or LEASEWRIGHT_DB to a new place."
        )


def _fill(tx: Tx, db: Database, source: Database, settle: float) -> RestoreSummary:
    tx.lift_time_limits()
    transfer.lock_all(tx)
    _refuse_unless_empty(tx, db)
    blob_store = meta.read(tx)[meta.BLOB_STORE_ID]
    transfer.copy(tx, source)
    tx.put(schema.meta, name=meta.BLOB_STORE_ID, value=blob_store)
    return after_restore.mark(tx, settle)
