"""Rewrites a JSON Schema in the part of that language which all clients and models accept.

One keyword that a client or its model's API dislikes makes it refuse every tool. So only a few
are passed on, and the rest are said in the description. The server checks them all on each call.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from leasewright.agents.names import property_name
from leasewright.model.values import clip
from leasewright.tasks.arguments import OWN_FORMAT, ZONED, takes_files
from leasewright.tasks.typed_text import leaves

Schema = dict[str, Any]

EXACT = 2**53 - 1
"""JavaScript rounds whole numbers that are larger."""
REAL_NAME = "x-real-name"
"""In the schema of an argument that has already been given another name."""

_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_ANNOTATIONS = ("title", "description", "default", REAL_NAME)
_STRUCTURE = ("properties", "required", "additionalProperties", "items", "prefixItems")
_UNSAID = {*_ANNOTATIONS, *_STRUCTURE, "type", "$ref", "$defs", "writeOnly", OWN_FORMAT}
_DEPTH = 10
# Written out at every use, models that refer to each other would grow without bound.
_REPEATS = 50
_WORDS_LENGTH = 4_000


def choices(schema: Any, root: Schema, seen: tuple[str, ...] = ()) -> list[Schema]:
    """The alternatives that a schema allows, each of one type. One with no type allows anything."""
    if not isinstance(schema, dict):
        return [{}]
    own = {word: value for word, value in schema.items() if word not in _ANNOTATIONS}
    if (ref := own.pop("$ref", None)) is not None:
        target = root.get("$defs", {}).get(str(ref).rpartition("/")[2], {})
        about = {word: target[word] for word in ("title", "description") if word in target}
        found = [] if ref in seen else choices(target, root, (*seen, ref))
        return [_both({"$ref": ref} | about | each, own) for each in found]
    if parts := own.pop("allOf", None):
        found = choices(own, root, seen)
        for part in parts:
            found = [_both(one, other) for one in choices(part, root, seen) for other in found]
        return found
    if parts := own.pop("anyOf", None) or own.pop("oneOf", None):
        # pydantic needs the tag to pick a model, even if each has a default for it.
        if isinstance(tag := own.pop("discriminator", None), dict):
            own = _both(own, {"required": [tag.get("propertyName")]})
        return [
            _both(each | {word: part[word] for word in part.keys() & {"description"}}, own)
            for part in (each if isinstance(each, dict) else {} for each in parts)
            for each in choices(part, root, seen)
        ]
    if "const" in own:
        own["enum"] = [own.pop("const")]
    declared = own.pop("type", "object" if "properties" in own else None)
    if isinstance(listed := own.get("enum"), list):
        kinds = _TYPES | ({int: "number"} if float in map(type, listed) else {})
        by_type: dict[str, list[Any]] = {} if listed else {"string": []}
        for value in listed:
            by_type.setdefault(kinds.get(type(value), "string"), []).append(value)
        return [own | {"type": kind, "enum": values} for kind, values in by_type.items()]
    types = declared if isinstance(declared, list) else [declared]
    return [own | {"type": each} for each in types if each in _TYPES.values()] or [own]


def _both(one: Schema, other: Schema) -> Schema:
    both = one | other
    if properties := one.get("properties", {}) | other.get("properties", {}):
        both["properties"] = properties
    return both | ({"required": names} if (names := _required(one) + _required(other)) else {})


def _required(schema: Schema) -> list[str]:
    return names if isinstance(names := schema.get("required"), list) else []


def items_of(array: Schema) -> tuple[list[Any], list[Any]]:
    """The schemas of its first items in their order, and the one for the rest if it has one."""
    first, rest = array.get("prefixItems", []), array.get("items", False)
    if isinstance(rest, list):
        return rest, []
    return first, [rest] if rest is not False else []


def values_of(mapping: Schema) -> list[Any]:
    """The schemas for those of an object's values that it does not name."""
    others = mapping.get("additionalProperties")
    return [*mapping.get("patternProperties", {}).values(), *([others] if others else [])]


def is_inexact(value: Any) -> bool:
    """Whether it holds a number that JavaScript would round, or that JSON cannot spell."""
    return any(isinstance(each, int | float) and not abs(each) <= EXACT for each in leaves(value))


