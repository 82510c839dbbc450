"""Renews leases beside a SQLite database, while another write keeps the heartbeat out of it.

SQLite has one writer at a time, and a large sheet is one transaction so that it is stored whole or
not at all. A holder that cannot write leaves a note instead: an empty file whose name says until
when its leases last. Whoever would end a lease enters the notes first.

A note is as safe as a renewal. The holder relies on one only if it still trusted its lease once the
file was there, so anyone who later finds the lease expired also finds the note. A note is never
changed, so one whose time has passed can be deleted by anyone.
"""

import contextlib
import math
import shutil
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import select, update

from leasewright.errors import StorageError
from leasewright.model.profile_state import Lease
from leasewright.store.db.schema import accounts, workers
from leasewright.store.db.transaction import Tx


def leave(tx: Tx, holder: str, ttl: float, leases: Collection[Lease]) -> set[tuple[str, int]]:
    """Do in a read what `leases.renew` does in a write."""
    read(tx)  # So that notes do not pile up during a long write.
    folder = _folder(tx)
    try:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            shutil.copymode(folder.parent, folder)
        (folder / f"{holder}-{math.ceil((tx.now + ttl) * 1000)}").touch()
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}.") from None
    held = tx.all(select(accounts.c.name, accounts.c.token).where(accounts.c.holder == holder))
    return {(lease.account, lease.token) for lease in leases}.intersection(map(tuple, held))


def read(tx: Tx) -> dict[str, float]:
    """For each holder that has a note, the time at which it ends. Older notes are deleted."""
    found: dict[str, float] = {}
    try:
        notes = [] if tx.postgresql else [*_folder(tx).iterdir()]
    except FileNotFoundError:
        return found
    except OSError as error:
        raise StorageError(f"Cannot read {_folder(tx)}: {error.strerror}.") from None
    for note in notes:
        holder, _, milliseconds = note.name.rpartition("-")
        if milliseconds.isdecimal() and (until := int(milliseconds) / 1000) > tx.now:
            found[holder] = max(until, found.get(holder, 0))
        else:
            with contextlib.suppress(OSError):
                note.unlink()
    return found


def enter(tx: Tx) -> None:
    """Make the tables say what the notes say."""
    for holder, until in read(tx).items():
        for table, its in ((accounts, accounts.c.holder), (workers, workers.c.id)):
            sooner = update(table).where(its == holder, table.c.expires_at < until)
            tx.run(sooner.values(expires_at=until))


def _folder(tx: Tx) -> Path:
    return Path(f"{tx.file}-renewals")
