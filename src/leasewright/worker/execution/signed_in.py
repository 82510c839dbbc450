"""Whom a check's answer names, and whether that user will do."""

import asyncio
import hashlib
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

from leasewright.browser.outages import OutageWatch
from leasewright.lease.active_lease import ActiveLease
from leasewright.model.origins import origin_of
from leasewright.model.profile_state import Review
from leasewright.store.profiles import health, identities, identity
from leasewright.tasks.supply import Step

_SERVER_ERROR = 500


class Verdict(NamedTuple):
    """What the check's answer comes to."""

    signed_in: bool
    who: str | None = None
    objection: Review | None = None
    """Why the profile may not be used although someone is signed in."""
    in_review: bool = False
    """The objection is already stored as its review."""


async def weigh_answer(
    held: ActiveLease, check: Step, answer: object, watch: OutageWatch
) -> Verdict:
    """It records the answer, and the first name."""
    if not answer:
        held.browser.signed_in = False
        held.writer.post(health.record_check, False)
        return Verdict(False)
    user = identity.named_by(answer, _site(check, watch), held.redact, partial(_digest, held))
    objection = await held.writer.write(identities.record_answer, user)
    # A rollback must not go back to the wrong account either.
    held.browser.signed_in = objection is None
    if objection or user is None or user.site is None:
        return Verdict(objection is None, user.shown if user else None, objection)
    db = held.resources.backend.db
    for name in await asyncio.to_thread(db.read, identities.twins, user):
        review = await asyncio.to_thread(db.write, identities.review_twin, name, user)
        if name == held.lease.profile:
            objection = review
    return Verdict(objection is None, user.shown, objection, in_review=objection is not None)


def _site(check: Step, watch: OutageWatch) -> str | None:
    """Where the check read its answer. One that asks no site stands for its site itself."""
    if watch.last is None:
        return f"check {check.function.__name__}"
    if watch.last.status >= _SERVER_ERROR:
        return None
    return urlsplit(origin_of(watch.last.url) or "").netloc.removeprefix("www.")


def _digest(held: ActiveLease, text: str) -> str:
    sealed = held.resources.backend.cipher.seal_repeatably(
        text.encode(errors="replace"), "identity"
    )
    return hashlib.sha256(sealed).hexdigest()
