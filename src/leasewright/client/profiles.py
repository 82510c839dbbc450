"""`client.profiles`."""

from __future__ import annotations

import builtins
import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leasewright.client.connection import Connection, run_blocking, threaded
from leasewright.client.deferred import apps, login_window, profile_rows, upkeep
from leasewright.model import limits
from leasewright.model.records import CheckRecord, ProfileRecord, SnapshotRecord
from leasewright.model.values import check_integer, check_name, clip
from leasewright.profiles.settings import OPTIONS, check_options, check_secret, to_columns
from leasewright.store.profiles import logins, profile_states, profiles, secrets

if TYPE_CHECKING:
    from leasewright.tasks.app import App
# How long a change that needs the lease waits for the holder's running jobs.
LEASE_WAIT = 120.0


class _Unchanged:
    def __repr__(self) -> str:
        return "unchanged"


UNCHANGED: Any = _Unchanged()
# Each is a mapping, or the text that the command line takes.
Entries = Iterable[Mapping[str, Any] | str]
# Each is a path, or the file's contents.
Files = Iterable[str | os.PathLike[str] | bytes]


def _name(name: str) -> str:
    return check_name("profile", name)


class Profiles:
    """Methods with a `timeout` take the lease, and ask its holder to give way."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self,
        name: str,
        *,
        account: str | None = None,
        tags: Iterable[str] = (),
        tabs: int = 1,
        proxy: str | None = None,
        region: str | None = None,
        region_url: str | None = None,
        locale: str | None = None,
        timezone: str | None = None,
        cdp_url: str | None = None,
        on_lost: str = "recover",
        session_storage: bool = False,
        identity: str | None = None,
        http_credentials: Entries = (),
        client_certificates: Entries = (),
        trusted_certificates: Files = (),
        ignore_https_errors: bool = False,
        extra_headers: Entries = (),
        permissions: Iterable[str] = (),
        viewport: str | None = None,
        user_agent: str | None = None,
        extensions: Files = (),
    ) -> ProfileRecord:
        """`account` is the routing key, and defaults to the name."""
        row = {key: value for key, value in locals().items() if key != "self"}
        return self.add_many([row])[0]

    def add_many(self, rows: Iterable[Mapping[str, Any]]) -> builtins.list[ProfileRecord]:
        """Add all or none. Each row has a `name`, and any of the settings that `add` takes."""
        checked = []
        for row in rows:
            options = {key: value for key, value in row.items() if value is not None}
            name = _name(options.pop("name", None))
            options = check_options({"account": name} | options)
            if options.get("proxy") and options.get("cdp_url"):
                raise profiles.attached_with_proxy(name)
            checked.append((name, options))
        backend = self._connection.backend(create=True)
        backend.db.write(
            profiles.add,
            [to_columns(backend, options) | {"name": name} for name, options in checked],
        )
        added = {p.name: p for p in backend.db.read(profiles.just_added, [n for n, _ in checked])}
        return [added[name] for name, _ in checked]

    def add_from_file(
        self,
        /,
        path: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        sheet: str | None = None,
        hidden_rows: str | None = None,
        **defaults: Any,
    ) -> builtins.list[ProfileRecord]:
        """Add each row of a CSV, TSV or Excel file, or none. Settings of `add` fill empty cells."""
        rows = profile_rows.read_profiles(
            Path(path), defaults, encoding=encoding, sheet=sheet, hidden_rows=hidden_rows
        )
        return self.add_many(rows)

    def set(
        self,
        name: str,
        *,
        account: str | None = UNCHANGED,
        tags: Iterable[str] = UNCHANGED,
        tabs: int = UNCHANGED,
        proxy: str | None = UNCHANGED,
        region: str | None = UNCHANGED,
        region_url: str | None = UNCHANGED,
        locale: str | None = UNCHANGED,
        timezone: str | None = UNCHANGED,
        cdp_url: str | None = UNCHANGED,
        on_lost: str = UNCHANGED,
        session_storage: bool = UNCHANGED,
        identity: str | None = UNCHANGED,
        http_credentials: Entries | None = UNCHANGED,
        client_certificates: Entries | None = UNCHANGED,
        trusted_certificates: Files | None = UNCHANGED,
        ignore_https_errors: bool = UNCHANGED,
        extra_headers: Entries | None = UNCHANGED,
        permissions: Iterable[str] | None = UNCHANGED,
        viewport: str | None = UNCHANGED,
        user_agent: str | None = UNCHANGED,
        extensions: Files | None = UNCHANGED,
        timeout: float = LEASE_WAIT,
    ) -> ProfileRecord:
        """Change the given settings; None clears one. Only a new account takes the lease."""
        account = name if account is None else account
        given = {key: value for key, value in locals().items() if value is not UNCHANGED}
        checked = check_options({key: given[key] for key in OPTIONS if key in given})
        backend = self._connection.backend()
        columns = to_columns(backend, checked)
        if account is not UNCHANGED:
            spellings = backend.db.read(profiles.account_spellings)
            account = columns["account"] = spellings.get(account.casefold(), account)
        if account in (UNCHANGED, backend.db.read(profile_states.one, _name(name)).account):
            columns.pop("account", None)
            backend.db.write(profiles.change, name, columns)
        else:
            backend.db.read(profiles.refuse_move_in_scope)
            run_blocking(upkeep.move(backend, name, columns, timeout))
        return self.get(name)

    def get(self, name: str) -> ProfileRecord:
        return self._connection.db.read(profiles.get, _name(name))

    def list(
        self, *, account: str | None = None, tag: str | None = None
    ) -> builtins.list[ProfileRecord]:
        return self._connection.db.read(profiles.listed, account=account and clip(account), tag=tag)

    def pause(self, name: str) -> ProfileRecord:
        """Start nothing more on it. Jobs that are running go on, but no flow begins to submit."""
        self._connection.db.write(profiles.set_paused, _name(name), True)
        return self.get(name)

    def resume(self, name: str) -> ProfileRecord:
        self._connection.db.write(profiles.set_paused, _name(name), False)
        return self.get(name)

    def review(self, name: str, why: str = "an operator asked for it") -> ProfileRecord:
        """Block its jobs until a person signs in or approves it."""
        self._connection.db.write(profiles.send_to_review, _name(name), clip(why))
        return self.get(name)

    def approve(self, name: str) -> ProfileRecord:
        """End its review, and any backing off."""
        self._connection.db.write(profiles.approve, _name(name))
        return self.get(name)

    def check(
        self, name: str, app: App, *, timeout: float = LEASE_WAIT, headless: bool = True
    ) -> CheckRecord:
        """Run the app's check now, and its login hook if need be, as a worker would.

        A pass ends a review that the check or the login caused.
        """
        from leasewright.worker.checking import check_profile

        backend, registry = self._connection.backend(), apps.registry_of(app)
        return run_blocking(check_profile(backend, _name(name), registry, timeout, headless))

    def set_secret(self, profile: str, name: str, value: str) -> None:
        """Store it encrypted, for `profile.secret(name)` in the next hook or job."""
        backend, value = self._connection.backend(), check_secret(name, value)
        sealed = backend.seal(value, secrets.purpose(_name(profile), name))
        backend.db.write(secrets.put, profile, name, sealed)

    def list_secrets(self, profile: str) -> builtins.list[str]:
        """Their names. Only code that holds the profile's lease can read a value."""
        return self._connection.db.read(secrets.names, _name(profile))

    def remove_secret(self, profile: str, name: str) -> None:
        self._connection.db.write(secrets.remove, _name(profile), check_name("secret", name))

    def remove(self, name: str, *, timeout: float = LEASE_WAIT) -> None:
        """Delete it, its login and its secrets. Jobs that were queued for it are blocked."""
        run_blocking(upkeep.remove(self._connection.backend(), _name(name), timeout))

    def login(
        self,
        name: str,
        url: str | None = None,
        *,
        done: threading.Event | None = None,
        timeout: float = LEASE_WAIT,
    ) -> ProfileRecord:
        """Open a window for a person to sign in. Closing it, or `done`, saves and ends a review."""
        backend = self._connection.backend()
        run_blocking(login_window.sign_in(backend, _name(name), url, done, timeout))
        return self.get(name)

    def import_login(
        self, name: str, path: str | os.PathLike[str], *, timeout: float = LEASE_WAIT
    ) -> ProfileRecord:
        """Replace its login with a Playwright storage state or a Chromium profile folder."""
        backend = self._connection.backend()
        left_out = run_blocking(upkeep.import_login(backend, _name(name), Path(path), timeout))
        return dataclasses.replace(self.get(name), left_out=tuple(left_out))

    def export_login(
        self, name: str, path: str | os.PathLike[str], *, timeout: float = LEASE_WAIT
    ) -> None:
        """Write its login as a Playwright storage state, unencrypted."""
        backend = self._connection.backend()
        run_blocking(upkeep.export_login(backend, _name(name), Path(path), timeout))

    def snapshots(self, name: str) -> builtins.list[SnapshotRecord]:
        """Newest first."""
        return self._connection.db.read(logins.history, _name(name))

    def rollback(
        self, name: str, snapshot: int | None = None, *, timeout: float = LEASE_WAIT
    ) -> ProfileRecord:
        """Go back to a snapshot and its cookies: by default, the last good one before this one."""
        if snapshot is not None:
            check_integer("A snapshot's id", snapshot, 0, limits.JOB_ID)
        backend = self._connection.backend()
        run_blocking(upkeep.roll_back(backend, _name(name), snapshot, timeout))
        return self.get(name)


class AsyncProfiles:
    def __init__(self, blocking: Profiles) -> None:
        self._blocking = blocking

    add = threaded(Profiles.add)
    add_many = threaded(Profiles.add_many)
    add_from_file = threaded(Profiles.add_from_file)
    login = threaded(Profiles.login)
    set = threaded(Profiles.set)
    get = threaded(Profiles.get)
    list = threaded(Profiles.list)
    pause = threaded(Profiles.pause)
    resume = threaded(Profiles.resume)
    review = threaded(Profiles.review)
    approve = threaded(Profiles.approve)
    check = threaded(Profiles.check)
    set_secret = threaded(Profiles.set_secret)
    list_secrets = threaded(Profiles.list_secrets)
    remove_secret = threaded(Profiles.remove_secret)
    remove = threaded(Profiles.remove)
    import_login = threaded(Profiles.import_login)
    export_login = threaded(Profiles.export_login)
    snapshots = threaded(Profiles.snapshots)
    rollback = threaded(Profiles.rollback)
