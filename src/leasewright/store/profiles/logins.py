"""Saved logins. Cookies, storage and origins arrive here already encrypted."""

import json
from typing import Any, NamedTuple

from sqlalchemy import delete, insert, select, update

from leasewright.errors import NotFound
from leasewright.model import limits
from leasewright.model.records import SnapshotRecord
from leasewright.model.values import moment
from leasewright.model.work import StoredFile
from leasewright.store import files
from leasewright.store.db.schema import logins, meta, profiles, snapshots
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import profile_states

# Starts the name under which the meta table holds a profile's `Failure`.
_FAILURE = "snapshot_failed:"
IN_SESSION_STORAGE = "The last sign-in left data in session storage, which a new tab does not get."
"""Part of a review's reason, so that the change which mends it can end it."""
# An attached browser keeps a login of its own.
BLANK = profiles.c.cdp_url.is_(None) & (
    logins.c.saved_at.is_(None) | logins.c.saved_at.is_not_distinct_from(profiles.c.blank_at)
)


class Sealed(NamedTuple):
    cookies: bytes | None = None
    storage: bytes | None = None
    origins: bytes | None = None
    session_storage: bytes | None = None


class SavedLogin(NamedTuple):
    blob: str | None
    sealed: Sealed


class Failure(NamedTuple):
    """Why the latest folder of a profile is not its snapshot."""

    why: str
    kept_on: str | None
    """The machine and home that have the folder."""
    at: float


class Facts(NamedTuple):
    """Of a profile, and of the last save of its login."""

    carries_session_storage: bool
    created_at: float
    token: int | None
    saved_at: float | None
    failure: Failure | None
    blank: bool = False
    """Nobody has signed in to it yet."""


def facts(tx: Tx, profile: str) -> Facts:
    query = select(*profiles.c["session_storage", "created_at"], *logins.c["token", "saved_at"])
    query = query.add_columns(BLANK).outerjoin_from(profiles, logins)
    if row := tx.first(query.where(profiles.c.name == profile)):
        return Facts._make((*row[:-1], failures(tx).get(profile), row[-1]))
    raise profile_states.no_profile(profile)


def keep_blank(fenced: FencedTx) -> None:
    """What was just saved holds no sign-in. Any later save may, and so ends this by itself."""
    name = fenced.lease.profile
    saved_at = select(logins.c.saved_at).where(logins.c.profile == name).scalar_subquery()
    nobody = profiles.c.name == name, profiles.c.objection.is_(None)
    fenced.tx.run(update(profiles).where(*nobody).values(blank_at=saved_at))


def failures(tx: Tx) -> dict[str, Failure]:
    rows = tx.all(select(meta).where(meta.c.name.startswith(_FAILURE, autoescape=True)))
    return {name.removeprefix(_FAILURE): Failure(**json.loads(value)) for name, value in rows}


def record_failure(fenced: FencedTx, why: str, kept_on: str | None) -> None:
    failure = Failure(why, kept_on, fenced.tx.now)
    fenced.tx.put(meta, name=_FAILURE + fenced.lease.profile, value=json.dumps(failure._asdict()))
    fenced.emit("snapshot_failed", why=why, kept_on=kept_on)


def clear_failure(tx: Tx, profile: str) -> None:
    tx.run(delete(meta).where(meta.c.name == _FAILURE + profile))


def load(tx: Tx, profile: str) -> SavedLogin:
    row = tx.first(
        select(snapshots.c.blob, *(logins.c[name] for name in Sealed._fields))
        .select_from(logins.outerjoin(snapshots, logins.c.snapshot == snapshots.c.id))
        .where(logins.c.profile == profile)
    )
    return SavedLogin(row[0], Sealed(*row[1:])) if row else SavedLogin(None, Sealed())


def _overtaken(fenced: FencedTx, sequence: int) -> bool:
    """Whether a later save of this lease is stored. The fence has dealt with older leases."""
    lease = fenced.lease
    newer = select(logins.c.token).where(
        logins.c.profile == lease.profile,
        logins.c.token == lease.token,
        logins.c.sequence > sequence,
    )
    return fenced.tx.first(newer) is not None


