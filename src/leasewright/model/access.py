"""Who uses the server, and which part of the store a token with tags may see."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from leasewright.model import routes
from leasewright.model.record_marks import shows, stands_for


class Role(StrEnum):
    """A token's role says what it may do. Each may do all that the ones before it may."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@stands_for("token", "name")
@shows("name", "role", if_set=["tags", "unconfirmed"])
@dataclass(frozen=True, slots=True, kw_only=True)
class TokenRecord:
    """This describes an access token for the server. It never holds the token itself."""

    name: str
    role: Role
    tags: list[str]
    """It is limited to the profiles that have one of these, if there are any."""
    created_at: datetime | None = None
    unconfirmed: bool = False
    """It came back with a restore, and is refused until an admin has confirmed it."""


# No other token can have a name with a space.
SERVERS_OWN = TokenRecord(name="server token", role=Role.ADMIN, tags=[])


NO_END = 1e18


class Tenure(NamedTuple):
    """A profile, for a time in which its account and its tags stayed the same."""

    name: str
    account: str
    tags: str
    since: float
    until: float = NO_END

    @property
    def routes(self) -> list[str]:
        own = [routes.route(kind, self.name) for kind in (routes.PROFILE, routes.SUBMITTED)]
        shared = [routes.route(routes.TAG, tag) for tag in self.tags.split()]
        return [*own, routes.route(routes.ACCOUNT, self.account), *shared]


class Span(NamedTuple):
    """A time in which a route led only to a token's profiles."""

    route: str
    since: float
    until: float
    sent_since: float
    """When the route last led nowhere. Jobs from before were meant for profiles that have gone."""


class Scope(NamedTuple):
    tags: frozenset[str]
    profiles: frozenset[str]
    routes: frozenset[str]
    """Those that lead to no other profile now. The token may send jobs to them."""
    lasting: frozenset[str]
    """Those of them that never did."""
    spans: tuple[Span, ...]
    """Of every other route that is the token's, or once was."""

    def has_whole(self, account: str) -> bool:
        return routes.route(routes.ACCOUNT, account) in self.routes

    @property
    def foreign_run(self) -> str:
        """A pattern that finds, in a job's `ran_tags`, a run with none of these tags."""
        return rf"\((?![^)]* (?:{'|'.join(map(re.escape, sorted(self.tags)))}) )"


def run_on(tags: str) -> str:
    """What a job's `ran_tags` gains by a run on a profile with these tags."""
    return " ".join(["(", *sorted(tags.split()), ")"])


def scope_of(tags: Collection[str], tenures: Iterable[Tenure]) -> Scope:
    """Given every profile as it is, and as it has been."""
    wanted, names = frozenset(tags), set()
    own: dict[str, list[Tenure]] = defaultdict(list)
    foreign: dict[str, list[Tenure]] = defaultdict(list)
    for tenure in tenures:
        is_own = not wanted.isdisjoint(tenure.tags.split())
        if is_own and tenure.until == NO_END:
            names.add(tenure.name)
        for route in tenure.routes:
            (own if is_own else foreign)[route].append(tenure)
    lasting = {routes.route(routes.TAG, tag) for tag in tags}
    spans: list[Span] = []
    for route, held in own.items():
        if route not in foreign and any(each.until == NO_END for each in held):
            lasting.add(route)
        elif route not in lasting:
            spans += _spans(route, held, foreign[route])
    now = lasting | {span.route for span in spans if span.until == NO_END}
    return Scope(wanted, frozenset(names), frozenset(now), frozenset(lasting), tuple(spans))


def _spans(route: str, own: list[Tenure], foreign: list[Tenure]) -> Iterator[Span]:
    joined: dict[float, Counter[bool]] = defaultdict(Counter)
    for is_own, tenures in ((True, own), (False, foreign)):
        for tenure in tenures:
            joined[tenure.since][is_own] += 1
            joined[tenure.until][is_own] -= 1
    present: Counter[bool] = Counter()
    since, emptied = None, 0.0
    for at in sorted(joined):
        present.update(joined[at])
        if present[True] and not present[False]:
            since = at if since is None else since
        elif since is not None:
            yield Span(route, since, at, emptied)
            since = None
        if not present.total():
            emptied = at
