"""A task's name and arguments, as a tool has them."""

import copy
import re
from collections.abc import Collection, Iterable
from typing import Any

from leasewright.agents.permissions import Permissions
from leasewright.model import limits
from leasewright.tasks.arguments import takes_files
from leasewright.tasks.spec import TaskSpec

_KEY = {
    "type": "string",
    "minLength": 1,
    "maxLength": limits.KEY_LENGTH,
    "description": "A name that you choose for this piece of work, such as fox-poster-1.",
}


def tool_names(tasks: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """A task whose name is `taken`, or is none for a tool, gets one that is close."""
    names: dict[str, str] = {}
    for task in tasks:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", task)
        while name in taken or name in names.values():
            name = f"task_{name}"
        names[task] = name
    return names


def schema_of(spec: TaskSpec, permissions: Permissions) -> dict[str, Any]:
    schema = copy.deepcopy(spec.arguments.schema())
    schema.pop("description", None)
    own = {
        _outward(spec, name): _as_paths(each) if takes_files(each) else each
        for name, each in schema.get("properties", {}).items()
    }
    required = [_outward(spec, name) for name in schema.get("required", ())]
    required += ["profile"] * (len(permissions.profiles) != 1) + ["key"] * spec.flags.flow
    properties = own | {"profile": permissions.profile_schema, "key": _KEY}
    return schema | {"type": "object", "properties": properties, "required": required}


def arguments_of(spec: TaskSpec, given: dict[str, Any]) -> dict[str, Any]:
    """The task's own, from those of a call without its `profile` and `key`."""
    renamed = _outward(spec, "key")
    return {"key" if name == renamed else name: value for name, value in given.items()}


def _outward(spec: TaskSpec, name: str) -> str:
    """A task's own argument `key` makes room for ours."""
    outward = name
    while name == "key" and spec.arguments.takes(outward):
        outward += "_argument"
    return outward


def _as_paths(described: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in described:
        return described | {"anyOf": [*map(_as_paths, described["anyOf"])]}
    if isinstance(described.get("items"), dict):
        return described | {"items": _as_paths(described["items"])}
    if described.pop("format", None):
        words = described.get("description", "")
        described["description"] = f"{words} A file's path, in the server's folder.".strip()
    return described
