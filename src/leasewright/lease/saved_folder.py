"""A held profile's folder, on its way between the store and this machine."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from leasewright.browser.chromium.folder import ProfileFolder, Unsaved
from leasewright.errors import DamagedData, StorageError
from leasewright.lease.saved_login import SavedLogin
from leasewright.lease.writer import FencedWriter
from leasewright.model.values import clip
from leasewright.store.profiles import logins

log = logging.getLogger("leasewright.lease")

# How long after its last try another machine's newer folder is waited for.
WAIT_FOR_UNSAVED = 120.0


class SavedFolder:
    def __init__(
        self,
        folder: ProfileFolder,
        login: SavedLogin,
        writer: FencedWriter,
        home: Path,
        scratch: Path,
    ) -> None:
        self._folder = folder
        self._login = login
        self._writer = writer
        self._scratch = scratch
        self._name = writer.lease.profile
        self._here = f"{socket.gethostname()}:{home}"

    async def store_unsaved(self) -> Unsaved | None:
        """Load the login, and store a newer folder that is kept here. Returns it if that fails."""
        await self._login.flush()
        await asyncio.to_thread(self._load)
        marks = self._login.marks(ours=False), self._login.marks(ours=True)
        kept = await asyncio.to_thread(
            self._folder.claim_unsaved, *marks, self._writer.validity.ensure
        )
        if kept is None:
            return None
        if not await self.store(kept):
            return kept if kept.path.exists() else None
        await asyncio.to_thread(self._load)
        return None

    def check_out(self, unsaved: Unsaved | None) -> Path:
        snapshot = self._login.snapshot
        if unsaved is None:
            self._refuse_if_newer_elsewhere()
        self._writer.validity.ensure()
        with self._advising_rollback():
            return self._folder.check_out(
                snapshot, partial(self._login.fetch, str(snapshot)), unsaved
            )

    async def store(self, kept: Unsaved) -> bool:
        try:
            snapshot = await self._login.replace(
                kept.path, self._scratch, kept.signed_in, kept.digest
            )
        except StorageError as error:
            self.report(error, kept=kept.path.exists())
            return False
        await asyncio.to_thread(self._folder.check_in, kept.path, snapshot, kept.digest)
        return True

    def report(self, error: Exception, *, kept: bool) -> None:
        fate = "is kept here until it can be stored" if kept else "was not saved"
        log.error("The browser folder of profile %s %s. %s", self._name, fate, error)
        self._writer.post(logins.record_failure, clip(str(error)), self._here if kept else None)

    def _load(self) -> None:
        with self._advising_rollback():
            self._login.load()

    def _refuse_if_newer_elsewhere(self) -> None:
        """An older IndexedDB beside newer cookies may be a token that the site has revoked."""
        failure = self._login.facts.failure
        if failure is None or failure.kept_on in (None, self._here):
            return
        if self._writer.lease.now() < failure.at + WAIT_FOR_UNSAVED:
            raise StorageError(
                f"The latest browser folder of profile {self._name} is only on {failure.kept_on}, "
                f"which has yet to store it. {failure.why}"
            )

    @contextlib.contextmanager
    def _advising_rollback(self) -> Iterator[None]:
        try:
            yield
        except DamagedData as error:
            raise DamagedData(
                f"The saved login of profile {self._name} cannot be restored. {error}",
                hint=f"To go back to an earlier one: leasewright profile rollback {self._name}",
            ) from None
