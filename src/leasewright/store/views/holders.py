"""Whether a person holds a profile, who waits for it, and what people have done to its login."""

from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import func, or_, select

from leasewright.model.access import SERVERS_OWN
from leasewright.store.db.schema import events, workers
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import profile_states


class ByHand(StrEnum):
    """The purposes of leases under which a person makes a login. Each starts a holder's name."""

    VIEW = "remote sign-in"
    WINDOW = "profile login"
    RECORDING = "record"
    IMPORT = "profile import"
    ROLLBACK = "profile rollback"


_NAME_STARTS = tuple(f"{purpose} on " for purpose in ByHand)


class Person(NamedTuple):
    name: str
    """That of their access token, if they have one of their own, or else "someone"."""
    holder: str
    token: int


def person(tx: Tx, name: str) -> Person | None:
    """Whoever holds this very profile in order to make its login."""
    profile = profile_states.one(tx, name)
    holder = profile.holder_name or ""
    held = profile.leased(tx.now) and profile.leased_profile == name
    if not (held and holder.startswith(_NAME_STARTS)):
        return None
    taken = select(events.c.actor).where(
        events.c.account == profile.account, events.c.kind == "lease_acquired"
    )
    actor = tx.scalar(taken.order_by(events.c.id.desc()).limit(1))
    return Person(_named(actor), holder, profile.token)


def waiter(tx: Tx, name: str) -> str | None:
    """The name of the process that has asked the holder of the profile's account to give way."""
    profile = profile_states.named(tx, [name]).get(name)
    if profile is None or not profile.wanted_by_other(profile.holder, tx.now):
        return None
    found: str | None = tx.scalar(select(workers.c.name).where(workers.c.id == profile.wanted_by))
    return found


def last_event(tx: Tx) -> int:
    return tx.scalar(select(func.max(events.c.id))) or 0


def made_a_login(tx: Tx, name: str, after_event: int, left_token: int | None) -> str | None:
    """The name of a person who has given the profile a login since that event.

    A worker's saves do not count, unless a person has answered its login hook. Nor does the
    snapshot with which the view of `left_token` closes, since that holds nothing new.
    """
    by_hand = or_(*(events.c.holder_name.startswith(start) for start in _NAME_STARTS))
    saved = by_hand & events.c.kind.in_(["login_saved", "snapshot_saved", "rolled_back"])
    answered = (events.c.kind == "question_answered") & events.c.job.is_(None)
    since = select(*events.c["kind", "token", "actor"]).where(
        events.c.id > after_event, events.c.profile == name, saved | answered
    )
    for kind, token, actor in tx.all(since):
        if (kind, token) != ("snapshot_saved", left_token):
            return _named(actor)
    return None


def _named(actor: str | None) -> str:
    return actor if actor and actor != SERVERS_OWN.name else "someone"
