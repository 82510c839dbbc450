"""A profile's sealed secrets, and which of its one-time codes are used."""

import re
from typing import NamedTuple

from sqlalchemy import delete, func, select, update

from leasewright.errors import InvalidInput, NotFound
from leasewright.model import funds, limits
from leasewright.store.db.schema import profiles, purses, secrets
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.money import balances
from leasewright.store.profiles import consequences, profile_states
from leasewright.store.profiles import profiles as profile_store


def purpose(profile: str, name: str) -> str:
    """What a value is sealed for, so that it opens in no other row."""
    return f"secret {name} of profile {profile}"


def unusable(profile: str, name: str, *, damaged: bool) -> NotFound:
    hint = f"Set it with: leasewright profile secret set {profile} {name}"
    if damaged:
        return NotFound(f"The secret {name} of profile {profile} is damaged.", hint=hint)
    return NotFound(f"Profile {profile} has no secret {name}.", hint=hint)


def _blames(cause: str | None, name: str) -> bool:
    """Whether it quotes `unusable`, which a hook may have wrapped, with the profile masked."""
    name = re.escape(name)
    wanting = rf"has no secret {name}\.?(\s|$)|The secret {name} of profile \S+ is damaged"
    return re.search(wanting, cause or "") is not None


def names(tx: Tx, profile: str) -> list[str]:
    profile_states.one(tx, profile)
    query = select(secrets.c.name).where(secrets.c.profile == profile).order_by(secrets.c.name)
    return [name for (name,) in tx.all(query)]


def put(tx: Tx, profile: str, name: str, sealed: bytes) -> None:
    _announce(tx, profile, "secret_set", name)
    if len({*names(tx, profile), name}) > limits.SECRETS:
        raise InvalidInput(f"A profile may have up to {limits.SECRETS} secrets.")
    # `used_until` stays: setting the same seed again must not bring a used code back.
    new = {"sealed": sealed, "updated_at": tx.now}
    row = tx.upsert(secrets).values(profile=profile, name=name, **new)
    tx.run(row.on_conflict_do_update(index_elements=["profile", "name"], set_=new))
    _mend(tx, profile, name)


def mend_if_set_since(fenced: FencedTx, known_revision: int) -> None:
    """The secret that a hook missed may have been set before the hook's failure was stored."""
    tx, profile = fenced.tx, fenced.lease.profile
    if profile_states.one(tx, profile).secrets_revision != known_revision:
        for name in names(tx, profile):
            _mend(tx, profile, name)


def _mend(tx: Tx, profile: str, name: str) -> None:
    """Whatever waits for want of this secret goes on."""
    found = profile_states.one(tx, profile)
    if _blames(found.review, name):
        profile_store.mend_review(tx, found, f"the secret {name} has been set")
    if _blames(found.trouble, name):
        tx.run(update(profiles).where(profiles.c.name == profile).values(consequences.NO_TROUBLE))
    troubles = select(purses.c.trouble).where(purses.c.owner == funds.of_account(found.account))
    if any(_blames(trouble, name) for (trouble,) in tx.all(troubles)):
        balances.forget(tx, found.account)


def remove(tx: Tx, profile: str, name: str) -> None:
    _announce(tx, profile, "secret_removed", name)
    row = delete(secrets).where(secrets.c.profile == profile, secrets.c.name == name)
    if not tx.run(row).rowcount:
        raise NotFound(
            f"Profile {profile} has no secret {name}.",
            hint=f"See them with: leasewright profile secret list {profile}",
        )


def _announce(tx: Tx, profile: str, event: str, name: str) -> None:
    """Each claim reads the count, so a holder learns of the change without asking."""
    changes = {"secrets_revision": profiles.c.secrets_revision + 1}
    profile_store.record_change(tx, profile_store.lock(tx, profile), changes, event, name=name)


class Credentials(NamedTuple):
    revision: int
    sealed: dict[str, bytes] | None
    """None if the reader has this revision already."""


def read(fenced: FencedTx, known_revision: int) -> Credentials:
    tx, name = fenced.tx, fenced.lease.profile
    profile = profile_states.one(tx, name)
    sealed = None
    if profile.secrets_revision != known_revision:
        query = select(secrets.c.name, secrets.c.sealed).where(secrets.c.profile == name)
        sealed = dict(tx.all(query))
    return Credentials(profile.secrets_revision, sealed)


def use_code(fenced: FencedTx, name: str, start: float, end: float) -> float | None:
    """Take the code of this period. If it is used, return until when codes are."""
    tx, lease = fenced.tx, fenced.lease
    # An account's profiles are one user of the site, so they are likely to share a seed.
    used_until: float | None = tx.scalar(
        select(func.max(secrets.c.used_until))
        .join_from(secrets, profiles)
        .where(profiles.c.account == lease.account, secrets.c.name == name)
    )
    if used_until and used_until > start:
        return used_until
    ours = (secrets.c.profile == lease.profile, secrets.c.name == name)
    tx.run(update(secrets).where(*ours).values(used_until=end))
    return None
