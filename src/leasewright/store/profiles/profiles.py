"""Adding, changing, listing and removing profiles."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import delete, func, select, update

from leasewright.errors import Conflict, Forbidden
from leasewright.model import gate, login_state, routes
from leasewright.model.channels import CHANNELS
from leasewright.model.profile_settings import SETTINGS
from leasewright.model.profile_state import ProfileState
from leasewright.model.records import OPEN_STATES, BlockReason, ProfileRecord
from leasewright.model.values import count, moment, moment_or_none, spell_time
from leasewright.store import scope, tenures
from leasewright.store.db import sql
from leasewright.store.db.schema import (
    accounts,
    extensions,
    jobs,
    logins,
    profiles,
    secrets,
    snapshots,
)
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import accounts as account_store
from leasewright.store.profiles import backlogs, consequences, profile_states
from leasewright.store.profiles import logins as login_store

_BROWSER_OPTIONS = [name for name, each in SETTINGS.items() if each.browser]
_JSON_LISTS = [name for name, each in SETTINGS.items() if each.many and name != "tags"]
_DEFAULTS = {name: each.default for name, each in SETTINGS.items() if each.default}
_OTHER_SETTINGS = [profiles.c[name] for name in SETTINGS if name not in ProfileState._fields]
# Only a try clears a setback. One that no job came to retry in this long says nothing of now.
_SETBACK_LAPSES = 120.0
_is_open = jobs.c.state.in_([state.value for state in OPEN_STATES])


def add(tx: Tx, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row has a name, an account and any other columns."""
    add_account = tx.upsert(accounts).on_conflict_do_nothing()
    add_profile = tx.upsert(profiles).on_conflict_do_nothing().returning(profiles.c.name)
    defaults = {**_DEFAULTS, "tags": "", "created_at": tx.now}
    spellings = account_spellings(tx)
    tenures.refuse_heirs(tx, (row["name"] for row in rows))
    for row in rows:
        name = row["name"]
        row = {**row, "account": spellings.setdefault(row["account"].casefold(), row["account"])}
        packed = row.pop("extensions_sealed", None)
        _refuse_options_if_attached(name, row)
        scope.refuse_widening(tx, name, row.get("tags", "").split(), row["account"])
        _refuse_second_account(tx, name, row["account"], row.get("cdp_url"))
        tx.run(add_account, name=row["account"])
        # Names become folder names, and some disks do not tell Shop from shop.
        if not tx.first(add_profile, **{**defaults, **row}, folded_name=name.casefold()):
            raise Conflict(
                f"There is already a profile named {name}, in this or another letter case.",
                hint=f"Change it with: leasewright profile set {name}",
            )
        if packed:
            _replace_extensions(tx, name, packed)
        tx.emit("profile_added", None, row["account"], name)
    tx.notify()


def just_added(tx: Tx, names: Sequence[str]) -> list[ProfileRecord]:
    # The caller's scope was worked out before they existed.
    tx.scope = tx.scope and scope.of_tags(tx, tx.scope.tags)
    return listed(tx, names=names)


def account_spellings(tx: Tx) -> dict[str, str]:
    """By folded name. Were Shop and shop two accounts, two workers could use one login at once."""
    return {name.casefold(): name for (name,) in tx.all(select(profiles.c.account).distinct())}


def route_spellings(tx: Tx) -> dict[str, str]:
    """The route of each profile and account, by its folded form."""
    found = [
        routes.route(kind, name)
        for row in tx.all(select(profiles.c.name, profiles.c.account))
        for kind, name in zip((routes.PROFILE, routes.ACCOUNT), row, strict=True)
    ]
    return {route.casefold(): route for route in found}


def lock(tx: Tx, name: str) -> ProfileState:
    """Wait for the holder's write under way, so that its next one sees our change."""
    locked = None
    # Asked again after each wait: that write may have moved the profile to another account.
    while (profile := profile_states.one(tx, name)).account != locked:
        locked = profile.account
        account_store.lock(tx, locked)
    return profile


def record_change(
    tx: Tx, profile: ProfileState, columns: Mapping[str, Any], event: str, **data: Any
) -> None:
    tx.run(update(profiles).where(profiles.c.name == profile.name).values(dict(columns)))
    tx.emit(event, None, profile.account, profile.name, **data)
    tx.notify()


def change(tx: Tx, name: str, columns: Mapping[str, Any], moving_to: str | None = None) -> None:
    profile = lock(tx, name)
    changes = dict(columns)
    if tx.scope and {*changes.get("tags", profile.tags).split()} != {*profile.tags.split()}:
        raise Forbidden("Only a token without tags can change a profile's tags.")
    if changes.get("tags", profile.tags) != profile.tags:
        tenures.end(tx, name)
    if changes.get("proxy", profile.proxy) and changes.get("cdp_url", profile.cdp_url):
        raise attached_with_proxy(name)
    if changes.get("cdp_url", profile.cdp_url):
        stored = select(profiles.c.cdp_url, *(profiles.c[each] for each in _BROWSER_OPTIONS))
        found = tx.all(stored.where(profiles.c.name == name))[0]
        _refuse_options_if_attached(name, found._asdict() | changes)
        browser = changes.get("cdp_url", profile.cdp_url)
        _refuse_second_account(tx, name, moving_to or profile.account, browser)
    if "extensions_sealed" in changes:
        _replace_extensions(tx, name, changes.pop("extensions_sealed"))
    _end_review(tx, profile, columns)
    changes |= consequences.other_columns(profile, columns)
    if changes:
        settings = sorted(column for column in columns if not column.endswith("_sealed"))
        was = {"was": _was(profile)} if {"tags", "region", "region_url"} & {*settings} else {}
        record_change(tx, profile, changes, "profile_changed", settings=settings, **was)


