"""Who calls the server: tokens, browsers that are signed in, and a client that acts as each."""

import copy
from typing import Any

from leasewright.client.client import Client
from leasewright.client.connection import Connection
from leasewright.model.access import TokenRecord
from leasewright.model.values import check_name
from leasewright.store import access_tokens, scope
from leasewright.store.jobs import batches


class Callers:
    """`own_token` is the server's."""

    def __init__(self, client: Client, own_token: str) -> None:
        self._client, self._connection, self._own = client, client._connection, own_token

    def by_token(self, token: str) -> TokenRecord | None:
        return self._connection.db.read(access_tokens.by_token, token)

    def by_cookie(self, cookie: str) -> TokenRecord | None:
        return self._connection.db.read(access_tokens.by_cookie, cookie, self._own)

    def sign_in(self, cookie: str, token: str, is_servers_own: bool, seconds: float) -> None:
        self._connection.db.write(access_tokens.sign_in, cookie, token, is_servers_own, seconds)

    def sign_out(self, cookie: str) -> None:
        self._connection.db.write(access_tokens.sign_out, cookie, self._own)

    def client_for(self, caller: TokenRecord) -> Client:
        """Its events name the caller, and it sees only what the caller may. Do not close it."""
        backend, client = self._connection.backend(), copy.copy(self._client)
        limit = backend.db.read(scope.of_tags, caller.tags) if caller.tags else None
        client._use(Connection(backend.settings, backend.acting(caller.name, limit)))
        return client


def require(client: Client, kind: str, name: Any) -> None:
    """Raise `NotFound` unless its caller may see such a job, batch, profile or account."""
    if kind == "batch":
        client._connection.db.read(batches.one, check_name(kind, name))
    else:
        getattr(client, f"{kind}s").get(name)
