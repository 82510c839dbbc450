"""Keeps cookies, passwords and tokens out of errors, events and logs."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

MASK = "***"
# A shorter value, such as a cookie that holds "en", would mask ordinary words.
SHORTEST_SECRET = 8
_SECRET_WORD = r"(?:token|secret|passw(?:or)?d|pwd|key|sig(?:nature)?|auth|session|credential|code)"
_PATTERNS = [
    # Playwright's call logs list the headers of a request and what was typed into a field.
    re.compile(rf"(?im)^(\s*- (?:[\w-]*(?:cookie|csrf|xsrf|{_SECRET_WORD})[\w-]*): ).+$"),
    re.compile(r"(?i)(\b(?:cookie|authorization): ).+"),
    re.compile(r'(?m)^(\s*- (?:\w+\.)?(?:fill|type|pressSequentially)\(").*(?="\)$)'),
    re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)"),
    re.compile(rf"(?i)([?&#][\w.-]{{0,40}}{_SECRET_WORD}[\w.-]{{0,40}}=)[^&\s\"')]+"),
]
# Each pattern needs one of these, and most lines of a log have none.
_ANY_SHAPE = re.compile(r"- |: |://|=")


Span = tuple[int, int]


def hide(text: str, spans: Iterable[Span], replace: Callable[[str], str] = lambda _: MASK) -> str:
    """All at once: if one of two overlapping secrets went first, part of the other would show."""
    joined: list[list[int]] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1][1] = max(end, joined[-1][1])
        else:
            joined.append([start, end])
    parts: list[str] = []
    done = 0
    for start, end in joined:
        parts += text[done:start], replace(text[start:end])
        done = end
    return "".join([*parts, text[done:]])


def places(text: str, secrets: Iterable[str]) -> list[Span]:
    present = (each for each in secrets if len(each) >= SHORTEST_SECRET and each in text)
    return [place.span() for each in present for place in re.finditer(re.escape(each), text)]


def redact(text: str, secrets: Iterable[str] = (), spans: Iterable[Span] = ()) -> str:
    """Mask the known secrets and the given spans, then whatever has the shape of a secret."""
    if secrets or spans:
        text = hide(text, [*spans, *places(text, secrets)])
    for pattern in _PATTERNS if _ANY_SHAPE.search(text) else ():
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return text


def origin_only(url: str) -> str:
    """A URL without the parts where services put their keys."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
