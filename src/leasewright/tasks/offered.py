"""An app that stands in for a task whose code is not here, made from the schema that it offered.

It knows the arguments' types and limits, but not the task's own validators, and cannot run.
"""

import datetime
import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal, Union

from pydantic import AwareDatetime, ConfigDict, Field, NaiveDatetime, SecretStr, create_model

from leasewright.model.records import TaskRecord
from leasewright.tasks.app import App, registry_of
from leasewright.tasks.arguments import ZONED, Arguments
from leasewright.tasks.flow import File

_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "object": dict,
    "null": None,
}
_FORMATS = {
    "binary": File,
    "password": SecretStr,
    "date": datetime.date,
    "date-time": datetime.datetime,
    "time": datetime.time,
    "duration": datetime.timedelta,
    "decimal": Decimal,
}
_LIMITS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
}
# A type that contains itself is checked only so far.
_DEEPEST = 6


def app_for(task: TaskRecord) -> App:
    app = App()

    @app.task(name=task.name)
    async def stand_in() -> None: ...

    tasks, model = (
        registry_of(app).tasks,
        _model(task.arguments, task.arguments.get("$defs", {}), 0),
    )
    tasks[task.name] = replace(tasks[task.name], arguments=Arguments(task.name, model))
    return app


def _model(described: Mapping[str, Any], definitions: Mapping[str, Any], depth: int) -> Any:
    required = described.get("required", ())
    fields: dict[str, Any] = {
        f"argument_{index}": (
            Annotated[_type(each, definitions, depth + 1), Field(alias=name)],
            ... if name in required else None,
        )
        for index, (name, each) in enumerate(described.get("properties", {}).items())
    }
    closed = described.get("additionalProperties") is False
    config = ConfigDict(extra="forbid" if closed else "allow", regex_engine="python-re")
    return create_model("Arguments", __config__=config, **fields)


def _type(described: Any, definitions: Mapping[str, Any], depth: int) -> Any:
    if depth > _DEEPEST or not isinstance(described, dict):
        return Any
    if "$ref" in described:
        described = definitions.get(described["$ref"].rpartition("/")[2], {})
    if "anyOf" in described:
        return Union[tuple(_type(each, definitions, depth + 1) for each in described["anyOf"])]  # noqa: UP007
    if choices := described.get("enum", [described["const"]] if "const" in described else None):
        return Literal[tuple(choices)]
    if "properties" in described:
        return _model(described, definitions, depth)
    kind: Any = _FORMATS.get(described.get("format", "")) or _TYPES.get(described.get("type"), Any)
    if ZONED in described:
        kind = AwareDatetime if described[ZONED] else NaiveDatetime
    if described.get("type") == "array":
        kind = list[_type(described.get("items"), definitions, depth + 1)]  # type: ignore[misc]
    limits = {_LIMITS[name]: value for name, value in described.items() if name in _LIMITS}
    if kind is str and _is_pattern(described.get("pattern")):
        limits["pattern"] = described["pattern"]
    return Annotated[kind, Field(**limits)] if limits and kind is not Any else kind


def _is_pattern(pattern: Any) -> bool:
    """A worker's patterns are Rust's, of which Python reads most."""
    try:
        return bool(re.compile(pattern))
    except (TypeError, re.error):
        return False
