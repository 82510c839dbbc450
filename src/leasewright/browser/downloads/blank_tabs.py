"""The tabs in which addresses are fetched.

A navigation that becomes a download leaves its tab blank, and the download goes on without it. So
the tab can begin the next one, of any job, which costs far less than a new tab.
"""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator
from dataclasses import dataclass

from playwright.async_api import Page

from leasewright.browser.bounded import in_background
from leasewright.browser.chromium.launch import Browser
from leasewright.browser.tabs import own_session

_IDLE_SECONDS = 30.0
_MOST_IDLE = 6
# Playwright remembers each of a tab's requests until the tab closes.
_MOST_USES = 200


@dataclass
class _Tab:
    page: Page
    uses: int = 0
    expiry: asyncio.TimerHandle | None = None

    @property
    def is_blank(self) -> bool:
        """A job may have found it in `context.pages`."""
        return not self.page.is_closed() and self.page.url == "about:blank"


_idle: weakref.WeakKeyDictionary[Browser, list[_Tab]] = weakref.WeakKeyDictionary()


@contextlib.asynccontextmanager
async def blank_tab(browser: Browser) -> AsyncIterator[Page]:
    """One that nothing else uses meanwhile. Leave the block only once the download has begun.

    After an error the tab is closed, since a late answer would be taken for the next one's file.
    """
    tab = _take(browser) or await _open(browser)
    try:
        yield tab.page
    except BaseException:
        await browser.close_page(tab.page)
        raise
    tab.uses += 1
    unseen = browser._options.headless and not browser.attached
    idle = _idle.setdefault(browser, [])
    has_room = sum(each.is_blank for each in idle) < _MOST_IDLE
    if unseen and tab.is_blank and tab.uses < _MOST_USES and has_room:
        idle.append(tab)
        tab.expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, _expire, browser, tab)
    else:
        await browser.close_page(tab.page)


def _take(browser: Browser) -> _Tab | None:
    # The newest, so that those which only a burst needed expire.
    for tab in reversed(_idle.get(browser, [])):
        if tab.is_blank and not browser.crashed(tab.page):
            assert tab.expiry
            tab.expiry.cancel()
            _idle[browser].remove(tab)
            return tab
    return None


def _expire(browser: Browser, tab: _Tab) -> None:
    _idle[browser].remove(tab)
    if not (browser.dead.is_set() or tab.page.is_closed()):
        in_background(browser.close_page(tab.page))


async def _open(browser: Browser) -> _Tab:
    page = await browser.new_page()
    try:
        # What a service worker answers cannot be checked or turned into a download.
        session = await own_session(page)
        await session.send("Network.enable")
        await session.send("Network.setBypassServiceWorker", {"bypass": True})
    except BaseException:
        await browser.close_page(page)
        raise
    return _Tab(page)
