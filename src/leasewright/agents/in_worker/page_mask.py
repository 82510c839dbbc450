"""What is hidden from an agent: known secrets, and nothing that only looks like one."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_plus

from leasewright.browser.frames import ANSWER_SECONDS, ask_frames
from leasewright.lease.active_lease import ActiveLease
from leasewright.model import credentials, limits
from leasewright.model.masking import Mask
from leasewright.model.secrets import SHORTEST_SECRET, Span, hide
from leasewright.worker.shown_secrets import Found, Secrets

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

_MOST_REMEMBERED = 10_000
_SHORTEST_CODE = 6
_SHORTEST_PIN = 4
_WORD = re.compile(r"[A-Za-z][a-z]{,11}")
_QUERY_VALUE = re.compile(r"[?&][^=?&\s\0]+=([^&#\s\0]+)")
_LETTERS = re.compile(r"[A-Za-z0-9]+")
_NO_LETTER = re.compile(r"[\W_]+")
# As JSON text, which keeps lone surrogates. A longer item is a page's data, and not its login.
_STORED = """() => JSON.stringify([localStorage, sessionStorage].flatMap((storage, session) =>
    Object.entries(storage).filter(item => item[1].length < 20000).map(item => [...item, session])
))"""


class PageMask:
    """It remembers what it has learned, since a cookie that was replaced may still be good."""

    def __init__(self, held: ActiveLease) -> None:
        self._held = held
        self._judged: dict[tuple[str, str, str], set[str]] = {}
        self._seen: dict[str, None] = {}
        self._spelled: dict[str, Mask] = {}
        self._in_queries: set[str] = set()

    async def learn(self, page: Page) -> None:
        """The saved login lags behind, and a page may show a cookie that it has just been given."""

        async def stored(frame: Frame) -> Any:
            return json.loads(await frame.evaluate(_STORED))

        frames, _ = await asyncio.gather(
            ask_frames(page.frames, stored, ANSWER_SECONDS), self.learn_cookies(page)
        )
        self._see(
            ("session" if session else "local", name, value)
            for each in frames.values()
            for name, value, session in each
        )

    async def learn_cookies(self, page: Page) -> None:
        self._see(map(_cookie, await page.context.cookies()))

    def remember(self, typed: Collection[str]) -> None:
        """What password fields hold, which a form may go on to put in an address."""
        words = ordinary(typed) | {each for each in typed if _WORD.fullmatch(each)}
        self._seen |= dict.fromkeys(each for each in typed if each not in words)
        self._in_queries |= {each for each in words if len(each) >= _SHORTEST_PIN}

    def secrets(self) -> Secrets:
        """As they are known now."""
        mask, known = self._held.mask, {*self._known(), *self._seen}
        known |= {each for value in known for each in _in_base64(value)}
        # No encoder changes letters and digits, so a text without these has no spelling of it.
        cores = {each: max(_LETTERS.findall(each), key=len, default="") for each in known}

        words = {*self._in_queries}

        def spans(text: str) -> list[Span]:
            present = (each for each, core in cores.items() if core in text)
            found = [span for each in present for span in self._spellings(each, text)]
            values = _QUERY_VALUE.finditer(text) if words else ()
            found += [each.span(1) for each in values if unquote_plus(each[1]) in words]
            return mask.spans_in_data(text) + found

        return Secrets([*mask.secrets], spans)

    def _see(self, items: Iterable[tuple[str, str, str]]) -> None:
        for secret in self._credentials(items):
            self._seen.pop(secret, None)
            self._seen[secret] = None
        self._seen = dict.fromkeys([*self._seen][-_MOST_REMEMBERED:])

    def _spellings(self, secret: str, text: str) -> list[Span]:
        if secret not in self._spelled:
            self._spelled[secret] = Mask()
            # A lone surrogate has no escapes.
            with contextlib.suppress(UnicodeError):
                self._spelled[secret].add(secret)
        exact = [found.span() for found in re.finditer(re.escape(secret), text)]
        return exact + self._spelled[secret].spans(text)

    def _known(self) -> Iterator[str]:
        browser, login = self._held.browser, self._held.browser.login
        certain = [*login.authorizations.secrets()]
        certain += [browser.proxy.password or ""] if browser.proxy else []
        certain += browser.access.secrets()
        yield from (each for each in certain if len(each) >= SHORTEST_SECRET)
        items = [*map(_cookie, login.cookies or ())]
        for kind, storage in (("local", login.local_storage), ("session", login.session_storage)):
            items += [(kind, *item) for each in storage.values() for item in each.items()]
        # A cookie's bytes that are not UTF-8 are shown as letters.
        for each in self._credentials(items):
            yield from {each, re.sub("[\udc80-\udcff]", lambda it: chr(ord(it[0]) - 0xDC00), each)}

    def _credentials(self, items: Iterable[tuple[str, str, str]]) -> Iterator[str]:
        if len(self._judged) > _MOST_REMEMBERED:
            self._judged.clear()
            self._spelled.clear()
        for item in items:
            if item not in self._judged:
                kind, name, value = item
                self._judged[item] = (
                    credentials.in_storage(name, value, session=kind == "session")
                    if kind in ("local", "session")
                    else credentials.in_cookie(name, value, http_only=kind == "http only")
                )
            yield from self._judged[item]


def masked(texts: Sequence[str], secrets: Secrets, found: Found | None = None) -> list[str]:
    """Texts of a page, in which `found` is what was found. They are searched all at once."""
    joined = "\0".join(text.replace("\0", "\ufffd") for text in texts)
    regrouped = _regrouped(secrets.values)
    spans = [*secrets.spans(joined), *(it.span() for it in regrouped.finditer(joined))]
    if found:
        # A text that has all of a secret in it loses only that.
        parts = {each for each in found.parts if not regrouped.search(each)}
        spans += Mask.of(parts | (found.typed - ordinary(found.typed))).spans(joined)
    return hide(joined, spans).split("\0") if texts else []


def ordinary(typed: Collection[str]) -> set[str]:
    """Those contents of password fields that a page can be expected to have by chance too."""
    short = (each for each in typed if len(each) < SHORTEST_SECRET)
    return {each for each in short if len(each) < _SHORTEST_CODE or each.isalpha()}


def _regrouped(secrets: Iterable[str]) -> re.Pattern[str]:
    """It finds them in another case, and with other spaces and dashes."""
    bare = sorted({_NO_LETTER.sub("", each) for each in secrets}, key=len, reverse=True)
    long = (each for each in bare if SHORTEST_SECRET <= len(each) <= limits.SECRET_LENGTH)
    patterns = [r"(?:[^\w\0]|_)*+".join(map(re.escape, each)) for each in long]
    return re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)


def _cookie(cookie: Any) -> tuple[str, str, str]:
    return "http only" if cookie.get("httpOnly") else "cookie", cookie["name"], cookie["value"]


def _in_base64(secret: str) -> set[str]:
    raw = secret.encode(errors="replace") if len(secret) <= limits.SECRET_LENGTH else b""
    encoded = (base64.b64encode(raw), base64.urlsafe_b64encode(raw))
    return {each.decode().rstrip("=") for each in encoded if each}
