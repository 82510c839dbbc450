"""What a public record declares about itself: what its `repr` shows, and what it stands for."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any, TypeVar

from leasewright.model.secrets import redact

R = TypeVar("R", bound=type)

_LINE = 180
_TEXT = 64
_ITEMS = 3
# Enough for a count of each state.
_PAIRS = 8
# A secret is known by its shape, so more is read than is shown.
_SEARCHED = 1_000

_keys: dict[type, tuple[str, str]] = {}


def stands_for(kind: str, field: str) -> Callable[[R], R]:
    """Let a record be given wherever this field of it names a thing of that kind."""

    def mark(record: R) -> R:
        _keys[record] = kind, field
        return record

    return mark


def key_of(kind: str, given: Any) -> Any:
    """The name or id in a record of that kind. Anything else is left for the caller to check."""
    for each in type(given).__mro__:
        if each in _keys and _keys[each][0] == kind:
            return getattr(given, _keys[each][1])
    return given


def shows(
    *always: str,
    if_set: Collection[str] = (),
    counted: Collection[str] = (),
    **more: Callable[[Any], Any],
) -> Callable[[R], R]:
    """Give a record a `repr` of one line, with these attributes in this order while they fit.

    One in `if_set` is left out if it is empty, and one of `more` if its function returns None.
    Of one in `counted`, the length is shown. A `repr` ends up in logs, so name nothing that may
    hold a secret: no arguments, result, receipt, answer or data.
    """

    def line(self: object) -> str:
        facts = {name: getattr(self, name) for name in always}
        facts |= {name: value for name in if_set if (value := getattr(self, name))}
        facts |= {name: value for name, read in more.items() if (value := read(self)) is not None}
        facts |= {name: len(getattr(self, name)) for name in counted}
        text = f"<{type(self).__name__}"
        for name, value in facts.items():
            if len(longer := f"{text} {name}={_spell(value)}") > _LINE - len(" ...>"):
                return f"{text} ...>"
            text = longer
        return f"{text}>"

    def mark(record: R) -> R:
        record.__repr__ = line  # type: ignore[assignment, method-assign]
        return record

    return mark


def _spell(value: object) -> str:
    if isinstance(value, Enum | Decimal):
        return str(value)
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    if isinstance(value, PurePath):
        return _quote(text if len(text := str(value)) < _TEXT - 1 else f"...{text[5 - _TEXT :]}")
    if isinstance(value, str):
        return _quote(value)
    if isinstance(value, Mapping):
        pairs = (f"{_spell(key)}: {_spell(each)}" for key, each in value.items())
        return f"{{{_first(pairs, len(value), _PAIRS)}}}"
    if isinstance(value, list | tuple):
        return f"[{_first(map(_spell, value), len(value), _ITEMS)}]"
    return f"{value:.3g}" if isinstance(value, float) else repr(value)


def _first(items: Iterable[str], total: int, most: int) -> str:
    return ", ".join([*islice(items, most), *[f"+{total - most}"] * (total > most)])


def _quote(text: str) -> str:
    """Escaped, so that a site's words can neither end the line nor act on a terminal."""
    text = redact(text[:_SEARCHED])
    shown = text[:_TEXT]
    while len(quoted := repr(shown + "..." * (shown != text))) > _TEXT:
        shown = shown[:-1]
    return quoted
