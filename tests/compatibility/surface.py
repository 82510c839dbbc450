"""Describes everything public, so that a release can be compared with the ones before it.

To record a release:
    python -m tests.compatibility.surface > tests/compatibility/surface-VERSION.json
"""

import dataclasses
import enum
import inspect
import json
import re
import tempfile
import typing

import leasewright
import leasewright.testing
from leasewright.settings import VARIABLES
from leasewright.tasks.blocking import _Either
from leasewright.testing import plugin
from leasewright.web.app import create_app
from leasewright.web.webhooks.settings import _Variables as WebhookSettings
from tests.support.commands import whole_command


def describe():
    """Maps each public name to its parameters, or to None."""
    found = {}
    for module in (leasewright, leasewright.testing):
        for name in module.__all__:
            _add(found, f"{module.__name__}.{name}", getattr(module, name))
    for client in (leasewright.Client(), leasewright.AsyncClient()):
        for part in ("jobs", "profiles", "accounts"):
            _add_members(found, f"{type(client).__name__}.{part}", type(getattr(client, part)))
    found |= {f"fixture {name}": None for name in vars(plugin) if name.startswith("leasewright_")}
    webhooks = WebhookSettings.model_config["env_prefix"]
    variables = [*VARIABLES.values(), *(webhooks + name for name in WebhookSettings.model_fields)]
    found |= {f"variable {name.upper()}": None for name in variables}
    _add_command(found, "command leasewright", whole_command())
    _add_routes(found)
    return dict(sorted(found.items()))


def _is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("leasewright")


def _is_function(thing):
    """Or one of our objects that stands for a function."""
    return inspect.isfunction(thing) or isinstance(thing, _Either)


def _add(found, name, thing):
    found[name] = None
    if inspect.ismodule(thing):
        for member, function in inspect.getmembers(thing, _is_function):
            if not member.startswith("_") and function.__module__ == thing.__name__:
                _add(found, f"{name}.{member}", function)
    elif inspect.isclass(thing):
        _add_members(found, name, thing)
        # Records are only read, so a later release may give them more fields.
        built_by_users = thing is leasewright.Schedule or not dataclasses.is_dataclass(thing)
        if built_by_users and _is_ours(thing.__init__):
            found[name] = _parameters(thing.__init__)
    elif _is_function(thing):
        found[name] = _parameters(thing)
        _add_returned(found, inspect.signature(thing).return_annotation, inspect.unwrap(thing))


def _add_members(found, name, cls):
    for base in filter(_is_ours, cls.__mro__):
        annotations = inspect.get_annotations(base)
        for member in [*vars(base), *annotations]:
            if not member.startswith(("_", "model_")) and f"{name}.{member}" not in found:
                _add(found, f"{name}.{member}", vars(base).get(member))
                _add_returned(found, annotations.get(member), base)
    for base in cls.__mro__[1:-1] if issubclass(cls, BaseException) else ():
        found[f"{name} is a {base.__name__}"] = None


def _add_returned(found, annotation, owner):
    """Records and enums are public through whatever returns them."""
    if isinstance(annotation, str):
        scope = vars(inspect.getmodule(owner))
        kinds = [
            getattr(scope.get(module), word, None) if module else scope.get(word)
            for module, word in re.findall(r"(?:(\w+)\.)?(\w+)", annotation)
        ]
    else:
        kinds = [annotation, *typing.get_args(annotation)]
    for kind in kinds:
        if inspect.isclass(kind) and _is_ours(kind) and f"returned {kind.__name__}" not in found:
            if issubclass(kind, enum.Enum):
                found[f"returned {kind.__name__}"] = None
                found |= {f"returned {kind.__name__} {each.value}": None for each in kind}
            elif dataclasses.is_dataclass(kind):
                _add(found, f"returned {kind.__name__}", kind)


def _parameters(function):
    """Each is spelled `name`, `name=default`, or with a leading `*` if it is keyword-only."""
    spelled = ["async"] if inspect.iscoroutinefunction(function) else ["plain"]
    for each in inspect.signature(function).parameters.values():
        if each.name != "self":
            stars = {each.KEYWORD_ONLY: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
            default = getattr(each.default, "__name__", repr(each.default))
            default = "" if each.default is each.empty else f"={default}"
            spelled.append(f"{stars}{each.name}{default}")
    return spelled


def _add_command(found, name, command):
    found[name] = None
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    found |= {f"{name} <argument {n}>": None for n in range(1, len(arguments) + 1)}
    for option in command.params:
        if option not in arguments:
            found |= {f"{name} {flag}": None for flag in [*option.opts, *option.secondary_opts]}
    for word, subcommand in getattr(command, "commands", {}).items():
        _add_command(found, f"{name} {word}", subcommand)


def _add_routes(found):
    with tempfile.TemporaryDirectory() as home, leasewright.Client(home=home) as client:
        spec = create_app(client, "t" * 32).openapi()
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            name = f"route {method.upper()} {path}"
            found[name] = None
            found |= {f"{name} {each['name']}": None for each in operation.get("parameters", ())}
    for name, schema in spec["components"]["schemas"].items():
        found |= {f"schema {name}.{field}": None for field in schema.get("properties", ())}


def breaks(released, current):
    """What a program written against `released` could trip over in `current`."""
    problems = [f"{name} is gone" for name in released if name not in current]
    for name, old in released.items():
        new = current.get(name, old)
        if old and not _accepts(new or [], old):
            problems.append(f"{name} changed from {old} to {new}")
    return problems


def _accepts(new, old):
    positional = [each for each in old if not each.startswith("*")]
    added = [each for each in new if each not in old]
    return (
        new[: len(positional)] == positional
        and set(old) <= set(new)
        and all("=" in each or each.startswith("**") for each in added)
    )


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in describe().items())
    print("{\n" + ",\n".join(lines) + "\n}")