def _put(fenced: FencedTx, sequence: int, **columns: Any) -> None:
    tx, lease = fenced.tx, fenced.lease
    stamp = {"token": lease.token, "sequence": sequence, "saved_at": tx.now}
    tx.put(logins, profile=lease.profile, **stamp, **columns)


def save_login(fenced: FencedTx, sequence: int, changed: Sealed) -> float:
    """Store the parts that are not None, and return the time."""
    if not _overtaken(fenced, sequence):
        _put(fenced, sequence, **{k: v for k, v in changed._asdict().items() if v is not None})
        fenced.emit("login_saved")
    return fenced.tx.now


def save_snapshot(
    fenced: FencedTx, sequence: int, archive: StoredFile, whole: Sealed, signed_in: bool | None
) -> None:
    """Make this folder the login, with `whole` laid over it in place of all earlier saves."""
    if _overtaken(fenced, sequence):
        return
    tx, lease = fenced.tx, fenced.lease
    files.pin(tx, [archive.blob])
    added = insert(snapshots).values(
        profile=lease.profile,
        blob=archive.blob,
        size=archive.size,
        token=lease.token,
        signed_in=signed_in,
        created_at=tx.now,
        **whole._asdict(),
    )
    snapshot = tx.scalar(added.returning(snapshots.c.id))
    _put(fenced, sequence, snapshot=snapshot, **whole._asdict())
    _drop_old_snapshots(tx, lease.profile)
    clear_failure(tx, lease.profile)
    fenced.emit("snapshot_saved", snapshot=snapshot, size=archive.size)


def _drop_old_snapshots(tx: Tx, profile: str) -> None:
    kept = history(tx, profile)
    # However often a signed-out browser is saved, there is a signed-in one to go back to.
    last_good = next((each.id for each in kept if each.signed_in), None)
    if old := [each.id for each in kept[limits.SNAPSHOTS_KEPT :] if each.id != last_good]:
        tx.run(delete(snapshots).where(snapshots.c.id.in_(old)))


def history(tx: Tx, profile: str) -> list[SnapshotRecord]:
    """The profile's snapshots, newest first."""
    profile_states.one(tx, profile)
    current = tx.scalar(select(logins.c.snapshot).where(logins.c.profile == profile))
    shown = [snapshots.c[name] for name in ("id", "size", "token", "signed_in", "created_at")]
    query = select(*shown).where(snapshots.c.profile == profile).order_by(snapshots.c.id.desc())
    return [
        SnapshotRecord(
            id=row.id,
            size=row.size,
            token=row.token,
            signed_in=row.signed_in,
            current=row.id == current,
            created_at=moment(row.created_at),
        )
        for row in tx.all(query)
    ]


def choose_snapshot(tx: Tx, profile: str, snapshot: int | None) -> tuple[int, str]:
    """The id and blob of that snapshot or, given None, of the last good one before the current."""
    kept = history(tx, profile)
    if snapshot is None:
        current = next((each.id for each in kept if each.current), 0)
        fits = [each for each in kept if each.id < current and each.signed_in is not False]
    else:
        fits = [each for each in kept if each.id == snapshot]
    if not fits:
        which = "earlier good snapshot" if snapshot is None else f"snapshot {snapshot}"
        raise NotFound(
            f"Profile {profile} has no {which}.",
            hint=f"See them with: leasewright profile snapshots {profile}",
        )
    return fits[0].id, tx.scalar(select(snapshots.c.blob).where(snapshots.c.id == fits[0].id))


def roll_back(fenced: FencedTx, snapshot: int) -> None:
    parts = select(*(snapshots.c[name] for name in Sealed._fields))
    row = fenced.tx.all(parts.where(snapshots.c.id == snapshot))[0]
    _put(fenced, 0, snapshot=snapshot, **row._asdict())
    clear_failure(fenced.tx, fenced.lease.profile)
    fenced.emit("rolled_back", snapshot=snapshot)
