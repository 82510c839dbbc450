"""A task's description and arguments, as a tool has them."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from leasewright.agents.permissions import Permissions
from leasewright.agents.publishing import DESCRIPTION_LENGTH, length_of, shortened
from leasewright.agents.schemas import REAL_NAME, Schema, choices, items_of
from leasewright.agents.tool import Answer, Call, Effect, Tool
from leasewright.model import limits
from leasewright.tasks.arguments import takes_files
from leasewright.tasks.spec import TaskSpec

_KEY = {
    "type": "string",
    "minLength": 1,
    "maxLength": limits.KEY_LENGTH,
    "description": "A name that you choose for this piece of work, such as fox-poster-1.",
}
_OURS = ("profile", "key")
_ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def task_tool(
    spec: TaskSpec,
    name: str,
    terms: Iterable[str | None],
    permissions: Permissions,
    run: Callable[[Call], Awaitable[Answer]],
) -> Tool:
    """`terms` end the description. A long docstring is cut to leave room for them."""
    start = "" if name == spec.name else f"Runs the task {spec.name}.\n\n"
    about, end = spec.record().description, "\n\n".join(filter(None, terms))
    short = shortened(about, DESCRIPTION_LENGTH - length_of(f"{start}\n\n{end}"))
    description = start + "\n\n".join(filter(None, [short, end]))
    schema = _schema_of(spec, permissions) | ({} if short == about else {"description": about})
    return Tool(name, description, schema, run, Effect.ACTS, spec.flags.flow, title=spec.name)


def arguments_of(spec: TaskSpec, given: dict[str, Any], permissions: Permissions) -> dict[str, Any]:
    """The task's own, with its files found, from those of a call without `profile` and `key`."""
    schema = spec.arguments.schema()
    real_names = {_outward(spec, name): name for name in _OURS}
    arguments = {real_names.get(name, name): value for name, value in given.items()}
    for name in filter(spec.arguments.takes_files, arguments):
        allowed = choices(schema["properties"][name], schema)
        arguments[name] = _with_files(arguments[name], allowed, schema, permissions)
    return arguments


def _schema_of(spec: TaskSpec, permissions: Permissions) -> Schema:
    schema = {word: each for word, each in spec.arguments.schema().items() if word != "description"}
    own = {
        _outward(spec, name): _as_paths(each) | {REAL_NAME: name}
        for name, each in schema.get("properties", {}).items()
    }
    required = [_outward(spec, name) for name in schema.get("required", ())]
    required += ["profile"] * (len(permissions.profiles) != 1) + ["key"] * spec.flags.flow
    properties = own | {"profile": permissions.profile_schema, "key": _KEY}
    return schema | {"type": "object", "properties": properties, "required": required}


def _outward(spec: TaskSpec, name: str) -> str:
    """A task's own argument `profile` or `key` makes room for ours."""
    outward = name
    while name in _OURS and outward in spec.arguments.schema().get("properties", {}):
        outward += "_argument"
    return outward


def _as_paths(described: Schema) -> Schema:
    if not takes_files(described):
        return described
    for word in ("anyOf", "prefixItems"):
        if word in described:
            return described | {word: [*map(_as_paths, described[word])]}
    if "items" in described:
        return described | {"items": _as_paths(described["items"])}
    words = f"{described.get('description', '')} A file's path, in the server's folder.".strip()
    return {w: each for w, each in described.items() if w != "format"} | {"description": words}


def _with_files(value: Any, allowed: list[Schema], root: Schema, permissions: Permissions) -> Any:
    if isinstance(value, list):
        parts = [part for each in allowed for parts in items_of(each) for part in parts]
        inner = [each for part in parts for each in choices(part, root)] or allowed
        return [_with_files(each, inner, root, permissions) for each in value]
    if not isinstance(value, str) or not any(map(takes_files, allowed)):
        return value
    # Other text stays a path, so that a mistyped one is refused and is not paid for as a prompt.
    is_text = any(
        value in each["enum"] if "enum" in each else _ADDRESS.match(value)
        for each in allowed
        if each.get("type") == "string" and not takes_files(each)
    )
    return value if is_text else permissions.file(value)
