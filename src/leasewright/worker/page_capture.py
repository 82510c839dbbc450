"""What a tab showed and did, read just before it closes."""

from __future__ import annotations

import asyncio
import base64
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from leasewright.browser.frames import ANSWER_SECONDS, is_frozen
from leasewright.model import limits
from leasewright.model.page_outline import Outline
from leasewright.model.records import Evidence
from leasewright.model.secrets import places
from leasewright.model.url_patterns import address
from leasewright.model.values import clip
from leasewright.worker import screenshots
from leasewright.worker.page_tree import masked_tree
from leasewright.worker.shown_secrets import Secrets

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.lease.active_lease import ActiveLease

T = TypeVar("T")

_TIMEOUT = 5.0
_MOST_TABS = 5


class PageCapture(NamedTuple):
    url: str | None = None
    screenshot: bytes | None = None
    tree: str = ""
    console: Sequence[str] = ()
    requests: Sequence[str] = ()
    outline: Outline = Outline()

    def evidence(self, redact: Callable[[str], str]) -> Evidence | None:
        def shown(lines: Sequence[str]) -> list[str]:
            return [clip(redact(line), 1_000) for line in lines[-limits.EVIDENCE_LINES :]]

        tree = clip(redact(self.tree), limits.TREE_LENGTH)
        found = Evidence(tree=tree, console=shown(self.console), requests=shown(self.requests))
        return found if tree or found.console or found.requests else None


async def capture(page: Page | None, requests: Sequence[str], held: ActiveLease) -> PageCapture:
    """A part that cannot be read in time, or kept free of secrets, is left out, and no other."""
    if page is None or page.is_closed():
        return PageCapture(requests=requests)
    url, secrets = page.url, _secrets_of(held)
    tabs = await _if_possible(lambda: _with_pop_ups(page)) or [page]

    async def tree_of(tab: Page) -> tuple[str, Outline]:
        heading = "" if tab is page else f"\n# The pop-up at {address(tab.url)}\n"
        if tab is not page and await is_frozen(tab.main_frame, 2 * ANSWER_SECONDS):
            return heading, Outline()
        read = await _if_possible(lambda: masked_tree(tab, secrets, held.redact, _TIMEOUT))
        tree, outline = read or ("", Outline())
        if tab is not page:
            notices = tuple(each._replace(inner=True) for each in outline.notices)
            outline = outline._replace(notices=notices)
        return heading + tree, outline

    screenshot, trees, consoles = await asyncio.gather(
        picture(page, held, drawings=True),
        asyncio.gather(*map(tree_of, tabs)),
        asyncio.gather(*(_if_possible(partial(_console_errors, tab)) for tab in tabs)),
    )
    console = [line for lines in consoles for line in lines or ()]
    texts, outlines = zip(*trees, strict=True)
    outline = Outline(
        tuple(control for each in outlines for control in each.controls),
        tuple(notices for each in outlines for notices in each.notices),
    )
    return PageCapture(url, screenshot, "\n".join(texts), console, requests, outline)


async def picture(page: Page | None, held: ActiveLease, *, drawings: bool) -> bytes | None:
    """The screenshot alone."""
    if page is None or page.is_closed():
        return None
    taken = await _if_possible(
        partial(screenshots.take, page, _secrets_of(held), _TIMEOUT, drawings=drawings)
    )
    return base64.b64decode(taken.base64) if taken else None


def _secrets_of(held: ActiveLease) -> Secrets:
    mask, known = held.mask, [*held.known_values()]
    return Secrets([*mask.secrets], lambda text: mask.spans(text) + places(text, known))


async def _console_errors(tab: Page) -> list[str]:
    logged = [each.text for each in await tab.console_messages() if each.type == "error"]
    return logged + [f"Uncaught {each.name}: {each.message}" for each in await tab.page_errors()]


async def _with_pop_ups(page: Page) -> list[Page]:
    family = [page]
    for other in page.context.pages:
        if len(family) < _MOST_TABS and await other.opener() in family:
            family.append(other)
    return family


async def _if_possible(part: Callable[[], Awaitable[T]]) -> T | None:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(3 * _TIMEOUT):
            return await part()
    return None
