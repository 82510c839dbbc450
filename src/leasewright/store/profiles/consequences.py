"""What else changes with a profile's settings. The change and its prediction both ask here."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from leasewright.model.profile_settings import SETTINGS
from leasewright.model.profile_state import ProfileState
from leasewright.store.db.schema import profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import identity

NO_TROUBLE = {"trouble": None, "setbacks": 0, "retry_at": 0}
EGRESS_SETTINGS = {"proxy", "region_url"}
_LAUNCH_SETTINGS = {name for name, each in SETTINGS.items() if each.restarts or each.browser}


def other_columns(profile: ProfileState, columns: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    new_identity = _is_new(profile, columns, "identity")
    # A new revision ends the lease, so a new identity is checked before the next job.
    if new_identity or _LAUNCH_SETTINGS & columns.keys():
        found |= NO_TROUBLE | {"revision": profile.revision + 1}
    if "identity" in columns:
        found["identity_learned"] = False
    if new_identity:
        found |= {"site": None, "twin_reviewed": False, "signed_in": None}
    if EGRESS_SETTINGS & columns.keys():
        found |= {"seen_region": None, "route_error": None, "route_checked_at": 0}
    return found


def ends_review(tx: Tx, profile: ProfileState, columns: Mapping[str, Any]) -> bool:
    """Whether they answer the review's question. If that is no mend, the next check asks again."""
    review = profile.review or ""
    if review.startswith(identity.TWIN):
        return _is_new(profile, columns, "identity") or _is_new(profile, columns, "account")
    # An operator or a job may have asked for a review since, for a reason of their own.
    only_cause = select(profiles.c.review_by_check).where(profiles.c.name == profile.name)
    wrong_user = review.startswith(identity.WRONG_USER)
    return wrong_user and "identity" in columns and bool(tx.scalar(only_cause))


def _is_new(profile: ProfileState, columns: Mapping[str, Any], name: str) -> bool:
    return name in columns and columns[name] != getattr(profile, name)
