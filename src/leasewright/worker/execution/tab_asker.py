"""`TabAsker`: asks for a phase or a hook, which has a tab to show and time limits to stop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.asker import Asker
from leasewright.model.questions import NewQuestion
from leasewright.worker import page_capture
from leasewright.worker.containment.scope import Scope

if TYPE_CHECKING:
    from playwright.async_api import Page


class TabAsker(Asker):
    def __init__(self, held: ActiveLease, scope: Scope, page: Callable[[], Page | None]) -> None:
        super().__init__(held)
        self.scope = scope
        self.on_withdrawal: Callable[[], BaseException] | None = None
        """What ends the phase when its question is withdrawn."""
        self._lease = held
        self._page = page

    async def end_phase(self, why: BaseException) -> None:
        """From inside the code, and so that no `except` of its own can carry on. Never returns."""
        self.scope.fail(why)
        await asyncio.Future()

    def _untimed(self) -> contextlib.AbstractContextManager[None]:
        return self.scope.untimed()

    async def _picture(self, new: NewQuestion) -> bytes | None:
        # Only an admin sees a profile's picture, and a sign-in page may draw what it asks for.
        return await page_capture.picture(self._page(), self._lease, drawings=not new.secret)

    async def _on_withdrawal(self) -> None:
        if self.on_withdrawal:
            await self.end_phase(self.on_withdrawal())
        await super()._on_withdrawal()
