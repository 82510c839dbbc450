"""Sends the navigation that a click begins to a pop-up.

Chromium answers nothing about a tab that waits for a site's answer, and a site may take minutes to
make a file. Leaving the page meanwhile would cut the request off, too.
"""

import contextlib
from collections.abc import AsyncIterator

from playwright.async_api import Locator

from leasewright.browser.bounded import in_background

# On the window, so that the page's own listeners have seen the element as it was.
_DIVERT = """element => {
    const stop = new AbortController();
    const divert = (source, address) => event => {
        if (event.defaultPrevented || !source?.contains(event.target)) return;
        const [target, rel] = ["target", "rel"].map(name => source.getAttribute(name));
        const elsewhere = address.split("#")[0] !== location.href.split("#")[0];
        if (target || !/^https?:/.test(address) || !(elsewhere || event.type === "submit")) return;
        source.setAttribute("target", "_blank");
        source.setAttribute("rel", `${rel ?? ""} opener`);
        setTimeout(() => {
            source.removeAttribute("target");
            rel === null ? source.removeAttribute("rel") : source.setAttribute("rel", rel);
        });
    };
    if (window === top && !document.querySelector("base[target]")) {
        const link = element.closest("a[href]:not([download])");
        const form = element.closest("button, input")?.form;
        addEventListener("click", divert(link, String(link?.href)), {signal: stop.signal});
        addEventListener("submit", divert(form, location.href), {signal: stop.signal});
    }
    return stop;
}"""


@contextlib.asynccontextmanager
async def navigating_aside(source: Locator, timeout: float) -> AsyncIterator[None]:
    """It covers a link and a form's button. A script that sets `location` cannot be diverted."""
    stop = None
    with contextlib.suppress(Exception):
        stop = await source.evaluate_handle(_DIVERT, timeout=timeout * 1000)
    try:
        yield
    finally:
        if stop:
            in_background(stop.evaluate("stop => stop.abort()"))
