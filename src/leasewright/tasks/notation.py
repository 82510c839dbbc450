"""Reads dates, times and numbers as people write them, and never guesses.

A *convention* settles a cell that could mean two things. The other cells of its column may show
which one is in use, or the sender may say.
"""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from leasewright.errors import Hint, InvalidInput
from leasewright.model.values import check_seconds, quoted

Kind = Literal["date", "time", "duration", "number", "float", "whole number", "truth value"]

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = ("day-first", "month-first")
POINT, COMMA = DECIMAL_MARKS = ("point", "comma")
_IN_WORDS = {
    DAY_FIRST: "day first",
    MONTH_FIRST: "month first",
    POINT: "decimal point",
    COMMA: "decimal comma",
}
UNSETTLED = ""

_LONGEST = 60
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_TIME = re.compile(
    r"(?:,?\s+|t)(\d\d?)(?::(\d\d)(?::(\d\d(?:\.\d{1,6})?))?|(?= ?[ap]))\s*(?:([ap])\.?m\.?)?$"
)
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[-/.年]\s?(\d\d?)[-/.月]\s?(\d\d?)[.日]?|(?<=(?:19|20)\d\d)(\d\d)(\d\d))", re.ASCII
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?", re.ASCII)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r",?[- /](?P<year>\d{4}|\d\d)"
_WORDED = (
    re.compile(rf"{_WEEKDAY}{_DAY}(?: of)?[- /]{_MONTH}{_YEAR}", re.ASCII),
    re.compile(rf"{_WEEKDAY}{_MONTH}[- /]{_DAY}{_YEAR}", re.ASCII),
)
# Groups of three, or India's groups of two before the last.
_NUMBER = r"([-+]?)(\d*|[1-9]\d{{0,2}}(?P<by>[{0} '])(?:\d{{3}}(?P=by))*\d{{3}}{1})(?:{2}(\d+))?"
_NUMBERS = {
    POINT: re.compile(_NUMBER.format(",", r"|[1-9]\d?,(?:\d\d,)+\d{3}", r"\."), re.ASCII),
    COMMA: re.compile(_NUMBER.format(".", "", ","), re.ASCII),
}
# What programs write, and pydantic reads as they mean it.
_CLOCK = r"\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:z|[-+]\d\d:?\d\d)?"
_ISO_TIME = re.compile(_CLOCK, re.ASCII | re.IGNORECASE)
_ISO_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d(?:[t _]{_CLOCK})?", re.ASCII | re.IGNORECASE)
# Seconds or milliseconds from 2001 on, unless they start as 2026033114 does, with a date.
_TIMESTAMP = re.compile(r"(?!20\d\d[01]\d[0-3]\d)[12]\d{9}(?:\d{3})?(?:\.\d+)?", re.ASCII)
_PROGRAMS_NUMBER = re.compile(
    r"[-+]?(?:(?:(?:\d+|\d{1,3}(?:_\d{3})+)(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)",
    re.ASCII | re.IGNORECASE,
)
# Not months, which have no fixed length, nor "-1 day, 23:00:00", which Python means as an hour.
_PROGRAMS_DURATION = re.compile(
    r"[-+]?p(?:[\d.,]+[ywd])*(?:t(?:[\d.,]+[hms])+)?|[-+]?\d+ ?d(?:ays?)?"
    r"|(?:[-+]?|\d+ ?d(?:ays?)?,? ?)\d+:\d\d:\d\d(?:[.,]\d+)?",
    re.ASCII | re.IGNORECASE,
)
_SPAN = re.compile(r"(\d+(?:[.,]\d\d?)?) ?([a-z]+?)(?:(?<=min|sec|.hr)s)?(?:,? |$|(?=\d))")
_TRUTH_VALUES = ("1", "0", "true", "false", "t", "f", "yes", "no", "y", "n", "on", "off")
_SAME_MARKS = str.maketrans({"\u2212": "-", "\u2019": "'"})
_MAY_DEPEND = re.compile(r"\d[.,/-] ?\w")


class Ambiguous(InvalidInput):
    """The text is of the right kind, but nothing says which of its meanings it has."""


def read(kind: Kind, cell: str, convention: str | None) -> str:
    """The cell in the plain form that pydantic reads. The error shows the cell.

    `convention` is None for text that no column speaks for, where a point is the decimal mark.
    """
    if kind == "date":
        return _date(cell, convention)
    if kind == "time":
        return _time_of_day(cell)
    if kind == "duration":
        return _duration(cell)
    if kind != "truth value":
        return _number(kind, cell, convention)
    if cell.lower() in _TRUTH_VALUES:
        return cell
    raise InvalidInput(f"{quoted(cell)} is not yes or no, true or false, or 1 or 0")


