"""Notices a database that is a copy, or older than it once was.

Either may lack submissions that the site has taken. What is noticed is kept in the database, and no
new process takes a lease until a person has said what happened. Either may also have access tokens
that were removed since, so none of those works until then.
"""

import contextlib
import hashlib
import secrets
from pathlib import Path

from sqlalchemy import delete, func, select

from leasewright.errors import Conflict
from leasewright.model.records import OPEN_STATES
from leasewright.store import access_tokens
from leasewright.store.db import counters, meta, schema
from leasewright.store.db.database import Database
from leasewright.store.db.schema import events, jobs
from leasewright.store.db.transaction import Tx
from leasewright.store.jobs import restored

_ID = "store_id"
_SUSPICION = "suspicion"
_SEARCH = "suspicion_search"
_DISTRUSTED = "distrusted_tokens"
_ADVICE = (
    "Jobs that it does not know to be submitted would be submitted again, so no worker runs on it. "
    "To have recover look for them first, run: leasewright restore --in-place."
)
_OR_ELSE = (
    "If the database lacks nothing that has happened, run: leasewright restore --nothing-lost"
)


def check(db: Database, home: Path) -> str | None:
    """What is wrong with the database, if anything. The home remembers how far it has come."""
    known, identity = db.read(lambda tx: (meta.read(tx), meta.identity(tx)))
    if _SUSPICION not in known and known.get(meta.IDENTITY) != identity:
        known = db.write(_adopt_unless_risky)
    if _SUSPICION not in known and (suspicion := _went_back(db, known[_ID], home)):
        known = db.write(_suspect, known[_ID], suspicion)
    return _complaint(known)


def refuse_if_suspect(tx: Tx) -> None:
    if complaint := _complaint(meta.read(tx)):
        raise Conflict(complaint)


def start_anew(tx: Tx) -> None:
    """Take the database as it is. Under a new id, what any home remembers no longer applies.

    The tokens that were refused only because of what was noticed here work again.
    """
    access_tokens.trust_again(tx, meta.read(tx).get(_DISTRUSTED, "").split())
    noticed = _SUSPICION, _SEARCH, _DISTRUSTED
    tx.run(delete(schema.meta).where(schema.meta.c.name.in_(noticed)))
    tx.put(schema.meta, name=_ID, value=secrets.token_hex(16))
    tx.put(schema.meta, name=meta.IDENTITY, value=meta.identity(tx))


def _complaint(known: dict[str, str]) -> str | None:
    if _SUSPICION not in known:
        return None
    return " ".join(filter(None, [known[_SUSPICION], _ADVICE, known.get(_SEARCH), _OR_ELSE]))


def _remember(tx: Tx, suspicion: str) -> None:
    meta.settle(tx, _SUSPICION, suspicion)
    if (search := restored.search_ahead(tx)).calls:
        meta.settle(tx, _SEARCH, str(search))


def _adopt_unless_risky(tx: Tx) -> dict[str, str]:
    identity = meta.identity(tx)
    meta.settle(tx, _ID, secrets.token_hex(16))
    if meta.settle(tx, meta.IDENTITY, identity) != identity:
        _distrust_tokens(tx)
        unfinished = jobs.c.state.in_([state.value for state in OPEN_STATES])
        if tx.first(select(jobs.c.id).where(unfinished, ~restored.IS_REPEATABLE).limit(1)):
            _remember(tx, "The database is a copy, and has unfinished jobs.")
        else:
            tx.put(schema.meta, name=meta.IDENTITY, value=identity)
    return meta.read(tx)


def _suspect(tx: Tx, store: str, suspicion: str) -> dict[str, str]:
    if meta.read(tx)[_ID] == store:
        _distrust_tokens(tx)
        _remember(tx, suspicion)
    return meta.read(tx)


def _distrust_tokens(tx: Tx) -> None:
    if digests := access_tokens.distrust(tx):
        earlier = meta.read(tx).get(_DISTRUSTED, "").split()
        tx.put(schema.meta, name=_DISTRUSTED, value=" ".join({*earlier, *digests}))


def _went_back(db: Database, store: str, home: Path) -> str | None:
    # One for each address, so that a replica that lags is not held to what its primary has.
    note = home / "seen" / hashlib.sha256(ascii((store, str(db))).encode()).hexdigest()[:32]
    seen = 0
    # Read before the database is, so that no other process can have seen more in between.
    with contextlib.suppress(OSError, ValueError):
        seen = int(note.read_bytes())
    committed, given_out = db.read(_progress)
    if given_out < seen:
        return (
            f"The database has gone back in time: it had reached event {seen}, and now ends at "
            f"event {committed}."
        )
    if committed > seen:
        # A client with no home, or with a full disk, goes without.
        with contextlib.suppress(OSError):
            note.parent.mkdir(exist_ok=True)
            # Of one width, so that two writers cannot leave a mix of their digits.
            note.write_text(f"{committed:020d}")
    return None


def _progress(tx: Tx) -> tuple[int, int]:
    """The last event, and the last id, which stays when its event is pruned."""
    return tx.scalar(select(func.max(events.c.id))) or 0, counters.last_id(tx, events)
