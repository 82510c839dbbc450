"""Finds a profile's secrets in text, however a site, a library or `repr` has spelled them."""

import contextlib
import html.entities
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model import limits, totp
from leasewright.model.secrets import MASK, Span, hide

# Shorter secrets count only where they stand alone, or they would mask parts of most words.
_SHORTEST_INSIDE_A_WORD = 4
_SHORTEST_LINE = 8
_CODES_KEPT = 100
_AFTER_AN_ESCAPE = (
    r"(?<=%[0-9A-Fa-f]{2})|(?<=%25[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4})|(?<=\\[nrt])"
)
_SPACE = r"(?:\s|\+|\\{1,4}[nrt]|(?i:%(?:25)?(?:20|0a|0d|09)|&nbsp;|&#(?:32|10|13|9|x20|xa|xd);))"
_MOST_DIGITS_BY_CHANCE = 9
_MOST_BY_CHANCE = 5
_ESCAPED = re.compile(_AFTER_AN_ESCAPE)
# What must come before and after a match, for it to be a part of something longer.
_AROUND_A_WORD = re.compile(r"(?<=[^\W_])"), re.compile(r"[^\W_]")
_AROUND_A_NUMBER = (
    re.compile(r"(?<=[^\W_]|[$€£¥])|(?<=[^\W_][-_])|(?<=\d[.,:])|(?<=\b\d/)|(?<=\b\d\d/)"),
    re.compile(r"[-_]?[^\W_]|[.,:/]\d|[$€£¥]"),
)


class Mask:
    """It only grows: a password that was replaced is still worth hiding. Threads may share it.

    In a message, which people only read, whatever may be a secret is masked. In data, such as a
    result, a short secret is left where it is plainly a part of a longer number, date or id.
    """

    def __init__(self, *others: "Mask") -> None:
        """It also masks whatever the others do, now or later."""
        self._others = others
        self._secrets: dict[str, list[re.Pattern[str]]] = {}
        self._codes: list[tuple[str, re.Pattern[str]]] = []

    @classmethod
    def of(cls, secrets: Iterable[str]) -> "Mask":
        mask = cls()
        for secret in secrets:
            mask.add(secret)
        return mask

    def __bool__(self) -> bool:
        return bool(self._secrets or self._codes or any(self._others))

    @property
    def secrets(self) -> set[str]:
        return {secret for secret, _ in self._patterns()}

    def add(self, secret: str) -> None:
        if secret.strip() and secret not in self._secrets:
            self._secrets[secret] = list(map(re.compile, _patterns(secret)))

    def add_code(self, code: str) -> None:
        # Sites show a code in two halves.
        half = len(code) // 2
        pattern = _alone(f"{code[:half]}[ -]?{code[half:]}", "[0-9]")
        self._codes = [*self._codes[-_CODES_KEPT:], (code, re.compile(pattern))]

    def text(self, text: str) -> str:
        """A message, masked."""
        return hide(text, self.spans(text))

    def spans(self, text: str) -> list[Span]:
        return [found.span() for _, each in self._patterns() for found in each.finditer(text)]

    def data(self, text: str, replace: Callable[[str], str] = lambda _: MASK) -> str:
        return hide(text, self.spans_in_data(text), replace)

    def spans_in_data(self, text: str) -> list[Span]:
        return [span for _, span in self._in_data(text)]

    def name(self, text: str, replacement: str) -> str:
        """A file's name or a key, masked. These are often all id, so a short secret is left."""
        spans = (span for secret, span in self._in_data(text) if not _may_be_chance(secret))
        return hide(text, spans, lambda _: replacement)

    def value(self, value: Any) -> Any:
        """A JSON value, masked. A number is masked only if all of it is a secret."""

        def hide(leaf: Any) -> Any:
            if isinstance(leaf, str):
                return self.data(leaf)
            return MASK if type(leaf) is int and self.data(str(leaf)) == MASK else leaf

        return map_leaves(value, hide)

    def secrets_in(self, value: Any) -> list[str]:
        """Those that `value` would mask in a JSON value."""
        found: set[str] = set()

        def look(leaf: Any) -> Any:
            if isinstance(leaf, str) or (type(leaf) is int and self.data(str(leaf)) == MASK):
                found.update(secret for secret, _ in self._in_data(str(leaf)))

        if self:
            map_leaves(value, look)
        return sorted(found)

    def _in_data(self, text: str) -> Iterator[tuple[str, Span]]:
        for secret, pattern in self._patterns():
            for found in pattern.finditer(text):
                if not (_may_be_chance(secret) and _is_a_part(secret, text, *found.span())):
                    yield secret, found.span()

    def _patterns(self) -> Iterator[tuple[str, re.Pattern[str]]]:
        for secret, patterns in self._secrets.copy().items():
            yield from ((secret, each) for each in patterns)
        yield from self._codes
        for other in self._others:
            yield from other._patterns()


