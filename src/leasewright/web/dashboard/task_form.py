"""The fields of a task's enqueue form, from the JSON Schema of its arguments."""

import json
from typing import Any, NamedTuple


class FormField(NamedTuple):
    name: str
    kind: str
    """`text`, `password`, `integer`, `number`, `choice`, `file`, `files` or `json`."""
    required: bool
    description: str
    default: str
    choices: list[tuple[str, str]]
    """Each as JSON, and as it is shown."""


def fields(schema: dict[str, Any]) -> list[FormField]:
    definitions = schema.get("$defs", {})
    schema = _resolve(schema, definitions)
    found = []
    for name, declared in schema.get("properties", {}).items():
        shape = _resolve(declared, definitions)
        choices = [True, False] if shape.get("type") == "boolean" else shape.get("enum", [])
        default = declared.get("default")
        found.append(
            FormField(
                name=name,
                kind="choice" if choices else _kind(shape, definitions),
                required=name in schema.get("required", ()),
                description=declared.get("description", ""),
                default="" if default is None else _shown(default),
                choices=[(json.dumps(choice), _shown(choice)) for choice in choices],
            )
        )
    return found


def _resolve(shape: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Look through `X | None`, and through a reference."""
    options = [each for each in shape.get("anyOf", ()) if each.get("type") != "null"]
    if len(options) == 1:
        shape = options[0]
    referred: dict[str, Any] = definitions.get(shape.get("$ref", "").rpartition("/")[2], shape)
    return referred


def _kind(shape: dict[str, Any], definitions: dict[str, Any]) -> str:
    kind = shape.get("type")
    if kind == "string":
        return {"binary": "file", "password": "password"}.get(shape.get("format", ""), "text")
    if kind == "array" and _resolve(shape.get("items", {}), definitions).get("format") == "binary":
        return "files"
    if kind in ("array", "object"):
        return "json"
    # The task's own types convert text, as they do for the command line.
    return str(kind) if kind in ("integer", "number") else "text"


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
