"""Asks the page whose a file is and what a click is still doing. `click_trace.js` answers."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from playwright.async_api import Frame, JSHandle, Locator

from leasewright.browser.bounded import succeeds
from leasewright.browser.downloads.responses import PAGE_TYPES, PDF_TYPE

_CALL_TIMEOUT = 2.0


class Work(NamedTuple):
    """What has come of a click so far. The defaults are for a page that has been left."""

    ours: Sequence[bool | None] = ()
    """For each address: whether this click opened it, or None if that cannot be traced."""
    busy: bool = False
    """It waits for an answer, or for a timer that is due within the horizon."""
    waiting: bool = False
    """The same, for any timer."""
    moving: bool = False
    handed_off: bool = False
    """It sent something to a socket or a worker."""
    asked: Sequence[str] = ()
    opened: Sequence[str] = ()
    dialog: dict[str, str] | None = None
    unsaved_pdf: str | None = None
    """The address of the one PDF that it fetched, if the page has made nothing else of it."""
    earlier_clicks: int = 0
    earlier_took: float | None = None
    """The longest wait for an earlier click's file, of those with work that cannot be traced."""
    earlier_given_up: bool = False
    """An earlier click asked for something, and we stopped waiting for it."""


@cache
def _script() -> str:
    return Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


class ClickTrace:
    def __init__(self) -> None:
        self._frames: list[JSHandle] = []
        self._untidy: list[JSHandle] = []

    async def begin(self, source: Locator, *, framed: bool) -> None:
        if framed:
            self._frames.append(await source.evaluate_handle(_script(), timeout=0))
        # A frame may leave the saving to its page.
        self._frames.append(await source.page.evaluate_handle(_script(), not framed))

    async def look(self, urls: list[str], waited: float, horizon: float) -> Work:
        question = {"urls": urls, "waited": waited, "horizon": horizon}
        found: list[Work] = []
        for frame in self._frames:
            with contextlib.suppress(Exception):  # The click may have left the page.
                found.append(Work(**await frame.evaluate("(click, q) => click.look(q)", question)))
        work = found[0] if found else Work(ours=[None] * len(urls))
        for outer in found[1:]:
            ours = [b if a is None else a for a, b in zip(work.ours, outer.ours, strict=True)]
            work = work._replace(
                ours=ours,
                waiting=work.waiting or outer.waiting,
                moving=work.moving or outer.moving,
                handed_off=work.handed_off or outer.handed_off,
                dialog=work.dialog or outer.dialog,
            )
        return work

    async def save_if_file(self, frame: Frame, *, pages_too: bool) -> None:
        """Make a download of the blob that a pop-up shows, or of the PDF that a frame does."""
        url = frame.url.partition("#")[0]
        if url.startswith(("blob:", f"data:{PDF_TYPE}")):
            kind = await frame.evaluate("document.contentType")
            if kind == PDF_TYPE if frame.parent_frame else pages_too or kind not in PAGE_TYPES:
                await self._frames[0].evaluate("(click, url) => click.save(url)", url)

    async def save_pdf(self, name: str) -> None:
        await self._frames[0].evaluate("(click, name) => click.savePdf(name)", name)

    async def end(self, *, given_up: bool, files: int, took: float, traced: bool) -> None:
        """`took` is how long its files took, and `traced` says that all were known as its own."""
        outcome = {"givenUp": given_up, "files": files, "took": took, "traced": traced}
        for frame in self._frames:
            with contextlib.suppress(Exception):
                async with asyncio.timeout(_CALL_TIMEOUT):
                    if await frame.evaluate("(click, outcome) => click.end(outcome)", outcome):
                        self._untidy.append(frame)

    async def tidy(self) -> None:
        """Delete what the page wrote for a save dialog, once the browser has copied it."""
        for frame in self._untidy:
            await succeeds(frame.evaluate("click => click.tidy()"), _CALL_TIMEOUT)
