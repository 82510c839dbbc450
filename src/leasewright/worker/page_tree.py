"""A tab's accessibility tree, in which no secret can be read."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from leasewright.browser.frames import ANSWER_SECONDS
from leasewright.model.masking import Mask
from leasewright.model.secrets import hide
from leasewright.worker.shown_secrets import Secrets, find

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

_PROPERTY = re.compile(r"\[\w+=\w+\]")
_FRAME_WITH_CONTENT = re.compile(r"(?m)^ *- iframe .*\[ref=(\w+)\].*:$")


async def masked_tree(
    page: Page, secrets: Secrets, redact: Callable[[str], str], limit: float
) -> str:
    """With references, but without what the screen shows as dots. `limit` is for each step.

    Nor has it the texts that only together make a secret, such as a code's six digits, or the
    content of a frame that could not be searched for these.
    """
    # The page's own script may fill or clear a field while the tree is read.
    before = await asyncio.wait_for(find(page, secrets), limit)
    tree = await _read(page, limit, hurry=bool(before.unread))
    after = await asyncio.wait_for(find(page, secrets, skip=before.unread), limit)
    tree = await _only_of(after.searched, page, tree)
    tree = redact(_without(tree, before.typed | after.typed))
    return _without(tree, before.parts | after.parts) if secrets.values else tree


async def _read(page: Page, limit: float, *, hurry: bool) -> str:
    """Playwright waits for a frozen frame until the time is up, and then gives the rest."""
    if hurry:
        # A large page may need longer for its own part.
        with contextlib.suppress(Exception):
            return await page.aria_snapshot(mode="ai", timeout=1_500 * ANSWER_SECONDS)
    return await page.aria_snapshot(mode="ai", timeout=limit * 1_000)


async def _only_of(frames: set[Frame], page: Page, tree: str) -> str:
    async def is_other(ref: str) -> bool:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(3 * ANSWER_SECONDS):
                for element in await page.get_by_ref(ref).element_handles():
                    return await element.content_frame() not in frames
        return True

    refs = _FRAME_WITH_CONTENT.findall(tree)
    for ref, other in zip(refs, await asyncio.gather(*map(is_other, refs)), strict=True):
        if other:
            tree = re.sub(rf"(?m)^(( *)- iframe .*\[ref={ref}\].*):(?:\n\2 .*)*", r"\1", tree)
    return tree


def _without(tree: str, texts: set[str]) -> str:
    # Not in brackets, where a reference or a heading's level may have the same digit.
    inside = {at for found in _PROPERTY.finditer(tree) for at in range(*found.span())}
    return hide(tree, [span for span in Mask.of(texts).spans(tree) if span[0] not in inside])
