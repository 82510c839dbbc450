"""What a holder finds out about its profile: a lost login, a dead proxy, a need to rest."""

from typing import Any

from sqlalchemy import select, update

from leasewright.model import limits
from leasewright.model.login_state import LoginState
from leasewright.model.profile_state import ProfileState, Review
from leasewright.store.db.schema import accounts, profiles
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import profile_states

_LONGEST_BACKOFF = 60.0
_SHORTEST_BUSY, _FIRST_BUSY, _LONGEST_BUSY = 1.0, 2.0, 300.0


def _change(fenced: FencedTx, **columns: Any) -> None:
    fenced.tx.run(update(profiles).where(profiles.c.name == fenced.lease.profile).values(columns))


def send_to_review(fenced: FencedTx, why: str, by_check: bool = False, hint: str = "") -> None:
    if profile_states.one(fenced.tx, fenced.lease.profile).review is None:
        _change(fenced, review=why, review_hint=hint, review_by_check=by_check)
        fenced.emit("needs_review", why=why)
    elif not by_check:
        _change(fenced, review_by_check=False)


def revise_review(fenced: FencedTx, review: Review | None, only: tuple[str, ...] = ("",)) -> bool:
    """Give a review that the check caused its latest reason, or none. Returns whether it ended.

    A reason stays unless it begins as one of `only`.
    """
    ours = (profiles.c.name == fenced.lease.profile, profiles.c.review_by_check)
    why = fenced.tx.scalar(select(profiles.c.review).where(*ours))
    if why is None or not why.startswith(only):
        return False
    if review is None:
        approve(fenced, signed_in=True)
    else:
        _change(fenced, review=review.why, review_hint=review.hint)
    return review is None


def record_check(fenced: FencedTx, signed_in: bool, objection: LoginState | None = None) -> None:
    _change(fenced, signed_in=signed_in, objection=objection and objection.value)
    fenced.emit("checked", signed_in=signed_in)


def forget_check(fenced: FencedTx) -> None:
    """A person has the browser, so the login may no longer be the one that the check saw."""
    _change(fenced, signed_in=None)


def approve(fenced: FencedTx, signed_in: bool | None = None) -> None:
    """A person has signed in, or has replaced the login. A check may have confirmed that."""
    if profile_states.one(fenced.tx, fenced.lease.profile).review is not None:
        fenced.emit("approved")
    _change(
        fenced, review=None, logins=0, trouble=None, setbacks=0, retry_at=0, signed_in=signed_in
    )


def cool_down(fenced: FencedTx, seconds: float, silent: float = 0) -> None:
    """No new work starts for so long. Submitted jobs wait too, for up to `silent` of that time."""
    rests = {accounts.c.cooldown_until: seconds, accounts.c.silent_until: min(silent, seconds)}
    for column, rest in rests.items():
        until = fenced.tx.now + min(rest, limits.SECONDS)
        longer = accounts.c.name == fenced.lease.account, column < until
        fenced.tx.run(update(accounts).where(*longer).values({column: until}))
    fenced.emit("cooldown", seconds=seconds)


def back_off(fenced: FencedTx, seconds: float | None, everything: bool) -> None:
    """The site is busy, so the account submits nothing, or starts nothing, for a time."""
    tx, profile = fenced.tx, profile_states.one(fenced.tx, fenced.lease.profile)
    if seconds is None and profile.busy_until > tx.now:
        return  # Another tab has just been told the same.
    recent = profile.busy_until > tx.now - _LONGEST_BUSY
    pause = min(max(2 * profile.busy_pause * recent, _FIRST_BUSY), _LONGEST_BUSY)
    wait = pause if seconds is None else min(max(seconds, _SHORTEST_BUSY), limits.SECONDS)
    until = max(profile.busy_until, tx.now + wait)
    busy = {"busy_until": until, "busy_pause": pause if seconds is None else 0}
    tx.run(update(accounts).where(accounts.c.name == profile.account).values(busy))
    fenced.emit("busy", seconds=wait)
    if everything:
        cool_down(fenced, wait)


def end_back_off(fenced: FencedTx) -> None:
    """The site has taken or finished a job, so it may have room. A time that it named stands."""
    guessed = accounts.c.name == fenced.lease.account, accounts.c.busy_pause > 0
    fenced.tx.run(update(accounts).where(*guessed).values(busy_until=0, busy_pause=0))
    fenced.tx.notify()


def record_egress(
    fenced: FencedTx, revision: int, error: str | None, seen_region: str | None
) -> ProfileState:
    """Store a check of the proxy and exit region, unless they have been changed since."""
    tx, name = fenced.tx, fenced.lease.profile
    before = profile_states.one(tx, name)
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


def record_user_agent(fenced: FencedTx, user_agent: str) -> None:
    _change(fenced, seen_user_agent=user_agent)


def record_setback(fenced: FencedTx, why: str, at_least: float | None = None) -> None:
    """The profile could not be made ready, for a cause that may pass. Back off."""
    setbacks = profile_states.one(fenced.tx, fenced.lease.profile).setbacks
    delay = max(min(2.0 ** min(setbacks, 16), _LONGEST_BACKOFF), at_least or 0)
    _change(fenced, trouble=why, setbacks=setbacks + 1, retry_at=fenced.tx.now + delay)
    fenced.emit("setback", why=why, retry_in=delay)


def record_ready(fenced: FencedTx) -> None:
    troubled = (profiles.c.name == fenced.lease.profile, profiles.c.trouble.is_not(None))
    fenced.tx.run(update(profiles).where(*troubled).values(trouble=None, retry_at=0))


def count_login(fenced: FencedTx, limit: int) -> bool:
    """Count a run of the login hook. False if `limit` runs have already led nowhere."""
    logins = profile_states.one(fenced.tx, fenced.lease.profile).logins
    if logins < limit:
        _change(fenced, logins=logins + 1)
        fenced.emit("login")
    return logins < limit


def uncount_login(fenced: FencedTx) -> None:
    """The last run of the login hook met an outage, which says nothing about the login."""
    _change(fenced, logins=max(profile_states.one(fenced.tx, fenced.lease.profile).logins - 1, 0))


def record_progress(fenced: FencedTx) -> None:
    """A job got somewhere, so earlier logins and setbacks are forgiven."""
    _change(fenced, logins=0, setbacks=0, trouble=None)
