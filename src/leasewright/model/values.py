"""Checks for the names, numbers, times and JSON values that users hand us."""

import json
import re
import unicodedata
import zoneinfo
from collections.abc import Sequence
from dataclasses import is_dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.record_marks import key_of

_NAME = re.compile(r"\w[\w.@+-]*")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNSAFE_IN_FILE_NAME = re.compile(
    '[\x00-\x1f\x7f-\x9f/\\\\:*?"<>|\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)?\s*([a-z]*)")
_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec second seconds",
        60: "m min minute minutes",
        3600: "h hr hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}


def quoted(value: object) -> str:
    """A value as an error message shows it: escaped, and cut if long."""
    return clip(repr(value), 80)


def clip(text: str, length: int = limits.MESSAGE_LENGTH) -> str:
    """Text that both databases can store, no longer than `length`."""
    text = _UNSTORABLE.sub("\ufffd", text)
    return text if len(text) <= length else text[: length - 1] + "…"


@lru_cache(1024)
def header_key(name: str) -> str:
    """What a column's header and the argument that it gives have in common."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def is_receipt(value: Any) -> bool:
    """Whether it could identify a submission."""
    return not (value is None or value is False or value in ("", [], {}))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def each_problem(problems: Sequence[str]) -> str:
    """One on a line, as many as a person would read."""
    more = len(problems) - limits.PROBLEMS_SHOWN
    rest = [f"And {more:,} more, of {len(problems):,} in all."] if more > 0 else []
    return "\n".join([*problems[: limits.PROBLEMS_SHOWN], *rest])


def name_in(kind: str, given: object) -> str:
    """Text as it is, or the name in a record of that kind."""
    if not isinstance(name := given if isinstance(given, str) else key_of(kind, given), str):
        raise InvalidInput(f"Give the {kind}'s name or its record, not {quoted(given)}.")
    return name


def check_id(kind: str, given: object) -> int:
    """From an id, or from a record of that kind."""
    id = given if isinstance(given, int) else key_of(kind, given)
    if id is None and given is not None:
        raise InvalidInput(f"{quoted(given)} has no {kind}, since it comes from a dry run.")
    if hasattr(id, "id") or is_dataclass(id):
        raise InvalidInput(f"Give the {kind}'s id or its record, not {quoted(given)}.")
    return check_integer(f"{'An' if kind[0] in 'aeiou' else 'A'} {kind}'s id", id, 0, limits.JOB_ID)


def check_name(what: str, name: object) -> str:
    """A record of that kind stands for its name, so go on with what this returns."""
    if not isinstance(name, str) and is_dataclass(name):
        name = name_in(what, name)
    if (
        not isinstance(name, str)
        or not (_NAME.fullmatch(name) or _NAME.fullmatch(name[:1] + _without_marks(name[1:])))
        or len(name) > limits.NAME_LENGTH
        or len(name.encode()) > limits.FILE_NAME_BYTES
    ):
        raise InvalidInput(
            f"{quoted(name)} is not a valid {what} name. Use up to {limits.NAME_LENGTH} letters, "
            "digits and . _ @ + -, starting with a letter or digit."
        )
    return name


def _without_marks(text: str) -> str:
    # Many scripts write their vowels as marks, which `\w` does not match.
    return "".join(each for each in text if unicodedata.category(each) not in ("Mn", "Mc"))


def check_line(what: str, text: object, length: int = limits.NAME_LENGTH) -> str:
    if (
        not isinstance(text, str)
        or not 0 < len(text.strip()) <= length
        or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)
    ):
        raise InvalidInput(
            f"The {what} must be one line of 1 to {length} characters, not {quoted(text)}."
        )
    return text.strip()


def check_integer(what: str, number: object, low: int, high: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or not low <= number <= high:
        raise InvalidInput(
            f"{what} must be a whole number from {low:,} to {high:,}, not {quoted(number)}."
        )
    return number


def check_seconds(what: str, duration: object, low: float = 0) -> float:
    """Seconds from a number, a timedelta or text such as `90`, `10m` or `30d`."""
    seconds = duration
    if isinstance(duration, timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str):
        match = _DURATION.fullmatch(duration.strip().lower())
        if match and any(match.groups()) and (unit := _UNITS.get(match[2] or "s")):
            seconds = float(match[1] or 1) * unit
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not low <= seconds <= limits.SECONDS
    ):
        raise InvalidInput(
            f"{what} must be a time from {low:g} seconds to a year, such as 90, 10m or 2h, "
            f"not {quoted(duration)}."
        )
    return float(seconds)


def check_rate(rate: object) -> tuple[int, float]:
    """The count and the period of a rate such as `10/h` or `3/15m`."""
    match = re.fullmatch(r"\s*(\d{1,9})\s*/(.+)", rate) if isinstance(rate, str) else None
    if not match:
        raise InvalidInput(f"Write the rate as 10/h, 200/day or 3/15m, not {quoted(rate)}.")
    return (
        check_integer("The rate's count", int(match[1]), 1, limits.COUNT),
        check_seconds("The rate's period", match[2], 0.001),
    )


def spell_seconds(seconds: float) -> str:
    """The shortest exact spelling that `check_seconds` reads back."""
    for unit in "dhm":
        if seconds and seconds % _UNITS[unit] == 0:
            return f"{seconds / _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.10g}s"


def check_time(what: str, time: object) -> float:
    """A timestamp from a datetime or ISO 8601 text. One with no zone is in local time."""
    try:
        parsed = datetime.fromisoformat(time.strip()) if isinstance(time, str) else time
        if isinstance(parsed, datetime):
            # Through `moment`: the last instant of year 9999 rounds to one that cannot be read.
            return moment(parsed.astimezone(UTC).timestamp()).timestamp()
    except (ValueError, OverflowError, OSError):
        pass
    raise InvalidInput(
        f"{what} must be an ISO 8601 time such as 2030-01-31T09:00:00+01:00, not {quoted(time)}."
    )


def check_timezone(name: str) -> str:
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InvalidInput(f"{quoted(name)} is not a time zone such as Europe/Berlin.") from None


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def moment_or_none(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else moment(timestamp)


def spell_time(timestamp: float) -> str:
    return f"{moment(timestamp):%Y-%m-%d %H:%M:%S} UTC"


def safe_file_name(name: str, mark: str = "") -> str:
    """A name that stays inside any folder it is written to. `mark` goes before its extension."""
    last = name.replace("\\", "/").rpartition("/")[2]
    path = PurePosixPath(_UNSAFE_IN_FILE_NAME.sub("_", last).strip().rstrip(". ") or "file")
    suffix = path.suffix if len(path.suffix) <= 20 else ""
    quota = limits.FILE_NAME_BYTES - len((mark + suffix).encode())
    return path.name.removesuffix(suffix).encode()[:quota].decode(errors="ignore") + mark + suffix


class StoredAsNull:
    """What a call returns that once returned `None`, which a task may pass on as its result."""


def _jsonable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python  # Help and completion load this module.

    return None if isinstance(value, StoredAsNull) else to_jsonable_python(value)


_encode = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_jsonable).encode


_decode = json.JSONDecoder().raw_decode


def from_json(text: str) -> Any:
    """As `json.loads` in a fraction of its time, for short text that we wrote ourselves."""
    return _decode(text)[0]


def to_json(what: str, value: Any, limit: int = limits.JSON_BYTES) -> str:
    """The stored form of a user's value. Dates, decimals, models and the like become JSON."""
    try:
        text = _encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{what} cannot be stored as JSON: {clip(str(error), 200)}.") from None
    return check_json(what, text, limit)


def check_json(what: str, text: str, limit: int = limits.JSON_BYTES) -> str:
    if len(text) > limit:
        raise InvalidInput(
            f"{what} takes {len(text):,} bytes as JSON, and the limit is {limit:,}. "
            "Keep large data in a file."
        )
    if text.count("[") + text.count("{") > limits.JSON_DEPTH and _too_deep(json.loads(text)):
        raise InvalidInput(f"{what} is nested more than {limits.JSON_DEPTH} levels deep.")
    if "\\ud" in text and _has_half_a_pair(text):
        raise InvalidInput(f"{what} holds text that is not valid Unicode.")
    return text


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return any(isinstance(child, dict | list) for child in level)


def _has_half_a_pair(text: str) -> bool:
    return bool(re.search("[\ud800-\udfff]", json.dumps(json.loads(text), ensure_ascii=False)))
