"""Turns a job's stored arguments into the values that its task declares."""

import difflib
import inspect
import json
import re
import shlex
import typing
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import ErrorDetails

from leasewright.errors import (
    Hint,
    InvalidInput,
    LeasewrightError,
    hint_of,
    message_of,
    placed,
    without_hint,
)
from leasewright.model import limits
from leasewright.model.complaints import EXAMPLES, plain
from leasewright.model.references import is_file
from leasewright.model.secret_arguments import secret_names
from leasewright.model.values import clip, from_json, header_key, quoted
from leasewright.model.work import OFFERED, NewJob, each_file
from leasewright.tasks.flow import not_a_file
from leasewright.tasks.typed_text import Place, Reader, Shape, leaves

ZONED = "x-time-zone"
"""In the schema of a date and time: true if it must have a time zone, and false if it must not."""
OWN_FORMAT = "x-own-format"
"""In the schema of a date or a time whose text the task's own validator reads first."""
# pydantic's names for errors whose text is no secret, and so is shown.
_SHOWN = ("enum", "literal_error")
# What Python 3.14 and later put in an annotation, at any depth, for a name that is not defined.
_UNDEFINED = re.compile(r"ForwardRef\(('[^']*'|\"[^\"]*\"), (?:is_class=True, )?owner=")


