"""Tabs that pass from one job of a task to the next, and how they are reset in between.

What Playwright cannot undo is not attempted: such a tab is closed like any other.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast

from playwright.async_api import BrowserContext, CDPSession, Frame, Page

from leasewright.browser.bounded import in_background, succeeds
from leasewright.browser.frames import ANSWER_SECONDS, ask_frames
from leasewright.browser.tabs import Tabs, own_session
from leasewright.model.origins import origin_of

_RESET_TIMEOUT = 15.0
_BLANK = "about:blank"
# By prefix, so that a method of a later Playwright counts as lasting until it is listed here.
_LASTING = ("add_", "emulate_", "expose_", "route_", "set_")
_UNDONE = {
    *("add_script_tag", "add_style_tag", "set_checked", "set_content", "set_input_files"),
    *("set_default_timeout", "set_default_navigation_timeout"),
}
_SPOILING = {name for name in dir(Page) if name.startswith(_LASTING)} - _UNDONE
# Unlike `goto`, this leaves the blank page with the site's origin, and so with its storage.
_LEAVE = f"() => location.replace('{_BLANK}')"
_CLEAR = """() => {
    if (window === top) window.name = "";
    if (origin !== "null") sessionStorage.clear();
    return origin;
}"""
_CLEAR_BLANK = f"location.href === '{_BLANK}' ? ({_CLEAR})() : null"


class _Reusable:
    """Follows what is done to one tab."""

    def __init__(self, page: Page, task: str) -> None:
        self.task = task
        self.spoiled = False
        self._session: CDPSession | None = None
        self._listeners: list[tuple[str, Any]] = []
        self._origins: set[str] = set()
        page.on("framenavigated", self._note_origin)
        for event in ("popup", "crash"):
            cast(Any, page).on(event, lambda _: self.spoil())
        for name in ("on", "once"):
            _before(page, name, self._note_listener)
        for name in _SPOILING:
            _before(page, name, self.spoil)
        _before(page.screencast, "start", self.spoil)
        # A key or a button may stay down.
        _before(page.keyboard, "down", self.spoil)
        _before(page.mouse, "down", self.spoil)

    def spoil(self, *_: Any, **__: Any) -> None:
        self.spoiled = True

    async def reset(self, page: Page) -> None:
        session = self._session = self._session or await own_session(page)
        # First, since a dialog's handler could refuse to leave the page.
        while self._listeners:
            with contextlib.suppress(KeyError):
                page.remove_listener(*self._listeners.pop())
        page.set_default_timeout(cast(Any, None))
        page.set_default_navigation_timeout(cast(Any, None))
        frames = [each for each in page.frames if each.parent_frame and origin_of(each.url)]
        emptied = await ask_frames(frames, lambda each: each.evaluate(_CLEAR), ANSWER_SECONDS)
        if len(emptied) < len(frames):
            self.spoil()
            return
        async with page.expect_event("framenavigated", lambda frame: frame is page.main_frame):
            await succeeds(page.evaluate(_LEAVE), _RESET_TIMEOUT)
        # Only now, since a page may write to its storage as it goes.
        cleared, *_ = await asyncio.gather(
            # Not by `page.evaluate`, which would first load a script of its own into the page.
            session.send("Runtime.evaluate", {"expression": _CLEAR_BLANK}),
            page.unroute_all(behavior="ignoreErrors"),
            page.clear_console_messages(),
            page.clear_page_errors(),
        )
        # The browser's process may hear of the navigation later than we do, and refuses till then.
        forget = functools.partial(session.send, "Page.resetNavigationHistory")
        while not (await succeeds(forget(), _RESET_TIMEOUT) or self.spoiled or page.is_closed()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        origin = cleared["result"].get("value")
        if origin is None or self._origins - {origin} or page.url != _BLANK:
            self.spoil()
        self._origins.clear()

    def _note_listener(self, event: str, f: Any) -> None:
        self._listeners.append((event, f))

    def _note_origin(self, frame: Frame) -> None:
        if frame.parent_frame is None and (origin := origin_of(frame.url)):
            self._origins.add(origin)


class ReusedTabs:
    def __init__(self, context: BrowserContext, tabs: Tabs) -> None:
        self._tabs = tabs
        self._followed: dict[Page, _Reusable] = {}
        self._idle: list[Page] = []
        # Anything at all can be done through a session.
        _before(context, "new_cdp_session", self._spoil)

    def follow(self, page: Page, task: str) -> None:
        """Call it on a new tab, before a job gets it."""
        page.on("close", self._forget)
        self._followed[page] = _Reusable(page, task)

    def take(self, task: str) -> Page | None:
        self._idle = [page for page in self._idle if page in self._followed]
        for page in reversed(self._idle):
            tab = self._followed[page]
            if tab.task == task and not tab.spoiled and page.url == _BLANK:
                self._idle.remove(page)
                return page
        return None

    async def keep(self, page: Page, most: int, left_alone: Callable[[], bool]) -> bool:
        """Reset a tab and keep it, among the `most` newest. If not, the caller must close it.

        `left_alone` says whether all the code that has used the tab has ended.
        """
        tab = self._followed.get(page)
        if tab is None or tab.spoiled or page.is_closed() or not left_alone():
            return False
        reset = await succeeds(tab.reset(page), _RESET_TIMEOUT)
        if not reset or tab.spoiled or not left_alone():
            return False
        self._idle.append(page)
        if len(self._idle) > most:
            # Not awaited, or a job could get this tab before the caller has let go of it.
            in_background(self._tabs.close(self._idle.pop(0)))
        return True

    def _forget(self, page: Page) -> None:
        self._followed.pop(page, None)

    def _spoil(self, page: Page | Frame) -> None:
        if tab := self._followed.get(page.page if isinstance(page, Frame) else page):
            tab.spoil()


def _before(subject: object, name: str, note: Callable[..., None]) -> None:
    method = getattr(subject, name)

    @functools.wraps(method)
    def noted(*args: Any, **options: Any) -> Any:
        note(*args, **options)
        return method(*args, **options)

    vars(subject)[name] = noted
