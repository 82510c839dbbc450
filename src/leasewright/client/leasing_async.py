"""Lends a held profile's browser to someone else's code."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, cast

from playwright.async_api import Page

from leasewright.browser.launch import Browser
from leasewright.client.connection import Connection
from leasewright.client.leasing_terms import Terms
from leasewright.errors import Cooldown, NeedsReview
from leasewright.lease.alone import hold
from leasewright.lease.held import Held
from leasewright.lease.holder import DEFAULT_TTL
from leasewright.model.values import clip
from leasewright.store import health
from leasewright.tasks.job import Profile

if TYPE_CHECKING:
    from leasewright.client.leasing import AsyncLeasedContext


class Loan:
    def __init__(self, held: Held, browser: Browser) -> None:
        row = held.profile
        self.profile = Profile(row.name, row.account, row.tags.split(), row.region)
        self.browser = browser
        self.held = held
        self._new_page = browser.context.new_page
        self._opened: set[Page] = set()

    async def new_page(self) -> Page:
        """A tab that is known to be the borrower's, in a browser that also has other people's."""
        page = await self._new_page()
        self._note(page)
        return page

    async def close_tabs(self, *, reason: str | None = None) -> None:
        """Stands in for `close`: a browser that closed now would take the login with it."""
        await self.held.browser.save()
        await self.close_opened()
        await self.browser.close_pages()

    async def close_opened(self) -> None:
        while self._opened:
            await self.browser.close_page(self._opened.pop())

    def _note(self, page: Page) -> None:
        self._opened.add(page)
        page.on("popup", self._note)
        page.on("close", self._forget)

    def _forget(self, page: Page) -> None:
        self._opened.discard(page)


@contextlib.asynccontextmanager
async def lend(connection: Connection, terms: Terms) -> AsyncIterator[Loan]:
    async with hold(
        await asyncio.to_thread(connection.backend),
        terms.route,
        "a script",
        gated=True,
        timeout=terms.timeout,
        region=terms.region,
        headless=terms.headless,
        ttl=DEFAULT_TTL,
    ) as held:
        held.browser.lent = True
        loan = Loan(held, await held.browser.open())
        try:
            yield loan
            # The release saves too, but would not tell the caller that it could not.
            await held.browser.save(storage=False)
        except NeedsReview as signal:
            why = clip(held.redact(str(signal))) or "a script asked for a person"
            await held.writer.write(health.send_to_review, why)
            raise
        except Cooldown as signal:
            await held.writer.write(health.cool_down, signal.seconds)
            raise
        finally:
            await loan.close_opened()


@contextlib.asynccontextmanager
async def lend_context(connection: Connection, terms: Terms) -> AsyncIterator[AsyncLeasedContext]:
    async with lend(connection, terms) as loan:
        context = loan.browser.context
        if loan.browser.attached:
            also = overriding(context, new_page=loan.new_page)
        else:
            also = overriding(context.browser, close=loan.close_tabs)
        with also, overriding(context, profile=loan.profile, close=loan.close_tabs):
            yield cast("AsyncLeasedContext", context)


@contextlib.contextmanager
def overriding(target: object, **attributes: object) -> Iterator[None]:
    """Shadow methods of one object for a while. Other attributes stay."""
    vars(target).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            if hasattr(type(target), name):
                delattr(target, name)
