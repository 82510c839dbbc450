"""Parameters that are supplied by name, and the checks that registration makes of them."""

import inspect
import re
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from leasewright.errors import InvalidInput

# What each name may be annotated as, and what it is.
SUPPLIED = {
    "page": ("Page", "the job's tab"),
    "request": ("APIRequestContext", "the profile's APIRequestContext"),
    "job": ("Job|SyncJob", "the running job"),
    "receipt": (".*", "the receipt, in a flow's poll and collect"),
    "profile": ("Profile|str", "the profile, in a hook; a task has job.profile"),
}


class Step(NamedTuple):
    """A task, phase or hook, with the supplied names that it asks for."""

    function: Callable[..., Any]
    wants: tuple[str, ...]
    sync: bool = False
    """It is a plain `def`."""

    @property
    def needs_browser(self) -> bool:
        return "page" in self.wants or "request" in self.wants


def reserved(owner: str, name: str) -> InvalidInput:
    return InvalidInput(
        f"In {owner}, the name `{name}` is reserved for {SUPPLIED[name][1]}. If it is an argument "
        f"of yours, rename it, for example to `{name}_value`; if not, correct its annotation."
    )


def read_step(
    owner: str, function: Any, offered: Collection[str], *, method: bool = False
) -> tuple[Step, list[inspect.Parameter]]:
    """The step, and its other parameters."""
    sync = _is_sync(owner, function)
    wants, others = [], []
    for parameter in list(_signature(function).parameters.values())[method:]:
        name = parameter.name
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise InvalidInput(f"In {owner}, make `{name}` a parameter that can be passed by name.")
        if name not in SUPPLIED:
            others.append(parameter)
        elif name in offered and _fits(owner, parameter, sync):
            wants.append(name)
        else:
            raise reserved(owner, name)
    return Step(function, tuple(wants), sync), others


def _signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # Annotations are evaluated here, and may name what only type checkers import.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _is_sync(owner: str, function: Any) -> bool:
    if inspect.iscoroutinefunction(function):
        return False
    if not inspect.isroutine(function):
        raise InvalidInput(f"{owner} must be a function: write `def` or `async def`.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput(f"{owner} has a `yield`, so it would never run. Return a list.")
    if inspect.iscoroutinefunction(inspect.unwrap(function)):
        raise InvalidInput(
            f"{owner} is async, and a decorator has wrapped it in a plain `def`. "
            "Make the wrapper `async def` too."
        )
    return True


def read_closed_step(
    owner: str, function: Any, offered: Collection[str], *, method: bool = False
) -> Step:
    """A phase or a hook, which has no arguments of its own."""
    step, others = read_step(owner, function, offered, method=method)
    for other in others:
        if other.default is other.empty and other.kind is not other.VAR_KEYWORD:
            hint = " A flow's arguments are its fields." if method else ""
            raise InvalidInput(
                f"{owner} asks for `{other.name}`, and can be given only: "
                f"{', '.join(offered)}.{hint}"
            )
    return step


def _fits(owner: str, parameter: inspect.Parameter, sync: bool) -> bool:
    # By spelling, since the type may be imported only for type checkers.
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return True
    spelled = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    expected = rf"\b(?:{SUPPLIED[parameter.name][0]}|Any|object)\b"
    kind, ours, other = ("def", "sync", "async") if sync else ("async def", "async", "sync")
    if re.search(rf"\b{other}_api\b", spelled):
        raise InvalidInput(
            f"{owner} is written with `{kind}`, so its `{parameter.name}` is from "
            f"playwright.{ours}_api. Correct the import, or the kind of function."
        )
    return bool(re.search(expected, spelled))
