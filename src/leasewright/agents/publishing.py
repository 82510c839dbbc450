"""Makes a tool acceptable to every client, and turns a call of it back into what the tool takes."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

from leasewright.agents.names import property_name
from leasewright.agents.schemas import (
    PlainSchema,
    Schema,
    choices,
    is_inexact,
    items_of,
    values_of,
)
from leasewright.agents.tool import Answer, Call, Tool
from leasewright.errors import InvalidInput, message_of, with_hint
from leasewright.model import limits
from leasewright.model.values import clip

DESCRIPTION_LENGTH = 1_024
"""OpenAI's API refuses a longer one, and Claude Code cuts it at twice this."""

# Past this, a number is infinite in JavaScript.
_LONG_NUMBER = re.compile(r"-?[1-9][0-9]{15,307}")


def published(tool: Tool) -> Tool:
    plain = PlainSchema(tool.schema)

    async def run(call: Call) -> Answer:
        call.arguments = _meant(call.arguments, [tool.schema | {"type": "object"}], tool.schema, ())
        try:
            return await tool.run(call)
        except InvalidInput as error:
            words = message_of(error)
            notes = [
                f"Give the task's argument {real} as {name}."
                for real, name in plain.renamed.items()
                if re.search(rf"(?<!\w){re.escape(real)}(?!\w)", words)
            ]
            if not notes:
                raise
            raise InvalidInput(with_hint(words, " ".join(notes)), hint=error.hint) from None

    description = shortened(tool.description, DESCRIPTION_LENGTH)
    return replace(tool, description=description, schema=plain.schema, run=run)


def length_of(text: str) -> int:
    """As JavaScript counts it."""
    return len(text.encode("utf-16-le", "replace")) // 2


def shortened(text: str, length: int) -> str:
    text = clip(text, len(text))
    if length_of(text) <= length:
        return text
    return text.encode("utf-16-le")[: 2 * max(length - 1, 0)].decode("utf-16-le", "ignore") + "…"


def _meant(value: Any, allowed: list[Schema], root: Schema, place: tuple[str, ...]) -> Any:
    """The value with its real names and numbers. What is wrong with it is left to the tool."""
    if len(place) > limits.JSON_DEPTH:
        return value
    if isinstance(value, str):
        value = _spelled(value, allowed)
        if not isinstance(value, list | dict):
            return value
    if isinstance(value, dict):
        return _fields(value, [e for e in allowed if e.get("type") == "object"], root, place)
    if isinstance(value, list):
        arrays = [items_of(each) for each in allowed if each.get("type") == "array"]
        last = max((len(first) for first, _ in arrays), default=0)
        by_place = [
            _either([each for first, rest in arrays for each in first[at : at + 1] or rest], root)
            for at in range(last + 1)
        ]
        return [
            _meant(each, by_place[min(at, last)], root, (*place, str(at)))
            for at, each in enumerate(value)
        ]
    if _may_be_rounded(value, allowed):
        raise InvalidInput(
            f"Bad arguments. {clip('.'.join(place), 200)} has too many digits for a client to pass "
            "on exactly, and may have been rounded. Give it as text, in quotes."
        )
    return value


def _fields(
    given: dict[str, Any], objects: list[Schema], root: Schema, place: tuple[str, ...]
) -> dict[str, Any]:
    named = [each.get("properties", {}) for each in objects]
    real_names = {property_name(name): name for each in named for name in each}
    others = _either([schema for each in objects for schema in values_of(each)], root)
    meant = {}
    for name, value in given.items():
        if (real := real_names.get(name, name)) in meant:
            raise InvalidInput(f"Bad arguments. Give {real} once, as {property_name(real)}.")
        declared = [each[real] for each in named if real in each]
        allowed = _either(declared, root) if declared else others
        meant[real] = _meant(value, allowed, root, (*place, name))
    return meant


def _either(schemas: list[Any], root: Schema) -> list[Schema]:
    return [each for schema in schemas for each in choices(schema, root)] or [{}]


def _spelled(text: str, allowed: list[Schema]) -> Any:
    """Where it cannot be meant as text: a long number, or a list or an object in JSON."""
    types = {each.get("type") for each in allowed if text in each.get("enum", [text])}
    if types & {None, "string"}:
        return text
    types = {each.get("type") for each in allowed}
    if "integer" in types and _LONG_NUMBER.fullmatch(text):
        return int(text)
    if types & {"array", "object"} and text.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _may_be_rounded(value: Any, allowed: list[Schema]) -> bool:
    types = {each.get("type") for each in allowed}
    if any(each.get("format") == "decimal" for each in allowed):
        if isinstance(value, float) and float(f"{value:.15g}") != value:
            return True
    elif "number" in types and not types & {None, "integer"}:
        return False  # The task would round it too.
    # A long number that no float would give has come from a client that keeps every digit.
    with suppress(OverflowError):
        return is_inexact(value) and value in (float(value), Decimal(repr(float(value))))
    return False
