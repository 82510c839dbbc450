"""What an agent is shown of a page."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING, Any

from leasewright.agents.in_worker.terms import ACTION_SECONDS, SNAPSHOT_LENGTH
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import limits
from leasewright.model.values import clip
from leasewright.worker import page_capture, screenshots
from leasewright.worker.page_tree import masked_tree

if TYPE_CHECKING:
    from playwright.async_api import Page

_TREE_SECONDS = 20.0


class Reader:
    def __init__(self, held: ActiveLease) -> None:
        self._held = held

    def shown(self, text: str, length: int) -> str:
        """A text of the site's, as the agent may see it."""
        return clip(self._held.redact(text), length)

    async def snapshot(self, page: Page, start: int) -> dict[str, Any]:
        secrets = page_capture.secrets_of(self._held)
        tree = await masked_tree(page, secrets, self._held.redact, _TREE_SECONDS)
        tree = clip(tree, limits.TREE_LENGTH)
        end = start + SNAPSHOT_LENGTH
        if end < len(tree):
            end = tree.rfind("\n", start, end) + 1 or end
        return {
            "url": clip(self._held.redact(page.url)),
            "title": self.shown(await page.title(), 500),
            "snapshot": tree[start:end],
            **({"next_start": end} if end < len(tree) else {}),
        }

    async def screenshot(self, page: Page) -> dict[str, Any]:
        # A canvas is what an agent most needs a picture of, and it types no secret into one.
        secrets = page_capture.secrets_of(self._held)
        png = await screenshots.take(page, secrets, ACTION_SECONDS, drawings=False)
        return {"png": base64.b64encode(png).decode()}
