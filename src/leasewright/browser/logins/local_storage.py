"""Read and replace local storage, also for origins that have no tab, without asking the site."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterable

from playwright.async_api import BrowserContext, CDPSession, Frame, Page, Route

from leasewright.browser.bounded import succeeds, to_the_end
from leasewright.browser.frames import is_frozen
from leasewright.browser.logins.login import Storage
from leasewright.browser.tabs import Tabs
from leasewright.errors import BrowserError
from leasewright.model.origins import origin_of

_FRAME_TIMEOUT = 3.0
_ORIGIN_TIMEOUT = 30.0
_CLOSED_ORIGINS_TIMEOUT = 15.0
_OFFLINE_PATH = "/.leasewright-offline"
_OFFLINE_PAGE = '<!doctype html><link rel="icon" href="data:,">'

# As JSON text, which keeps the lone surrogates that compressed values are made of.
_READ = """() => {
    const words = [location.origin];
    for (let i = 0; i < localStorage.length; i++) {
        const name = localStorage.key(i);
        words.push(name, localStorage.getItem(name));
    }
    return "[" + words.map(word => JSON.stringify(word)).join() + "]";
}"""
_REPLACE = """text => {
    const [origin, items] = JSON.parse(text);
    if (location.origin !== origin) return;
    localStorage.clear();
    for (const [name, value] of items) localStorage.setItem(name, value);
}"""


class LocalStorage:
    def __init__(self, context: BrowserContext, tabs: Tabs) -> None:
        self.all_read_at = 0.0
        """When a reading of one page last began that left no visited origin out."""
        self._context = context
        self._tabs = tabs
        self._visited: set[str] = set()
        context.on("page", self._watch)
        for page in context.pages:
            self._watch(page)

    async def of_page(self, page: Page) -> Storage:
        began = time.monotonic()
        storage = await _read_frames(page.frames)
        if self._visited <= storage.keys():
            self.all_read_at = max(self.all_read_at, began)
        return storage

    async def of_visited(self) -> Storage:
        """What could be read in time. The other origins are tried again by the next call."""
        frames = [frame for page in self._context.pages for frame in page.frames]
        still_open = {origin for frame in frames if (origin := _origin(frame))}
        visited, self._visited = self._visited, set(still_open)
        storage: Storage = {}
        try:
            storage.update(await _read_frames(frames))
            if closed := sorted(visited - storage.keys() - still_open):
                await succeeds(self._read_closed(closed, storage), _CLOSED_ORIGINS_TIMEOUT)
        except BaseException:
            self._visited |= visited
            raise
        self._visited |= visited - storage.keys()
        return storage

    async def of_origins(self, origins: Iterable[str]) -> Storage:
        storage: Storage = {}
        if origins := list(origins):
            async with self._offline_tab() as tab:
                for origin in origins:
                    async with asyncio.timeout(_ORIGIN_TIMEOUT):
                        await _read_origin(tab, origin, storage)
        return storage

    async def replace(self, storage: Storage) -> None:
        if storage:
            async with self._offline_tab() as tab:
                for origin, items in storage.items():
                    async with asyncio.timeout(_ORIGIN_TIMEOUT):
                        await visit(tab, origin)
                        await tab.evaluate(_REPLACE, json.dumps([origin, list(items.items())]))

    async def _read_closed(self, origins: list[str], storage: Storage) -> None:
        async with self._offline_tab() as tab:
            for origin in origins:
                await succeeds(_read_origin(tab, origin, storage), _CLOSED_ORIGINS_TIMEOUT / 3)

    def _watch(self, page: Page) -> None:
        page.on("framenavigated", self._note)
        for frame in page.frames:
            self._note(frame)

    def _note(self, frame: Frame) -> None:
        if origin := _origin(frame):
            self._visited.add(origin)

    @contextlib.asynccontextmanager
    async def _offline_tab(self) -> AsyncIterator[Page]:
        async with asyncio.timeout(_ORIGIN_TIMEOUT):
            tab = await self._tabs.open_untracked()
        try:
            async with asyncio.timeout(_ORIGIN_TIMEOUT):
                await _go_offline(tab)
            yield tab
        finally:
            await to_the_end(self._tabs.close(tab))


@contextlib.asynccontextmanager
async def offline(tab: Page) -> AsyncIterator[None]:
    """Take a tab offline for a while. After an error it stays so, and must be closed."""
    session = await _go_offline(tab)
    yield
    await tab.unroute("**/*", _answer)
    await session.detach()


async def _go_offline(tab: Page) -> CDPSession:
    """We answer every request of the tab ourselves, ahead of any service worker."""
    session = await tab.context.new_cdp_session(tab)
    await session.send("Network.enable")
    await session.send("Network.setBypassServiceWorker", {"bypass": True})
    await tab.route("**/*", _answer)
    return session


async def _answer(route: Route) -> None:
    await succeeds(route.fulfill(content_type="text/html", body=_OFFLINE_PAGE), _ORIGIN_TIMEOUT)


async def visit(tab: Page, origin: str) -> None:
    if origin_of(origin) != origin:
        raise BrowserError(f"{origin!r} is not an http or https origin")
    await tab.goto(origin + _OFFLINE_PATH, wait_until="commit")


def _origin(frame: Frame) -> str | None:
    return None if frame.url.endswith(_OFFLINE_PATH) else origin_of(frame.url)


async def _read(frame: Frame, into: Storage) -> None:
    origin, *words = json.loads(await frame.evaluate(_READ))
    if origin == origin_of(frame.url):
        into[origin] = dict(sorted(zip(words[::2], words[1::2], strict=True)))


async def _read_origin(tab: Page, origin: str, into: Storage) -> None:
    await visit(tab, origin)
    await _read(tab.main_frame, into)


async def _read_frames(frames: list[Frame]) -> Storage:
    """Skips a frame that is busy, behind a dialog, sandboxed or gone."""
    by_origin: dict[str, list[Frame]] = {}
    for frame in frames:
        if origin := _origin(frame):
            by_origin.setdefault(origin, []).append(frame)
    storage: Storage = {}

    async def read_any(same_origin: list[Frame]) -> None:
        frozen: set[Page] = set()
        for frame in same_origin[:3]:
            # A tab's frames of one origin share a process, so they freeze together.
            if frame.page in frozen or (frame.parent_frame and await is_frozen(frame)):
                frozen.add(frame.page)
            elif await succeeds(_read(frame, storage), _FRAME_TIMEOUT):
                return

    await asyncio.gather(*map(read_any, by_origin.values()))
    return storage
