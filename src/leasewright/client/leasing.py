"""`client.lease`: a profile's browser, for code that is not a task."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from leasewright.client.connection import Connection
from leasewright.lease.lending.request import LeaseRequest
from leasewright.model.record_marks import key_of
from leasewright.model.records import AccountLike, ProfileLike

if TYPE_CHECKING:
    from leasewright.lease.lending.contexts import AsyncLeasedContext, LeasedContext
    from leasewright.tasks.app import App


def _names(
    profile: ProfileLike | None, account: AccountLike | None
) -> tuple[str | None, str | None]:
    return key_of("profile", profile), key_of("account", account)


def _with_hooks(terms: LeaseRequest, app: App | None) -> LeaseRequest:
    from leasewright.tasks.app import registry_of

    if app is None:
        return terms
    from leasewright.worker.checking import signed_in_browser

    return terms._replace(sign_in=partial(signed_in_browser, registry_of(app)))


class Leasing:
    _connection: Connection

    def lease(
        self,
        profile: ProfileLike | None = None,
        *,
        account: AccountLike | None = None,
        tag: str | None = None,
        region: str | None = None,
        timeout: float | None = None,
        headless: bool = True,
        app: App | None = None,
    ) -> AbstractContextManager[LeasedContext]:
        """Hold an account for a `with` block, which gets a signed-in Playwright `BrowserContext`.

        Name one of a profile, an account or a tag; `context.profile` is the one chosen. `timeout`
        limits the wait for it. If the lease is lost, the browser ends and the block raises
        `LeaseLost`. The block may raise `NeedsReview` or `Cooldown`, as a task may.

        With `app`, its check and its login hook run first. If they send the profile to review,
        this raises `NeedsReview`.
        """
        from leasewright.lease.lending.blocking import lend_blocking

        terms = LeaseRequest.check(*_names(profile, account), tag, region, timeout, headless)
        return lend_blocking(self._connection.backend, _with_hooks(terms, app))


class AsyncLeasing:
    _connection: Connection

    def lease(
        self,
        profile: ProfileLike | None = None,
        *,
        account: AccountLike | None = None,
        tag: str | None = None,
        region: str | None = None,
        timeout: float | None = None,
        headless: bool = True,
        app: App | None = None,
    ) -> AbstractAsyncContextManager[AsyncLeasedContext]:
        """This is `Client.lease` for `async with`. A lost lease interrupts the block at once."""
        from leasewright.lease.lending.asynchronous import lend_context

        terms = LeaseRequest.check(*_names(profile, account), tag, region, timeout, headless)
        return lend_context(self._connection.backend, _with_hooks(terms, app))
