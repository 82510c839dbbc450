"""What a holder finds out about its profile: a lost login, a dead proxy, a need to rest."""

from typing import Any

from sqlalchemy import update

from leasewright.model import limits
from leasewright.model.standing import Standing
from leasewright.store import standings
from leasewright.store.fence import Fenced
from leasewright.store.schema import accounts, profiles

_LONGEST_BACKOFF = 60.0


def _change(fenced: Fenced, **columns: Any) -> None:
    fenced.tx.run(update(profiles).where(profiles.c.name == fenced.lease.profile).values(columns))


def send_to_review(fenced: Fenced, why: str) -> None:
    if standings.one(fenced.tx, fenced.lease.profile).review is None:
        _change(fenced, review=why)
        fenced.emit("needs_review", why=why)


def approve(fenced: Fenced) -> None:
    """A person has signed in, or has replaced the login."""
    if standings.one(fenced.tx, fenced.lease.profile).review is not None:
        fenced.emit("approved")
    _change(fenced, review=None, logins=0, trouble=None, setbacks=0, retry_at=0)


def cool_down(fenced: Fenced, seconds: float) -> None:
    until = fenced.tx.now + min(seconds, limits.SECONDS)
    longer = (accounts.c.name == fenced.lease.account, accounts.c.cooldown_until < until)
    fenced.tx.run(update(accounts).where(*longer).values(cooldown_until=until))
    fenced.emit("cooldown", seconds=seconds)


def record_route(
    fenced: Fenced, revision: int, error: str | None, seen_region: str | None
) -> Standing:
    """Store a check of the proxy and exit region, unless they have been changed since."""
    tx, name = fenced.tx, fenced.lease.profile
    before = standings.one(tx, name)
    if before.revision != revision:
        return before
    found: dict[str, Any] = {
        "route_error": error,
        "seen_region": seen_region,
        "route_checked_at": tx.now,
    }
    if (before.route_error is None, before.seen_region) != (error is None, seen_region):
        found["route_changed_at"] = tx.now
        fenced.emit("route_checked", error=error, region=seen_region)
        tx.notify()
    _change(fenced, **found)
    return before._replace(**found)


def record_setback(fenced: Fenced, why: str) -> None:
    """The browser could not be made ready, for a cause that may pass. Back off."""
    setbacks = standings.one(fenced.tx, fenced.lease.profile).setbacks
    delay = min(2.0 ** min(setbacks, 16), _LONGEST_BACKOFF)
    _change(fenced, trouble=why, setbacks=setbacks + 1, retry_at=fenced.tx.now + delay)
    fenced.emit("setback", why=why, retry_in=delay)


def record_ready(fenced: Fenced) -> None:
    _change(fenced, trouble=None, retry_at=0)


def count_login(fenced: Fenced, limit: int) -> bool:
    """Count a run of the login hook. False if `limit` runs have already led nowhere."""
    logins = standings.one(fenced.tx, fenced.lease.profile).logins
    if logins < limit:
        _change(fenced, logins=logins + 1)
        fenced.emit("login")
    return logins < limit


def record_progress(fenced: Fenced) -> None:
    """A job got somewhere, so earlier logins and setbacks are forgiven."""
    _change(fenced, logins=0, setbacks=0, trouble=None)
