"""What an agent can do in its tab, and what it is told afterwards."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.reading import Reader
from leasewright.agents.in_worker.terms import ACTION_SECONDS, DOWNLOAD_SECONDS
from leasewright.browser.bounded import succeeds
from leasewright.browser.frames import is_frozen
from leasewright.errors import InvalidInput, TimedOut
from leasewright.model.url_patterns import address
from leasewright.worker.execution.running_job import RunningJob

if TYPE_CHECKING:
    from playwright.async_api import Dialog, Locator, Page, Request

_FIND_MS = 10_000
# After an action the page counts as at rest once it has asked for nothing new for this long.
_QUIET = 0.1
_LONGEST_REST = 3.0
_MOST_DIALOGS = 10
_POP_UP_SECONDS = 2.0
_STUCK = "A pop-up does not answer, so this is the page behind it. Call snapshot to try it again."


class Actions:
    """They act on the newest pop-up that is open and not stuck, or else on the tab itself."""

    def __init__(self, job: RunningJob, page: Page) -> None:
        self._job = job
        self._reader = Reader(job._run.held)
        self._pages: list[Page] = []
        self._stuck: set[Page] = set()
        self._loading = False
        self._unanswered: set[Request] = set()
        self._changed_at = 0.0
        self._dialogs: list[str] = []
        self._accepting = False
        self._follow(page)

    @property
    def closed(self) -> bool:
        return self._pages[0].is_closed()

    @property
    def _page(self) -> Page:
        return [each for each in self._open_pages() if each not in self._stuck][-1]

    async def perform(self, action: str, order: dict[str, Any]) -> dict[str, Any]:
        limit = DOWNLOAD_SECONDS if action == "download" else ACTION_SECONDS
        try:
            async with asyncio.timeout(limit):
                answer: dict[str, Any] = await getattr(self, action)(**order) or await self._view()
        except TimeoutError:
            raise TimedOut(f"{action} did not finish within {limit:g} s.") from None
        dialogs, self._dialogs = self._dialogs, []
        return answer | ({"dialogs": dialogs} if dialogs else {})

    async def navigate(self, url: str) -> None:
        async with self._coming_to_rest():
            await self._page.goto(url, wait_until="domcontentloaded")

    async def snapshot(self, start: int) -> dict[str, Any]:
        stuck = await self._stuck_pop_ups()
        page = [each for each in self._open_pages() if each not in stuck][-1]
        seen = await self._reader.snapshot(page, start)
        # Only with a snapshot, since the same ref means another element in another page.
        self._stuck = stuck
        self._job.progress(None, address(page.url))
        return seen | ({"note": _STUCK} if stuck else {})

    async def click(self, ref: str, accept_dialog: bool) -> None:
        target = await self._find(ref)
        self._accepting = accept_dialog
        try:
            async with self._coming_to_rest():
                await target.click(timeout=_FIND_MS)
        finally:
            self._accepting = False

    async def type(self, ref: str, text: str, submit: bool) -> None:
        target = await self._find(ref)
        async with self._coming_to_rest():
            await target.fill(text, timeout=_FIND_MS)
            if submit:
                await target.press("Enter", timeout=_FIND_MS)

    async def select(self, ref: str, values: list[str]) -> None:
        target = await self._find(ref)
        async with self._coming_to_rest():
            await target.select_option(values, timeout=_FIND_MS)

    async def upload(self, ref: str, paths: list[str]) -> None:
        target = await self._find(ref)
        async with self._coming_to_rest():
            async with self._page.expect_file_chooser(timeout=_FIND_MS) as opening:
                await target.click(timeout=_FIND_MS)
            await (await opening.value).set_files(paths)

    async def download(self, ref: str | None, url: str | None) -> dict[str, Any]:
        file = await self._job.download(url or await self._find(str(ref)))
        return {"name": file.name, "size": file.size}

    async def screenshot(self) -> dict[str, Any]:
        return await self._reader.screenshot(self._page)

    async def _view(self) -> dict[str, Any]:
        # The action has been done, and an error here would invite the agent to repeat it.
        for _ in range(2):
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_LONGEST_REST * 2):
                    return await self.snapshot(0)
        return {"note": "That was done, but the page cannot be read just now. Call snapshot."}

    def _open_pages(self) -> list[Page]:
        self._pages[1:] = [each for each in self._pages[1:] if not each.is_closed()]
        return self._pages

    async def _stuck_pop_ups(self) -> set[Page]:
        """Those in front of the newest page that answers."""
        stuck = set()
        for page in reversed(self._open_pages()[1:]):
            if not await is_frozen(page.main_frame, _POP_UP_SECONDS):
                break
            stuck.add(page)
        return stuck

    async def _find(self, ref: str) -> Locator:
        target = self._page.get_by_ref(ref)
        with contextlib.suppress(Exception):
            if await target.count():
                return target
        raise InvalidInput(f"The page has no {ref} now. Call snapshot, and use a ref from that.")

    @contextlib.asynccontextmanager
    async def _coming_to_rest(self) -> AsyncIterator[None]:
        """A click often only begins something, such as a request that a navigation follows."""
        self._unanswered.clear()
        self._loading = False
        yield
        self._changed_at = began = time.monotonic()
        while (now := time.monotonic()) < began + _LONGEST_REST:
            if not self._unanswered and now >= self._changed_at + _QUIET:
                break
            await asyncio.sleep(_QUIET / 4)
        # A page with a frame that never comes never counts as loaded, so it is waited for once.
        if self._loading:
            await succeeds(self._page.wait_for_load_state("domcontentloaded"), _LONGEST_REST)
            await succeeds(self._page.wait_for_load_state(), max(began + _LONGEST_REST - now, 1))

    def _follow(self, page: Page) -> None:
        self._pages.append(page)
        self._loading = True
        page.on("popup", self._follow)
        page.on("dialog", self._answer)
        page.on("request", self._on_request)
        page.on("requestfinished", self._on_answer)
        page.on("requestfailed", self._on_answer)

    def _on_request(self, request: Request) -> None:
        if request.resource_type in ("document", "fetch", "xhr"):
            self._unanswered.add(request)
        self._loading |= request.is_navigation_request()

    def _on_answer(self, request: Request) -> None:
        if request in self._unanswered:
            self._unanswered.remove(request)
            self._changed_at = time.monotonic()

    async def _answer(self, dialog: Dialog) -> None:
        accept = self._accepting or dialog.type == "beforeunload"
        if len(self._dialogs) < _MOST_DIALOGS:
            text = self._reader.shown(dialog.message, 500)
            self._dialogs.append(f"{dialog.type} {'accepted' if accept else 'dismissed'}: {text}")
        await succeeds(dialog.accept() if accept else dialog.dismiss(), _LONGEST_REST)
