"""Which tabs are ours, which pop-ups each has opened, and closing them for certain."""

import asyncio
import contextlib
import weakref
from collections.abc import Collection

from playwright.async_api import BrowserContext, CDPSession, Error, Frame, Page

from leasewright.browser.bounded import in_background, succeeds

_OPEN_TIMEOUT = 30.0
_CLOSE_TIMEOUT = 10.0
_CLOSE_AGAIN_AFTER = 0.5
_TIME_TO_HEAR = 2.0

_target_ids: weakref.WeakKeyDictionary[Page, str] = weakref.WeakKeyDictionary()


class Tabs:
    def __init__(
        self,
        context: BrowserContext,
        *,
        guests: Collection[Page] | None,
        window: bool,
        window_each: bool = False,
    ) -> None:
        """In an attached browser, only the `guests` are ours."""
        self._guests = guests
        self._window_each = window_each
        self._context = context
        # The context's own method, which is shadowed where session storage is carried.
        self._new_page = context.new_page
        self.attached = guests is not None
        self._window = window
        self._families: dict[Page, list[Page]] = {}
        self._crashed: weakref.WeakSet[Page] = weakref.WeakSet()
        self._closing: set[Page] = set()
        self._spare_lock = asyncio.Lock()
        self._opening_alone = asyncio.Lock()
        self._windows_opening = 0
        self._ahead: asyncio.Task[Page] | None = None
        self._spare = context.pages[0] if context.pages and guests is None else None

    async def open(self) -> Page:
        # Where nobody sees it, the spare stays for good, in case a job closes its own tab.
        spare, self._spare = (None, self._spare) if self._window_each else (self._spare, None)
        if spare and not spare.is_closed() and spare.url == "about:blank":
            page = spare
        else:
            page = await self._take_ahead() or await self.open_untracked()
        self._families[page] = []
        self._adopt(page, page)
        return page

    def open_ahead(self) -> None:
        # Beside a lone tab it would need a window, which costs more than is gained.
        if self._ahead is None and (not self._window_each or len(self._families) > 1):
            self._ahead = in_background(self._open_for_later())

    async def open_untracked(self) -> Page:
        opening = self._in_front() if self._window_each else self._new_page()
        return await _await_or_close(in_background(opening))

    async def _open_for_later(self) -> Page:
        page = await self.open_untracked()
        page.on("crash", lambda crashed: self._crashed.add(crashed))
        return page

    async def _take_ahead(self) -> Page | None:
        opening, self._ahead = self._ahead, None
        with contextlib.suppress(Exception):
            if opening:
                page = await _await_or_close(opening)
                if page in self._crashed:
                    await self.close(page)
                elif page not in self._closing and not page.is_closed():
                    # Otherwise a job has found it in `context.pages`.
                    return page if page.url == "about:blank" else None
        return None

    async def _in_front(self) -> Page:
        """A tab in front of the spare if it would cover no other. A window costs twice as much."""
        # A tab goes to the newest window, so none may open meanwhile.
        async with self._opening_alone:
            if not self._windows_opening and self._context.pages == [self._spare]:
                return await self._new_page()
            self._windows_opening += 1
        try:
            return await new_window(self._context)
        finally:
            self._windows_opening -= 1

    def crashed(self, page: Page) -> bool:
        return page in self._crashed

    def family(self, page: Page) -> list[Page]:
        """A tab, and then its pop-ups that are open."""
        return [page, *(each for each in self._families.get(page, [])[1:] if not each.is_closed())]

    def ours(self) -> list[Page]:
        """Our tabs, without the pop-ups that go with another, and the spare while it is blank."""
        known = {page for family in self._families.values() for page in family}
        if self._spare and self._spare.url == "about:blank":
            known.add(self._spare)
        pages = self._context.pages if self._guests is None else self._guests
        return [*self._families, *(page for page in pages if page not in known)]

    async def close(self, page: Page) -> bool:
        """Close a tab and its pop-ups. False if any may still be open."""
        family = self._families.get(page, [page])
        try:
            while pages := [each for each in family if not each.is_closed()]:
                if not await self._close_together(pages):
                    return False
            return True
        finally:
            self._families.pop(page, None)

    async def close_all(self) -> bool:
        pages = [page for page in self.ours() if page is not self._spare]
        return all(await asyncio.gather(*map(self.close, pages)))

    def _adopt(self, root: Page, page: Page) -> None:
        if root not in self._families:
            in_background(close_surely(page))
            return
        self._families[root].append(page)
        page.on("popup", lambda popup: self._adopt(root, popup))
        page.on("crash", lambda crashed: self._crashed.add(crashed))

    async def _close_together(self, pages: list[Page]) -> bool:
        self._closing.update(pages)
        try:
            if self._window:
                await succeeds(self._keep_window_open(), _CLOSE_TIMEOUT)
            closed = await asyncio.gather(
                *(succeeds(close_surely(p), _CLOSE_TIMEOUT) for p in pages)
            )
            return all(closed)
        finally:
            self._closing.difference_update(pages)

    async def _keep_window_open(self) -> None:
        """With its last tab, full Chromium drops its session cookies, and if headed it exits."""
        async with self._spare_lock:
            if self._closing.issuperset(self._context.pages):
                self._spare = await self.open_untracked()


