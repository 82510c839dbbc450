"""Turns a job's stored arguments into the values that its task declares."""

import difflib
import inspect
import json
import re
import shlex
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from pathlib import Path, PurePath
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import ErrorDetails

from leasewright.errors import InvalidInput
from leasewright.model import notation as notations
from leasewright.model.references import is_file
from leasewright.model.secret_arguments import secret_names
from leasewright.model.values import clip, header_key, quoted
from leasewright.model.work import OFFERED, NewJob, each_file
from leasewright.tasks.flow import NOT_A_FILE

# pydantic's names for text that it cannot read as a date or a number.
_UNPARSED: dict[str, notations.Kind] = {
    "date_parsing": "date",
    "date_from_datetime_parsing": "date",
    "date_from_datetime_inexact": "date",
    "datetime_parsing": "date",
    "datetime_from_date_parsing": "date",
    "int_parsing": "number",
    "float_parsing": "number",
    "decimal_parsing": "number",
}
_SHOWN = (*_UNPARSED, "bool_parsing", "enum", "literal_error", "time_parsing")


class Arguments:
    def __init__(self, task: str, model: type[BaseModel]) -> None:
        self._task = task
        self._model = model
        self._names = {field.alias or name: name for name, field in model.model_fields.items()}

    @classmethod
    def of_function(cls, task: str, function: Any, parameters: Sequence[inspect.Parameter]) -> Self:
        named = [each for each in parameters if each.kind is not each.VAR_KEYWORD]
        written = {
            each.name: Any if each.annotation is each.empty else each.annotation for each in named
        }
        try:
            types = typing.get_type_hints(
                SimpleNamespace(__annotations__=written),
                inspect.unwrap(function).__globals__,
                include_extras=True,
            )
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
        except (NameError, PydanticUserError) as error:
            problem = str(error).partition(". ")[0]
            raise InvalidInput(
                f"The arguments of task {task} must have types that JSON can be read into, "
                f"defined before it: {problem}."
            ) from None

    def validate(
        self, given: Mapping[str, Any], *, from_table: bool = False, notation: str | None = None
    ) -> BaseModel:
        """`notation` is the job's own: the convention of each cell that needs one."""
        try:
            return self._validate(given, from_table, notation)
        except _Refused as refused:
            raise self.complaint(refused.problems.values()) from None

    def check(self, job: NewJob) -> None:
        """Refuse a new job whose worker would. What other jobs will supply is not known yet."""
        if problems := self.problems(job):
            raise self.complaint(problems.values())

    def problems(self, job: NewJob) -> dict[tuple[Any, ...], str]:
        """What `check` finds, by its place in the arguments."""
        later = {
            name: [*each_file({name: value})] for name, value in (job.references or {}).items()
        }
        for name in job.files.keys() - later.keys():
            files = [*each_file({name: job.files[name]})]
            later |= {} if all(isinstance(each, Path) for each in files) else {name: files}
        problems: dict[tuple[Any, ...], str] = {
            (name,): text for name, each in later.items() if (text := self._mismatch(name, each[0]))
        }
        given = {**json.loads(job.args), **job.files}
        try:
            known = {name: value for name, value in given.items() if name not in later}
            self._validate(known, job.from_table, job.notation)
        except _Refused as refused:
            unjudged = {(name,) for name in later} | ({()} if later else set())
            problems |= {at: text for at, text in refused.problems.items() if at not in unjudged}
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
            return None if takes_any else self._unknown(name, from_table=False)
        if takes_files(described):
            return None if is_file(value) else f"{name} is a file, so use file_of for it"
        typed = described.keys() & {"type", "anyOf", "$ref"} and described.get("items") != {}
        return f"{name} does not take a file" if typed and is_file(value) else None

    def _validate(
        self, given: Mapping[str, Any], from_table: bool, notation: str | None
    ) -> BaseModel:
        values = self._match_headers(given) if from_table else dict(given)
        conventions = json.loads(notation) if notation else {}
        offered = self._match_headers(conventions.pop(OFFERED, {}))
        values = {name: value for name, value in offered.items() if self.takes(name)} | values
        conventions = self._match_headers(conventions) if from_table else conventions
        validated = self._convert(values, conventions if from_table or notation else None)
        if self._takes_paths:
            uploaded = set(_paths_in(dict(given)))
            for name, field in self._names.items():
                value = validated.model_dump(include={field}, exclude_unset=True)
                if not uploaded.issuperset(_paths_in(value)):
                    raise _Refused({(name,): f"{name}: {NOT_A_FILE}"})
        return validated

    def complaint(self, problems: Iterable[str]) -> InvalidInput:
        return InvalidInput(clip(f"Bad arguments for task {self._task}: {'; '.join(problems)}."))

    @cached_property
    def _takes_paths(self) -> bool:
        """Whether a type other than `File` would turn a sender's text into a path."""
        return bool(re.search(r'"format": "[a-z-]*path"', json.dumps(self.schema())))

    def _convert(self, given: dict[str, Any], conventions: dict[str, str] | None) -> BaseModel:
        """The task's own types and validators go first. What they refuse is then read anew."""
        values, unread = dict(given), {}

        def read_cell(name: str, kind: notations.Kind) -> None:
            try:
                values[name] = notations.read(kind, given[name], (conventions or {}).get(name))
            except InvalidInput as error:
                unread[name,] = f"{name}: {error}"

        for name in conventions or ():
            # Left alone, pydantic would take 1.200 for 1.2.
            if name in self._numbers and isinstance(given.get(name), str):
                read_cell(name, "number")
        for last_try in (False, True):
            try:
                validated, errors = self._model.model_validate(values), []
                break
            except ValidationError as failure:
                errors = failure.errors(include_input=False, include_url=False)
            if not last_try:
                values |= _read_as_json(values, errors)
                for error in errors if conventions is not None else ():
                    if (kind := _UNPARSED.get(error["type"])) and len(error["loc"]) == 1:
                        read_cell(str(error["loc"][0]), kind)
        if errors or unread:
            cells = None if conventions is None else given
            raise _Refused({error["loc"]: self._say(error, cells) for error in errors} | unread)
        return validated

    @cached_property
    def _numbers(self) -> set[str]:
        fields = self._model.model_fields
        return {name for name, field in self._names.items() if _is_number(fields[field].annotation)}

    def keywords(self, validated: BaseModel) -> dict[str, Any]:
        known = {name: getattr(validated, field) for name, field in self._names.items()}
        return known | (validated.model_extra or {})

    def schema(self) -> dict[str, Any]:
        return self._schema

    @cached_property
    def _schema(self) -> dict[str, Any]:
        try:
            return self._model.model_json_schema()
        except PydanticUserError:
            return {"type": "object", "properties": {name: {} for name in self._names}}

    def _match_headers(self, given: Mapping[str, Any]) -> dict[str, Any]:
        declared = {header_key(name): name for name in self._names}
        matched: dict[str, Any] = {}
        for header, value in given.items():
            name = header if header in self._names else declared.get(header_key(header), header)
            if name in matched:
                raise InvalidInput(f"Two columns give the argument {name} of task {self._task}.")
            matched[name] = value
        return matched

    def _say(self, error: ErrorDetails, cells: Mapping[str, Any] | None) -> str:
        where = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
            return self._unknown(where, from_table=cells is not None)
        if error["type"] == "missing":
            return f"{where} is missing"
        problem = error["msg"].removeprefix("Value error, ")
        if error["type"] == "int_parsing" and cells and where in cells:
            return f"{where}: {quoted(cells[where])} is not a whole number"
        # Other text is left out: it may be a password.
        if cells and where in cells and (where in self._numbers or error["type"] in _SHOWN):
            problem += f", not {quoted(cells[where])}"
        return f"{where}: {problem}" if where else problem

    def _unknown(self, name: str, *, from_table: bool) -> str:
        takes = f"unknown argument {name} (it takes: {', '.join(self._names) or 'none'})"
        return f"{takes}. {column_advice(name, self._names)}" if from_table else takes


