"""The lease for synchronous code.

A script may sleep or compute for minutes, so a thread of its own holds the lease, owns the browser
and saves the login. The script's Playwright joins that very context, over a socket in a private
folder: no port is opened, and `context.request` has the profile's proxy and cookies.
"""

from __future__ import annotations

import asyncio
import contextlib
import gc
import threading
from collections.abc import Callable, Coroutine, Hashable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from playwright.sync_api import BrowserContext, Error, Page, Playwright, sync_playwright

from leasewright.backend import Backend
from leasewright.browser import extra_headers, playwright_internals
from leasewright.browser.attached import follow_listeners
from leasewright.browser.bounded import first_line
from leasewright.browser.tabs import target_id
from leasewright.errors import (
    BrowserError,
    Cooldown,
    InvalidInput,
    LeaseLost,
    LeasewrightError,
    NeedsReview,
)
from leasewright.lease.lending.asynchronous import LentBrowser, lend, overriding
from leasewright.lease.lending.request import LeaseRequest
from leasewright.system import console
from leasewright.tasks.job import SyncProfile

if TYPE_CHECKING:
    from leasewright.lease.lending.contexts import LeasedContext

T = TypeVar("T")

_JOIN_TIMEOUT = 60.0
_HEED_EVERY = 0.25


@contextlib.contextmanager
def lend_blocking(connect: Callable[[], Backend], terms: LeaseRequest) -> Iterator[LeasedContext]:
    with _playwright() as playwright, contextlib.ExitStack() as joined:
        lease_thread = _LeaseThread(connect, terms)
        try:
            # In short waits, since on Windows Ctrl-C cannot end one.
            while not wait([lease_thread.lent], _HEED_EVERY).done:
                pass
            lent, endpoint, cookie_rules = lease_thread.lent.result()
            context = _join(playwright, endpoint, joined)
            extra_headers.add_to_context(context, lent.browser.access, cookie_rules=cookie_rules)

            if lent.browser.guest:
                follow_listeners(context, None, partial(_note_listener, lease_thread, lent))

            def close(*, reason: str | None = None) -> None:
                lease_thread.call(lent.close_tabs())

            def new_page() -> Page:
                return _open_tab(context, lease_thread, lent)

            carried = lent.held.browser.login.facts.carries_session_storage
            own_tabs = {"new_page": new_page} if lent.browser.attached or carried else {}
            profile = SyncProfile.of(lent.profile, lease_thread.call)
            with overriding(context, profile=profile, close=close, **own_tabs):
                yield cast("LeasedContext", context)
        except BaseException as error:
            joined.close()
            lease_thread.end(error)
            raise
        joined.close()
        lease_thread.end(None)


def _join(playwright: Playwright, endpoint: str, joined: contextlib.ExitStack) -> BrowserContext:
    try:
        browser = playwright.chromium.connect(endpoint, timeout=_JOIN_TIMEOUT * 1000)
    except Error as error:
        raise BrowserError(f"Could not join the leased browser: {first_line(error)}") from None

    @joined.callback
    def leave() -> None:
        # First of all, or the script's route handlers would hold up the saving of the login.
        with contextlib.suppress(Error):
            browser.close()

    playwright_internals.treat_as_local(browser)  # Both ends share a disk.
    return browser.contexts[0]


def _open_tab(context: BrowserContext, lease_thread: _LeaseThread, lent: LentBrowser) -> Page:
    """The lease's thread opens it, so that it can close it while the script is busy."""

    async def open_there() -> tuple[str, Hashable]:
        page = await lent.new_page()
        return await target_id(page), lent.browser.guest and lent.browser.guest.tabs[page]

    before = set(context.pages)
    wanted, name = lease_thread.call(open_there())
    # Any round trip delivers the events that came before it.
    context.cookies("http://leasewright.invalid")
    for page in set(context.pages) - before:
        with contextlib.suppress(Error):
            session = context.new_cdp_session(page)
            found = session.send("Target.getTargetInfo")["targetInfo"]["targetId"]
            session.detach()
            if found == wanted:
                if lent.browser.guest:
                    follow_listeners(page, name, partial(_note_listener, lease_thread, lent))
                return page
    raise BrowserError("The new tab was closed as soon as it opened.")


