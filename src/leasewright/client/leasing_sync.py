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
from collections.abc import Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, cast

from playwright.sync_api import BrowserContext, Error, Page, Playwright, sync_playwright

from leasewright.browser._bounded import first_line
from leasewright.browser._tabs import target_id
from leasewright.client.connection import Connection
from leasewright.client.leasing_async import Loan, lend, overriding
from leasewright.client.leasing_terms import Terms
from leasewright.errors import BrowserError, Cooldown, InvalidInput, NeedsReview

if TYPE_CHECKING:
    from leasewright.client.leasing import LeasedContext

T = TypeVar("T")

_JOIN_TIMEOUT = 60.0


@contextlib.contextmanager
def lend_blocking(connection: Connection, terms: Terms) -> Iterator[LeasedContext]:
    with _playwright() as playwright, contextlib.ExitStack() as joined:
        keeper = _Keeper(connection, terms)
        try:
            loan, endpoint = keeper.begin()
            context = _join(playwright, endpoint, joined)

            def close(*, reason: str | None = None) -> None:
                keeper.call(loan.close_tabs())

            def new_page() -> Page:
                return _open_tab(context, keeper, loan)

            own_tabs = {"new_page": new_page} if loan.browser.attached else {}
            with overriding(context, profile=loan.profile, close=close, **own_tabs):
                yield cast("LeasedContext", context)
        except BaseException as error:
            joined.close()
            keeper.end(error)
            raise
        joined.close()
        keeper.end(None)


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

    # Both ends share a disk. Playwright takes every socket for remote, and refuses download.path().
    browser._impl_obj._connection._is_remote = False
    return browser.contexts[0]


def _open_tab(context: BrowserContext, keeper: _Keeper, loan: Loan) -> Page:
    """The keeper opens it, so that it can close it while the script is busy."""

    async def open_there() -> str:
        return await target_id(await loan.new_page())

    before = set(context.pages)
    wanted = keeper.call(open_there())
    # Any round trip delivers the events that came before it.
    context.cookies("http://leasewright.invalid")
    for page in set(context.pages) - before:
        with contextlib.suppress(Error):
            session = context.new_cdp_session(page)
            found = session.send("Target.getTargetInfo")["targetInfo"]["targetId"]
            session.detach()
            if found == wanted:
                return page
    raise BrowserError("The new tab was closed as soon as it opened.")


class _Keeper:
    """Holds the lease on its own thread and event loop."""

    def __init__(self, connection: Connection, terms: Terms) -> None:
        self._connection = connection
        self._terms = terms
        self._loop = asyncio.new_event_loop()
        self._lent: Future[tuple[Loan, str]] = Future()
        self._returned: Future[NeedsReview | Cooldown | None] = Future()
        self._finished: Future[BaseException | None] = Future()
        self._task = self._loop.create_task(self._keep())
        threading.Thread(target=self._run, name="leasewright-lease", daemon=True).start()

    def begin(self) -> tuple[Loan, str]:
        return self._lent.result()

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
        if not self._lent.done():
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
            if not self._lent.done():
                self._lent.set_exception(error)
        self._finished.set_result(failure)

    async def _keep(self) -> None:
        async with lend(self._connection, self._terms) as loan:
            self._lent.set_result((loan, await _share(loan)))
            if signal := await asyncio.shield(asyncio.wrap_future(self._returned)):
                raise signal


async def _share(loan: Loan) -> str:
    browser = loan.browser.context.browser
    assert browser
    try:
        return (await browser.bind("leasewright"))["endpoint"]
    except Error as error:
        raise BrowserError(f"Could not share the leased browser: {first_line(error)}") from None
    finally:
        # Playwright notes the launch options there, with the environment and the proxy's password.
        for note in loan.browser.scratch.glob("driver-*/bound/*"):
            note.unlink()


@dataclass
class _Started:
    playwright: Playwright
    users: int = 0


_started: dict[asyncio.AbstractEventLoop, _Started] = {}


@contextlib.contextmanager
def _playwright() -> Iterator[Playwright]:
    """A thread can run only one synchronous Playwright, so use the one that is there, if any."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        playwright = sync_playwright().start()
        loop = playwright._loop
        _started[loop] = _Started(playwright)
    if (ours := _started.get(loop)) is None:
        yield _find_playwright(loop)
        return
    ours.users += 1
    try:
        yield ours.playwright
    finally:
        ours.users -= 1
        if not ours.users:
            del _started[loop]
            ours.playwright.stop()


def _find_playwright(loop: asyncio.AbstractEventLoop) -> Playwright:
    # Playwright keeps no list of its instances.
    for candidate in gc.get_objects():
        if type(candidate) is Playwright and candidate._loop is loop:
            return candidate
    raise InvalidInput(
        "Client.lease cannot run inside an event loop. "
        "Use: async with AsyncClient().lease(...) as context"
    )
