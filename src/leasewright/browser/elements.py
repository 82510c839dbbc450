"""Tells what kind of element a download was given.

`Locator.evaluate` has Playwright load its 350 kB of script into the page's own world, which costs
half as much as the click. A selector engine runs where the click needs that script anyway.
"""

import contextlib
import json
from typing import NamedTuple

from playwright.async_api import Error, Locator, Playwright

_ENGINE = "leasewright-element"
_DESCRIBE = """element => {
    const control = element.closest("a[href], area[href], button, [role=button], [onclick], label");
    const address = element.currentSrc || element.src || element.data;
    const link = element.closest("a[href], area[href]")?.href;
    const shows = element.matches("iframe, frame, embed, object")
        || (!control && element.matches("video, audio"));
    return {
        link: typeof link === "string" ? link : null,
        shown: (shows && address) || null,
        picture: (!control && element.matches("img") && address) || null,
        canvas: !control && element.matches("canvas"),
        framed: window !== top,
    };
}"""
# An engine can answer only with elements, so it makes one that is in no document.
_ENGINE_SCRIPT = f"""{{
    queryAll: element => [Object.assign(document.createElement("i"), {{
        textContent: JSON.stringify(({_DESCRIBE})(element)),
    }})],
}}"""


class Element(NamedTuple):
    link: str | None
    """The address of the link that it is, or is in."""
    shown: str | None
    """The address of the file that it shows, as a frame or a player does."""
    picture: str | None
    canvas: bool
    framed: bool


async def register_engine(playwright: Playwright) -> None:
    """Call it before any browser starts."""
    await playwright.selectors.register(_ENGINE, _ENGINE_SCRIPT, content_script=True)


async def describe(source: Locator) -> Element:
    """Wait for it without limit."""
    # An attached browser lacks the engine, and any other error should name only the job's locator.
    with contextlib.suppress(Error):
        text = await source.locator(f"{_ENGINE}=").text_content(timeout=0)
        return Element(**json.loads(str(text)))
    return Element(**await source.evaluate(_DESCRIBE, timeout=0))