class Arguments:
    def __init__(self, task: str, model: type[BaseModel]) -> None:
        self._task = task
        self._declared = model

    def resolve(self) -> None:
        """Not done at registration, since a flow's field may name a type that comes after it."""
        with _resolving(self._task):
            self._declared.model_rebuild(_parent_namespace_depth=0)
            _refuse_undefined(self._declared.model_fields)

    @cached_property
    def _model(self) -> type[BaseModel]:
        self.resolve()
        return self._declared

    @cached_property
    def _names(self) -> dict[str, str]:
        return {field.alias or name: name for name, field in self._model.model_fields.items()}

    @cached_property
    def _by_header(self) -> dict[str, str]:
        return {header_key(name): name for name in self._names}

    @classmethod
    def of_function(cls, task: str, function: Any, parameters: Sequence[inspect.Parameter]) -> Self:
        named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
        written = {
            each.name: Any if each.annotation is each.empty else each.annotation for each in named
        }
        with _resolving(task):
            types = typing.get_type_hints(
                SimpleNamespace(__annotations__=written),
                inspect.unwrap(function).__globals__,
                include_extras=True,
            )
            _refuse_undefined(types)
            # Aliases let an argument have any name, such as `json` or `copy`.
            fields: dict[str, Any] = {
                f"argument_{index}": (
                    Annotated[types[each.name], Field(alias=each.name)],
                    ... if each.default is each.empty else each.default,
                )
                for index, each in enumerate(named)
            }
            config = ConfigDict(extra="forbid" if len(named) == len(parameters) else "allow")
            return cls(task, create_model(task, __config__=config, **fields))

    def validate(
        self,
        given: Mapping[str, Any],
        *,
        from_table: bool = False,
        notation: str | None = None,
        submitted: bool = False,
    ) -> BaseModel:
        """`notation` is the job's own: the convention of each cell that needs one.

        Once a job may have been `submitted`, doubt about a cell would only lose its result.
        """
        try:
            return self._validate(given, from_table, notation, submitted)
        except _Refused as refused:
            raise self.complaint(refused.problems.values()) from None

    def check(self, job: NewJob) -> None:
        """Refuse a new job whose worker would. What other jobs will supply is not known yet."""
        if problems := self.problems(job):
            raise self.complaint(problems.values())

    def problems(self, job: NewJob) -> dict[Place, LeasewrightError]:
        """What `check` finds, by its place in the arguments."""
        if not (job.references or job.files):
            try:
                self._validate(from_json(job.args), job.from_table, job.notation)
            except _Refused as refused:
                return dict(refused.problems)
            return {}
        later = {
            name: [*each_file({name: value})] for name, value in (job.references or {}).items()
        }
        for name in job.files.keys() - later.keys():
            files = [*each_file({name: job.files[name]})]
            later |= {} if all(isinstance(each, Path) for each in files) else {name: files}
        problems: dict[Place, LeasewrightError] = {
            (name,): InvalidInput(text)
            for name, each in later.items()
            if (text := self._mismatch(name, each[0]))
        }
        given = {**json.loads(job.args), **job.files}
        try:
            known = {name: value for name, value in given.items() if name not in later}
            self._validate(known, job.from_table, job.notation)
        except _Refused as refused:
            unjudged = {(name,) for name in later} | ({()} if later else set())
            problems |= {at: each for at, each in refused.problems.items() if at not in unjudged}
        return problems

    @cached_property
    def secrets(self) -> frozenset[str]:
        return secret_names(self.schema())

    def takes(self, name: str) -> bool:
        return name in self._names

    def takes_files(self, name: str) -> bool:
        return takes_files(self.schema().get("properties", {}).get(name, {}))

    def _mismatch(self, name: str, value: Any) -> str | None:
        described = self.schema().get("properties", {}).get(name)
        if described is None:
            takes_any = self._model.model_config.get("extra") == "allow"
            return None if takes_any else self._unknown(name)
        if takes_files(described):
            return None if is_file(value) else f"{name} is a file, so use file_of for it"
        typed = described.keys() & {"type", "anyOf", "$ref"} and described.get("items") != {}
        return f"{name} does not take a file" if typed and is_file(value) else None

    def _validate(
        self,
        given: Mapping[str, Any],
        from_table: bool,
        notation: str | None,
        submitted: bool = False,
    ) -> BaseModel:
        values = self._match_headers(given) if from_table else dict(given)
        conventions = from_json(notation) if notation else {}
        if offered := conventions.pop(OFFERED, None):
            offered = self._match_headers(offered)
            values = {name: value for name, value in offered.items() if self.takes(name)} | values
        if from_table and conventions:
            conventions = self._match_headers(conventions)
        validated = self._convert(
            values, conventions if from_table or notation else None, from_table, submitted
        )
        if self._takes_paths:
            uploaded = set(_paths_in(dict(given)))
            for name, field in self._names.items():
                value = validated.model_dump(include={field}, exclude_unset=True)
                if not uploaded.issuperset(_paths_in(value)):
                    raise _Refused({(name,): placed(name, not_a_file())})
        return validated

    def complaint(self, problems: Collection[LeasewrightError]) -> InvalidInput:
        each = "; ".join(message_of(problem).rstrip(".") for problem in problems)
        hint = Hint.of(*(problem.hint for problem in list(problems)[: limits.PROBLEMS_SHOWN]))
        end = "" if each.endswith("?") else "."
        return InvalidInput(clip(f"Bad arguments for task {self._task}: {each}{end}"), hint=hint)

    @cached_property
    def _takes_paths(self) -> bool:
        """Whether a type other than `File` would turn a sender's text into a path."""
        return bool(re.search(r'"format": "[a-z-]*path"', json.dumps(self.schema())))

    def _convert(
        self,
        given: dict[str, Any],
        conventions: dict[str, str] | None,
        from_table: bool,
        submitted: bool,
    ) -> BaseModel:
        reader, written = Reader(self._shape, conventions), dict(given)
        while True:
            values = reader.read(written)
            try:
                validated, errors = self._model.model_validate(values), []
            except ValidationError as failure:
                errors = failure.errors(include_url=False)
            if not (errors or reader.has_left_any):
                break
            if reader.reconsider({} if errors else self.keywords(validated), errors):
                continue
            spelled = _read_as_json(values, errors, reader.problems)
            if not (spelled := {k: v for k, v in spelled.items() if written[k] is given[k]}):
                break
            written |= spelled
        if errors or (reader.problems and not submitted):
            cells = None if conventions is None else given
            said = {
                e["loc"]: self._say(_without_union_labels(e, values), cells, from_table)
                for e in errors
                if not reader.explains(e)
            }
            raise _Refused(said | reader.problems)
        return validated

    @cached_property
    def _shape(self) -> Shape:
        return Shape.of(self._model)

    def keywords(self, validated: BaseModel) -> dict[str, Any]:
        known = {name: getattr(validated, field) for name, field in self._names.items()}
        return known | (validated.model_extra or {})

    def schema(self) -> dict[str, Any]:
        return self._schema

    @cached_property
    def _schema(self) -> dict[str, Any]:
        try:
            schema = self._model.model_json_schema(schema_generator=_JsonSchema)
        except PydanticUserError:
            return {"type": "object", "properties": {name: {} for name in self._names}}
        # A flow that contains itself comes as a reference, where nothing would find its arguments.
        if ref := schema.pop("$ref", None):
            schema |= schema["$defs"][ref.rpartition("/")[2]]
        return schema

    def _match_headers(self, given: Mapping[str, Any]) -> dict[str, Any]:
        declared, matched = self._by_header, {}
        for header, value in given.items():
            name = header if header in self._names else declared.get(header_key(header), header)
            if name in matched:
                raise InvalidInput(f"Two columns give the argument {name} of task {self._task}.")
            matched[name] = value
        return matched

    def _say(
        self, error: ErrorDetails, cells: Mapping[str, Any] | None, from_table: bool
    ) -> InvalidInput:
        where = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
            unknown = self._unknown(where)
            return (
                stray_column(f"{unknown}.", where, self._names)
                if from_table
                else InvalidInput(unknown)
            )
        if error["type"] == "missing":
            return InvalidInput(f"{where} is missing")
        hint = hint_of(error.get("ctx", {}).get("error"))
        if hint:
            error = error | {"msg": without_hint(error["msg"], hint).rstrip(".")}
        # Other text is left out: it may be a password.
        shape = self._shape.fields(where)
        shown = (shape.scalars and not shape.contested) or error["type"].endswith(_SHOWN)
        problem = plain(error, quoted(cells[where]) if cells and where in cells and shown else None)
        return InvalidInput(f"{where}: {problem}" if where else problem, hint=hint)

    def _unknown(self, name: str) -> str:
        return f"unknown argument {name} (it takes: {', '.join(self._names) or 'none'})"


