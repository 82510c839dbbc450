"""A profile's login as the store has it, kept up to date with its browser."""

from __future__ import annotations

import asyncio
import hashlib
import itertools
import json
import logging
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.browser.chromium.archive import pack
from leasewright.browser.logins.authorizations import Authorizations, token_in
from leasewright.browser.logins.login import Cookies, Storage
from leasewright.lease import log_masking
from leasewright.lease.writer import FencedWriter
from leasewright.model import limits
from leasewright.model.work import StoredFile
from leasewright.store.profiles import logins
from leasewright.store.profiles.logins import Sealed

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.browser.chromium.launch import Browser

log = logging.getLogger("leasewright.lease")

_SHORTEST_STORED_TOKEN = 20
# Part of the stored format: a key of the local storage that no origin can have.
_IN_FOLDER = "in the folder"
_MOST_COPIED = limits.LOGIN_BYTES // 4
# Sign-in libraries keep their tokens inside JSON.
_QUOTED = re.compile(r'"([^"]*)"')
# A header or an old page shows a cookie's bytes that are not UTF-8 as letters.
_BYTES_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class SavedLogin:
    def __init__(self, backend: Backend, writer: FencedWriter) -> None:
        self.snapshot: str | None = None
        """The blob of the folder. `cookies` and `storage` are laid over it."""
        self.cookies: Cookies | None = None
        self.storage: Storage = {}
        self.in_folder: Storage = {}
        """A copy of the folder's local storage as it was last seen, to read without a browser."""
        self.origins: set[str] = set()
        self.authorizations = Authorizations()
        self.session_storage: Storage = {}
        self.facts = logins.Facts(False, 0.0, None, None, None)
        self._stored_headers: dict[str, str] = {}
        # Not before, since every log line of the process asks each mask that is watched.
        mask = log_masking.ChangingMask(self.authorizations.secrets)
        self.authorizations.on_first = lambda: log_masking.watch(mask)
        self._backend = backend
        self._writer = writer
        self._profile = writer.lease.profile
        self._sequence = itertools.count(1)
        self._read_at: dict[str, int] = {}
        self._cookies_read_at = 0
        """When those were read that are known to be stored."""
        self._saving = asyncio.Lock()
        self._written: asyncio.Future[float] | None = None

    @property
    def local_storage(self) -> Storage:
        return self.in_folder | self.storage

    async def flush(self) -> None:
        """Wait for a save that is on its way, or `load` would bring back older cookies."""
        if self._written is not None:
            await asyncio.wait([self._written])

    def load(self) -> None:
        (self.snapshot, sealed), self.facts = self._backend.db.read(
            lambda tx: (logins.load(tx, self._profile), logins.facts(tx, self._profile))
        )
        self._written = None
        self.cookies = self._backend.unseal(sealed.cookies, self._purpose("cookies"))
        storage = self._backend.unseal(sealed.storage, self._purpose("local storage")) or {}
        self.in_folder, self.storage = storage.pop(_IN_FOLDER, {}), storage
        origins = self._backend.unseal(sealed.origins, self._purpose("origins")) or []
        if isinstance(origins, list):
            origins = {"origins": origins, "authorizations": {}}
        self.origins, self._stored_headers = set(origins["origins"]), origins["authorizations"]
        self.authorizations.replace(self._stored_headers)
        self.session_storage = (
            self._backend.unseal(sealed.session_storage, self._purpose("session storage")) or {}
        )

    def marks(self, *, ours: bool) -> list[str]:
        """Names for the stored login, by its time and by the lease that saved it.

        With `ours` the lease is this one, so a mark holds whatever it goes on to save.
        """
        lease, facts, written = self._writer.lease, self.facts, self._written
        saved_at = facts.saved_at
        if written and written.done() and not written.cancelled() and not written.exception():
            saved_at = written.result()
        return [
            hashlib.sha256(ascii((facts.created_at, self.snapshot, by)).encode()).hexdigest()[:16]
            for by in (saved_at, (lease.account, lease.token if ours else facts.token))
        ]

    def fetch(self, snapshot: str, archive: Path) -> None:
        with tempfile.TemporaryDirectory(archive.suffix, "archive-", archive.parent) as folder:
            sealed = Path(folder, "sealed")
            self._backend.blobs.get(snapshot, sealed)
            self._backend.cipher.unseal_file(sealed, archive, self._purpose("snapshot"))

    async def save(
        self,
        browser: Browser,
        page: Page | None,
        *,
        storage: bool = True,
        signed_in: bool | None = None,
        whole: bool = True,
    ) -> None:
        """Store what has changed, with the local storage of that page or of all.

        A browser whose folder is not `whole` may have forgotten items, so it can remove none.
        """
        read_at = next(self._sequence)
        seen = await browser.local_storage(page) if storage else {}
        if not whole:
            seen = {o: self.storage[o] | items for o, items in seen.items() if o in self.storage}
        if storage:
            await browser.session_storage([page] if page else browser.context.pages)
        async with self._saving:
            if not storage and self._cookies_read_at > read_at:
                return  # A save that was ahead in the queue began to read after this was asked.
            cookies_read_at = next(self._sequence)
            cookies = await browser.cookies()
            # A new tab that is signed in without it shows that it is no part of the login.
            needless = bool(signed_in) and not self.facts.carries_session_storage
            session = await browser.session_storage([], forget=needless)
            changed = self._changed_storage(seen, read_at)
            self._forget_removed_tokens(changed)
            headers = self.authorizations.latest()
            stored = self.cookies, self.session_storage, self._stored_headers
            if not changed and (cookies, session, headers) == stored:
                self._cookies_read_at = cookies_read_at
                return
            merged = self.storage | changed
            origins = self.origins | changed.keys()
            sealed = self._seal(
                cookies,
                merged if changed else None,
                origins if changed or headers != self._stored_headers else None,
                session if session != self.session_storage else None,
            )
            if len(sealed.storage or b"") > limits.LOGIN_BYTES:
                # The snapshot at the browser's close still has it.
                log.warning("Profile %s has too much local storage to save now.", self._profile)
                sealed = sealed._replace(storage=None)
            self._written = self._writer.submit(logins.save_login, next(self._sequence), sealed)
            self.cookies, self.storage, self.origins = cookies, merged, origins
            self.session_storage, self._stored_headers = session, headers
            await asyncio.shield(self._written)
            self._cookies_read_at = cookies_read_at

    async def save_cookies(self, read: Callable[[], Awaitable[Cookies]]) -> None:
        """Store the cookies alone, if they have changed."""
        async with self._saving:
            if (cookies := await read()) != self.cookies:
                sealed = self._seal(cookies, None, None, None)
                self._written = self._writer.submit(logins.save_login, next(self._sequence), sealed)
                self.cookies = cookies
                await asyncio.shield(self._written)

    async def replace(
        self, folder: Path, scratch: Path, signed_in: bool | None = None, digest: str | None = None
    ) -> str:
        """Make a closed browser's folder the snapshot, with our values over it. Gives its blob."""
        archive = await asyncio.to_thread(self._upload, folder, scratch, digest)
        origins = self.origins | self.storage.keys()
        storage = self.storage if self.local_storage else None
        sealed = self._seal(self.cookies, storage, origins, self.session_storage or None)
        await self._writer.write(
            logins.save_snapshot, next(self._sequence), archive, sealed, signed_in
        )
        return archive.blob

    def copy_storage(self) -> None:
        """The folder is about to hold the local storage alone. The smallest origins are copied."""
        known = self.local_storage
        sizes = sorted((len(json.dumps(items)), origin) for origin, items in known.items() if items)
        totals = itertools.accumulate(size for size, _ in sizes)
        fitting = zip(sizes, totals, strict=True)
        self.in_folder = {o: known[o] for (_, o), total in fitting if total <= _MOST_COPIED}

    def secrets(self) -> Iterator[str]:
        yield from self.authorizations.secrets()
        for cookie in self.cookies or ():
            yield from {cookie["value"], cookie["value"].translate(_BYTES_AS_LATIN_1)}
        in_session = [v for items in self.session_storage.values() for v in items.values()]
        for value in itertools.chain(
            *(items.values() for items in self.local_storage.values()),
            in_session,
            *map(_QUOTED.findall, in_session),
        ):
            if len(value) >= _SHORTEST_STORED_TOKEN and " " not in value:
                yield value

    def _forget_removed_tokens(self, changed: Storage) -> None:
        """That is how many pages sign out, and the site may go on taking the token."""
        if not changed:
            return
        before = self.local_storage
        removed = [v for o in changed for k, v in before.get(o, {}).items() if k not in changed[o]]
        left = [value for items in (before | changed).values() for value in items.values()]
        for header in self.authorizations.latest().values():
            token = token_in(header)
            if any(token in each for each in removed) and not any(token in each for each in left):
                self.authorizations.forget(header)

    def _changed_storage(self, seen: Storage, read_at: int) -> Storage:
        changed = {}
        for origin, items in seen.items():
            # Tabs are read side by side, and an older reading must not undo a newer one.
            if read_at > self._read_at.get(origin, 0):
                self._read_at[origin] = read_at
                if items != self.storage.get(origin) and (items or origin in self.origins):
                    changed[origin] = items
        return changed

    def _upload(self, folder: Path, scratch: Path, digest: str | None) -> StoredFile:
        with (
            disk_errors(f"save profile {self._profile} by way of {scratch}"),
            tempfile.TemporaryDirectory(dir=scratch) as temp,
        ):
            archive, sealed = Path(temp, "archive"), Path(temp, "sealed")
            pack(folder, archive, digest)
            self._backend.cipher.seal_file(archive, sealed, self._purpose("snapshot"))
            return self._backend.store_file(sealed, "snapshot")

    def _seal(
        self,
        cookies: Cookies | None,
        storage: Storage | None,
        origins: set[str] | None,
        session: Storage | None,
    ) -> Sealed:
        """The folder's copy goes with the storage, and the pages' headers with the origins."""
        by_origin: dict[str, Any] | None = storage
        if storage is not None and (rest := self.in_folder.keys() - storage.keys()):
            by_origin = {**storage, _IN_FOLDER: {origin: self.in_folder[origin] for origin in rest}}
        known = {"origins": sorted(origins or ()), "authorizations": self.authorizations.latest()}
        parts = {
            "cookies": cookies,
            "local storage": by_origin,
            "origins": None if origins is None else known,
            "session storage": session,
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
