"""`client.profiles`."""

from __future__ import annotations

import builtins
import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from leasewright.client.connection import Connection, run_blocking, threaded
from leasewright.model import declared
from leasewright.model.profile_settings import ProfileSettings
from leasewright.model.records import (
    AccountLike,
    CheckRecord,
    ProfileLike,
    ProfileRecord,
    SnapshotRecord,
)
from leasewright.model.values import check_id, check_name, clip, name_in
from leasewright.profiles.settings import check_options, check_secret, to_columns
from leasewright.store.profiles import logins, profile_states, profiles, secrets
from leasewright.store.views import filter_names

if TYPE_CHECKING:
    from leasewright.tasks.app import App
# How long a change that needs the lease waits for the holder's running jobs.
LEASE_WAIT = 120.0


def _name(name: ProfileLike) -> str:
    return check_name("profile", name)


class Profiles:
    """This is `client.profiles`, which adds profiles, changes them and looks after their logins.

    A method that has a `timeout` takes the lease. It asks the holder to give way, and waits for
    that many seconds.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(self, name: str, **settings: Unpack[ProfileSettings]) -> ProfileRecord:
        """Add a profile. Unless you name an `account`, it gets one of its own, with its name."""
        return self.add_many([{"name": name} | declared.checked(ProfileSettings, settings)])[0]

    def add_many(self, rows: Iterable[Mapping[str, Any]]) -> builtins.list[ProfileRecord]:
        """Add all the profiles or none. Each row has a `name`, and any of `ProfileSettings`."""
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
        **defaults: Unpack[ProfileSettings],
    ) -> builtins.list[ProfileRecord]:
        """Add each row of a CSV, TSV or Excel file, or none. Settings of `add` fill empty cells."""
        from leasewright.profiles import table

        rows = table.read_profiles(
            Path(path), defaults, encoding=encoding, sheet=sheet, hidden_rows=hidden_rows
        )
        return self.add_many(rows)

    def set(
        self, name: ProfileLike, *, timeout: float = LEASE_WAIT, **settings: Unpack[ProfileSettings]
    ) -> ProfileRecord:
        """Change the given settings. None clears one. Only a new account takes the lease."""
        from leasewright.profiles import leased

        declared.checked(ProfileSettings, settings)
        name = _name(name)
        if "account" in settings and settings["account"] is None:
            settings["account"] = name
        checked = check_options(settings)
        backend = self._connection.backend()
        columns = to_columns(backend, checked)
        if account := columns.get("account"):
            spellings = backend.db.read(profiles.account_spellings)
            account = columns["account"] = spellings.get(account.casefold(), account)
        if account in (None, backend.db.read(profile_states.one, name).account):
            columns.pop("account", None)
            backend.db.write(profiles.change, name, columns)
        else:
            backend.db.read(profiles.refuse_move_in_scope)
            run_blocking(leased.move(backend, name, columns, timeout))
        return self.get(name)

    def get(self, name: ProfileLike) -> ProfileRecord:
        """Return the profile as it is now, or raise `NotFound`."""
        return self._connection.db.read(profiles.get, _name(name))

    def list(
        self, *, account: AccountLike | None = None, tag: str | None = None
    ) -> builtins.list[ProfileRecord]:
        """Return the profiles by name: all of them, or those of an account or with a tag."""
        read = self._connection.db.read
        name = None if account is None else clip(name_in("account", account))
        name = name and read(filter_names.meant, "account", name)
        tag = tag and read(filter_names.meant, "tag", tag)
        return read(profiles.listed, account=name, tag=tag)

    def pause(self, name: ProfileLike) -> ProfileRecord:
        """Start no more jobs on the profile. Running ones go on, but no flow begins to submit."""
        self._connection.db.write(profiles.set_paused, _name(name), True)
        return self.get(name)

    def resume(self, name: ProfileLike) -> ProfileRecord:
        """End the profile's pause. A review, or a pause of its account, still holds."""
        self._connection.db.write(profiles.set_paused, _name(name), False)
        return self.get(name)

    def review(self, name: ProfileLike, why: str = "an operator asked for it") -> ProfileRecord:
        """Block the profile's jobs until a person signs in or approves it."""
        self._connection.db.write(profiles.send_to_review, _name(name), clip(why))
        return self.get(name)

    def approve(self, name: ProfileLike) -> ProfileRecord:
        """End the profile's review, and any backing off after a failure."""
        self._connection.db.write(profiles.approve, _name(name))
        return self.get(name)

    def check(
        self, name: ProfileLike, app: App, *, timeout: float = LEASE_WAIT, headless: bool = True
    ) -> CheckRecord:
        """Run the app's check now, and its login hook if need be, as a worker would.

        A pass ends a review that the check or the login caused.
        """
        from leasewright.tasks.app import registry_of
        from leasewright.worker.checking import check_profile

        backend, registry = self._connection.backend(), registry_of(app)
        return run_blocking(check_profile(backend, _name(name), registry, timeout, headless))

    def set_secret(self, profile: ProfileLike, name: str, value: str) -> None:
        """Store a secret encrypted, for `profile.secret(name)` in the next hook or job."""
        backend, value = self._connection.backend(), check_secret(name, value)
        profile = _name(profile)
        sealed = backend.seal(value, secrets.purpose(profile, name))
        backend.db.write(secrets.put, profile, name, sealed)

    def list_secrets(self, profile: ProfileLike) -> builtins.list[str]:
        """Return the names of the profile's secrets. Only the lease's holder can read a value."""
        return self._connection.db.read(secrets.names, _name(profile))

    def remove_secret(self, profile: ProfileLike, name: str) -> None:
        """Delete one of the profile's secrets."""
        self._connection.db.write(secrets.remove, _name(profile), check_name("secret", name))

    def remove(self, name: ProfileLike, *, timeout: float = LEASE_WAIT) -> None:
        """Delete the profile, its login and its secrets. Its queued jobs are then blocked.

        It raises `Conflict` if a person is signing in to it, or does so while this waits.
        """
        from leasewright.profiles import removal

        run_blocking(removal.remove(self._connection.backend(), _name(name), timeout))

    def login(
        self,
        name: ProfileLike,
        url: str | None = None,
        *,
        done: threading.Event | None = None,
        timeout: float = LEASE_WAIT,
    ) -> ProfileRecord:
        """Open a window for a person to sign in. Closing it, or `done`, saves and ends a review."""
        from leasewright.profiles import login_window

        backend = self._connection.backend()
        run_blocking(login_window.sign_in(backend, _name(name), url, done, timeout))
        return self.get(name)

    def import_login(
        self, name: ProfileLike, path: str | os.PathLike[str], *, timeout: float = LEASE_WAIT
    ) -> ProfileRecord:
        """Replace the login with a Playwright storage state or a Chromium profile folder."""
        from leasewright.profiles import leased

        backend = self._connection.backend()
        left_out = run_blocking(leased.import_login(backend, _name(name), Path(path), timeout))
        return dataclasses.replace(self.get(name), left_out=tuple(left_out))

    def export_login(
        self, name: ProfileLike, path: str | os.PathLike[str], *, timeout: float = LEASE_WAIT
    ) -> None:
        """Write the profile's login as a Playwright storage state, unencrypted."""
        from leasewright.profiles import leased

        backend = self._connection.backend()
        run_blocking(leased.export_login(backend, _name(name), Path(path), timeout))

    def snapshots(self, name: ProfileLike) -> builtins.list[SnapshotRecord]:
        """Return the saved copies of the profile's browser folder, newest first."""
        return self._connection.db.read(logins.history, _name(name))

    def rollback(
        self,
        name: ProfileLike,
        snapshot: int | SnapshotRecord | None = None,
        *,
        timeout: float = LEASE_WAIT,
    ) -> ProfileRecord:
        """Go back to a snapshot and its cookies: by default, the last good one before this one."""
        from leasewright.profiles import leased

        snapshot = None if snapshot is None else check_id("snapshot", snapshot)
        backend = self._connection.backend()
        run_blocking(leased.roll_back(backend, _name(name), snapshot, timeout))
        return self.get(name)


class AsyncProfiles:
    """This has the methods of `Profiles`, to be awaited."""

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