@contextmanager
def _resolving(task: str) -> Iterator[None]:
    try:
        yield
    except (NameError, AttributeError) as error:
        problem = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The arguments of task {task} have a type that cannot be found: {problem}. Their "
            "types are needed to run it, so define or import that before the task, and not under "
            "TYPE_CHECKING."
        ) from None
    except PydanticUserError as error:
        problem = str(error).partition(". ")[0]
        raise InvalidInput(
            f"The arguments of task {task} must have types that JSON can be read into, "
            f"defined before it: {problem}."
        ) from None


def _refuse_undefined(types: Mapping[str, Any]) -> None:
    """Inside `Annotated`, pydantic passes over such a name, and with it a limit or a validator."""
    if found := _UNDEFINED.search(repr(types)):
        raise NameError(f"{found[1]} is not defined")


class _JsonSchema(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        """One argument such as a `Callable` must not hide which others are secrets or files."""
        return {}

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        """Unmarked, a `Decimal` could not be told from `float | str` without the task's code."""
        described = super().decimal_schema(schema)
        described.get("anyOf", [described])[-1]["format"] = "decimal"
        return described

    def bytes_schema(self, schema: Any) -> dict[str, Any]:
        """Bytes are sent as text, and would be taken for a `File`."""
        described = super().bytes_schema(schema)
        if described.get("format") == "binary":
            del described["format"]
        return described

    def datetime_schema(self, schema: Any) -> dict[str, Any]:
        needs = schema.get("tz_constraint")
        return super().datetime_schema(schema) | (
            {} if needs is None else {ZONED: needs != "naive"}
        )

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        return _read_by_task(super().function_before_schema(schema))

    def function_wrap_schema(self, schema: Any) -> dict[str, Any]:
        return _read_by_task(super().function_wrap_schema(schema))


def _read_by_task(described: dict[str, Any]) -> dict[str, Any]:
    timed = any(each.get("format") in EXAMPLES for each in described.get("anyOf", [described]))
    return described | {OWN_FORMAT: True} if timed else described


class _Refused(Exception):
    def __init__(self, problems: Mapping[Place, LeasewrightError]) -> None:
        self.problems = problems


def nearest_argument(header: str, arguments: Iterable[str]) -> str | None:
    keys = {header_key(name): name for name in arguments}
    words = header_key(header).split("_")
    near = difflib.get_close_matches(header_key(header), keys, 1) or [
        key for key in keys if key in words or "_".join(words) in key.split("_")
    ]
    return keys[near[0]] if near else None


def stray_column(problem: str, header: str, arguments: Iterable[str]) -> InvalidInput:
    """The error for a column that is no argument."""
    target = (near := nearest_argument(header, arguments)) or "ARGUMENT"
    hint = (
        "Pass the column to the task with "
        f"--map {shlex.quote(f'{header}={target}')}, or only carry it to the export with "
        f"--keep {shlex.quote(header)} or --keep-extra."
    )
    return InvalidInput(f"{problem} Did you mean {near}?" if near else problem, hint=hint)


def takes_files(described: Mapping[str, Any]) -> bool:
    """Given an argument's JSON Schema."""
    if parts := described.get("prefixItems"):
        return all(isinstance(each, dict) and takes_files(each) for each in parts)
    inner = [*described.get("anyOf", ()), described.get("items")]
    return str(described.get("format")).endswith(("binary", "path")) or any(
        takes_files(each) for each in inner if isinstance(each, dict)
    )


def _without_union_labels(error: ErrorDetails, values: Mapping[str, Any]) -> ErrorDetails:
    """Text has no parts, so what follows its argument's name is pydantic's name for a type."""
    name = error["loc"][:1]
    is_whole = name and isinstance(text := values.get(str(name[0])), str) and text == error["input"]
    return error | {"loc": name} if is_whole else error


def _paths_in(value: Any) -> Iterator[PurePath]:
    return (each for each in leaves(value) if isinstance(each, PurePath))


def _read_as_json(
    values: dict[str, Any], errors: list[ErrorDetails], unread: Container[Any]
) -> dict[str, Any]:
    """Let text stand for the list, object or choice that it spells, and one file for a list."""
    changed = {}
    for error in errors:
        name = str(error["loc"][0]) if error["loc"] else ""
        value = values.get(name)
        if isinstance(value, Path) and error["type"] in ("list_type", "tuple_type"):
            changed[name] = [value]
        elif isinstance(value, str) and error["type"].endswith(("_type", "literal_error", "enum")):
            with suppress(ValueError, RecursionError):
                # JSON would settle a number that has two meanings.
                if isinstance(spelled := json.loads(value), list | dict) or (name,) not in unread:
                    changed[name] = spelled
    return changed
