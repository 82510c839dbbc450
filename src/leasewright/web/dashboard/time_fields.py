"""The controls of a form's dates, times and lengths of time, and the words beside them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any, NamedTuple

from leasewright.model.complaints import EXAMPLES

_LAST_DAY = "9999-12-31"
# With a `max`, a picker takes no more than four digits for the year.
CONTROLS = {
    "date": {"type": "date", "max": _LAST_DAY, "data-example": "31 March 2026"},
    "date-time": {
        "type": "datetime-local",
        "step": "any",
        "max": f"{_LAST_DAY}T23:59:59",
        "data-example": "31 March 2026, 14:30",
    },
    "time": {"type": "time", "step": "any", "data-example": "14:30"},
}
"""Their attributes, by the format that a JSON Schema names."""

_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(?::\d\d)?"
# What a picker shows with nothing lost.
_WHOLE: dict[str, tuple[str, Any]] = {
    "date": (f"({_DAY})()", date),
    "date-time": (rf"({_DAY}[T ]{_CLOCK})(Z|[-+]\d\d:\d\d|)", datetime),
    "time": (f"({_CLOCK})()", time),
}
_LENGTH = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?")
_NO_ZONE, _LOCAL, _UTC = "", "local", "Z"
_ZONES = {_NO_ZONE: "No time zone", _LOCAL: "This device's time zone", _UTC: "UTC"}
_AS_TYPED = "The task gets it as it stands here, with no time zone."
READ_BY_TASK = (
    "The task reads this date or time itself. Unless it has a form of its own, write it as in "
    "2026-03-31, 14:30 or 1h 30m."
)


class Zone(NamedTuple):
    value: str
    shown: str
    chosen: bool


class Picked(NamedTuple):
    value: str
    zones: tuple[Zone, ...]
    how: str


def picked(format: str, text: str, zoned: bool | None) -> Picked | None:
    """None if a picker cannot show the text. `zoned` is None if the task takes either kind."""
    value, zone = "", _LOCAL if zoned else _NO_ZONE
    if text:
        if not (parts := _split(format, text)):
            return None
        value, zone = parts
    if format != "date-time":
        return Picked(value, (), _AS_TYPED if format == "time" else "")
    if zoned is False and not zone:
        return Picked(value, (), _AS_TYPED)
    offered = [*([] if zoned else [_NO_ZONE]), _LOCAL, _UTC, zone]
    zones = (
        Zone(each, _ZONES.get(each, f"UTC{each}"), each == zone) for each in dict.fromkeys(offered)
    )
    return Picked(value, tuple(zones), "")


def _split(format: str, text: str) -> tuple[str, str] | None:
    """The value as a browser spells it, so that one which nobody touched counts as unchanged."""
    pattern, kind = _WHOLE[format]
    with suppress(ValueError):
        if parts := re.fullmatch(pattern, text, re.ASCII):
            value = kind.fromisoformat(parts[1]).isoformat().removesuffix(":00")
            return value, _UTC if parts[2] == "+00:00" else parts[2]
    return None


def start_at(moment: datetime | None) -> Picked:
    found = picked("date-time", moment.isoformat(timespec="seconds") if moment else "", zoned=True)
    assert found
    return found


def how_to_write(formats: Iterable[Any]) -> str:
    """For a field that takes text of any of these formats."""
    known = [each for each in dict.fromkeys(formats) if each in EXAMPLES]
    if not known:
        return ""
    words = f"Write {', or '.join(EXAMPLES[each] for each in known)}."
    if {"date-time", "time"}.isdisjoint(known):
        return words
    return f"{words} A time has no time zone unless it ends in one, such as +01:00, or Z for UTC."


def length_in_words(text: str) -> str:
    """`PT1H30M` as `1h 30m`. Any other text stays as it is."""
    parts = _LENGTH.fullmatch(text)
    spans = zip(parts.groups(), "dhms", strict=True) if parts else ()
    return " ".join(number + unit for number, unit in spans if number) or text
