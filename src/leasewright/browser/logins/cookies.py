"""A browser's whole cookie jar, read and put back.

A byte that is not UTF-8 is a lone surrogate in a name or value, as with "surrogateescape".
"""

import logging
import re
from collections.abc import Awaitable, Callable
from typing import Any, cast

from playwright.async_api import BrowserContext

from leasewright.browser.logins.login import Cookies

log = logging.getLogger(__name__)

Responsive = Callable[[], Awaitable[bool]]

# No request has such a path, so Chromium never sends the cookie. Putting it back would respell the
# path as one that some request has.
_DEAD_PATH = re.compile(r'[^!-~]|["#<>?\\^`{|}]|/\.\.?(/|$)')


async def read_cookies(context: BrowserContext) -> Cookies:
    """In the order in which Chromium sends them. Putting them back in that order keeps it."""
    return [dict(each) for each in await context.cookies() if not _DEAD_PATH.search(each["path"])]


async def replace_cookies(
    context: BrowserContext, cookies: Cookies, responsive: Responsive
) -> None:
    await context.clear_cookies()
    if cookies:
        await _add(context, cookies, responsive)


async def _add(context: BrowserContext, cookies: Cookies, responsive: Responsive) -> None:
    """Chromium refuses a whole batch for one bad cookie, which must not cost the login."""
    try:
        await context.add_cookies(cast(Any, cookies))
    except Exception:
        if not await responsive():
            raise
        if len(cookies) == 1:
            log.warning("The browser refused a saved cookie of %r.", cookies[0].get("domain"))
            return
        await _add(context, cookies[: len(cookies) // 2], responsive)
        await _add(context, cookies[len(cookies) // 2 :], responsive)
