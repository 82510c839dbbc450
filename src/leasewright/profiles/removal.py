"""Removes a profile, but never with a login that a person has made since that was asked for."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from leasewright.backend import Backend
from leasewright.errors import Conflict
from leasewright.lease.standalone import hold_profile
from leasewright.store.db.transaction import Tx
from leasewright.store.fence import FencedTx
from leasewright.store.profiles import profiles
from leasewright.store.views import holders


class LeftView(NamedTuple):
    """A sign-in view that nobody is in. Only its own server knows that, and may wait for it."""

    token: int
    still_left: Callable[[], bool]


def refuse_during_sign_in(tx: Tx, name: str, left: LeftView | None = None) -> None:
    person = holders.person(tx, name)
    if person and not (left and left.token == person.token and left.still_left()):
        raise Conflict(
            f"Profile {name} was not removed: {person.name} is signing in to it "
            f"({person.holder}). Wait until they have finished."
        )


async def remove(backend: Backend, name: str, timeout: float, left: LeftView | None = None) -> None:
    # In this order, so that whoever saves a login in between is seen by one or the other.
    asked_after = backend.db.read(holders.last_event)
    refuse = partial(refuse_during_sign_in, name=name, left=left)
    backend.db.read(refuse)
    async with hold_profile(backend, name, "profile remove", timeout, refuse=refuse) as held:
        await held.writer.write(_remove_unless_signed_in, asked_after, left and left.token)
        await asyncio.to_thread(held.browser.folder.remove)


def _remove_unless_signed_in(fenced: FencedTx, asked_after: int, left_token: int | None) -> None:
    name = fenced.lease.profile
    if who := holders.made_a_login(fenced.tx, name, asked_after, left_token):
        raise Conflict(
            f"Profile {name} was not removed: a sign-in by {who} has changed its login since you "
            "asked. To delete that too, remove it again."
        )
    profiles.remove(fenced)
