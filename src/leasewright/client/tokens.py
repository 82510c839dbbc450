"""`client.tokens`."""

from __future__ import annotations

import builtins
import secrets
from collections.abc import Iterable

from leasewright.client.connection import Connection, threaded
from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.access import Role, TokenRecord
from leasewright.model.values import check_name, quoted
from leasewright.store import access_tokens
from leasewright.store.views.filter_names import unused_tags as unused_tags


class Tokens:
    """This is `client.tokens`. People and programs use the server with these tokens."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, name: str, *, role: str, tags: Iterable[str] = ()) -> str:
        """Return a new token. Only its hash is stored, so it cannot be shown again."""
        if role not in tuple(Role):
            raise InvalidInput(f"{quoted(role)} is not a role. Use one of: {', '.join(Role)}.")
        named = {check_name("tag", tag) for tag in ([tags] if isinstance(tags, str) else tags)}
        if len(named) > limits.TAGS:
            raise InvalidInput(f"A token may have up to {limits.TAGS} tags.")
        record = TokenRecord(name=check_name("token", name), role=Role(role), tags=sorted(named))
        token = f"lw_{secrets.token_urlsafe(32)}"
        self._connection.db.write(access_tokens.add, record, token)
        return token

    def list(self) -> builtins.list[TokenRecord]:
        """Return each token's name, role and tags, but never the token itself."""
        return self._connection.db.read(access_tokens.listed)

    def confirm(self, name: str | TokenRecord, *more: str | TokenRecord) -> None:
        """Let tokens that came back with a restore work again: all that are named, or none."""
        names = [check_name("token", each) for each in (name, *more)]
        self._connection.db.write(access_tokens.confirm, names)

    def remove(self, name: str | TokenRecord) -> None:
        """Delete a token. It stops working at once, and browsers that used it are signed out."""
        self._connection.db.write(access_tokens.remove, check_name("token", name))


class AsyncTokens:
    """This has the methods of `Tokens`, to be awaited."""

    def __init__(self, blocking: Tokens) -> None:
        self._blocking = blocking

    add = threaded(Tokens.add)
    list = threaded(Tokens.list)
    confirm = threaded(Tokens.confirm)
    remove = threaded(Tokens.remove)
