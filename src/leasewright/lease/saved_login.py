"""A profile's login as the store has it, kept up to date with its browser."""

from __future__ import annotations

import asyncio
import itertools
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.browser.folder import pack
from leasewright.browser.login import Cookies, Storage
from leasewright.lease.writer import Writer
from leasewright.model import limits
from leasewright.model.work import StoredFile
from leasewright.store import logins
from leasewright.store.logins import Sealed

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.launch import Browser

log = logging.getLogger("leasewright.lease")

_SHORTEST_STORED_TOKEN = 20


class SavedLogin:
    def __init__(self, backend: Backend, writer: Writer) -> None:
        self.snapshot: str | None = None
        """The blob of the folder. `cookies` and `storage` are laid over it."""
        self.cookies: Cookies | None = None
        self.storage: Storage = {}
        self.origins: set[str] = set()
        self._backend = backend
        self._writer = writer
        self._profile = writer.lease.profile
        self._sequence = itertools.count(1)
        self._read_at: dict[str, int] = {}
        self._saving = asyncio.Lock()
        self._written: asyncio.Future[None] | None = None

    async def flush(self) -> None:
        """Wait for a save that is on its way, or `load` would bring back older cookies."""
        if self._written is not None:
            await asyncio.wait([self._written])

    def load(self) -> None:
        self.snapshot, sealed = self._backend.db.read(logins.load, self._profile)
        self.cookies = self._backend.unseal(sealed.cookies, self._purpose("cookies"))
        self.storage = self._backend.unseal(sealed.storage, self._purpose("local storage")) or {}
        self.origins = set(self._backend.unseal(sealed.origins, self._purpose("origins")) or ())

    def fetch(self, snapshot: str, archive: Path) -> None:
        with tempfile.TemporaryDirectory(archive.suffix, "archive-", archive.parent) as folder:
            sealed = Path(folder, "sealed")
            self._backend.blobs.get(snapshot, sealed)
            self._backend.cipher.unseal_file(sealed, archive, self._purpose("snapshot"))

    async def save(self, browser: Browser, page: Page | None, *, storage: bool = True) -> None:
        """Store the cookies, and the local storage of that page or of all, if they changed."""
        read_at = next(self._sequence)
        seen = await browser.local_storage(page) if storage else {}
        async with self._saving:
            cookies = await browser.cookies()
            changed = self._changed_storage(seen, read_at)
            if cookies == self.cookies and not changed:
                return
            merged = self.storage | changed
            origins = self.origins | changed.keys()
            sealed = self._seal(cookies, merged if changed else None, origins if changed else None)
            if len(sealed.storage or b"") > limits.LOGIN_BYTES:
                # The snapshot at the browser's close still has it.
                log.warning("Profile %s has too much local storage to save now.", self._profile)
                sealed = sealed._replace(storage=None)
            self._written = self._writer.submit(logins.save_login, next(self._sequence), sealed)
            self.cookies, self.storage, self.origins = cookies, merged, origins
            await asyncio.shield(self._written)

    async def replace(
        self,
        folder: Path,
        scratch: Path,
        cookies: Cookies | None,
        storage: Storage | None,
        signed_in: bool | None = None,
    ) -> str:
        """Make a closed browser's folder the snapshot, and return its blob."""
        archive = await asyncio.to_thread(self._upload, folder, scratch)
        sealed = self._seal(cookies, storage, self.origins | (storage or {}).keys())
        await self._writer.write(
            logins.save_snapshot, next(self._sequence), archive, sealed, signed_in
        )
        return archive.blob

    def secrets(self) -> Iterator[str]:
        for cookie in self.cookies or ():
            yield cookie["value"]
        for items in self.storage.values():
            for value in items.values():
                if len(value) >= _SHORTEST_STORED_TOKEN and " " not in value:
                    yield value

    def _changed_storage(self, seen: Storage, read_at: int) -> Storage:
        changed = {}
        for origin, items in seen.items():
            # Tabs are read side by side, and an older reading must not undo a newer one.
            if read_at > self._read_at.get(origin, 0):
                self._read_at[origin] = read_at
                if items != self.storage.get(origin) and (items or origin in self.origins):
                    changed[origin] = items
        return changed

    def _upload(self, folder: Path, scratch: Path) -> StoredFile:
        with (
            disk_errors(f"save profile {self._profile} by way of {scratch}"),
            tempfile.TemporaryDirectory(dir=scratch) as temp,
        ):
            archive, sealed = Path(temp, "archive"), Path(temp, "sealed")
            pack(folder, archive)
            self._backend.cipher.seal_file(archive, sealed, self._purpose("snapshot"))
            return self._backend.store_file(sealed, "snapshot")

    def _seal(
        self, cookies: Cookies | None, storage: Storage | None, origins: set[str] | None
    ) -> Sealed:
        parts = {
            "cookies": cookies,
            "local storage": storage,
            "origins": None if origins is None else sorted(origins),
        }
        return Sealed(
            *(
                None if value is None else self._backend.seal(value, self._purpose(what))
                for what, value in parts.items()
            )
        )

    def _purpose(self, what: str) -> str:
        # Part of the stored format: it is mixed into the key.
        return f"{what} of profile {self._profile}"
