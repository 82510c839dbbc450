"""What an agent is shown of a page, and whether a field took what the agent typed."""

from __future__ import annotations

import asyncio
import contextlib
import json
import re
from collections import deque
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.agents.in_worker import fields
from leasewright.agents.in_worker.fields import Field
from leasewright.agents.in_worker.page_mask import PageMask, masked
from leasewright.agents.in_worker.terms import ACTION_SECONDS, SNAPSHOT_LENGTH
from leasewright.agents.in_worker.tree import ABRIDGED, tree_of
from leasewright.browser.bounded import succeeds
from leasewright.errors import InvalidInput, LeasewrightError
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import limits
from leasewright.model.secrets import MASK
from leasewright.model.values import clip
from leasewright.worker import screenshots
from leasewright.worker.shown_secrets import find

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Locator, Page

# Claude Desktop takes a result of 1 MB. Anthropic's API takes 2,000 pixels a side once a
# conversation has over 20 pictures.
PICTURE_ROOM = screenshots.Room(side=1_920, length=700_000)

_TREE_SECONDS = 20.0
_COOKIE_SECONDS = 10.0
# As JSON. With it, a part in any script fits into one answer.
_PART_BYTES = 26_000
_FIND_MS = 10_000
_MOST_REMEMBERED = 200
_MASKED = f"{MASK} stands for a secret here, and is not what the page has."
_COVERED = "Grey boxes cover the page's secrets, and any frame that did not answer."
_CHANGED = (
    "The page has changed since the first part. This is the rest of what it was then. "
    "Call snapshot without start to see it as it is now."
)
_FORMATTED = "The editor has formatting, links or pictures, which this text lacks and type removes."
_WINDOWED = (
    "This code editor keeps only some of its text on the page, so this may not be all of it. "
    "Typing it back may lose the rest."
)


class _Snapshot(NamedTuple):
    url: str
    tree: str
    masked: bool


