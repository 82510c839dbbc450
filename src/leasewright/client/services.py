"""What our own command line, server and probe need of a client beyond the public API."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.client.client import AsyncClient, Client
from leasewright.client.connection import run_blocking
from leasewright.client.deferred import (
    batch_rows,
    files,
    from_file,
    login_window,
    recorder,
    sending,
    standalone,
)
from leasewright.model.values import check_name
from leasewright.model.work import NewJob
from leasewright.settings import Settings
from leasewright.store.db import meta
from leasewright.store.leases import continuity

if TYPE_CHECKING:
    from leasewright.blobs.cipher import Cipher
    from leasewright.lease.active_lease import ActiveLease


class Services:
    def __init__(self, client: Client | AsyncClient) -> None:
        self._connection = client._connection

    @property
    def settings(self) -> Settings:
        return self._connection.settings

    def open_store(self, *, create: bool = False) -> str:
        """Returns the database's address, without its password."""
        return str(self._connection.backend(create=create).db)

    def cipher(self) -> Cipher:
        return self._connection.backend().cipher

    def own_places(self) -> list[Path]:
        """The folders and files on this machine that the store is kept in."""
        places = [self.settings.home, Path(self.settings.blob_location)]
        database = self._connection.db.path
        return places + [Path(f"{database}{end}") for end in ("", "-wal", "-shm") if database]

    def notice_restore(self) -> None:
        """Refuse the store's tokens if its database has been put back under this process."""
        continuity.check(self._connection.db, self.settings.home)

    def ping(self) -> None:
        self._connection.db.read(meta.read)

    @contextlib.asynccontextmanager
    async def hold(self, profile: str, purpose: str, **options: Any) -> AsyncIterator[ActiveLease]:
        backend = await asyncio.to_thread(self._connection.backend)
        async with standalone.hold_profile(backend, profile, purpose, **options) as held:
            yield held

    def check_login_start(self, profile: str, url: str | None) -> str | None:
        return login_window.check_start(self._connection.backend(), profile, url)

    def check_recording(self, profile: str, url: str) -> str:
        return recorder.check_start(self._connection.backend(), profile, url)

    def record(
        self,
        profile: str,
        recording: recorder.Recording,
        done: threading.Event,
        timeout: float,
        on_wait: Callable[[str], None],
    ) -> None:
        backend = self._connection.backend()
        run_blocking(recorder.record(backend, profile, recording, done, timeout, on_wait))

    def enqueue_file(
        self, task: str, path: Path, defaults: dict[str, Any], options: from_file.FileOptions
    ) -> from_file.Sent:
        return from_file.enqueue_file(self._connection.backend(), task, path, defaults, options)

    def enqueue_one(self, job: NewJob, *, dry_run: bool) -> list[batch_rows.BatchRow]:
        backend = self._connection.backend()
        jobs = batch_rows.with_stored_names(backend, [job])
        if dry_run:
            (id,) = sending.rehearse(backend, jobs)
            return [batch_rows.batch_row(id, jobs[0], id is None)]
        ((id, new),) = sending.send(backend, jobs)
        return [batch_rows.batch_row(id, jobs[0], new)]

    def batch_files(self, batch: str, pattern: str) -> Iterator[files.NamedFile]:
        return files.named_files(self._connection.db, check_name("batch", batch), pattern)
