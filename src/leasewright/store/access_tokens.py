"""Access tokens, and the browsers that are signed in with them. Only digests are stored."""

import hashlib
from collections.abc import Iterable
from typing import Any

from sqlalchemy import delete, insert, select, update

from leasewright.errors import Conflict, NotFound
from leasewright.model.access import SERVERS_OWN, Role, TokenRecord
from leasewright.model.values import moment, quoted
from leasewright.store.db import sql
from leasewright.store.db.schema import access_tokens, sign_ins
from leasewright.store.db.transaction import Tx

_SIGN_INS_PER_TOKEN = 1_000
_OF_THE_SERVER = ""


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _record(row: Any) -> TokenRecord:
    facts = {"name": row.name, "role": Role(row.role), "created_at": moment(row.created_at)}
    return TokenRecord(**facts, tags=row.tags.split(), unconfirmed=row.unconfirmed)


def add(tx: Tx, record: TokenRecord, token: str) -> None:
    facts = {"name": record.name, "role": record.role.value, "tags": " ".join(record.tags)}
    row = facts | {"folded_name": record.name.casefold(), "digest": _digest(token)}
    adding = tx.upsert(access_tokens).on_conflict_do_nothing().returning(access_tokens.c.name)
    if not tx.first(adding, **row, created_at=tx.now):
        raise Conflict(
            f"There is already a token named {record.name}.",
            hint=f"To replace it, first run: leasewright token remove {record.name}",
        )
    tx.emit("token_added", name=record.name, role=record.role, tags=record.tags)


def listed(tx: Tx) -> list[TokenRecord]:
    return [*map(_record, tx.all(select(access_tokens).order_by(access_tokens.c.folded_name)))]


def remove(tx: Tx, name: str) -> None:
    named = delete(access_tokens).where(access_tokens.c.folded_name == name.casefold())
    if not (row := tx.first(named.returning(*access_tokens.c["name", "digest"]))):
        raise _no_token(name)
    tx.run(delete(sign_ins).where(sign_ins.c.token == row.digest))
    tx.emit("token_removed", name=row.name)


def _no_token(name: str) -> NotFound:
    return NotFound(
        f"There is no token {quoted(name)}.", hint="See them with: leasewright token list"
    )


def distrust(tx: Tx) -> list[str]:
    """End every sign-in, and refuse every token until it is confirmed.

    An older copy of the store cannot know which were taken away since. Returns the digests of the
    tokens that worked until now.
    """
    tx.run(delete(sign_ins))
    working = update(access_tokens).where(~access_tokens.c.unconfirmed).values(unconfirmed=True)
    return [*tx.run(working.returning(access_tokens.c.digest)).scalars()]


def trust_again(tx: Tx, digests: Iterable[str]) -> None:
    these = sql.within(access_tokens.c.digest, digests)
    tx.run(update(access_tokens).where(these).values(unconfirmed=False))


def confirm(tx: Tx, names: Iterable[str]) -> None:
    for name in names:
        named = access_tokens.c.folded_name == name.casefold()
        if not (row := tx.first(select(access_tokens).where(named))):
            raise _no_token(name)
        if row.unconfirmed:
            trust_again(tx, [row.digest])
            tx.emit("token_confirmed", name=row.name)


def by_token(tx: Tx, token: str) -> TokenRecord | None:
    return _by_digest(tx, _digest(token))


def _by_digest(tx: Tx, digest: str) -> TokenRecord | None:
    row = tx.first(select(access_tokens).where(access_tokens.c.digest == digest))
    return _record(row) if row else None


def _either(cookie: str, own_token: str) -> Any:
    """A sign-in with a server's own token is known only to servers that have that token."""
    named = (sign_ins.c.digest == _digest(cookie)) & (sign_ins.c.token != _OF_THE_SERVER)
    return named | (sign_ins.c.digest == _digest(f"{cookie} {own_token}"))


def by_cookie(tx: Tx, cookie: str, own_token: str) -> TokenRecord | None:
    current = _either(cookie, own_token), sign_ins.c.expires_at > tx.now
    if (token := tx.scalar(select(sign_ins.c.token).where(*current))) is None:
        return None
    return SERVERS_OWN if token == _OF_THE_SERVER else _by_digest(tx, token)


def sign_in(tx: Tx, cookie: str, token: str, is_servers_own: bool, seconds: float) -> None:
    used = _OF_THE_SERVER if is_servers_own else _digest(token)
    alike = select(sign_ins.c.digest).where(sign_ins.c.token == used)
    surplus = alike.order_by(sign_ins.c.expires_at.desc()).offset(_SIGN_INS_PER_TOKEN - 1)
    tx.run(
        delete(sign_ins).where((sign_ins.c.expires_at <= tx.now) | sign_ins.c.digest.in_(surplus))
    )
    digest = _digest(f"{cookie} {token}" if is_servers_own else cookie)
    tx.run(insert(sign_ins), digest=digest, token=used, expires_at=tx.now + seconds)


def sign_out(tx: Tx, cookie: str, own_token: str) -> None:
    tx.run(delete(sign_ins).where(_either(cookie, own_token)))
