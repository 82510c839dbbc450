"""Plain words for those of pydantic's complaints that speak of its parsers."""

from collections.abc import Mapping
from typing import Any

EXAMPLES = {
    "date": "a date such as 2026-03-31",
    "date-time": "a date and time such as 2026-03-31 14:30",
    "time": "a time of day such as 14:30",
    "duration": "a length of time such as 90s, 1h 30m or 1:30:00",
}
"""By the format that a JSON Schema names."""

_EXPECTED = {
    "date_from_datetime_inexact": "a date alone, such as 2026-03-31",
    "date_parsing date_from_datetime_parsing date_type": EXAMPLES["date"],
    "datetime_parsing datetime_from_date_parsing datetime_type": EXAMPLES["date-time"],
    "time_parsing time_type": EXAMPLES["time"],
    "time_delta_parsing time_delta_type": EXAMPLES["duration"],
    "timezone_aware": "a time with its time zone, such as 2026-03-31 14:30+01:00",
    "timezone_naive": "a time with no time zone, such as 2026-03-31 14:30",
    "int_type int_from_float": "a whole number such as 12",
    "float_parsing float_type decimal_parsing decimal_type": "a number such as 1234.5",
    "bool_parsing bool_type": "yes or no, or true or false",
    "uuid_parsing uuid_type": "a UUID such as 123e4567-e89b-12d3-a456-426614174000",
    "url_parsing url_syntax_violation url_type": "an address such as https://example.com/page",
    "list_type tuple_type set_type frozen_set_type": 'a valid list, such as ["a", "b"]',
    "dict_type model_type dataclass_type": 'an object such as {"name": "value"}',
}
_BY_TYPE = {kind: words for kinds, words in _EXPECTED.items() for kind in kinds.split()}


def plain(error: Mapping[str, Any], shown: str | None = None) -> str:
    """`shown` is the value, if it is known to be no secret."""
    if expected := _BY_TYPE.get(error["type"]):
        return f"{shown or 'this'} is not {expected}"
    words: str = error["msg"].removeprefix("Value error, ")
    if error["type"] == "int_parsing":
        words = "Input should be a valid integer, such as 12"
    return f"{words}, not {shown}" if shown else words
