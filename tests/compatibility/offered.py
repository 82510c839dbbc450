"""Prints what the Leasewright on the path offers: a place and a word on each line.

A manual names a flag or a field, and leaves to its prose what has it. The release itself knows.
"""

import dataclasses
import functools
import inspect
import re
import sys
import tempfile
import typing

import leasewright
import leasewright.testing
from leasewright.settings import VARIABLES
from leasewright.testing import plugin
from leasewright.web.app import create_app
from tests.support.commands import whole_command


def offered():
    yield from (f"variable {name}" for name in VARIABLES.values())
    yield from (f"fixture {name}" for name in vars(plugin) if name.startswith("leasewright_"))
    yield from of_command("leasewright", whole_command())
    for module in (leasewright, leasewright.testing):
        for name in module.__all__:
            yield from of_name(f"{module.__name__} {name}", getattr(module, name))
    for client in (leasewright.Client(), leasewright.AsyncClient()):
        for part in ("jobs", "batches", "profiles", "accounts", "tokens"):
            yield from of_name(f"{type(client).__name__} {part}", type(getattr(client, part)))
    with tempfile.TemporaryDirectory() as home, leasewright.Client(home=home) as client:
        spec = create_app(client, "t" * 32).openapi()
    for path, methods in spec["paths"].items():
        for method, route in methods.items():
            yield (place := f"{re.sub('{.*?}', 'ID', path)} {method.upper()}")
            asked = [each for each in route.get("parameters", ()) if each["in"] != "path"]
            yield from (f"{place} parameter {each['name']}" for each in asked)
            for part in ("requestBody", "responses"):
                yield from fields(f"{place} {part}", route.get(part), spec["components"]["schemas"])


def of_command(place, command):
    yield place
    for option in command.params:
        flags = [*option.opts, *option.secondary_opts]
        yield from (f"{place} {flag}" for flag in flags if flag.startswith("-"))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from of_command(f"{place} {word}", subcommand)


def of_name(place, thing):
    yield place
    if inspect.ismodule(thing):
        for name, function in inspect.getmembers(thing, callable):
            if name[0] != "_" and getattr(function, "__module__", None) == thing.__name__:
                yield from of_name(f"{place} {name}", function)
    elif inspect.isclass(thing):
        for name in members(thing):
            member = getattr(thing, name, None)
            yield from of_name(f"{place} {name}", None if inspect.isclass(member) else member)
        if issubclass(thing, BaseException):
            yield from (f"{place} is a {base.__name__}" for base in thing.__mro__[1:])
        elif thing is leasewright.Schedule or not dataclasses.is_dataclass(thing):
            yield from of_function(place, thing.__init__)
    elif callable(thing):
        yield from of_function(place, thing)


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("leasewright")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    return [name for name in names if name[0] != "_"]


def of_function(place, function):
    signature = inspect.signature(function)
    scope = getattr(inspect.unwrap(function), "__globals__", {})

    def classes_in(annotation):
        if not isinstance(annotation, str):
            inner = [each for part in typing.get_args(annotation) for each in classes_in(part)]
            return [annotation, *inner] if inspect.isclass(annotation) else inner
        found = [
            getattr(scope.get(module), word, None) or scope.get(word) or defined(word)
            for module, word in re.findall(r"(?:(\w+)\.)?(\w+)", annotation)
        ]
        return [*filter(inspect.isclass, found)]

    for number, each in enumerate(signature.parameters.values()):
        if each.kind is each.VAR_KEYWORD:
            for options in filter(typing.is_typeddict, classes_in(each.annotation)):
                yield from (f"{place} takes {name}" for name in options.__annotations__)
        elif each.kind is not each.VAR_POSITIONAL and each.name != "self":
            yield f"{place} takes {each.name}"
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{place} takes as argument {number} {each.name}"
    for record in filter(dataclasses.is_dataclass, classes_in(signature.return_annotation)):
        yield from (f"{place} returns {name}" for name in members(record))


@functools.cache
def defined(name):
    """Our class of that name, for an annotation whose import only a type checker makes."""
    getattr(leasewright, name, None)  # Public names are imported on first use.
    ours = [module for path, module in sys.modules.items() if path.startswith("leasewright")]
    return next((vars(each)[name] for each in ours if inspect.isclass(vars(each).get(name))), None)


def fields(place, schema, named, within=()):
    """The fields and the choices in a part of an OpenAPI document, whatever its types are named."""
    if isinstance(schema, list):
        for each in schema:
            yield from fields(place, each, named, within)
    elif isinstance(schema, dict):
        named = named | schema.get("$defs", {})
        for key, value in schema.items():
            if key == "$ref" and value not in within:
                yield from fields(place, named[value.rpartition("/")[2]], named, (*within, value))
            elif key == "enum":
                yield from (f"{place} {choice}" for choice in value)
            elif key == "properties":
                for name, field in value.items():
                    yield f"{place} {name}"
                    yield from fields(f"{place} {name}", field, named, within)
            elif key != "$defs":
                yield from fields(place, value, named, within)


if __name__ == "__main__":
    print("\n".join(offered()))
