"""Keeps a login whole where the driver treats cookies by Playwright's rules, and not Chromium's.

Those rules garble a cookie that is not ASCII, and know nothing of partitions.
"""

from typing import Any
from urllib.parse import urlsplit

from leasewright.browser.playwright_internals import COOKIE_RULES
from leasewright.browser.request_calls import Call, Send, done
from leasewright.model.origins import origin_of

Cookie = dict[str, Any]


async def around_call(context: Any, send: Send, call: Call) -> Any:
    """For `wrap_requests`."""
    COOKIE_RULES.warn()
    if not isinstance(url := call["url"], str) or origin_of(url) is None:
        return await send(call)  # For Playwright to refuse.
    before = await _sendable(context, url)
    try:
        return await send(call)
    finally:
        if any(_is_in_partition(each, url) for each in before):
            await _return_to_partitions(context, url, before)


async def header_for(context: Any, url: str, shown: str, top: str) -> str:
    """For a request of a page at `top`. Chromium has `shown` all but its partitioned cookies."""
    cookies = await _sendable(context, url)
    pairs = [f"{c['name']}={c['value']}" for c in cookies if _is_in_partition(c, top)]
    return "; ".join(filter(None, [shown, *pairs]))


async def _sendable(context: Any, url: str) -> list[Cookie]:
    cookies: list[Cookie] = await done(context.cookies(url))
    if not all((each["name"] + each["value"]).isascii() for each in cookies):
        raise COOKIE_RULES.error()
    return cookies


async def _return_to_partitions(context: Any, url: str, before: list[Cookie]) -> None:
    """A new value is stored outside the partition, and the site would be sent the old one too."""
    homes = {_key(each): each for each in before if _is_in_partition(each, url)}
    outside = {_key(each) for each in before if not each.get("partitionKey")}
    for new in await done(context.cookies(url)):
        if not new.get("partitionKey") and _key(new) in homes.keys() - outside:
            moved = homes[_key(new)] | {"value": new["value"], "expires": new["expires"]}
            await done(context.add_cookies([moved, new | {"expires": 1}]))


def _is_in_partition(cookie: Cookie, top: str) -> bool:
    site = urlsplit(cookie.get("partitionKey") or "").hostname
    return site is not None and f".{urlsplit(top).hostname}".endswith(f".{site}")


def _key(cookie: Cookie) -> tuple[str, str, str]:
    return cookie["name"], cookie["domain"], cookie["path"]