async def own_session(subject: Page | Frame) -> CDPSession:
    """Past the note that keeps a tab from being reused once a job has had a session on it."""
    page = subject.page if isinstance(subject, Frame) else subject
    return await BrowserContext.new_cdp_session(page.context, subject)


async def target_id(page: Page) -> str:
    if page not in _target_ids:
        session = await own_session(page)
        try:
            found = await session.send("Target.getTargetInfo")
        finally:
            in_background(session.detach())
        _target_ids[page] = found["targetInfo"]["targetId"]
    return _target_ids[page]


async def frame_ids(frame: Frame) -> set[str]:
    """Of the frames that share its process. It raises unless this is the top one of them."""
    session = await own_session(frame)
    try:
        trees = [(await session.send("Page.getFrameTree"))["frameTree"]]
    finally:
        in_background(session.detach())
    for tree in trees:
        trees += tree.get("childFrames", ())
    return {tree["frame"]["id"] for tree in trees}


async def new_window(context: BrowserContext) -> Page:
    """Full Chromium draws a tab behind another once a second, so each click there takes two."""
    assert context.browser
    opened: asyncio.Queue[Page] = asyncio.Queue()

    def on_page(page: Page) -> None:
        opened.put_nowait(page)

    session = await context.browser.new_browser_cdp_session()
    context.on("page", on_page)
    try:
        async with asyncio.timeout(_OPEN_TIMEOUT):
            request = {"url": "about:blank", "newWindow": True}
            wanted = (await session.send("Target.createTarget", request))["targetId"]
            while True:
                page = await opened.get()
                # Someone else's page may have closed already.
                with contextlib.suppress(Error):
                    if await target_id(page) == wanted:
                        return page
    finally:
        context.remove_listener("page", on_page)
        in_background(session.detach())


async def close_surely(page: Page) -> None:
    closing = in_background(page.close())
    # Chromium can forget a request to close that meets a navigation's commit.
    while not (await asyncio.wait([closing], timeout=_CLOSE_AGAIN_AFTER))[0]:
        await succeeds(_ask_again(page), _CLOSE_AGAIN_AFTER)
    closing.result()
    # With a dead driver `close` returns as if it had worked, and the page never counts as closed.
    async with asyncio.timeout(_TIME_TO_HEAR):
        while not page.is_closed():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def _ask_again(page: Page) -> None:
    session = await page.context.new_cdp_session(page)
    await session.send("Target.closeTarget", {"targetId": await target_id(page)})


async def _await_or_close(opening: asyncio.Task[Page]) -> Page:
    try:
        return await asyncio.shield(opening)
    except asyncio.CancelledError:
        in_background(_close_when_open(opening))
        raise


async def _close_when_open(opening: asyncio.Task[Page]) -> None:
    await close_surely(await opening)
