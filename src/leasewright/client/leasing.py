"""`client.lease`: a profile's browser, for code that is not a task."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING

from leasewright.client.connection import Connection
from leasewright.client.leasing_terms import Terms

if TYPE_CHECKING:
    from playwright import async_api, sync_api

    from leasewright.tasks.job import Profile

    # For type checkers only: the objects are Playwright's own, with one attribute added.
    class LeasedContext(sync_api.BrowserContext):
        profile: Profile

    class AsyncLeasedContext(async_api.BrowserContext):
        profile: Profile


class Leasing:
    _connection: Connection

    def lease(
        self,
        profile: str | None = None,
        *,
        account: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        timeout: float | None = None,
        headless: bool = True,
    ) -> AbstractContextManager[LeasedContext]:
        """Hold an account for a `with` block, which gets a signed-in Playwright `BrowserContext`.

        Name one of a profile, an account or a tag; `context.profile` is the one chosen. `timeout`
        limits the wait for it. If the lease is lost, the browser ends and the block raises
        `LeaseLost`. The block may raise `NeedsReview` or `Cooldown`, as a task may.
        """
        from leasewright.client.leasing_sync import lend_blocking

        terms = Terms.check(profile, account, tag, region, timeout, headless)
        return lend_blocking(self._connection, terms)


class AsyncLeasing:
    _connection: Connection

    def lease(
        self,
        profile: str | None = None,
        *,
        account: str | None = None,
        tag: str | None = None,
        region: str | None = None,
        timeout: float | None = None,
        headless: bool = True,
    ) -> AbstractAsyncContextManager[AsyncLeasedContext]:
        """As `Client.lease`, for `async with`. Losing the lease interrupts the block at once."""
        from leasewright.client.leasing_async import lend_context

        terms = Terms.check(profile, account, tag, region, timeout, headless)
        return lend_context(self._connection, terms)