def _date(cell: str, convention: str | None) -> str:
    if _ISO_DATE.fullmatch(cell) or _TIMESTAMP.fullmatch(cell):
        return cell
    if not (found := _dates(cell)):
        what = "a number, and not" if _numbers(cell) else "not"
        raise InvalidInput(f"{quoted(cell)} is {what} a date such as 2026-03-31 or 31 March 2026")
    day = _choose(cell, found, convention, "dates", DATE_ORDERS)
    # Excel and POSIX put these years in different centuries.
    if _has_short_year(cell) and 2030 <= (year := int(day[:4])) < 2069:
        raise Ambiguous(f"{quoted(cell)} could be in {year - 100} or {year}. Write the whole year")
    return day


def _number(kind: Kind, cell: str, convention: str | None) -> str:
    whole = kind == "whole number"
    # No program writes a whole number as 1.000.
    doubted = convention is not None or (whole and "." in cell)
    if _PROGRAMS_NUMBER.fullmatch(cell) and not (doubted and _numbers(cell)):
        number = cell
    elif found := _numbers(cell):
        number = _choose(cell, found, convention, "decimal", DECIMAL_MARKS)
    else:
        raise InvalidInput(f"{quoted(cell)} is not a number such as {1234 if whole else 1234.5}")
    if whole and not (number.isdigit() or re.fullmatch(r"[-+]?[\d_]+(\.0+)?", number)):
        raise InvalidInput(f"{quoted(cell)} is not a whole number")
    if kind == "float" and _overflows(number):
        raise InvalidInput(f"{quoted(cell)} has more digits than a float can hold")
    return number


def _overflows(number: str) -> bool:
    if number.lstrip("-+").isdigit():
        return len(number) > 15 and Decimal(repr(float(number))) != Decimal(number)
    return math.isinf(float(number)) and "inf" not in number.lower()


def _choose(
    cell: str, found: Mapping[str, str], convention: str | None, option: str, names: Sequence[str]
) -> str:
    # A list in one cell may have a convention for its dates, and one for its numbers.
    if said := next((each for each in (convention or "").split() if each in names), None):
        if said not in found:
            hint = Hint(f"Correct it, or change --{option}.", options=[option])
            raise Ambiguous(f"{quoted(cell)} cannot be read with {_IN_WORDS[said]}", hint=hint)
        return found[said]
    meanings = list(dict.fromkeys(found.values()))
    if len(meanings) == 1 and not _has_short_year(cell):
        return meanings[0]
    if convention is None:
        plain = [f"{Decimal(m).normalize():f}" if names == DECIMAL_MARKS else m for m in meanings]
        raise Ambiguous(f"{quoted(cell)} has more than one meaning. Write {' or '.join(plain)}")
    options = " or ".join(f"{value} ({_IN_WORDS[name]})" for name, value in found.items())
    flags = " or ".join(f"--{option} {name}" for name in names)
    hint = Hint(f"Say which with {flags}.", "Say which.", [option])
    if len(meanings) == 1:
        raise Ambiguous(f"{quoted(cell)} may start with its year, or be {options}", hint=hint)
    raise Ambiguous(f"{quoted(cell)} could be {options}", hint=hint)


def _time_of_day(cell: str) -> str:
    if _ISO_TIME.fullmatch(cell):
        return cell
    with suppress(ValueError):
        if clock := _TIME.fullmatch(f" {_plain(cell)}"):
            return str(_time(clock))
    raise InvalidInput(f"{quoted(cell)} is not a time of day such as 14:30 or 2:30 PM")


def _duration(cell: str) -> str:
    if _PROGRAMS_DURATION.fullmatch(cell):
        return cell
    text = _plain(cell)
    if parts := re.fullmatch(r"(\d+):([0-5]\d)", text):
        first, second = map(int, parts.groups())
        raise Ambiguous(
            f"{quoted(cell)} could be hours or minutes. "
            f"Write {first}h {second}m or {first}m {second}s"
        )
    if re.fullmatch(rf"(?:{_SPAN.pattern})+", text):
        with suppress(InvalidInput):
            spans = _SPAN.findall(text)
            total = sum(Decimal(n.replace(",", ".")) * int(check_seconds("", u)) for n, u in spans)
            return f"PT{total:f}S"
    doubt = Ambiguous if _numbers(cell) else InvalidInput
    raise doubt(f"{quoted(cell)} is not a length of time such as 90s, 1h 30m or 1:30:00")