class PlainSchema:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._written: set[str] = set()
        self._repeats = 0
        self.renamed: dict[str, str] = {}
        """The published name of each argument, at any depth, whose real name is another."""
        # Not through `choices`, since no alternatives may stand at the top.
        top = self._choice(root | {"type": "object"}, ())
        top.pop("title", None)
        self.schema: Schema = {"properties": {}} | top

    def _any_of(self, schema: Any, around: tuple[str, ...], name: str | None = None) -> Schema:
        """`around` has the `$ref`, or nothing, of each object and array that this is inside."""
        about = schema if isinstance(schema, dict) else {}
        allowed, default = choices(schema, self._root) or [{}], about.get("default")
        if name is not None and default is None and "default" in about:
            # Leaving it out says the same, and Codex takes any alternatives for text.
            allowed = [each for each in allowed if each.get("type") != "null"] or allowed
        first, *others = _distinct(self._alternatives(allowed, default, around))
        words = [about.get("description"), first.pop("description", None)]
        if name is not None and (real := about.get(REAL_NAME, name)) != property_name(name):
            self.renamed[real] = property_name(name)
            words.insert(0, f"The task calls this {real}.")
        title = about.get("title")
        if title and str(title) != (about.get(REAL_NAME, name) or "").title().replace("_", " "):
            first["title"] = clip(str(title), _WORDS_LENGTH)
        if default is not None and all(each.get("format") != "password" for each in allowed):
            if others or not _is_plain(default):
                words.append(f"The default is {_spell(default)}.")
            else:
                first["default"] = default
        # Gemini allows nothing beside `anyOf`.
        return _one_of([_with_words(first, words), *others])

    def _alternatives(
        self, allowed: list[Schema], default: Any, around: tuple[str, ...]
    ) -> Iterator[Schema]:
        for each in allowed:
            yield from [self._choice(each, around)] if "type" in each else _anything()
        whole = [each for each in allowed if each.get("type") == "integer"]
        if whole and is_inexact([whole, default]):
            yield {"type": "string", "description": "A whole number of over 15 digits, as text."}

    def _choice(self, schema: Schema, around: tuple[str, ...]) -> Schema:
        kind, ref = schema["type"], schema.get("$ref", "")
        plain: Schema = {"type": kind}
        words = [schema.get("description")]
        if title := schema.get("title"):
            plain["title"] = clip(str(title), _WORDS_LENGTH)
        if kind in ("object", "array"):
            self._repeats += ref in self._written
            is_known = ref in self._written and (ref in around or self._repeats > _REPEATS)
            if is_known or len(around) > _DEPTH:
                items = {"items": _one_of(_anything())} if kind == "array" else {}
                same = f"It is like the other {title or 'one'} in this schema."
                return _with_words(plain | items, [same] if is_known else words)
            self._written.update([ref] if ref else [])
            around = (*around, ref)
        if kind == "object":
            plain |= self._object(schema, around)
        elif kind == "array":
            first, rest = ([self._any_of(e, around) for e in each] for each in items_of(schema))
            plain["items"] = _one_of(_distinct(first + rest) or _anything())
            if len(_distinct(first + rest)) > 1:
                words.append(f"Its items are, in this order: {', '.join(map(_label, first))}.")
        for word, value in schema.items():
            if _is_accepted(word, value):
                plain[word] = value
            elif word not in _UNSAID and kind != "null":
                words.append(self._say(word, value, around))
        return _with_words(plain, words)

    def _object(self, schema: Schema, around: tuple[str, ...]) -> Schema:
        plain: Schema = {}
        if named := schema.get("properties"):
            required = [name for name in dict.fromkeys(_required(schema)) if name in named]
            plain["properties"] = {
                property_name(name): self._any_of(each, around, name)
                for name, each in named.items()
            }
            plain["required"] = [*map(property_name, required)]
        if any(each not in (True, {}) for each in values_of(schema)):
            plain["additionalProperties"] = self._any_of({"anyOf": values_of(schema)}, around)
        elif "additionalProperties" in schema or not named:
            plain["additionalProperties"] = schema.get("additionalProperties") is not False
        return plain

    def _say(self, word: str, value: Any, around: tuple[str, ...]) -> str:
        if word == "enum":
            return f"One of: {_spell(value)[1:-1]}." if value else "No value is allowed."
        if word == "pattern":
            return f"It must match the regular expression {value}"
        if word == "patternProperties":
            return f"Its names must match the regular expression {'|'.join(value)}"
        if word == ZONED:
            return f"Give it {'with' if value else 'without'} a time zone."
        if word == "format" and value == "decimal":
            return "A decimal number, as text if it has over 15 digits."
        if word == "format" and takes_files({word: value}):
            return "A file, which cannot be given in this place."
        if word in ("propertyNames", "contentSchema") and "$ref" in _spell(value):
            value = self._any_of(value, around)
        return f"{word}: {_spell(value)}."


def _is_accepted(word: str, value: Any) -> bool:
    if word == "enum":
        # Gemini takes only text, and no empty text.
        return bool(value) and _is_plain(value) and all(isinstance(e, str) and e for e in value)
    if word in _COUNTS:
        return type(value) is int and 0 <= value <= EXACT
    return word in ("minimum", "maximum") and type(value) in (int, float) and _is_plain(value)


def _is_plain(value: Any) -> bool:
    """Whether it is a scalar, or a list of them, that reaches a model as it is."""
    return not is_inexact(value) and all(
        each == clip(each, len(each)) if isinstance(each, str) else isinstance(each, int | float)
        for each in (value if isinstance(value, list) else [value])
    )


def _anything(lists: int = 2) -> list[Schema]:
    """Gemini needs a type everywhere, and VS Code the items of every array."""
    flat: list[Schema] = [{"type": each} for each in ("string", "number", "boolean", "null")]
    flat.append({"type": "object", "additionalProperties": True})
    return flat + ([{"type": "array", "items": _one_of(_anything(lists - 1))}] if lists else [])


def _distinct(schemas: Iterable[Schema]) -> list[Schema]:
    flat = (each for schema in schemas for each in schema.get("anyOf", [schema]))
    return [*{json.dumps(each): each for each in flat}.values()]


def _one_of(schemas: list[Schema]) -> Schema:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _label(schema: Schema) -> str:
    return " or ".join(
        f"{each['type']} ({each['title']})" if "title" in each else each["type"]
        for each in schema.get("anyOf", [schema])
    )


def _with_words(schema: Schema, words: list[Any]) -> Schema:
    said = "\n".join(clip(str(each), _WORDS_LENGTH) for each in dict.fromkeys(words) if each)
    return schema | {"description": said} if said else schema


def _spell(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