class Reader:
    def __init__(self, held: ActiveLease) -> None:
        self._mask = PageMask(held)
        self._snapshot: _Snapshot | None = None
        """The one whose first part was given last."""
        self._parts_read: dict[tuple[str, int], int] = {}
        """By a ref and a `next_start`, the hash of all that came before."""
        self._masked_lines: deque[str] = deque(maxlen=_MOST_REMEMBERED)

    async def learn_cookies(self, page: Page) -> None:
        """For `shown`, whose text may have one that was set just now. A dialog is no obstacle."""
        await succeeds(self._mask.learn_cookies(page), _COOKIE_SECONDS)

    def shown(self, text: str, length: int) -> str:
        """A text of the site's, as the agent may see it."""
        return clip(masked([text], self._mask.secrets())[0], length)

    async def snapshot(self, page: Page, start: int) -> dict[str, Any]:
        await self._mask.learn(page)
        tree = await tree_of(page, self._mask.secrets(), _TREE_SECONDS)
        self._mask.remember(tree.typed)
        now = _Snapshot(page.url, tree.text, tree.masked)
        notes = {}
        if start and (first := self._snapshot):
            if first.url != now.url:
                raise InvalidInput("The tab shows another page now. Call snapshot without start.")
            # Parts of two trees would skip or repeat lines where they meet.
            if first.tree[:start] != now.tree[:start]:
                now, notes = first, {"changed": _CHANGED}
        self._snapshot = now
        part = _part(now.tree, start, "snapshot")
        heading = [page.url, await page.title()]
        url, title = masked(heading, self._mask.secrets())
        if [url, title] != heading or (now.masked and MASK in part["snapshot"]):
            notes["masked"] = _MASKED
        return {"url": clip(url, limits.MESSAGE_LENGTH), "title": clip(title, 500), **part, **notes}

    async def read(self, target: Locator, ref: str, start: int) -> dict[str, Any]:
        """A field's exact value, or else an element's text with its lines."""
        element = await target.element_handle(timeout=_FIND_MS)
        field, text, labels = await self._look_at(target.page, element)
        if field.kind == "frame":
            raise InvalidInput(f"{ref} is a frame. Give the ref of an element inside it.")
        if self._parts_read.get((ref, start), before := hash(text[:start])) != before:
            raise InvalidInput(
                f"The text of {ref} has changed since you read the part before this one. "
                "Call read without start."
            )
        answer = _part(text, start, "value") | {"length": len(text)}
        if end := answer.get("next_start"):
            self._parts_read[ref, end] = hash(text[:end])
        if _has_mask(field, text):
            answer["masked"] = _MASKED
            real = {*field.text.split("\n")}
            lines = (line.strip() for line in text.split("\n") if line not in real)
            self._masked_lines.extend(line for line in lines if MASK in line and line != MASK)
        warning = _WINDOWED if field.windowed else _FORMATTED if field.formatted else None
        more = {"selected": labels, "checked": field.checked, "warning": warning}
        return answer | {name: each for name, each in more.items() if each is not None}

    async def fill(self, target: Locator, text: str, *, to_submit: bool) -> dict[str, Any]:
        """Replace a field's text. The answer has a warning if the field now holds another.

        If it is `to_submit`, a text with other letters or digits is an error.
        """
        text = re.sub(r"\r\n?", "\n", text)
        element = await target.element_handle(timeout=_FIND_MS)
        await self._refuse_stand_ins(target.page, element, text)
        field = await fields.read(element, follow_label=True)
        self._mask.remember([text] if field.secret else [])
        await fields.fill(target, field, text, _FIND_MS)
        warning, is_other_text = None, False
        # The field may be gone, as when a page moves on at a code's last digit.
        with contextlib.suppress(Exception):
            if (field := await fields.read(element, follow_label=True)).text != text:
                is_other_text = not field.windowed and _letters(field.text) != _letters(text)
                warning = _difference(field, text)
        if to_submit and is_other_text:
            raise LeasewrightError(f"{warning} Enter was not pressed.")
        return {"warning": warning} if warning else {}

    async def screenshot(self, page: Page) -> dict[str, Any]:
        await self._mask.learn(page)
        # A canvas is what an agent most needs a picture of, and it types no secret into one.
        picture = await screenshots.take(
            page, self._mask.secrets(), ACTION_SECONDS, drawings=False, room=PICTURE_ROOM
        )
        notes = {"masked": _COVERED} if picture.covered else {}
        return {"image": picture.base64, "mime_type": picture.mime_type, **notes}

    async def _look_at(
        self, page: Page, element: ElementHandle, *, follow_label: bool = False
    ) -> tuple[Field, str, list[str] | None]:
        """With its text and labels masked. That is done whole, since a cut may split a secret."""
        field = await fields.read(element, follow_label=follow_label)
        await self._mask.learn(page)
        secrets = self._mask.secrets()
        found = await asyncio.wait_for(find(page, secrets), _TREE_SECONDS)
        if await element.owner_frame() not in found.searched:
            raise LeasewrightError("The element's frame does not answer. Try again.")
        texts = [field.text, *(field.labels or ())]
        text, *labels = await asyncio.to_thread(masked, texts, secrets, found)
        text = MASK if field.secret and text else text
        return field, text, None if field.labels is None else [clip(it, 200) for it in labels]

    async def _refuse_stand_ins(self, page: Page, element: ElementHandle, text: str) -> None:
        if ABRIDGED in text:
            raise InvalidInput(
                "Nothing was typed: the text is a snapshot's abridged value, and the rest would "
                "be lost. Call read for the whole value."
            )
        if MASK in text and (
            any(line in text for line in self._masked_lines)
            or _has_mask(*(await self._look_at(page, element, follow_label=True))[:2])
        ):
            raise InvalidInput(
                f"Nothing was typed: the text has {MASK}, which was shown to you in place of a "
                "secret, and would overwrite the real value. A person must edit this text."
            )


def _part(text: str, start: int, name: str) -> dict[str, Any]:
    if start and start >= len(text):
        raise InvalidInput(
            f"The {name} has {len(text):,} characters, so nothing starts at {start:,}."
        )
    end = min(start + SNAPSHOT_LENGTH, len(text))
    while len(json.dumps(clip(text[start:end], end), ensure_ascii=False).encode()) > _PART_BYTES:
        end -= (end - start) // 10
    if end < len(text):
        end = text.rfind("\n", start, end) + 1 or end
    part = {name: clip(text[start:end], SNAPSHOT_LENGTH)}
    return part | ({"next_start": end} if end < len(text) else {})


def _has_mask(field: Field, shown: str) -> bool:
    return shown != field.text.replace("\0", "\ufffd")


def _letters(text: str) -> str:
    """What stays when a page only formats a text, as it does a telephone number."""
    return re.sub(r"[\W_]+", "", text).casefold()


def _difference(field: Field, typed: str) -> str:
    """It quotes nothing, since the field may hold a secret."""
    said = "The field did not take the text as given"
    if field.secret:
        return f"{said}."
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, field.text, typed)))
    return (
        f"{said}: it holds {len(field.text):,} characters for your {len(typed):,}, and they differ "
        f"from character {same + 1:,} on. Call read to see it."
    )