def needs_reading(text: str) -> bool:
    """Whether it is a date or a number in another form than the plain one."""
    if len(text) > _LONGEST or text.isdigit() or not re.search(r"\d", text):
        return False
    found = _readings(text)[2]
    return bool(found) and text not in found.values()


class Column:
    """Gathers what a column's cells show of its conventions."""

    def __init__(self, dates: str | None, decimal: str | None) -> None:
        self._said = {"date": dates, "number": decimal}
        self._shown: dict[str, set[str]] = {}

    def see(self, cell: str) -> bool:
        """Returns whether the cell's job must be told a convention."""
        if len(cell) > _LONGEST or not _MAY_DEPEND.search(cell):
            return False
        kind, group, found = _readings(cell)
        if kind == "date" and found and _has_short_year(cell):
            return True
        if len(found) == 1:
            self._shown.setdefault(group, set()).update(found)
            return self._said[kind] not in (None, *found)
        return len(set(found.values())) > 1

    def convention(self, cell: str) -> str:
        """Ask once the whole column has been seen."""
        kind, group, _ = _readings(cell)
        shown = set() if kind == "date" and _has_short_year(cell) else self._shown.get(group, ())
        return self._said[kind] or (next(iter(shown)) if len(shown) == 1 else UNSETTLED)


def check_option(name: str, given: str | None, choices: tuple[str, ...]) -> None:
    if given not in (None, *choices):
        raise InvalidInput(f"{name} is {' or '.join(choices)}, not {quoted(given)}.")


def _readings(cell: str) -> tuple[Kind, str, Mapping[str, str]]:
    if found := _numbers(cell):
        return "number", "number", found
    # Whoever wrote dots in a column says nothing of whoever wrote slashes.
    written = _YEAR_LAST.match(_plain(cell))
    return "date", written[2] if written else "", _dates(cell)


def _plain(cell: str) -> str:
    """In lower case, with plain spaces and digits. It is empty if it can be no date or number."""
    if len(cell) > _LONGEST:
        return ""
    if not cell.isascii():
        # Normalising would turn 10² into 102.
        if any(unicodedata.category(each) == "No" for each in cell):
            return ""
        cell = unicodedata.normalize("NFKC", cell).translate(_SAME_MARKS)
        cell = re.sub(r"\d", lambda digit: str(int(digit[0])), cell)
    return " ".join(cell.lower().split())


@lru_cache(1024)
def _numbers(cell: str) -> Mapping[str, str]:
    found, text = {}, _plain(cell)
    for convention, pattern in _NUMBERS.items():
        if (parts := pattern.fullmatch(text)) and (parts[2] or parts[4]):
            whole = re.sub(r"\D", "", parts[2]) or "0"
            found[convention] = parts[1] + whole + (f".{parts[4]}" if parts[4] else "")
    return found


@lru_cache(1024)
def _dates(cell: str) -> Mapping[str, str]:
    text = _plain(cell)
    clock = _TIME.search(text)
    found = {}
    for convention, (year, month, day) in _date_parts(_TIME.sub("", text)).items():
        # As POSIX reads a year of two digits.
        year += 0 if year >= 100 else 2000 if year < 69 else 1900
        with suppress(ValueError):
            found[convention] = f"{date(year, month, day)}{f'T{_time(clock)}' if clock else ''}"
    return found


def _date_parts(text: str) -> dict[str, tuple[int, int, int]]:
    if parts := _YEAR_FIRST.fullmatch(text):
        year, month, day = (int(part) for part in parts.groups() if part)
        return dict.fromkeys(DATE_ORDERS, (year, month, day))
    if parts := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, parts.group(1, 3, 4))
        return {DAY_FIRST: (year, second, first), MONTH_FIRST: (year, first, second)}
    if parts := _WORDED[0].fullmatch(text) or _WORDED[1].fullmatch(text):
        for month, name in enumerate(_MONTHS, 1):
            if name.startswith(parts["month"]):
                return dict.fromkeys(DATE_ORDERS, (int(parts["year"]), month, int(parts["day"])))
    return {}


def _has_short_year(cell: str) -> bool:
    return not re.search(r"\d{4}", _TIME.sub("", _plain(cell))) and bool(_dates(cell))


def _time(clock: re.Match[str]) -> time:
    hour = int(clock[1])
    if clock[4]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if clock[4] == "p" else 0)
    seconds, _, fraction = (clock[3] or "0").partition(".")
    return time(hour, int(clock[2] or 0), int(seconds), int(fraction.ljust(6, "0")))
