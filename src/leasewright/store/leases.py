"""Taking, renewing and ending leases. Expiry is decided here, on the database's clock."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, select, update

from leasewright.model.standing import Lease, Standing
from leasewright.model.work import Ending
from leasewright.store import endings, health, sql, standings
from leasewright.store.fence import Fenced, Together
from leasewright.store.schema import accounts, profiles, workers
from leasewright.store.transaction import Tx

# How long a request for an account stands. The asker repeats it while it waits.
_WANTED_FOR = 5.0
_NO_HOLDER = {"holder": None, "holder_name": None, "leased_profile": None, "expires_at": 0}

_account_of_profile = select(profiles.c.account).where(profiles.c.name == bindparam("profile"))
_LOCK_IF_FREE = (
    select(accounts)
    .where(accounts.c.name == _account_of_profile.scalar_subquery())
    .with_for_update(key_share=True, skip_locked=True)
)
_LAUNCH = select(
    profiles.c.locale,
    profiles.c.timezone,
    profiles.c.proxy_sealed,
    profiles.c.region_url_sealed,
    profiles.c.cdp_url_sealed,
).where(profiles.c.name == bindparam("profile"))
_CHANGE = update(accounts).where(accounts.c.name == bindparam("account"))
_SEEN = update(workers).where(workers.c.id == bindparam("worker"))
_held = sql.rows("tokens", name=accounts.c.name.type, token=accounts.c.token.type)
_RENEW = (
    update(accounts)
    .where(
        accounts.c.name == _held.c.name,
        accounts.c.token == _held.c.token,
        accounts.c.holder == bindparam("worker"),
        accounts.c.expires_at > bindparam("now"),
    )
    .returning(accounts.c.name, accounts.c.token)
)
_EXPIRED = (
    select(accounts)
    .where(accounts.c.holder.is_not(None), accounts.c.expires_at <= bindparam("now"))
    .with_for_update(key_share=True, skip_locked=True)
)
_FREE = update(accounts).where(sql.among(accounts.c.name, "names")).values(_NO_HOLDER)
_SERVED = update(profiles).where(sql.among(profiles.c.name, "names"))


class Asker(NamedTuple):
    id: str
    name: str
    ttl: float


class Launch(NamedTuple):
    locale: str | None
    timezone: str | None
    proxy_sealed: bytes | None
    region_url_sealed: bytes | None
    cdp_url_sealed: bytes | None


class Grant(NamedTuple):
    lease: Lease
    profile: Standing
    launch: Launch
    settle_until: float


def acquire(
    tx: Tx,
    asker: Asker,
    profile: str,
    admit: Callable[[Standing, float], bool],
    queue: bool = False,
) -> Grant | None:
    """Take the lease of the profile's account, if it is free and `admit` accepts the profile.

    With `queue`, ask the present holder to give way, and keep others from going first.
    """
    account = tx.first(_LOCK_IF_FREE, profile=profile)
    if account is None:
        return None
    if account.holder is not None and account.expires_at <= tx.now:
        _expire(tx, account)
        account = tx.all(_LOCK_IF_FREE, profile=profile)[0]
    standing = standings.named(tx, [profile]).get(profile)
    if standing is None or standing.account != account.name:
        return None
    if standing.wanted_by_other(asker.id, tx.now) or not admit(standing, tx.now):
        return None
    if standing.holder is not None:
        if queue:
            tx.run(
                _CHANGE, account=account.name, wanted_by=asker.id, wanted_until=tx.now + _WANTED_FOR
            )
            if standing.wanted_by != asker.id:
                tx.notify()
        return None
    lease = Lease(account.name, profile, account.token + 1, asker.name, tx.clock_offset)
    taken: dict[str, Any] = {
        "token": lease.token,
        "holder": asker.id,
        "holder_name": asker.name,
        "leased_profile": profile,
        "expires_at": tx.now + asker.ttl,
        "wanted_by": None,
        "wanted_until": 0,
    }
    tx.run(_CHANGE, account=account.name, **taken)
    tx.emit_under(lease, tx.now, "lease_acquired", None, {"holder": asker.id})
    return Grant(lease, standing._replace(**taken), launch(tx, profile), account.settle_until)


def launch(tx: Tx, profile: str) -> Launch:
    if row := tx.first(_LAUNCH, profile=profile):
        return Launch._make(row)
    raise standings.no_profile(profile)


def withdraw(tx: Tx, asker: Asker) -> None:
    """Stop queueing for any account."""
    asked = update(accounts).where(accounts.c.wanted_by == asker.id)
    if tx.run(asked.values(wanted_by=None, wanted_until=0)).rowcount:
        tx.notify()


def renew(tx: Tx, asker: Asker, leases: Collection[Lease]) -> set[tuple[str, int]]:
    """Extend the leases that are still current, and return their accounts and tokens."""
    until = tx.now + asker.ttl
    tx.run(_SEEN, worker=asker.id, seen_at=tx.now, expires_at=until)
    if not leases:
        return set()
    tokens = sql.pack((lease.account, lease.token) for lease in leases)
    renewed = tx.all(_RENEW, tokens=tokens, worker=asker.id, now=tx.now, expires_at=until)
    return {(name, token) for name, token in renewed}


class Parting(NamedTuple):
    why: str
    lost: bool
    """The holder stopped trusting the lease, and killed its browser without saving."""


def _release(tx: Tx, calls: Sequence[tuple[Fenced, Parting]]) -> list[None]:
    for fenced, parting in calls:
        if parting.lost:
            _clear_up_after_loss(fenced)
        else:
            # A holder ends its jobs first. Any that it could not must not stay running for ever.
            endings.end_all(fenced, Ending(why="its worker let go of the lease", interrupted=True))
            fenced.emit("lease_released", why=parting.why)
    leases = [fenced.lease for fenced, _ in calls]
    tx.run(_FREE, names=sql.pack_each(lease.account for lease in leases))
    tx.run(_SERVED, names=sql.pack_each(lease.profile for lease in leases), served_at=tx.now)
    tx.notify()
    return [None] * len(calls)


release = Together(_release, "release", order=2)


def expire_all(tx: Tx) -> None:
    for account in tx.all(_EXPIRED, now=tx.now):
        _expire(tx, account)


def _expire(tx: Tx, account: Row[Any]) -> None:
    """Release a lease for a holder that could not."""
    lease = Lease(
        account.name, account.leased_profile, account.token, account.holder_name, tx.clock_offset
    )
    _release(tx, [(Fenced(tx, lease, tx.now), Parting("it expired", lost=True))])


def _clear_up_after_loss(fenced: Fenced) -> None:
    tx, lease = fenced.tx, fenced.lease
    profile = standings.named(tx, [lease.profile]).get(lease.profile)
    # We cannot kill an attached browser, so its tab may yet submit: only a person can tell.
    attached = profile is not None and profile.cdp_url is not None
    why = f"worker {lease.worker} lost its lease"
    endings.end_all(fenced, Ending(why=why, interrupted=True, needs_decision=attached))
    if profile is not None and profile.on_lost == "review":
        health.send_to_review(fenced, why)
    fenced.emit("lease_lost")
