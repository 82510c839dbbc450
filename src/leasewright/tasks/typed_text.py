"""Finds the text in an argument that is to become a date, a time or a number, and reads it.

Left alone, pydantic would take 46112 for a moment in 1970, and 1.200 for 1.2.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import ErrorDetails, SchemaValidator, ValidationError

from leasewright.errors import InvalidInput, LeasewrightError, placed
from leasewright.model import limits
from leasewright.tasks import notation

Place = tuple[Any, ...]
Schema = Mapping[str, Any]

# In a union, the first of these that can read a text gets it.
_KINDS: dict[str, notation.Kind] = {
    "decimal": "number",
    "float": "float",
    "int": "whole number",
    "datetime": "date",
    "date": "date",
    "time": "time",
    "timedelta": "duration",
    "bool": "truth value",
}
_NUMBERS = ("int", "float", "decimal")
_OWN_VALIDATORS = ("function-before", "function-wrap")
_TAKE_TEXT = ("str", "any", "function-plain", "literal", "enum")
_INNER = ("schema", "json_schema", "lax_schema", "arguments_schema")
# As a Unix time, this is in March 1973. A number below it is far more likely a sheet's date.
_FIRST_TIMESTAMP = 100_000_000


class Shape:
    """What may stand at one place in the arguments, according to pydantic's core schema.

    It is `contested` if the task's own validator sees the text first, or a union may keep it.
    """

    def __init__(
        self, schemas: Iterable[tuple[Schema, bool]], definitions: dict[str, Schema]
    ) -> None:
        self._definitions = definitions
        self._choices = [each for schema, own in schemas for each in self._open(schema, own)]
        self._parts: dict[Any, Shape] = {}
        self.scalars = [(_type_of(each), each) for each, _ in self._choices if _type_of(each)]
        self.scalars.sort(key=lambda pair: list(_KINDS).index(pair[0]))
        types = {each["type"] for each, _ in self._choices}
        self.is_listed = not types.isdisjoint(("literal", "enum"))
        self.is_free = types <= {"any", "function-plain", "str", "none"}
        self.contested = any(
            own or (each["type"] in _TAKE_TEXT and not _type_of(each))
            for each, own in self._choices
        )

    @classmethod
    def of(cls, model: type[BaseModel]) -> "Shape":
        return cls([(model.__pydantic_core_schema__, False)], {})

    def _open(self, schema: Any, own: bool) -> Iterator[tuple[Schema, bool]]:
        if isinstance(schema, tuple):  # A union's choice, with its label.
            schema = schema[0]
        self._definitions |= {each["ref"]: each for each in schema.get("definitions", ())}
        own = own or schema["type"] in _OWN_VALIDATORS or bool(schema.get("custom_init"))
        if "schema_ref" in schema:
            inner = [self._definitions[schema["schema_ref"]]]
        elif choices := schema.get("choices") or schema.get("steps", ())[:1]:
            inner = [*(choices.values() if isinstance(choices, dict) else choices)]
        else:
            inner = [schema[key] for key in _INNER if isinstance(schema.get(key), dict)]
        if not inner or schema["type"] == "json":
            yield schema, own
        else:
            for each in inner:
                yield from self._open(each, own)

    @cached_property
    def fields(self) -> Callable[[str], "Shape"]:
        """As `part`, but quick enough for every argument of every row."""
        return lru_cache(1024)(self.part)

    def part(self, key: str | int | None) -> "Shape":
        """The shape of an object's field, a list's item or, for None, an object's names."""
        schemas = [(part, own) for each, own in self._choices for part in _parts_of(each, key)]
        # A list's items and a dict's values share one shape, however many there are.
        shared = tuple((id(schema), own) for schema, own in schemas)
        if shared not in self._parts:
            self._parts[shared] = Shape(schemas, self._definitions)
        return self._parts[shared]


def _type_of(schema: Schema) -> str:
    """The type in `_KINDS` that the schema makes of text, if any."""
    listed = schema.get("expected") or [each.value for each in schema.get("members", ())]
    if types := {type(each) for each in listed}:
        return "int" if types == {int} else "float" if types <= {int, float} else ""
    return str(schema["type"]) if schema["type"] in _KINDS else ""


def _parts_of(schema: Schema, key: str | int | None) -> list[Schema]:
    fields = schema.get("fields") or schema.get("arguments_schema") or ()
    if schema["type"] in ("any", "function-plain"):
        return [schema]
    if key is None:
        return [schema["keys_schema"]] if "keys_schema" in schema else []
    if isinstance(key, int):
        items = schema.get("items_schema") or (fields if isinstance(fields, list) else [])
        items = items if isinstance(items, list) else [items]
        return items[key : key + 1] or items[-1:]
    named = fields.items() if isinstance(fields, dict) else [(f["name"], f) for f in fields]
    found = [f for name, f in named if key in (name, *leaves(f.get("validation_alias")))]
    return found or [schema[rest] for rest in ("values_schema", "extras_schema") if rest in schema]


class _Doubt(NamedTuple):
    argument: str
    text: str
    misread: list[Any]
    """What pydantic by itself would make of the text."""


