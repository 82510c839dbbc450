"""Tells a credential from a preference, among the values that a site keeps in a browser.

A site does not say which is which. So a value is a credential unless its name or its form shows
that it is something else, such as a date, an address or a user's name.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from leasewright.model.secrets import SHORTEST_SECRET

_SHORTEST_TOKEN = 20
_LONGEST_WORD = 15
_LONGEST_ID = 40

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
_CREDENTIAL = re.compile(
    r"(?:sess(?:ion)?|token|secret|passw(?:or)?d|[cx]srf|jwt|bearer|credential"
    r"|(?:api|access|auth|private|secret|session) ?key"
    r"|\b(?:o?auth|authorization|nonce|pass|pwd|remember(?: me)?|sid|sig|ticket))"
    r"s?(?: ?id)?\b"
)
_DESCRIPTIVE = re.compile(
    r"(?:name|user|e ?mail|lang(?:uage)?|locale|theme|zone|currency|country|city|region|search"
    r"|query|keyword|title|draft|ur[il]|path|page|referr?er|redirect|version|\bzip|postcode"
    r"|login|(?:user|account|customer) ?id)$"
)
_THING = re.compile(
    r"\b(?:project|workspace|doc(?:ument)?|org(?:anization)?|team|board|folder|file|order|product"
    r"|item|chat|conversation|thread|tenant)(?: (?:uu)?id)?$"
)
_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?:Z|[+-][\d:]+)?)?|\d{1,4}[./]\d\d?[./]\d{1,4}"
    r"|20[0-4]\d[01]\d[0-3]\d|1[5-9]\d{8}(?:\d{3})?"
)
_ADDRESS = re.compile(r"https?://|/[\w.~-]*(?:[/?#]|$)")
_PARAMETER = re.compile(r"[?&#;]([\w.-]+)=([^&#;]+)")
_MEMBER = re.compile(r'"([^"\\]{1,100})\\*"\s*:\s*\\*"((?:[^"\\]|\\/)+)')
_JWT = re.compile(r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*")
_SAID = re.compile(r"(?i)(?!.*[b-df-hj-np-tv-xz]{5})(?=.*[aeiouy])|.{1,3}$")


def in_cookie(name: str, value: str, *, http_only: bool = False) -> set[str]:
    """The credentials in a cookie, as it is kept and as it is meant."""
    meant = unquote(value).strip('"')
    whole = {value, meant} if _is_credential(name, meant, http_only) else set()
    return {each for each in (*whole, *_inside(meant)) if len(each) >= SHORTEST_SECRET}


def in_storage(name: str, value: str, *, session: bool = False) -> set[str]:
    """Those in an item of local or session storage, which mostly holds a page's own data."""
    meant = value.strip('"')
    could_be = (len(meant) >= _SHORTEST_TOKEN and " " not in meant) or _names_credential(name)
    found = {*_inside(meant), *([meant] if could_be and _is_credential(name, meant) else ())}
    # Sign-in libraries keep their tokens there, under names of their own.
    for key, member in _MEMBER.findall(value) if session else ():
        if not _spaced(key).endswith("id"):
            found |= in_storage(key, member)
    return {each for each in found if len(each) >= SHORTEST_SECRET}


def _is_credential(name: str, value: str, guarded: bool = False) -> bool:
    if value in ("undefined", "anonymous", "authenticated"):
        return False
    if _names_credential(name):
        return value.isdecimal() or not _TIME.fullmatch(value)
    words = _spaced(name)
    if _TIME.fullmatch(value) or (_ADDRESS.match(value) and not _is_base64(value)):
        return False
    if _DESCRIPTIVE.search(words):
        scrambled = value.isalnum() and len(_WORDS.findall(value)) > 3
        return (scrambled or len(value) >= _SHORTEST_TOKEN) and not _reads_as_words(value)
    if guarded or _CREDENTIAL.search(f"{words} {_spaced(value[:100])}"):
        return True
    return not (_reads_as_words(value) or (_THING.search(words) and len(value) <= _LONGEST_ID))


def _inside(value: str) -> Iterator[str]:
    """Those that an address or a JSON text has within it."""
    yield from _JWT.findall(value)
    for name, each in (*_PARAMETER.findall(value), *_MEMBER.findall(value)):
        if _names_credential(name) and _is_credential(name, each):
            yield unquote(each).replace("\\/", "/")


def _names_credential(name: str) -> bool:
    """The last word decides: `user_session` is one, and `session_start` need not be."""
    words = _spaced(name)
    return any(found.end() == len(words) for found in _CREDENTIAL.finditer(words))


def _spaced(name: str) -> str:
    return " ".join(_WORDS.findall(name)).lower()


def _is_base64(value: str) -> bool:
    """One in 64 such values begins with a slash, as a path does."""
    mixed = re.search(r"[A-Z]", value) and re.fullmatch(r"[A-Za-z0-9+/]+=*", value)
    return bool(mixed) and not _reads_as_words(value)


def _reads_as_words(value: str) -> bool:
    """Random letters and digits fall into many short runs, or cannot be said."""
    pieces = [_WORDS.findall(each) for each in re.split(r"[\W_]+", value[:1_000]) if each]
    runs = [run for piece in pieces for run in piece]
    return (
        any(run.isalpha() and (len(run) > 3 or len(runs) == len(pieces)) for run in runs)
        and all(len(piece) < 3 or all(len(run) > 2 for run in piece) for piece in pieces)
        and all(map(_is_word, runs))
    )


def _is_word(run: str) -> bool:
    if run.isdecimal():
        return len(run) <= 4
    return not run.isascii() or (len(run) <= _LONGEST_WORD and bool(_SAID.match(run)))
