"""A tab's accessibility tree, in which no secret can be read."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from leasewright.browser.frames import ANSWER_SECONDS
from leasewright.model.masking import Mask
from leasewright.model.page_outline import Outline
from leasewright.model.secrets import hide
from leasewright.worker import page_layout
from leasewright.worker.shown_secrets import Found, Secrets, find

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

T = TypeVar("T")
Read = Callable[[float, set["Frame"]], Awaitable[T]]
"""It is given the milliseconds that it may take, and the frames that do not answer."""

_PROPERTY = re.compile(r"\[\w+=\w+\]")
_MARKS = re.compile(r" \[(?:ref=\w+|at=b[\d*]+|cursor=pointer|active)\]")
_FRAME_WITH_CONTENT = re.compile(r"(?m)^ *- iframe .*\[ref=(\w+)\].*:$")


async def masked_tree(
    page: Page, secrets: Secrets, redact: Callable[[str], str], limit: float
) -> tuple[str, Outline]:
    """The tree and its outline, without what the screen shows as dots. `limit` is for each step.

    Nor have they the texts that only together make a secret, such as a code's six digits, or the
    content of a frame that could not be searched for these.
    """

    async def read(ms: float, unread: set[Frame]) -> tuple[str, dict[Frame, page_layout.Layout]]:
        return await asyncio.gather(
            page.aria_snapshot(mode="ai", boxes=True, timeout=ms),
            page_layout.layouts(page, unread, ms / 1_000),
        )

    def mask(text: str) -> str:
        text = redact(_without(text, found.typed))
        return _without(text, found.parts) if secrets.values else text

    (tree, layouts), found = await read_tree(page, secrets, read, limit)
    tree, spots = page_layout.without_boxes(tree)
    refs = _FRAME_WITH_CONTENT.findall(tree)
    frames = await asyncio.gather(*(frame_at(page, ref) for ref in refs))
    for ref, frame in zip(refs, frames, strict=True):
        if frame not in found.searched:
            tree = re.sub(rf"(?m)^(( *)- iframe .*\[ref={ref}\].*):(?:\n\2 .*)*", r"\1", tree)
    tree = mask(tree)
    by_ref = {
        ref: page_layout.masked(layouts[frame], mask)
        for ref, frame in [(None, page.main_frame), *zip(refs, frames, strict=True)]
        if frame in found.searched and frame in layouts
    }
    outline = await asyncio.to_thread(page_layout.outline, tree, spots, by_ref)
    return _MARKS.sub("", tree), outline


async def read_tree(page: Page, secrets: Secrets, read: Read[T], limit: float) -> tuple[T, Found]:
    """What `read` gives, and the secrets that may be in it."""
    # The page's own script may fill or clear a field while the tree is read.
    before = await asyncio.wait_for(find(page, secrets), limit)
    tree = await _in_time(read, limit, before.unread)
    after = await asyncio.wait_for(find(page, secrets, skip=before.unread), limit)
    return tree, after._replace(typed=before.typed | after.typed, parts=before.parts | after.parts)


async def frame_at(page: Page, ref: str) -> Frame | None:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(3 * ANSWER_SECONDS):
            for element in await page.get_by_ref(ref).element_handles():
                return await element.content_frame()
    return None


async def _in_time(read: Read[T], limit: float, unread: set[Frame]) -> T:
    """Playwright waits for a frozen frame until the time is up, and then gives the rest."""
    if unread:
        # A large page may need longer for its own part.
        with contextlib.suppress(Exception):
            return await read(1_500 * ANSWER_SECONDS, unread)
    return await read(limit * 1_000, unread)


def _without(tree: str, texts: set[str]) -> str:
    # Not in brackets, where a reference or a heading's level may have the same digit.
    inside = {at for found in _PROPERTY.finditer(tree) for at in range(*found.span())}
    return hide(tree, [span for span in Mask.of(texts).spans(tree) if span[0] not in inside])
