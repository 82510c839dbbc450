"""Taking, renewing and ending leases. Expiry is decided here, on the database's clock."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, select, update

from leasewright.model.profile_state import Lease, ProfileState
from leasewright.model.work import AttemptOutcome
from leasewright.store.db import sql, turns
from leasewright.store.db.schema import Id, Name, accounts, profiles, workers
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import BatchedWrite, FencedTx
from leasewright.store.leases import deaths, renewal_notes
from leasewright.store.profiles import health, profile_states
from leasewright.store.runs import asking, transitions

# How long a request for an account stands. The asker repeats it while it waits.
_WANTED_FOR = 5.0
_NO_HOLDER = {"holder": None, "holder_name": None, "leased_profile": None, "expires_at": 0}

_LOCK_IF_FREE = (
    select(accounts)
    .where(
        sql.one_of(
            accounts.c.name, select(profiles.c.account).where(sql.among(profiles.c.name, "names"))
        )
    )
    .with_for_update(key_share=True, skip_locked=True)
)
_granted = sql.rows("granted", account=Name, profile=Name, token=Id)
_TAKE = (
    update(accounts)
    .where(sql.looked_up(accounts.c.name, _granted.c.account))
    .values(token=_granted.c.token, leased_profile=_granted.c.profile)
)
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


class HolderId(NamedTuple):
    id: str
    name: str
    ttl: float


class Launch(NamedTuple):
    locale: str | None
    timezone: str | None
    proxy_sealed: bytes | None
    region_url_sealed: bytes | None
    cdp_url_sealed: bytes | None
    viewport: str | None
    user_agent: str | None
    seen_user_agent: str | None
    ignore_https_errors: bool
    permissions: str | None
    extensions: str | None
    http_credentials_sealed: bytes | None
    client_certificates_sealed: bytes | None
    trusted_certificates_sealed: bytes | None
    extra_headers_sealed: bytes | None


_LAUNCHES = select(profiles.c.name, *(profiles.c[name] for name in Launch._fields)).where(
    sql.among(profiles.c.name, "names")
)


class Grant(NamedTuple):
    lease: Lease
    profile: ProfileState
    launch: Launch
    settle_until: float
    asked_at: float
    """The monotonic time from which its holder must count."""


class Request(NamedTuple):
    profile: str
    admit: Callable[[ProfileState, float], bool]
    queue: bool = False
    """Ask the present holder to give way, and keep others from going first."""


def acquire(tx: Tx, holder_id: HolderId, requests: Sequence[Request]) -> list[Grant | None]:
    """For each profile, take its account's lease if it is free and `admit` accepts the profile."""
    names = [request.profile for request in requests]
    locked = _lock_accounts(tx, names)
    found = profile_states.named(tx, names) if locked else {}
    ours: dict[str, Any] = {
        "holder": holder_id.id,
        "holder_name": holder_id.name,
        "expires_at": tx.now + holder_id.ttl,
        "wanted_by": None,
        "wanted_until": 0,
    }
    won: dict[int, tuple[ProfileState, float]] = {}
    for index, (name, admit, queue) in enumerate(requests):
        profile = found.get(name)
        if profile is None or profile.account not in locked:
            continue
        if profile.wanted_by_other(holder_id.id, tx.now) or not admit(profile, tx.now):
            continue
        if profile.holder is None:
            taken = profile._replace(token=profile.token + 1, leased_profile=name, **ours)
            # Taken out, so that a sibling further down does not get the account too.
            won[index] = taken, locked.pop(profile.account).settle_until
        elif queue:
            _ask_for(tx, holder_id, profile)
    grants: list[Grant | None] = [None] * len(requests)
    if won:
        granted = sql.pack((each.account, each.name, each.token) for each, _ in won.values())
        tx.run(_TAKE, granted=granted, **ours)
        launches = _launches(tx, names)
        for index, (profile, settle_until) in won.items():
            lease = Lease(
                profile.account, profile.name, profile.token, holder_id.name, tx.clock_offset
            )
            tx.emit_under(lease, tx.now, "lease_acquired", None, {"holder": holder_id.id})
            grants[index] = Grant(lease, profile, launches[profile.name], settle_until, tx.asked_at)
    return grants