class _Refused(Exception):
    def __init__(self, problems: Mapping[tuple[Any, ...], str]) -> None:
        self.problems = problems


def nearest_argument(header: str, arguments: Iterable[str]) -> str | None:
    keys = {header_key(name): name for name in arguments}
    words = header_key(header).split("_")
    near = difflib.get_close_matches(header_key(header), keys, 1) or [
        key for key in keys if key in words or "_".join(words) in key.split("_")
    ]
    return keys[near[0]] if near else None


def column_advice(header: str, arguments: Iterable[str]) -> str:
    """What to do about a column that is no argument. It ends without a full stop."""
    target = (near := nearest_argument(header, arguments)) or "ARGUMENT"
    return (
        f"{f'Did you mean {target}? ' if near else ''}Pass the column to the task with "
        f"--map {shlex.quote(f'{header}={target}')}, or only carry it to the export with "
        f"--keep {shlex.quote(header)} or --keep-extra"
    )


def takes_files(described: Mapping[str, Any]) -> bool:
    """Given an argument's JSON Schema."""
    inner = [*described.get("anyOf", ()), described.get("items")]
    return str(described.get("format")).endswith(("binary", "path")) or any(
        takes_files(each) for each in inner if isinstance(each, dict)
    )


def _is_number(annotation: Any) -> bool:
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _is_number(inner[0])
    if origin in (typing.Union, UnionType):
        return all(each is NoneType or _is_number(each) for each in inner)
    return annotation in (int, float, Decimal)


def _paths_in(value: Any) -> Iterator[PurePath]:
    if isinstance(value, PurePath):
        yield value
    elif isinstance(value, dict):
        yield from _paths_in([*value, *value.values()])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _paths_in(item)


def _read_as_json(values: dict[str, Any], errors: list[ErrorDetails]) -> dict[str, Any]:
    """Let text stand for the list, object or choice that it spells, and one file for a list."""
    changed = {}
    for error in errors:
        name = str(error["loc"][0]) if error["loc"] else ""
        value = values.get(name)
        if isinstance(value, Path) and error["type"] in ("list_type", "tuple_type"):
            changed[name] = [value]
        elif isinstance(value, str) and error["type"].endswith(("_type", "literal_error", "enum")):
            with suppress(ValueError, RecursionError):
                changed[name] = json.loads(value)
    return changed
