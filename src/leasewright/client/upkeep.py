"""What needs a profile's lease: moving or removing it, and replacing or reading its login."""

import asyncio
import json
import tempfile
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from leasewright.backend import Backend
from leasewright.blobs.disk import disk_errors
from leasewright.browser.folder import copy_chromium_folder
from leasewright.browser.login import as_storage_state, read_storage_state
from leasewright.errors import Conflict, InvalidInput
from leasewright.lease.alone import hold
from leasewright.lease.held import Held
from leasewright.model import routes
from leasewright.store import health, logins, profiles, standings


def hold_profile(
    backend: Backend, name: str, purpose: str, timeout: float | None, *, headless: bool = True
) -> AbstractAsyncContextManager[Held]:
    """The lease for a person or an operator, whom the gate does not stop."""
    route = routes.route(routes.PROFILE, name)
    return hold(backend, route, purpose, gated=False, timeout=timeout, headless=headless)


async def move(backend: Backend, name: str, columns: dict[str, Any], timeout: float) -> None:
    async with hold_profile(backend, name, "profile set", timeout) as held:
        await held.writer.write(profiles.move, columns.pop("account"), columns)


async def remove(backend: Backend, name: str, timeout: float) -> None:
    async with hold_profile(backend, name, "profile remove", timeout) as held:
        await held.writer.write(profiles.remove)
        await asyncio.to_thread(held.browser.folder.remove)


async def import_login(backend: Backend, name: str, source: Path, timeout: float) -> None:
    _refuse_attached(backend, name)
    backend.settings.make_home()
    with tempfile.TemporaryDirectory(prefix="import-", dir=backend.settings.home) as temp:
        cookies = storage = None
        if source.is_dir():
            copy_chromium_folder(source, Path(temp))
        else:
            cookies, storage = read_storage_state(source)
        async with hold_profile(backend, name, "profile import", timeout) as held:
            await held.browser.login.replace(Path(temp), held.bench.scratch, cookies, storage)
            await held.writer.write(health.approve)


async def export_login(backend: Backend, name: str, target: Path, timeout: float) -> None:
    if target.exists() and not target.is_file():
        raise InvalidInput(f"{target} is not a regular file. Give a name such as state.json.")
    # The temporary file is private from its first byte, and shows early if the place is unusable.
    with (
        disk_errors(f"write {target}"),
        tempfile.TemporaryDirectory(prefix=".export-", dir=target.parent) as temp,
    ):
        async with hold_profile(backend, name, "profile export", timeout) as held:
            browser = await held.browser.open()
            storage = await browser.all_local_storage(held.browser.login.origins)
            state = as_storage_state(await browser.cookies(), storage)
            held.writer.note("login_exported")
        draft = Path(temp, "state.json")
        draft.write_text(json.dumps(state, indent=2), encoding="utf-8")
        draft.chmod(0o600)
        draft.replace(target)


async def roll_back(backend: Backend, name: str, snapshot: int | None, timeout: float) -> None:
    _refuse_attached(backend, name)
    # Chosen first: a holder that gives way saves one more snapshot.
    chosen, blob = backend.db.read(logins.choose_snapshot, name, snapshot)
    async with hold_profile(backend, name, "profile rollback", timeout) as held:
        backend.db.read(logins.choose_snapshot, name, chosen)
        await asyncio.to_thread(held.browser.login.fetch, blob, held.bench.scratch / "archive")
        await held.writer.write(logins.roll_back, chosen)
        await held.writer.write(health.approve)


def _refuse_attached(backend: Backend, name: str) -> None:
    if backend.db.read(standings.one, name).cdp_url:
        raise Conflict(
            f"Profile {name} attaches to a running browser, which keeps its own login. "
            "Sign in there."
        )
