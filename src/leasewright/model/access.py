"""Who uses the server, and which part of the store a token with tags may see."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from leasewright.model import routes


class Role(StrEnum):
    """Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenRecord:
    name: str
    role: Role
    tags: list[str]
    """It is limited to the profiles that have one of these, if there are any."""
    created_at: datetime | None = None
    unconfirmed: bool = False
    """It came back with a restore, and is refused until an admin has confirmed it."""


# No other token can have a name with a space.
SERVERS_OWN = TokenRecord(name="server token", role=Role.ADMIN, tags=[])


class Scope(NamedTuple):
    tags: frozenset[str]
    profiles: frozenset[str]
    routes: frozenset[str]
    """Those that lead to no other profile. A job is in scope if it has one, or was sent to one."""

    def has_whole(self, account: str) -> bool:
        return routes.route(routes.ACCOUNT, account) in self.routes


def scope_of(tags: Collection[str], profiles: Iterable[tuple[str, str, str]]) -> Scope:
    """Given each profile's name, account and tags."""
    wanted, names = frozenset(tags), set()
    own, foreign = {routes.route(routes.TAG, tag) for tag in tags}, set[str]()
    for name, account, has in profiles:
        shared = [routes.route(routes.ACCOUNT, account)]
        shared += [routes.route(routes.TAG, tag) for tag in has.split()]
        if wanted.isdisjoint(has.split()):
            foreign.update(shared)
        else:
            names.add(name)
            own.update(shared, (routes.route(k, name) for k in (routes.PROFILE, routes.SUBMITTED)))
    return Scope(wanted, frozenset(names), frozenset(own - foreign))
