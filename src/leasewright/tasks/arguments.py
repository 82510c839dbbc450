"""Turns a job's stored arguments into the values that its task declares."""

import inspect
import json
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from leasewright.errors import InvalidInput
from leasewright.model.values import clip
from leasewright.tasks.flow import NOT_A_FILE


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

    def validate(self, given: Mapping[str, Any], *, from_table: bool = False) -> BaseModel:
        validated = self._convert(self._match_headers(given) if from_table else dict(given))
        if self._takes_paths:
            uploaded = set(_paths_in(dict(given)))
            for name, field in self._names.items():
                value = validated.model_dump(include={field}, exclude_unset=True)
                if not uploaded.issuperset(_paths_in(value)):
                    raise InvalidInput(
                        f"Bad arguments for task {self._task}: {name}: {NOT_A_FILE}."
                    )
        return validated

    @cached_property
    def _takes_paths(self) -> bool:
        """Whether a type other than `File` would turn a sender's text into a path."""
        return bool(re.search(r'"format": "[a-z-]*path"', json.dumps(self.schema())))

    def _convert(self, values: dict[str, Any]) -> BaseModel:
        try:
            return self._model.model_validate(values)
        except ValidationError as error:
            failure = error
        if (reread := _read_as_json(values, failure)) is not None:
            try:
                return self._model.model_validate(reread)
            except ValidationError as error:
                failure = error
        raise InvalidInput(clip(f"Bad arguments for task {self._task}: {self._list(failure)}."))

    def keywords(self, validated: BaseModel) -> dict[str, Any]:
        known = {name: getattr(validated, field) for name, field in self._names.items()}
        return known | (validated.model_extra or {})

    def schema(self) -> dict[str, Any]:
        try:
            return self._model.model_json_schema()
        except PydanticUserError:
            return {"type": "object", "properties": {name: {} for name in self._names}}

    def _match_headers(self, given: Mapping[str, Any]) -> dict[str, Any]:
        declared = {_header_key(name): name for name in self._names}
        matched: dict[str, Any] = {}
        for header, value in given.items():
            name = header if header in self._names else declared.get(_header_key(header), header)
            if name in matched:
                raise InvalidInput(f"Two columns give the argument {name} of task {self._task}.")
            matched[name] = value
        return matched

    def _list(self, failure: ValidationError) -> str:
        # Values are left out: one may be a password.
        problems = []
        for error in failure.errors(include_input=False, include_url=False):
            where = ".".join(map(str, error["loc"]))
            if error["type"] == "extra_forbidden" and len(error["loc"]) == 1:
                takes = ", ".join(self._names) or "none"
                problems.append(f"unknown argument {where} (it takes: {takes})")
            elif error["type"] == "missing":
                problems.append(f"{where} is missing")
            else:
                problem = error["msg"].removeprefix("Value error, ")
                problems.append(f"{where}: {problem}" if where else problem)
        return "; ".join(problems)


def _paths_in(value: Any) -> Iterator[PurePath]:
    if isinstance(value, PurePath):
        yield value
    elif isinstance(value, dict):
        yield from _paths_in([*value, *value.values()])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _paths_in(item)


def _header_key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def _read_as_json(values: dict[str, Any], failure: ValidationError) -> dict[str, Any] | None:
    """Let text stand for the list, object or choice that it spells, and one file for a list."""
    changed = {}
    for error in failure.errors():
        name = str(error["loc"][0]) if error["loc"] else ""
        value = values.get(name)
        if isinstance(value, Path) and error["type"] in ("list_type", "tuple_type"):
            changed[name] = [value]
        elif isinstance(value, str) and error["type"].endswith(("_type", "literal_error", "enum")):
            with suppress(ValueError, RecursionError):
                changed[name] = json.loads(value)
    return values | changed if changed else None