def _note_listener(lease_thread: _LeaseThread, lent: LentBrowser, *change: Any) -> None:
    """The lease's thread cannot see the script's listeners, which are on another connection."""

    async def note_there() -> None:
        assert lent.browser.guest
        lent.browser.guest.note_listener(*change)
        await lent.browser.responsive()  # So the change is there before the script's next call.

    # The script's next call reports a lease that has ended.
    with contextlib.suppress(LeasewrightError, LeaseLost):
        lease_thread.call(note_there())


class _LeaseThread:
    """Holds the lease on its own thread and event loop."""

    def __init__(self, connect: Callable[[], Backend], terms: LeaseRequest) -> None:
        self._connect = connect
        self._terms = terms
        self._loop = (console.LOOP_FACTORY or asyncio.new_event_loop)()
        self.lent: Future[tuple[LentBrowser, str, bool]] = Future()
        self._returned: Future[NeedsReview | Cooldown | None] = Future()
        self._finished: Future[BaseException | None] = Future()
        self._task = self._loop.create_task(self._keep())
        threading.Thread(target=self._run, name="leasewright-lease", daemon=True).start()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            called = asyncio.run_coroutine_threadsafe(work, self._loop)
        except RuntimeError:
            pass
        else:
            either: list[Future[Any]] = [called, self._finished]
            wait(either, return_when=FIRST_COMPLETED)
            if called.done() and not called.cancelled():
                return called.result()
        failure = self._finished.result()
        work.close()  # The loop may have ended before it began the work.
        raise failure or BrowserError("The lease has ended.")

    def end(self, error: BaseException | None) -> None:
        """Return once the account is free. Raises what went wrong with the lease, if anything."""
        signal = error if isinstance(error, NeedsReview | Cooldown) else None
        if not self.lent.done():
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._task.cancel)
        self._returned.set_result(signal)
        failure = self._finished.result()
        # Ctrl-C and `sys.exit` keep their meaning.
        if failure is not None and failure is not error and isinstance(error, Exception | None):
            raise failure

    def _run(self) -> None:
        failure = None
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.get_loop().run_until_complete(self._task)
        except BaseException as error:
            failure = error
            if not self.lent.done():
                self.lent.set_exception(error)
        self._finished.set_result(failure)

    async def _keep(self) -> None:
        async with lend(self._connect, self._terms) as lent:
            cookie_rules = await playwright_internals.COOKIE_RULES.works(lent.browser.context)
            self.lent.set_result((lent, await _share(lent), cookie_rules))
            if signal := await asyncio.shield(asyncio.wrap_future(self._returned)):
                raise signal


async def _share(lent: LentBrowser) -> str:
    browser = lent.browser
    try:
        return await playwright_internals.share(
            browser.playwright, browser.context, browser.scratch
        )
    except Error as error:
        raise BrowserError(f"Could not share the leased browser: {first_line(error)}") from None


@dataclass
class _Started:
    playwright: Playwright
    users: int = 0


_started: dict[int, _Started] = {}
"""By thread."""


@contextlib.contextmanager
def _playwright() -> Iterator[Playwright]:
    """A thread can run only one synchronous Playwright, so use the one that is there, if any."""
    if (ours := _started.get(thread := threading.get_ident())) is None:
        if theirs := _already_running():
            yield theirs
            return
        ours = _started[thread] = _Started(sync_playwright().start())
    ours.users += 1
    try:
        yield ours.playwright
    finally:
        ours.users -= 1
        if not ours.users:
            del _started[thread]
            ours.playwright.stop()


def _already_running() -> Playwright | None:
    """Playwright keeps no list of its instances, but each leaves its loop as the running one."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None
    for each in gc.get_objects():
        if type(each) is Playwright and any(part is loop for part in vars(each).values()):
            return each
    raise InvalidInput(
        "Client.lease cannot run inside an event loop. "
        "Use: async with AsyncClient().lease(...) as context"
    )
