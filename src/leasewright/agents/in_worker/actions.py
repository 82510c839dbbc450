"""What an agent can do in its tab, and what it is told afterwards."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.downloads import Downloads
from leasewright.agents.in_worker.pages import Pages
from leasewright.agents.in_worker.reading import Reader
from leasewright.agents.in_worker.requests import AFTER_ACTION, LONGEST_REST, LOOK_EVERY, Requests
from leasewright.agents.in_worker.terms import ACTION_SECONDS, Order
from leasewright.agents.permissions import Permissions
from leasewright.browser.bounded import succeeds
from leasewright.browser.listeners import Listeners
from leasewright.errors import InvalidInput, LeasewrightError, TimedOut
from leasewright.model.origins import origin_of
from leasewright.model.url_patterns import address
from leasewright.worker import evidence
from leasewright.worker.execution.running_job import RunningJob

if TYPE_CHECKING:
    from playwright.async_api import Locator, Page

_FIND_SECONDS = 10.0
_FIND_MS = _FIND_SECONDS * 1000
_LONGEST_LOAD = 25.0
_STUCK = "A pop-up does not answer, so this is the page behind it. Call snapshot to try it again."
_UNREAD = "That was done, so do not repeat it. The page cannot be read just now. Call snapshot."
_CLICKED = "The click was delivered, so do not repeat it."
_UNSURE = "It may have reached the page, so call snapshot before you repeat it."
_NOT_CLICKED = "Nothing was clicked."
_DOWNLOAD_LINK = """element => element.closest("a[download][href]:not([href^='#'])")?.href"""


class Actions:
    """They act on the newest pop-up that is open and not stuck, or else on the tab itself."""

    def __init__(
        self,
        job: RunningJob,
        page: Page,
        send: Callable[[dict[str, Any]], None] = lambda _: None,
        permissions: Permissions | None = None,
    ) -> None:
        """`send` is told whatever happens in the tab, at once and between actions too."""
        self._job, self._send = job, send
        self._reader = Reader(job._run.held)
        self.listeners = Listeners(page)
        self._pages = Pages(self.listeners, send, self._reader)
        self.requests = Requests(self.listeners, send, self._reader.shown)
        self.downloads = Downloads(job, self.listeners, send, permissions)
        self.delivered = ""
        """How much of the latest order has reached the page, in words that follow its error."""
        self._order = Order("", {}, 0)
        self._chooser_of: str | None = None
        self._handled_by = 0.0

    @property
    def closed(self) -> bool:
        return self._pages.all[0].is_closed()

    def needs_page(self) -> bool:
        """Whether closing it now could cut off what an action began, if only with a timer."""
        waits = self.requests.busy() or self.downloads.yet_to_begin
        return waits or time.monotonic() < self._handled_by

    @property
    def _page(self) -> Page:
        return self._pages.front()

    async def perform(self, order: Order) -> dict[str, Any]:
        self._order, self.delivered = order, ""
        try:
            if not order.arguments.get("url"):
                await self._until_answered()
            self._ensure_in_time()
            async with asyncio.timeout(ACTION_SECONDS):
                answer: dict[str, Any] | None = await getattr(self, order.action)(**order.arguments)
        except TimeoutError:
            raise TimedOut(f"{order.action} did not finish within {ACTION_SECONDS:g} s.") from None
        return answer or await self._view()

    async def navigate(self, url: str) -> None:
        # Leaving would cut off a submission, or a download that has yet to begin.
        await self._until_answered(by_a_write=not self.downloads.awaits_click)
        seen, aborted = self.downloads.seen, None
        async with self._acting():
            try:
                within = _LONGEST_LOAD * 1000
                await self._page.goto(url, wait_until="domcontentloaded", timeout=within)
            except Exception as error:
                text = str(error)
                if self._page.is_closed() or ("net::ERR_" in text and "ERR_ABORTED" not in text):
                    raise
                # Should Playwright's words change, the download itself still tells.
                if not (evidence.timed_out(error) or "Download is starting" in text):
                    aborted = error
        if aborted and seen == self.downloads.seen:
            self.delivered = "The site gave neither a page nor a file."
            raise aborted

    async def snapshot(self, start: int) -> dict[str, Any]:
        stuck = await self._pages.stuck_now()
        page = self._pages.front(stuck)
        seen = await self._reader.snapshot(page, start)
        # Only with a snapshot, since the same ref means another element in another page.
        self._pages.stuck = stuck
        self._job.progress(None, address(page.url))
        return seen | {"view": self._pages.all.index(page)} | ({"note": _STUCK} if stuck else {})

    async def click(self, ref: str, accept_dialog: bool) -> None:
        target, link = await self._find(ref), None
        with contextlib.suppress(Exception):
            link = await target.evaluate(_DOWNLOAD_LINK, timeout=_FIND_MS)
        async with self._acting(accept_dialog=accept_dialog):
            seen = self.downloads.seen
            await self._click(target)
            if (
                isinstance(link, str)
                and origin_of(link)
                and seen == self.downloads.seen
                and not self.requests.loading
            ):
                self.requests.expect_file(link)

    async def type(self, ref: str, text: str, submit: bool) -> dict[str, Any]:
        target = await self._find(ref)
        async with self._acting():
            warning = await self._reader.fill(target, text, to_submit=submit)
            if submit:
                self.delivered = f"The text was typed, and Enter was sent. {_UNSURE}"
                await self._unless_it_left(target.press("Enter", timeout=_FIND_MS))
        return await self._view() | warning

    async def read(self, ref: str, start: int) -> dict[str, Any]:
        return await self._reader.read(await self._find(ref), ref, start)

    async def select(self, ref: str, values: list[str]) -> None:
        target = await self._find(ref)
        async with self._acting():
            await self._unless_it_left(target.select_option(values, timeout=_FIND_MS))

    async def upload(self, ref: str, paths: list[str]) -> None:
        pages = self._pages
        # A second click on what has opened a chooser could do more than open another.
        chooser = pages.chooser if self._chooser_of == self._order.source else None
        target = None if chooser else await self._find(ref)
        async with self._acting(uploading=True):
            if target:
                await self._click(target)
                await _until(lambda: pages.chooser, time.monotonic() + _FIND_SECONDS)
            chooser, pages.chooser = chooser or pages.chooser, None
            if chooser is None:
                raise LeasewrightError(f"{ref} opened no file chooser, so nothing was uploaded.")
            await self._unless_it_left(chooser.set_files(paths))

    async def download(self, ref: str | None, url: str | None) -> dict[str, Any]:
        """It answers once the tab is free again. The server waits for the file."""
        from leasewright.browser.downloads.aside import navigating_aside

        if url:
            self.downloads.cause = self._order.source
            try:
                return {"number": self.downloads.fetch(url).number}
            finally:
                self.downloads.cause = None
        target, page = await self._find(str(ref)), self._page
        async with navigating_aside(target, _FIND_SECONDS), self._acting(resting=False):
            transfer, began = self.downloads.fetch(target), time.monotonic()

            def clicked() -> bool:
                click = transfer.progress and transfer.progress.click
                made = bool(click and click.made) or self.requests.navigating(page)
                return made or not transfer.needs_page

            if not await _until(clicked, began + _FIND_SECONDS * 2):
                why = f"{ref} could not be clicked: it is hidden, covered or disabled."
                await self.downloads.let_go_of_click(why)
            until = min(self._order.by, began + _LONGEST_LOAD)
            await _until(lambda: not transfer.needs_page, until)
        return {"number": transfer.number}

    async def screenshot(self) -> dict[str, Any]:
        return await self._reader.screenshot(self._page)

    async def _view(self) -> dict[str, Any]:
        # The action has been done, and an error here would invite the agent to repeat it.
        for _ in range(2):
            if self.requests.navigating(self._page):
                break
            with contextlib.suppress(Exception):
                async with asyncio.timeout(LONGEST_REST * 2):
                    return await self.snapshot(0)
        return {"note": _UNREAD}

    async def _find(self, ref: str) -> Locator:
        if self._order.view != self._pages.all.index(self._page):
            raise InvalidInput(
                f"Nothing was done: {ref} is of another page, since a pop-up has opened or closed. "
                "Call snapshot, and use a ref from that."
            )
        target = self._page.get_by_ref(ref)
        with contextlib.suppress(Exception):
            if await target.count():
                return target
        raise InvalidInput(f"The page has no {ref} now. Call snapshot, and use a ref from that.")

    async def _click(self, target: Locator) -> None:
        self.delivered = _UNSURE
        try:
            await target.click(timeout=_FIND_MS)
        except Exception as error:
            # Only Playwright's call log says how far it came. It then waits for a navigation.
            steps = [line.strip(" -") for line in str(error).strip().splitlines()]
            if "click action done" not in steps[-3:] and steps[-1] != "performing click action":
                if evidence.timed_out(error):
                    self.delivered = _NOT_CLICKED
                raise
            if "click action done" not in steps and not target.page.is_closed():
                self.delivered = f"The page is busy with the click. {_CLICKED}"
                raise
        self.delivered = _CLICKED

    async def _unless_it_left(self, step: Awaitable[object]) -> None:
        """It is no error that the step has closed its page, or that the site is slow to answer."""
        page = self._page
        try:
            await step
        except Exception:
            if not (page.is_closed() or self.requests.navigating(page)):
                raise

    def _ensure_in_time(self) -> None:
        if time.monotonic() > self._order.by:
            raise TimedOut(f"{self._order.action} was not carried out, since its time had run out.")

    async def _until_answered(self, *, by_a_write: bool = False) -> None:
        def answered() -> bool:
            return not self.requests.navigating(self._page, by_a_write=by_a_write)

        if not await _until(answered, self._order.by):
            raise TimedOut(
                f"{self._order.action} was not carried out, since the page is waiting for the "
                "site's answer. Call snapshot to wait for that."
            )

    @contextlib.asynccontextmanager
    async def _acting(
        self, *, accept_dialog: bool = False, uploading: bool = False, resting: bool = True
    ) -> AsyncIterator[None]:
        self._ensure_in_time()
        await self.downloads.let_go_of_click()
        pages, began = self._pages, time.monotonic()
        pages.accepting, pages.uploading, pages.chooser = accept_dialog, uploading, None
        pages.acted_in.add(self._page)
        self._chooser_of = self.downloads.cause = self._order.source
        try:
            with self.requests.of_action():
                yield
                self.delivered = self.delivered or "That was done, so do not repeat it."
                if resting:
                    await self._come_to_rest(min(self._order.by, began + _LONGEST_LOAD))
        finally:
            pages.accepting = pages.uploading = False
            self.downloads.cause = None
            may_set_timer = self._order.action not in ("navigate", "download")
            self._handled_by = time.monotonic() + AFTER_ACTION * may_set_timer

    async def _come_to_rest(self, until: float) -> None:
        began = time.monotonic()
        await self.requests.rest()
        if self.requests.navigating(self._page):
            if not await _until(lambda: not self.requests.navigating(self._page), until):
                return
            await self.requests.rest()
        # A page with a frame that never comes never counts as loaded, so it is waited for once.
        if self.requests.loading:
            parsing = self._page.wait_for_load_state("domcontentloaded")
            if not (await succeeds(parsing, LONGEST_REST) or self.closed):
                self._send({"event": "The page is still loading, so it may show more later."})
            left = began + LONGEST_REST - time.monotonic()
            await succeeds(self._page.wait_for_load_state(), max(left, 1))


async def _until(reached: Callable[[], object], deadline: float) -> bool:
    while not reached():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(LOOK_EVERY)
    return True
