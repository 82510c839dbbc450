"""What a tab showed and did, read just before it closes."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from leasewright.model import limits
from leasewright.model.masking import Mask
from leasewright.model.records import Evidence
from leasewright.model.secrets import hide, places
from leasewright.model.url_patterns import address
from leasewright.model.values import clip
from leasewright.worker import screenshots

if TYPE_CHECKING:
    from playwright.async_api import Page

    from leasewright.lease.active_lease import ActiveLease

_TIMEOUT = 3.0
_MOST_TABS = 5
_SECRET_FIELDS = "input[type=password], input[autocomplete$=password], [autocomplete=one-time-code]"
_PROPERTY = re.compile(r"\[\w+=\w+\]")
_FOR_AGENTS = re.compile(r" \[(?:ref=\w+|cursor=pointer|active)\]")


class PageCapture(NamedTuple):
    url: str | None = None
    screenshot: bytes | None = None
    tree: str = ""
    console: Sequence[str] = ()
    requests: Sequence[str] = ()

    def evidence(self, redact: Callable[[str], str]) -> Evidence | None:
        def shown(lines: Sequence[str]) -> list[str]:
            return [clip(redact(line), 1_000) for line in lines[-limits.EVIDENCE_LINES :]]

        tree = clip(redact(self.tree), limits.TREE_LENGTH)
        found = Evidence(tree=tree, console=shown(self.console), requests=shown(self.requests))
        return found if tree or found.console or found.requests else None


async def capture(page: Page | None, requests: Sequence[str], held: ActiveLease) -> PageCapture:
    """A part that cannot be read in time, or kept free of secrets, is left out."""
    if page is None or page.is_closed():
        return PageCapture(requests=requests)
    url, screenshot, trees, console = page.url, None, list[str](), list[str]()
    with contextlib.suppress(Exception):
        screenshot = await screenshots.take(page, secrets_of(held), _TIMEOUT, drawings=True)
    # The search for secrets reads the page a second time.
    async with _if_possible(_TIMEOUT * (2 if held.mask else 1)):
        for tab in await _with_pop_ups(page):
            errors = [each for each in await tab.console_messages() if each.type == "error"]
            console += [each.text for each in errors]
            console += [f"Uncaught {each.name}: {each.message}" for each in await tab.page_errors()]
            heading = "" if tab is page else f"\n# The pop-up at {address(tab.url)}\n"
            trees.append(heading + _FOR_AGENTS.sub("", await masked_tree(tab, held)))
    return PageCapture(url, screenshot, "\n".join(trees), console, requests)


def secrets_of(held: ActiveLease) -> screenshots.Secrets:
    mask, known = held.mask, [*held.known_values()]
    return screenshots.Secrets([*mask.secrets], lambda text: mask.spans(text) + places(text, known))


async def masked_tree(page: Page, held: ActiveLease) -> str:
    """The accessibility tree with references, but without what the screen shows as dots.

    Nor has it the texts that only together make a secret, such as a code's six digits.
    """
    # The page's own script may fill or clear a field while the tree is read.
    typed = await _typed_secrets(page)
    read = await page.aria_snapshot(mode="ai")
    read = held.redact(_without(read, typed | await _typed_secrets(page)))
    if not (secrets := secrets_of(held)).values:
        return read
    return _without(read, (await screenshots.find(page, secrets)).parts)


def _without(tree: str, texts: set[str]) -> str:
    # Not in brackets, where a reference or a heading's level may have the same digit.
    inside = {at for found in _PROPERTY.finditer(tree) for at in range(*found.span())}
    return hide(tree, [span for span in Mask.of(texts).spans(tree) if span[0] not in inside])


async def _with_pop_ups(page: Page) -> list[Page]:
    family = [page]
    for other in page.context.pages:
        if len(family) < _MOST_TABS and await other.opener() in family:
            family.append(other)
    return family


async def _typed_secrets(page: Page) -> set[str]:
    found: set[str] = set()
    for frame in page.frames:
        fields = frame.locator(_SECRET_FIELDS)
        found.update(await fields.evaluate_all("fields => fields.map(each => each.value ?? '')"))
    return {each for each in found if each.strip()}


@contextlib.asynccontextmanager
async def _if_possible(seconds: float) -> AsyncIterator[None]:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(seconds):
            yield