def _was(profile: ProfileState) -> dict[str, Any]:
    """What decided until now which jobs it could take. The timeline reads that from the event."""
    return {"tags": profile.tags, "region": profile.region, "asks_region": bool(profile.region_url)}


def _end_review(tx: Tx, profile: ProfileState, columns: Mapping[str, Any]) -> None:
    if change := consequences.answer_to_review(profile, columns):
        mend_review(tx, profile, change, signed_in=None)


def mend_review(tx: Tx, profile: ProfileState, change: str, **columns: Any) -> None:
    """A change has answered the review's question. If it is no mend, the next check asks again."""
    if consequences.has_one_cause(tx, profile):
        record_change(tx, profile, {"review": None, "logins": 0, **columns}, "approved")
    else:
        why = f"{change}, but a job or a worker has also asked for a person"
        this = profiles.c.name == profile.name
        tx.run(update(profiles).where(this).values(review=why, review_hint=""))


def _replace_extensions(tx: Tx, name: str, sealed: bytes | None) -> None:
    tx.run(delete(extensions).where(extensions.c.profile == name))
    if sealed:
        tx.run(extensions.insert(), profile=name, sealed=sealed)


def sealed_extensions(tx: Tx, name: str) -> bytes | None:
    sealed: bytes | None = tx.scalar(
        select(extensions.c.sealed).where(extensions.c.profile == name)
    )
    return sealed


def _refuse_options_if_attached(name: str, columns: Mapping[str, Any]) -> None:
    if columns.get("cdp_url") and (given := list(filter(columns.get, _BROWSER_OPTIONS))):
        raise Conflict(
            f"Profile {name} cannot have both {given[0]} and a CDP URL: a browser that is already "
            "running keeps its own settings. Set them where that browser is started."
        )


def _refuse_second_account(tx: Tx, name: str, account: str, browser: str | None) -> None:
    """Two leases at once would share the browser's login, and take each other's downloads."""
    if browser not in CHANNELS:
        return
    others = profiles.c.cdp_url == browser, profiles.c.name != name, profiles.c.account != account
    if other := tx.first(select(profiles.c.name, profiles.c.account).where(*others)):
        why = f"All profiles that attach to {browser} share its login, and so need one account."
        if tx.scope:
            raise Conflict(f"{why} Another account has that browser.")
        raise Conflict(
            f"{why} Give profile {name} the account {other.account}, as {other.name} has.",
            hint=f"Add the option: --account {other.account}",
        )


def attached_with_proxy(name: str) -> Conflict:
    return Conflict(
        f"Profile {name} cannot have both a proxy and a CDP URL: a browser that is already "
        "running keeps its own network settings. Set the proxy where that browser is started."
    )


def set_paused(tx: Tx, name: str, paused: bool) -> None:
    record_change(tx, lock(tx, name), {"paused": paused}, "paused" if paused else "resumed")


def send_to_review(tx: Tx, name: str, why: str) -> None:
    record_change(
        tx,
        lock(tx, name),
        {"review": why, "review_hint": "", "review_by_check": False},
        "needs_review",
        why=why,
    )


def approve(tx: Tx, name: str) -> None:
    cleared = consequences.NO_TROUBLE | {"review": None, "logins": 0, "signed_in": None}
    record_change(tx, lock(tx, name), cleared, "approved")


def refuse_move_in_scope(tx: Tx) -> None:
    """Asked before the lease is taken, which interrupts the account's jobs."""
    if tx.scope:
        raise Forbidden("Only a token without tags can change a profile's account.")


def move(fenced: FencedTx, account: str, columns: Mapping[str, Any]) -> None:
    """Put the profile in another account, with its unfinished jobs, and change other columns."""
    tx, name = fenced.tx, fenced.lease.profile
    tenures.end(tx, name)
    change(tx, name, columns, moving_to=account)
    _end_review(tx, profile_states.one(tx, name), {"account": account})
    tx.run(tx.upsert(accounts).on_conflict_do_nothing(), name=account)
    until = tx.scalar(
        select(accounts.c.settle_until).where(accounts.c.name == fenced.lease.account)
    )
    tx.run(
        update(accounts)
        .where(accounts.c.name == account, accounts.c.settle_until < until)
        .values(settle_until=until)
    )
    tx.run(
        update(profiles).where(profiles.c.name == name).values(account=account, twin_reviewed=False)
    )
    tx.run(update(jobs).where(_is_open, jobs.c.profile == name).values(account=account))
    # Tokens of two accounts cannot be compared.
    tx.run(update(logins).where(logins.c.profile == name).values(token=0, sequence=0))
    fenced.emit("profile_moved", to=account)


