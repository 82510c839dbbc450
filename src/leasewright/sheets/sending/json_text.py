"""Reads JSON that a person wrote."""

import json
from typing import Any, NoReturn

from leasewright.errors import InvalidInput
from leasewright.model.values import quoted


def parse_json(what: str, text: str) -> Any:
    """Stricter than `json.loads`, which keeps the last of two equal names and takes NaN."""
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError as error:
        problem = str(error).partition(";")[0]
    raise InvalidInput(f"{what} is not valid JSON: {problem}.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"the name {quoted(name)} is given twice")
        found[name] = value
    return found


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a number that JSON has")


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_refuse).decode
