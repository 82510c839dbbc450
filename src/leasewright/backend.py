"""The database, the blob store and the key, checked to belong together."""

import contextlib
import copy
import json
import logging
import os
import stat
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from leasewright.blobs.cipher import Cipher, key_with
from leasewright.blobs.files import BlobStore, digest_file
from leasewright.errors import Conflict, DamagedData, InvalidInput, NotFound, StorageError
from leasewright.model import limits
from leasewright.model.access import Scope
from leasewright.model.references import InputFile
from leasewright.model.values import safe_file_name
from leasewright.model.work import NewJob, NewJobs, StoredFile, each_file
from leasewright.settings import Settings
from leasewright.store import files
from leasewright.store.db import keyed_digests, meta
from leasewright.store.db.database import Database
from leasewright.store.db.migrate import migrate
from leasewright.store.db.transaction import Context
from leasewright.store.leases import continuity

log = logging.getLogger("leasewright")

_CONTINUITY_EVERY = 2.0


class WrongBlobStore(StorageError):
    """The blob store answers, and is not the one that this database uses."""


class Backend:
    """Every method blocks. Threads may share one."""

    def __init__(self, settings: Settings, *, create: bool = False, idle_limit: float = 10) -> None:
        if settings.is_default_store and not create and not settings.default_db_path.exists():
            raise NotFound(
                f"There is no Leasewright store in {settings.home.parent}. Change to the folder "
                "that has one, set LEASEWRIGHT_HOME, or start one with: "
                "leasewright profile add NAME"
            )
        self.settings = settings
        self._blobs = BlobStore(settings.blob_location)
        self._blobs_checked = False
        self.db = Database(settings.db_url, idle_limit=idle_limit)
        try:
            if self.db.path and self.db.path.is_relative_to(settings.home):
                settings.make_home()
            migrate(self.db)
            known = self.db.read(meta.read)
            self.cipher = self._check_key(known.get(meta.KEY_FINGERPRINT))
            self.db.context = Context(self.cipher)
            if meta.DIGESTS_KEYED not in known:
                keyed_digests.upgrade(self.db)
            self._blob_store_id = known.get(meta.BLOB_STORE_ID)
            self._check_blobs_if_reachable()
            self._checked_at = time.monotonic()
            if complaint := continuity.check(self.db, settings.home):
                log.warning("%s", complaint)
        except BaseException:
            self.db.close()
            raise

    @property
    def own_places(self) -> list[Path]:
        """The folders and files on this machine that the store is kept in."""
        database = self.db.path
        files = [Path(f"{database}{end}") for end in ("", "-wal", "-shm") if database]
        return [self.settings.home, Path(self.settings.blob_location), *files]

    def ping(self) -> None:
        self.db.read(meta.read)

    def close(self) -> None:
        # Not on PostgreSQL, where a server that has gone would hold up the exit.
        if self.db.path and self.db.path.exists():
            with contextlib.suppress(StorageError):
                continuity.check(self.db, self.settings.home)
        self.db.close()

    def acting(self, actor: str, scope: Scope | None) -> "Backend":
        """The same store and connections, used in someone's name and within their scope."""
        other = copy.copy(self)
        other.db = copy.copy(self.db)
        other.db.context = Context(self.cipher, actor, scope)
        return other

    def ensure_continuity(self) -> None:
        """Note in the home how far the database has come, and raise if it has gone back."""
        if time.monotonic() - self._checked_at >= _CONTINUITY_EVERY:
            complaint = continuity.check(self.db, self.settings.home)
            self._checked_at = time.monotonic()
            if complaint:
                raise Conflict(complaint)

    @property
    def blobs(self) -> BlobStore:
        if not self._blobs_checked:
            self._check_blobs()
        return self._blobs

    def _check_key(self, fingerprint: str | None) -> Cipher:
        # A store that has a key must not get a second one from a process that lacks it.
        if not fingerprint:
            ours = Cipher(self.settings.ensure_secret("key")).fingerprint
            fingerprint = self.db.write(meta.settle, meta.KEY_FINGERPRINT, ours)
        if key := key_with(fingerprint, self.settings.keys()):
            return Cipher(key)
        raise StorageError(
            f"The database {self.db} was set up with another encryption key. Set LEASEWRIGHT_KEY "
            "to that key: if it was generated, it is the file `key` in the first machine's home."
        )

    def _check_blobs_if_reachable(self) -> None:
        try:
            self._check_blobs()
        except (WrongBlobStore, DamagedData):
            raise
        except StorageError:
            # Jobs can be listed and cancelled while S3 is down. `blobs` checks again.
            if self._blob_store_id is None:
                raise

    def _check_blobs(self) -> None:
        if self._blob_store_id is None:
            if self.settings.blobs is None:
                self.settings.make_home()
            found: str | None = self._blobs.create_id()
            self._blob_store_id = self.db.write(meta.settle, meta.BLOB_STORE_ID, str(found))
        else:
            found = self._blobs.read_id()
        if found != self._blob_store_id:
            raise WrongBlobStore(
                f"{self._blobs.location} is not the blob store that the database {self.db} uses. "
                "Set LEASEWRIGHT_BLOBS as it is set for the other workers."
            )
        self._blobs_checked = True

    def seal(self, value: Any, purpose: str) -> bytes:
        return self.cipher.seal(json.dumps(value).encode(), purpose)

    def unseal(self, sealed: bytes | None, purpose: str) -> Any:
        return None if sealed is None else json.loads(self.cipher.unseal(sealed, purpose))

    def store_file(self, path: Path, name: str) -> StoredFile:
        """Upload a file. Pruning takes it unless a row soon points to it."""
        return self._upload({path: digest_file(path)[0]})[path]._replace(name=name)

    def read_batch(self, jobs: Sequence[NewJob]) -> NewJobs:
        """Check that the jobs' files can be read, and store nothing."""
        digests: dict[InputFile, str] = {}
        for job in jobs:
            for path in each_file(job.files) if job.files else ():
                if isinstance(path, StoredFile):
                    digests[path] = path.sha256
                elif path not in digests:
                    _check_input(job, path)
                    digests[path] = digest_file(path)[0]
        return NewJobs(jobs, digests, {})

    def upload_batch(self, batch: NewJobs) -> NewJobs:
        paths = {file: digest for file, digest in batch.digests.items() if isinstance(file, Path)}
        uploaded = self._upload(paths)
        stored = {
            each: uploaded[each] if isinstance(each, Path) else each for each in batch.digests
        }
        return NewJobs(batch.jobs, batch.digests, stored)

    def _upload(self, digests: Mapping[Path, str]) -> dict[Path, StoredFile]:
        if not digests:
            return {}
        blobs = self.blobs
        distinct: Collection[str] = set(digests.values())
        keys = self.db.write(files.reserve, distinct)
        stored = {}
        for path, digest in digests.items():
            if not blobs.exists(keys[digest]):
                blobs.put(keys[digest], path)
            stored[path] = StoredFile(safe_file_name(path.name), keys[digest], path.stat().st_size)
        return stored


def _check_input(job: NewJob, path: Path) -> None:
    try:
        facts = path.stat()
    except (OSError, ValueError) as error:
        missing = isinstance(error, FileNotFoundError)
        problem = "does not exist" if missing else f"cannot be read ({error})"
    else:
        if not stat.S_ISREG(facts.st_mode):
            problem = "is not a regular file"
        elif not os.access(path, os.R_OK):
            problem = "cannot be read (permission denied)"
        elif facts.st_size > limits.INPUT_FILE_BYTES:
            problem = f"is larger than the limit of {limits.INPUT_FILE_BYTES // limits.GB} GiB"
        else:
            return
    raise InvalidInput(job.complaint(f"The input file {path} {problem}."))