def remove(fenced: FencedTx) -> None:
    tx, name = fenced.tx, fenced.lease.profile
    pinned = jobs.c.route == routes.route(routes.SUBMITTED, name)
    if submitted := tx.scalar(select(func.count()).where(_is_open, pinned)):
        raise Conflict(
            f"Profile {name} has {count(submitted, 'submitted job')} that no other profile can "
            "finish. Wait, or cancel them.",
            hint=f"Find them with: leasewright job list --profile {name}",
        )
    for table in (extensions, logins, secrets, snapshots):
        tx.run(delete(table).where(table.c.profile == name))
    login_store.clear_failure(tx, name)
    tenures.end(tx, name)
    fenced.emit("profile_removed", was=_was(profile_states.one(tx, name)))
    tx.run(delete(profiles).where(profiles.c.name == name))


def get(tx: Tx, name: str) -> ProfileRecord:
    if found := listed(tx, names=[name]):
        return found[0]
    raise profile_states.no_profile(name)


def listed(
    tx: Tx,
    *,
    names: Sequence[str] | None = None,
    account: str | None = None,
    tag: str | None = None,
) -> list[ProfileRecord]:
    extra = [*profiles.c["created_at", "signed_in", "objection"], logins.c.saved_at]
    extra += [login_store.BLANK.label("blank"), *_OTHER_SETTINGS]
    query = profile_states.PROFILE_STATES.add_columns(*extra).outerjoin(logins)
    query = query.where(scope.profiles(tx)).order_by(profiles.c.name)
    given = {}
    if names is not None:
        given["names"] = sql.pack_each(names)
        query = query.where(sql.among(profiles.c.name, "names"))
    if account is not None:
        query = query.where(profiles.c.account == account)
    found = [(ProfileState._make(row[: -len(extra)]), row) for row in tx.all(query, **given)]
    found = [(each, row) for each, row in found if tag is None or tag in each.tags.split()]
    resting = backlogs.sizes(tx, [each for each, _ in found])
    running, failures = backlogs.running(tx), login_store.failures(tx)
    return [
        _record(
            profile,
            row,
            running[profile.name],
            resting[profile.name],
            _spell(failures[profile.name]) if profile.name in failures else None,
            tx.now,
        )
        for profile, row in found
    ]


def _spell(failure: login_store.Failure) -> str:
    if failure.kept_on:
        fate = f"is only on {failure.kept_on}, until a worker there can store it"
    else:
        fate = "is lost, and the last snapshot takes its place"
    return f"Its latest browser folder, with IndexedDB, {fate}. {failure.why}"


def _record(
    profile: ProfileState,
    row: Any,
    running: int,
    backlog: int,
    unsaved: str | None,
    now: float,
) -> ProfileRecord:
    block = gate.check(profile, "", now)
    held = profile.leased(now) and profile.leased_profile == profile.name
    reason = detail = hint = retry_at = None
    if block:
        reason, detail = block.reason, f"{block.cause[0].upper()}{str(block)[1:]}"
        hint = block.hint
    elif profile.trouble and (running or backlog or now < profile.retry_at + _SETBACK_LAPSES):
        reason, retry_at = BlockReason.BACKING_OFF, moment(profile.retry_at)
        when = "is at" if profile.retry_at > now else "has been due since"
        detail = (
            f"{profile.trouble.rstrip('.')}. The next try {when} {spell_time(profile.retry_at)}."
        )
    columns = row._mapping
    settings = {name: columns[name] for name in SETTINGS}
    settings |= {name: tuple(json.loads(settings[name] or "[]")) for name in _JSON_LISTS}
    settings["tags"] = profile.tags.split()
    login = login_state.login_of(row.signed_in, row.objection, row.blank)
    return ProfileRecord(
        **settings,
        name=profile.name,
        seen_region=profile.seen_region,
        paused=profile.paused,
        review=profile.review,
        ready=reason is None,
        reason=reason,
        retry_at=retry_at,
        detail=detail,
        hint=hint,
        holder=profile.holder_name if held else None,
        token=profile.token,
        lease_expires_at=moment(profile.expires_at) if held else None,
        running=running,
        backlog=backlog,
        signed_in=row.signed_in,
        login=login,
        state=login_state.state_of(reason, login, unsaved is None),
        saved_at=moment_or_none(row.saved_at),
        created_at=moment(row.created_at),
        unsaved=unsaved,
        identity_learned=profile.identity_learned,
    )


def extremes(tx: Tx) -> tuple[bool, int]:
    """Whether there are profiles and all attach to a running browser, and the most tabs of any."""
    query = select(func.count(), func.count(profiles.c.cdp_url), func.max(profiles.c.tabs))
    total, attached, most_tabs = tx.all(query)[0]
    return 0 < total == attached, most_tabs or 0
