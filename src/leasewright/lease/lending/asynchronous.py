"""Lends a held profile's browser to someone else's code."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, cast

from playwright.async_api import Page

from leasewright.backend import Backend
from leasewright.browser.chromium.launch import Browser
from leasewright.errors import Cooldown, NeedsReview
from leasewright.lease.active_lease import ActiveLease
from leasewright.lease.holder import DEFAULT_TTL
from leasewright.lease.lending.request import LeaseRequest
from leasewright.lease.standalone import hold
from leasewright.model.values import clip
from leasewright.store.profiles import health

if TYPE_CHECKING:
    from leasewright.lease.lending.contexts import AsyncLeasedContext


class LentBrowser:
    def __init__(self, held: ActiveLease, browser: Browser) -> None:
        self.profile = held.for_user_code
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
        await self.browser.lingering.finish_all()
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
async def lend(connect: Callable[[], Backend], terms: LeaseRequest) -> AsyncIterator[LentBrowser]:
    holding = hold(
        await asyncio.to_thread(connect),
        terms.route,
        "a script",
        gated=True,
        timeout=terms.timeout,
        region=terms.region,
        headless=terms.headless,
        ttl=DEFAULT_TTL,
    )
    async with holding as held, contextlib.AsyncExitStack() as stack:
        held.browser.lent = True
        await held.load_secrets()
        if terms.sign_in:
            browser = await stack.enter_async_context(terms.sign_in(held))
        else:
            browser = await held.browser.open()
        lent = LentBrowser(held, browser)
        try:
            yield lent
            await browser.lingering.finish_all()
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
            await lent.close_opened()


@contextlib.asynccontextmanager
async def lend_context(
    connect: Callable[[], Backend], terms: LeaseRequest
) -> AsyncIterator[AsyncLeasedContext]:
    async with lend(connect, terms) as lent:
        context = lent.browser.context
        if lent.browser.attached:
            also = overriding(context, new_page=lent.new_page)
        else:
            also = overriding(context.browser, close=lent.close_tabs)
        with also, overriding(context, profile=lent.profile, close=lent.close_tabs):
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
