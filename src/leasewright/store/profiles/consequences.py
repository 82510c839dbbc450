"""What else changes with a profile's settings. The change and its prediction both ask here."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from leasewright.model.profile_settings import SETTINGS
from leasewright.model.profile_state import ProfileState
from leasewright.store.db.schema import profiles
from leasewright.store.db.transaction import Tx
from leasewright.store.profiles import identity, logins

NO_TROUBLE = {"trouble": None, "setbacks": 0, "retry_at": 0}
EGRESS_SETTINGS = {"proxy", "region_url"}
_LOGIN_SETTINGS = {"cdp_url", "http_credentials", "client_certificates", "extra_headers"}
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
    if _LOGIN_SETTINGS & columns.keys():
        found["signed_in"] = None
    if EGRESS_SETTINGS & columns.keys():
        found |= {"seen_region": None, "route_error": None, "route_checked_at": 0}
    return found


def answer_to_review(profile: ProfileState, columns: Mapping[str, Any]) -> str | None:
    """The change among them that makes the review's reason untrue, in words."""
    review = profile.review or ""
    if review.startswith(identity.TWIN):
        changed = (name for name in ("identity", "account") if _is_new(profile, columns, name))
        return next((f"its {name} has been changed" for name in changed), None)
    if review.startswith(identity.WRONG_USER) and "identity" in columns:
        return "its identity has been changed"
    if logins.IN_SESSION_STORAGE in review and columns.get("session_storage"):
        return "its session storage is now carried over"
    return None


def has_one_cause(tx: Tx, profile: ProfileState) -> bool:
    """An operator or a job may have asked for a review since, for a reason of their own."""
    by_check = select(profiles.c.review_by_check).where(profiles.c.name == profile.name)
    return (profile.review or "").startswith(identity.TWIN) or bool(tx.scalar(by_check))


def ends_review(tx: Tx, profile: ProfileState, columns: Mapping[str, Any]) -> bool:
    return answer_to_review(profile, columns) is not None and has_one_cause(tx, profile)


def _is_new(profile: ProfileState, columns: Mapping[str, Any], name: str) -> bool:
    return name in columns and columns[name] != getattr(profile, name)