def _may_be_chance(secret: str) -> bool:
    """Whether other data can be expected to have it in it, now and then."""
    most = _MOST_DIGITS_BY_CHANCE if secret.isdecimal() else _MOST_BY_CHANCE
    return secret.isalnum() and len(secret) <= most


def _is_a_part(secret: str, text: str, start: int, end: int) -> bool:
    before, after = _AROUND_A_NUMBER if secret.isdecimal() else _AROUND_A_WORD
    follows = before.match(text, start) and not _ESCAPED.match(text, start)
    return bool(follows or after.match(text, end))


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a JSON value, with each key and each plain value changed."""
    if isinstance(value, dict):
        return {change(key): map_leaves(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_leaves(each, change) for each in value]
    return change(value)


def _patterns(secret: str) -> set[str]:
    if len(secret) > limits.SECRET_LENGTH:
        return {re.escape(secret.strip())}  # Its spellings would take seconds to compile.
    # An error's summary is its first line, so each line of a secret counts by itself.
    lines = [line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_LINE]
    found = set(map(_spellings, {secret.strip(), *lines}))
    with contextlib.suppress(InvalidInput):
        found.add(f"(?i){f'(?:{_SPACE}|-)*'.join(totp.parse('', secret).letters)}")
    return found


def _spellings(secret: str) -> str:
    """Letter by letter, since every encoder has its own idea of what needs escaping."""
    parts = []
    # Browsers collapse white space, and each round of quoting doubles a backslash.
    for run in re.findall(r"\s+|\\+|.", secret):
        if run.isspace():
            escapes = "".join(f"|{_escapes(each)}" for each in set(run) - set(" \n\r\t"))
            parts.append(f"(?>{_SPACE}{escapes})+")
        elif run[0] == "\\":
            parts.append(rf"(?:{_escapes(run[0])}|\\){{{len(run)},{4 * len(run)}}}")
        elif run.isascii() and run.isalnum():
            parts.append(run)
        else:
            # YAML, which an accessibility tree is written in, doubles a single quote.
            plain = "''?" if run == "'" and "''" not in secret else re.escape(run)
            parts.append(rf"(?:{_escapes(run)}|\\{{0,3}}{plain})")
    pattern = "".join(parts)
    if len(secret) < _SHORTEST_INSIDE_A_WORD:
        return _alone(pattern, r"[^\W_]")
    return _alone(pattern, "[0-9]") if secret.isdecimal() else pattern


def _alone(pattern: str, neighbour: str) -> str:
    return f"(?:(?<!{neighbour})|{_AFTER_AN_ESCAPE}){pattern}(?!{neighbour})"


@cache
def _escapes(letter: str) -> str:
    """One character as URLs, JSON, Python and HTML escape it."""
    point, utf8, utf16 = ord(letter), letter.encode(), letter.encode("utf-16-be").hex()
    slash = r"\\{1,4}"
    # No two of them may match the same text, or a near miss would try every combination.
    names = {name.lower() for name, text in html.entities.html5.items() if text == letter}
    entities = "|".join([f"#0*{point};", f"#x0*{point:x};", *(n for n in names if ";" in n)])
    spellings = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{slash}x{byte:02x}" for byte in utf8),
        "".join(f"{slash}u{utf16[at : at + 4]}" for at in range(0, len(utf16), 4)),
        f"{slash}x{point:02x}" if 0x80 <= point <= 0xFF else f"{slash}U{point:08x}",
        f"&(?:amp;)?(?:{entities})",
    ]
    return f"(?i:{'|'.join(spellings)})"
