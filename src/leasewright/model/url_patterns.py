"""The URL patterns of `send_once` and of the receipt helpers, and URLs that are safe to show.

A pattern is a glob or a compiled regular expression. In a glob, `*` stops at a slash, `**` does
not, `{a,b}` is either word and a backslash escapes. The query and the fragment may be left out,
and so may the origin if the glob starts with a slash.
"""

import posixpath
import re
from contextlib import suppress
from functools import lru_cache
from typing import TypeAlias
from urllib.parse import quote, urlsplit

Pattern: TypeAlias = str | re.Pattern[str]
READS = ("GET", "HEAD", "OPTIONS")
"""The methods that `send_once` leaves to the browser, whatever their URL."""
REDIRECTS = (301, 302, 303, 307, 308)

_TOKEN = re.compile(r"\\.|(?<=/)\*{2,}/|\*+|\{(?:\\.|[^{}\\])*\}|.", re.DOTALL)
_ABSOLUTE = re.compile(r"([^/]+)://([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}
_NEVER_ESCAPED = "!#$%&'()*+,/:;=?@[\\]^{|}"


def matches(pattern: Pattern, url: str) -> bool:
    """Whether the URL matches, with or without its query and its fragment."""
    regex = pattern if isinstance(pattern, re.Pattern) else _compiled(pattern)
    return any(regex.search(form) for form in _forms(url))


def matched_part(pattern: Pattern, url: str) -> str | None:
    """The part of the URL that makes it a match, which tells one receipt from another."""
    if isinstance(pattern, re.Pattern):
        match = pattern.search(url)
        return match[1 if pattern.groups else 0] if match else None
    forms = _forms(url)
    # "/renders/*" asks for a render, and the list at "/renders/" is not one.
    if pattern.endswith("/*") and forms[0].endswith("/") and "#" not in pattern + url:
        return None
    return next((form for form in forms if _compiled(pattern).search(form)), None)


def address(url: str) -> str:
    """A URL without the parts that may hold a password or a token."""
    parts = urlsplit(url)
    if not parts.netloc:
        return "a blank page"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.partition(';')[0]}"


def shown(pattern: Pattern) -> str:
    text = pattern if isinstance(pattern, str) else pattern.pattern
    return repr(re.sub(r"\?[\w-]+=.*", "?…", text))


def _forms(url: str) -> tuple[str, str, str]:
    unanchored = url.partition("#")[0]
    return unanchored.partition("?")[0], unanchored, url


@lru_cache(maxsize=256)
def _compiled(glob: str) -> re.Pattern[str]:
    origin = r"\w+://[^/]+" if glob.startswith("/") else ""
    spellings = "|".join(map(_translate, {glob, _as_a_browser_spells(glob)}))
    return re.compile(rf"\A{origin}(?:{spellings})\Z")


def _translate(glob: str) -> str:
    return "".join(map(_translate_token, _TOKEN.findall(glob)))


def _translate_token(token: str) -> str:
    if token.startswith("*"):
        return "[^/]*" if token == "*" else "(?:.*/)?" if token.endswith("/") else ".*"
    if len(token) == 1:
        return re.escape(token)
    # A query may hold braces and backslashes, so each of these also stands for itself.
    if token.startswith("\\"):
        return rf"\\?{re.escape(token[1])}"
    words = [_translate(word) for word in re.split(r"(?<!\\),", token[1:-1])]
    return rf"(?:{'|'.join(words)}|\{{{','.join(words)}\}})"


def _as_a_browser_spells(glob: str) -> str:
    """`HTTP://Shop.example:80/ü` is requested as `http://shop.example/%C3%BC`."""
    if absolute := _ABSOLUTE.fullmatch(glob):
        scheme, host, path, rest = absolute.groups()
        scheme = scheme.lower()
        host = host.lower().removesuffix(_DEFAULT_PORTS.get(scheme, ""))
        with suppress(UnicodeError):
            host = host.encode("idna").decode()
        if "/." in path:
            path = posixpath.normpath(path).rstrip("/") + "/" * path.endswith("/")
        glob = f"{scheme}://{host}{path or '/'}{rest}".replace(r"\\?", "?")
    return quote(glob, safe=_NEVER_ESCAPED)
