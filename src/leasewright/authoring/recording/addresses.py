"""Tells the parts of a recorded address that stay the same from those that each job has anew."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus, urlsplit

from leasewright.authoring.recording.steps import literal

_WORD = re.compile(r"(?a)v\d+|[A-Za-z]?[a-z]*([_.-][A-Za-z]?[a-z]+|[A-Z][a-z]{2,}){0,3}")
_LONGEST_WORD = 24
_ID_SHAPES = (r"\d+", r"[\da-f-]{24,}")


class Address:
    """`inputs` are the texts that were typed, of which a site may have made a name."""

    def __init__(self, url: str, inputs: Iterable[str] = ()) -> None:
        parts = urlsplit(url)
        self._inputs = {_letters(text) for text in inputs}
        # A single-page app may keep its own path in the fragment.
        routed = parts.fragment.startswith(("/", "!/"))
        route = f"#{parts.fragment.partition('?')[0]}" if routed else ""
        self.segments = f"{parts.path}{route}".split("/")[1:]
        pairs = (each.partition("=") for each in parts.query.split("&") if each)
        self.query = {} if routed else {key: value for key, _, value in pairs}

    def varies(self, part: str) -> bool:
        if not _WORD.fullmatch(part.strip("#!")) or len(part) > _LONGEST_WORD:
            return True
        letters = _letters(unquote_plus(part))
        return any(
            letters == text
            or (len(text) > 3 and text in letters)
            or (len(letters) > 11 and text.startswith(letters))
            for text in self._inputs
            if text
        )

    def is_named_after(self, text: str) -> bool:
        parts = [*self.segments, *self.query.values()]
        return any(_letters(unquote(part)) == _letters(text) != "" for part in parts)

    def news(self, before: "Address") -> list[str]:
        """Its parts that name something. An earlier page's do only if they were typed."""
        old = {*before.segments, *before.query.values()}
        values = [value for key, value in self.query.items() if not key.startswith(("utm_", "_"))]
        parts = [part for part in [*self.segments, *values] if self.varies(part)]
        return [
            part for part in parts if part not in old or _letters(unquote(part)) in self._inputs
        ]

    def glob(self) -> str:
        return "**/" + "/".join("*" if self.varies(part) else part for part in self._tail())

    def pattern(self, before: "Address", group: str | None = None) -> str | None:
        """The code of a pattern for addresses like this, or None if any page could match it.

        With `group`, it gives what stands in that part's place, and not the whole address.
        """
        tail = self._tail()
        by_query = self.segments == before.segments or any(
            part in self.query.values() for part in self.news(before)
        )
        anchored = any(part and not self.varies(part) for part in tail)
        # A glob for /orders/17 would also take /orders/declined.
        if anchored and not (by_query or group or any(map(_shape, tail))):
            return literal(self.glob())
        if not (anchored or by_query or all(part.isdecimal() for part in tail if part)):
            return None

        def like(part: str, anything: bool, ends: str) -> str:
            shape = _shape(part) or f"[^{ends}]+"
            return f"({shape})" if part == group else shape if anything else re.escape(part)

        path = "/".join(like(part, self.varies(part), "/?#") for part in tail)
        # A value that the page had before says nothing of success.
        old = before.query.values()
        query = "&".join(
            re.escape(key) + "=" + like(value, self.varies(value) or value in old, "&#")
            if value
            else re.escape(key) + "=?"
            for key, value in self.query.items()
        )
        end = r"\?" * bool(query) + query + "(?=#|$)" if by_query else "(?=[?#]|$)"
        host = "" if any(tail) else "//[^/]+"
        regex = f"{host}/{path}{end}".replace('"', r"\x22").replace(r"\-", "-")
        return f're.compile(r"{regex}")'

    def _tail(self) -> list[str]:
        """From the word ahead of the last name. What comes before may be the account's."""
        words = [
            index for index, part in enumerate(self.segments) if part and not self.varies(part)
        ]
        names = [index for index, part in enumerate(self.segments) if self.varies(part)]
        ahead = [index for index in words if index < names[-1]][-1:] if names else words[-2:]
        return self.segments[next(iter(ahead), 0) :]


def find(part: str, text: str) -> re.Match[str] | None:
    """Where a text has the part whole. In an address, the host does not count."""
    origin = re.match(r"https?://[^/]*", text)
    start = origin.end() if origin and not part.startswith(origin[0]) else 0
    # A long id is no less whole in a name such as render-4812.png.
    joins = r"[^\W_]" if len(part) > 3 and re.search(r"\d", part) else r"[\w-]"
    return re.compile(rf"(?i)(?<!{joins}){re.escape(part)}(?!{joins}|\.\d)").search(text, start)


def _shape(part: str) -> str | None:
    return next((each for each in _ID_SHAPES if re.fullmatch(each, part)), None)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))
