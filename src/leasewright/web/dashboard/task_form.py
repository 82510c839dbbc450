"""The fields of a task's enqueue form, from the JSON Schema of its arguments and the options."""

import json
from typing import Any, NamedTuple

from leasewright.model import declared
from leasewright.model.job_options import ROUTE_FIELDS
from leasewright.model.records import JobRecord
from leasewright.model.secret_arguments import secret_names
from leasewright.model.secrets import MASK
from leasewright.model.values import header_key
from leasewright.tasks.arguments import OWN_FORMAT, ZONED
from leasewright.web.dashboard import time_fields

# Not `maxlength`, which would cut pasted text without a word. The server checks that and the rest.
_LIMITS = {"minimum": "min", "maximum": "max"}
_CONTROLS: dict[Any, dict[str, str]] = {
    int | None: {"type": "number", "data-kind": "integer"},
    list[int] | None: {"data-kind": "integers", "placeholder": "12, 13"},
}


class FormField(NamedTuple):
    name: str
    kind: str
    """`text`, `password`, `integer`, `number`, `choice`, `file`, `files`, `json`, or a key of
    `time_fields.CONTROLS`."""
    required: bool
    description: str
    default: str
    choices: list[tuple[str, str]]
    """Each as JSON, and as it is shown."""
    limits: dict[str, Any]
    """As attributes of its control."""
    value: str = ""
    kept: str = ""
    """The edited job's file, secret or reference, which stays if the field is left empty."""
    zones: tuple[time_fields.Zone, ...] = ()
    how: str = ""
    """How a date, a time or a length of time is written, and which time zone it means."""


def fields(schema: dict[str, Any], original: JobRecord | None = None) -> list[FormField]:
    given = {header_key(name): each for name, each in (original.args if original else {}).items()}
    unshown = original.files | original.references if original else {}
    files = {header_key(name): each for name, each in unshown.items() if each != "missing"}
    secrets = secret_names(schema)
    definitions = schema.get("$defs", {})
    schema = _resolve(schema, definitions)
    found = []
    for name, described in schema.get("properties", {}).items():
        shape = _resolve(described, definitions)
        choices = [True, False] if shape.get("type") == "boolean" else shape.get("enum", [])
        default = described.get("default")
        kind = "choice" if choices else _kind(shape, definitions)
        value, kept = given.get(key := header_key(name)), files.get(key, "")
        if value == MASK or (key in secrets and value is not None):
            value, kept = None, "its value"
        if kind in ("integer", "number") and isinstance(value, str) and not _is_plain(value):
            kind = "text"
        field = FormField(
            name=name,
            kind=kind,
            limits={html: shape[limit] for limit, html in _LIMITS.items() if limit in shape},
            value=_typed(value, kind, choices),
            kept=", ".join(kept) if isinstance(kept, list) else kept,
            required=name in schema.get("required", ()) and not kept,
            description=described.get("description", ""),
            default="" if default is None else _shown(default),
            choices=[(json.dumps(choice), _shown(choice)) for choice in choices],
        )
        if OWN_FORMAT in described or OWN_FORMAT in shape:
            field = field._replace(how=time_fields.READ_BY_TASK)
        elif kind in ("text", "json"):
            field = _with_time(field, shape, definitions)
        found.append(field)
    return found


def _with_time(field: FormField, shape: dict[str, Any], definitions: dict[str, Any]) -> FormField:
    """With a picker, unless that could not hold the value whole or other types are taken too."""
    parts = [shape, *shape.get("anyOf", ()), shape.get("items", {})]
    formats = [
        _resolve(each, definitions).get("format") for each in parts if isinstance(each, dict)
    ]
    own, zoned = formats[0], shape.get(ZONED)
    if own in time_fields.CONTROLS and (picked := time_fields.picked(own, field.value, zoned)):
        value, zones, how = picked
        limits = time_fields.CONTROLS[own]
        return field._replace(kind=own, limits=limits, value=value, zones=zones, how=how)
    if own == "duration":
        value, default = map(time_fields.length_in_words, (field.value, field.default))
        field = field._replace(value=value, default=default)
    return field._replace(how=time_fields.how_to_write(formats))


def start_time(original: JobRecord | None) -> FormField:
    """An edited job has its own only if it ended before that time came."""
    at, ended = (original.run_at, original.finished_at) if original else (None, None)
    value, zones, _ = time_fields.start_at(at if at and ended and at > ended else None)
    limits = time_fields.CONTROLS["date-time"]
    return FormField("run_at", "date-time", False, "", "", [], limits, value, zones=zones)


def options(declaration: type) -> list[tuple[str, str, dict[str, str]]]:
    """Each one's name, help and attributes. The route has a control of its own."""
    return [
        (name, option.help, _CONTROLS.get(option.plain | None, {}))
        for name, option in declared.fields(declaration).items()
        if name not in ROUTE_FIELDS
    ]


def plain_arguments(original: JobRecord | None) -> str:
    """For a task that has no form."""
    args = {name: each for name, each in original.args.items() if each != MASK} if original else {}
    return json.dumps(args, ensure_ascii=False, indent=2) if args else ""


def _is_plain(cell: str) -> bool:
    """A number field would show nothing for a cell such as 1.200,5, and take 1.200 for 1.2."""
    return cell.isascii() and cell.isdecimal()


def _typed(value: Any, kind: str, choices: list[Any]) -> str:
    """A job from a sheet or the command line has text where the task wants a number or a choice."""
    if value is None:
        return ""
    if kind == "choice":
        spellings = {s.casefold(): c for c in choices for s in (_shown(c), json.dumps(c), str(c))}
        return json.dumps(
            spellings.get(value.casefold(), value) if isinstance(value, str) else value
        )
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