class Reader:
    """Reads the arguments of one job. `conventions` is None unless they came from a file.

    Contested text is left as it is, until `reconsider` finds that only pydantic has read it.
    """

    def __init__(self, shape: Shape, conventions: Mapping[str, str] | None) -> None:
        self._shape, self._conventions = shape, conventions
        self._left: list[_Doubt] = []
        self._overruled: set[tuple[str, str]] = set()
        self._refused: set[tuple[str, str]] = set()
        self.problems: dict[Place, LeasewrightError] = {}

    @property
    def has_left_any(self) -> bool:
        return bool(self._left)

    def read(self, given: Mapping[str, Any]) -> dict[str, Any]:
        self._left.clear()
        self._refused.clear()
        self.problems.clear()
        values, shape_of = dict(given), self._shape.fields
        for name, value in given.items():
            if not (shape := shape_of(name)).is_free:
                values[name] = self._read(value, shape, (name,))
        return values

    def reconsider(self, results: Mapping[str, Any], errors: list[ErrorDetails]) -> bool:
        """Given what validation made of the arguments, returns whether to read them again."""
        failed = {*map(_cause, errors)} - {
            _cause(each) for each in errors if each["type"] in ("value_error", "assertion_error")
        }
        known = len(self._overruled)
        for argument, text, misread in self._left:
            made = leaves(results.get(argument)) if misread else ()
            if (argument, text) in failed or any(
                type(each) is type(wrong) and (each == wrong or each != each)
                for each in made
                for wrong in misread
            ):
                self._overruled.add((argument, text))
        return len(self._overruled) > known

    def explains(self, error: ErrorDetails) -> bool:
        """Whether one of `problems` is about the same text."""
        return _cause(error) in self._refused

    def _read(self, value: Any, shape: Shape, place: Place) -> Any:
        if shape.is_free or len(place) > limits.JSON_DEPTH:
            return value
        if isinstance(value, list):
            return [self._read(v, shape.part(at), (*place, at)) for at, v in enumerate(value)]
        if isinstance(value, dict):
            names = [self._read(name, shape.part(None), (*place, name)) for name in value]
            parts = [self._read(v, shape.part(str(k)), (*place, k)) for k, v in value.items()]
            return dict(zip(names, parts, strict=True)) if len({*names}) == len(names) else value
        if not shape.scalars:
            return value
        if isinstance(value, str):
            return self._scalar(value, shape, place)
        is_date = _KINDS[shape.scalars[0][0]] == "date"
        if is_date and type(value) in (int, float) and 0 < value < _FIRST_TIMESTAMP:
            return self._scalar(value, shape, place)
        return value

    def _scalar(self, value: Any, shape: Shape, place: Place) -> Any:
        argument, text = place[0], str(value).strip()
        convention = (self._conventions or {}).get(argument)
        try:
            read, problem = _reading(text, shape, convention), None
        except InvalidInput as error:
            read, problem = value, error
        if read == value and not problem:
            return value
        if shape.contested and (argument, text) not in self._overruled:
            self._left.append(_Doubt(argument, text, _as_pydantic_reads(text, shape)))
            return value
        # Text that is plainly of another kind is left to pydantic, if that lists the choices, and
        # outside a file, where it may be a password.
        if problem and (
            (self._conventions is not None and not shape.is_listed)
            or isinstance(problem, notation.Ambiguous)
            or _as_pydantic_reads(text, shape)
        ):
            self.problems[place] = placed(".".join(map(str, place)), problem)
            self._refused.add((argument, text))
        return read


def _reading(text: str, shape: Shape, convention: str | None) -> Any:
    problems = []
    for name, _ in shape.scalars:
        try:
            plain = notation.read(_KINDS[name], text, convention)
            if name not in _NUMBERS or shape.scalars[-1][0] in _NUMBERS:
                return plain
            # As text, a date or a truth value of the same union could still take it.
            return _as_number(plain, shape)
        except InvalidInput as error:
            problems.append(error)
    raise max(problems, key=lambda each: isinstance(each, notation.Ambiguous))


def _as_number(plain: str, shape: Shape) -> Any:
    for name, schema in reversed(shape.scalars):
        for number in _validated(schema, plain) if name in _NUMBERS else ():
            return number
    raise InvalidInput(f"{plain} is not among the numbers that it takes")


def _as_pydantic_reads(text: str, shape: Shape) -> list[Any]:
    """Without an enum, which may have names of its own for its numbers."""
    plain = [schema for _, schema in shape.scalars if schema["type"] != "enum"]
    return [each for schema in plain for each in _validated(schema, text)]


def _validated(schema: Any, text: str) -> list[Any]:
    try:
        return [SchemaValidator(schema).validate_python(text)]
    except ValidationError:
        return []


def _cause(error: ErrorDetails) -> tuple[Any, str]:
    scalar = isinstance(error["input"], str | int | float)
    return next(iter(error["loc"]), None), str(error["input"]).strip() if scalar else ""


def leaves(value: Any) -> Iterator[Any]:
    """The values inside lists, objects and models, however deep, with the keys of dicts."""
    if isinstance(value, BaseModel):
        yield from leaves([each for _, each in value])
    elif is_dataclass(value):
        yield from leaves([getattr(value, name, None) for name in value.__dataclass_fields__])
    elif isinstance(value, dict):
        yield from leaves([*value, *value.values()])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from leaves(item)
    else:
        yield value
