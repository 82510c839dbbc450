"""What needs a profile's lease: moving it, and replacing or reading its login."""

import asyncio
import json
import logging
import tempfile
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors, replace
from leasewright.browser.chromium.folder import copy_chromium_folder
from leasewright.browser.logins.login import Login, as_storage_state, read_storage_state
from leasewright.errors import Conflict, InvalidInput
from leasewright.lease.standalone import hold_profile
from leasewright.store.profiles import health, logins, profile_states, profiles
from leasewright.store.views.holders import ByHand
from leasewright.system import files

log = logging.getLogger("leasewright.client")


async def move(backend: Backend, name: str, columns: dict[str, Any], timeout: float) -> None:
    async with hold_profile(backend, name, "profile set", timeout) as held:
        await held.writer.write(profiles.move, columns.pop("account"), columns)


async def import_login(backend: Backend, name: str, source: Path, timeout: float) -> list[str]:
    """Returns what of the source it left out."""
    _refuse_attached(backend, name)
    backend.settings.make_home()
    with tempfile.TemporaryDirectory(prefix="import-", dir=backend.settings.home) as temp:
        login = None
        left_out: list[str] = []
        if source.is_dir():
            copy_chromium_folder(source, Path(temp))
        else:
            login, left_out = read_storage_state(source)
            carried = backend.db.read(logins.facts, name).carries_session_storage
            if login.session_storage and not carried:
                left_out.append(
                    "its session storage, until you run: "
                    f"leasewright profile set {name} --session-storage"
                )
        async with hold_profile(backend, name, ByHand.IMPORT, timeout) as held:
            await held.browser.replace(Path(temp), login)
            await held.writer.write(health.approve)
    for part in left_out:
        log.warning("The import left out %s.", part)
    return left_out


async def export_login(backend: Backend, name: str, target: Path, timeout: float) -> None:
    from leasewright.browser.indexed_db import read_databases

    if target.exists() and not target.is_file():
        raise InvalidInput(f"{target} is not a regular file. Give a name such as state.json.")
    # The temporary file is private from its first byte, and shows early if the place is unusable.
    with (
        disk_errors(f"write {target}"),
        tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as temp,
    ):
        files.make_private(Path(temp))
        async with hold_profile(backend, name, "profile export", timeout) as held:
            browser = await held.browser.open()
            origins, saved = held.browser.origins(), held.browser.login
            cookies = await browser.cookies()
            session = saved.session_storage if saved.facts.carries_session_storage else {}
            databases = await read_databases(browser, origins)
            storage = await browser.all_local_storage(origins)
            headers = saved.authorizations.latest()
            state = as_storage_state(Login(cookies, storage, session, databases, headers))
            held.writer.note("login_exported")
        draft = Path(temp, "state.json")
        draft.write_text(json.dumps(state, indent=2), encoding="utf-8")
        files.make_private(draft)
        replace(draft, target)


async def roll_back(backend: Backend, name: str, snapshot: int | None, timeout: float) -> None:
    _refuse_attached(backend, name)
    # Chosen first: a holder that gives way saves one more snapshot.
    chosen, blob = backend.db.read(logins.choose_snapshot, name, snapshot)
    async with hold_profile(backend, name, ByHand.ROLLBACK, timeout) as held:
        backend.db.read(logins.choose_snapshot, name, chosen)
        await asyncio.to_thread(held.browser.login.fetch, blob, held.resources.scratch / "archive")
        await held.writer.write(logins.roll_back, chosen)
        await held.writer.write(health.approve)


def _refuse_attached(backend: Backend, name: str) -> None:
    if backend.db.read(profile_states.one, name).cdp_url:
        raise Conflict(
            f"Profile {name} attaches to a running browser, which keeps its own login. "
            "Sign in there."
        )