def _lock_accounts(tx: Tx, profile_names: list[str]) -> dict[str, Row[Any]]:
    """Those that nobody else has locked, with any expired lease ended."""
    names = sql.pack_each(profile_names)
    renewal_notes.enter(tx)
    rows = tx.all(_LOCK_IF_FREE, names=names)
    expired = [row for row in rows if row.holder is not None and row.expires_at <= tx.now]
    if expired and turns.try_to_share(tx):
        for account in expired:
            _expire(tx, account)
        rows = tx.all(_LOCK_IF_FREE, names=names)
    return {row.name: row for row in rows}


def _ask_for(tx: Tx, holder_id: HolderId, profile: ProfileState) -> None:
    tx.run(
        _CHANGE, account=profile.account, wanted_by=holder_id.id, wanted_until=tx.now + _WANTED_FOR
    )
    if profile.wanted_by != holder_id.id:
        tx.notify()


def _launches(tx: Tx, names: list[str]) -> dict[str, Launch]:
    return {row[0]: Launch._make(row[1:]) for row in tx.all(_LAUNCHES, names=sql.pack_each(names))}


def launch(tx: Tx, profile: str) -> Launch:
    if found := _launches(tx, [profile]).get(profile):
        return found
    raise profile_states.no_profile(profile)


def withdraw(tx: Tx, holder_id: HolderId) -> None:
    """Stop queueing for any account."""
    asked = update(accounts).where(accounts.c.wanted_by == holder_id.id)
    if tx.run(asked.values(wanted_by=None, wanted_until=0)).rowcount:
        tx.notify()


def renew(tx: Tx, holder_id: HolderId, leases: Collection[Lease]) -> set[tuple[str, int]]:
    """Extend the leases that are still current, and return their accounts and tokens."""
    renewal_notes.enter(tx)
    until = tx.now + holder_id.ttl
    tx.run(_SEEN, worker=holder_id.id, seen_at=tx.now, expires_at=until)
    if not leases:
        return set()
    tokens = sql.pack((lease.account, lease.token) for lease in leases)
    renewed = tx.all(_RENEW, tokens=tokens, worker=holder_id.id, now=tx.now, expires_at=until)
    return {(name, token) for name, token in renewed}


class Release(NamedTuple):
    why: str
    lost: bool
    """The holder stopped trusting the lease, and killed its browser without saving."""


def _release(tx: Tx, calls: Sequence[tuple[FencedTx, Release]]) -> list[None]:
    for fenced, release_reason in calls:
        if release_reason.lost:
            _clear_up_after_loss(fenced)
        else:
            # A holder ends its jobs first. Any that it could not must not stay running for ever.
            transitions.end_all(
                fenced, AttemptOutcome(why="its worker let go of the lease", interrupted=True)
            )
            fenced.emit("lease_released", why=release_reason.why)
    leases = [fenced.lease for fenced, _ in calls]
    tx.run(_FREE, names=sql.pack_each(lease.account for lease in leases))
    tx.run(
        _SERVED,
        names=sql.pack_each(lease.profile for lease in leases),
        served_at=tx.now,
        question=None,
    )
    tx.notify()
    return [None] * len(calls)


release = BatchedWrite(_release, "release", order=2)


def expire_all(tx: Tx) -> None:
    turns.share(tx)
    renewal_notes.enter(tx)
    for account in tx.all(_EXPIRED, now=tx.now):
        _expire(tx, account)


def end_all(tx: Tx) -> int:
    """End every lease as if it had expired, and return how many there were."""
    held = select(accounts).where(accounts.c.holder.is_not(None)).with_for_update(key_share=True)
    for account in (found := tx.all(held)):
        _expire(tx, account)
    return len(found)


def _expire(tx: Tx, account: Row[Any]) -> None:
    """Release a lease for a holder that could not."""
    deaths.note_loss(tx, account)
    lease = Lease(
        account.name, account.leased_profile, account.token, account.holder_name, tx.clock_offset
    )
    _release(tx, [(FencedTx(tx, lease, tx.now), Release("it expired", lost=True))])


def _clear_up_after_loss(fenced: FencedTx) -> None:
    tx, lease = fenced.tx, fenced.lease
    profile = profile_states.named(tx, [lease.profile]).get(lease.profile)
    # We cannot kill an attached browser, so its tab may yet submit: only a person can tell.
    attached = profile is not None and profile.cdp_url is not None
    why = f"worker {lease.worker} lost its lease"
    transitions.end_all(fenced, AttemptOutcome(why=why, interrupted=True, needs_decision=attached))
    asking.end_all(fenced)
    if profile is not None and profile.on_lost == "review":
        health.send_to_review(fenced, why)
    fenced.emit("lease_lost")
