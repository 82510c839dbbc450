"""Who each profile is signed in as, and which profiles of different accounts are one user."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, func, select, update

from leasewright.model.login_state import LoginState
from leasewright.model.profile_state import Review
from leasewright.store.db.schema import profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import health, identity, profile_states
from leasewright.store.profiles import profiles as profile_store
from leasewright.store.profiles.identity import User


def record_answer(fenced: FencedTx, user: User | None) -> Review | None:
    """The check says "signed in". Returns why that user will not do, or else remembers them."""
    tx, name = fenced.tx, fenced.lease.profile
    profile = profile_states.one(tx, name)
    why = identity.objection(name, profile.identity, profile.identity_learned, user)
    if why is None and user and user.site:
        found: dict[str, Any] = {"site": user.site}
        if profile.identity is None:
            found |= {"identity": user.shown, "identity_learned": True}
            fenced.emit("identity_learned", identity=user.shown)
        tx.run(update(profiles).where(profiles.c.name == name).values(found))
    objection = LoginState.WRONG_IDENTITY if user else LoginState.UNPROVEN_IDENTITY
    health.record_check(fenced, why is None, objection if why else None)
    return why


def twins(tx: Tx, user: User) -> list[str]:
    """The user's profiles that are not in the account of the oldest one."""
    return [each.name for each in _apart(_profiles_of(tx, user))]


def review_twin(tx: Tx, name: str, user: User) -> Review | None:
    """Send one of `twins` to review, unless it has been. Returns that review while it lasts.

    The name is committed first, so of two profiles that are checked at the same moment, at least
    one sees the other. Only one account is locked at a time, so their workers cannot deadlock.
    """
    profile = profile_store.lock(tx, name)
    known = _profiles_of(tx, user)
    row = next((each for each in _apart(known) if each.name == name), None)
    # A review for another cause is not overwritten. The check after its end comes back here.
    if row is None or row.twin_reviewed or not (row.review is None or row.review_by_check):
        why = profile.review or ""
        return Review(why, profile.review_hint) if why.startswith(identity.TWIN) else None
    why, hint = identity.twin(name, known[0].name, known[0].account, user.shown)
    columns = {"review": why, "review_hint": hint, "review_by_check": False, "twin_reviewed": True}
    profile_store.record_change(tx, profile, columns, "needs_review", why=why)
    return Review(why, hint)


def _profiles_of(tx: Tx, user: User) -> Sequence[Row[Any]]:
    spellings = [func.lower(user.shown), user.digest]
    query = select(*profiles.c["name", "account", "review", "review_by_check", "twin_reviewed"])
    query = query.where(
        profiles.c.site == user.site, func.lower(profiles.c.identity).in_(spellings)
    )
    return tx.all(query.order_by(profiles.c.created_at, profiles.c.name))


def _apart(known: Sequence[Row[Any]]) -> list[Row[Any]]:
    return [each for each in known if each.account != known[0].account]
