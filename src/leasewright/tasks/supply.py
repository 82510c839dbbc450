"""Parameters that are supplied by name, and the checks that registration makes of them."""

import inspect
import re
from collections.abc import Callable, Collection, Coroutine
from typing import Any, NamedTuple

from leasewright.errors import InvalidInput

AsyncFunction = Callable[..., Coroutine[Any, Any, Any]]

# What each name may be annotated as, and what it is.
SUPPLIED = {
    "page": ("Page", "the job's tab"),
    "request": ("APIRequestContext", "the profile's APIRequestContext"),
    "job": ("Job", "the running job"),
    "receipt": (".*", "the receipt, in a flow's poll and collect"),
    "profile": ("Profile|str", "the profile, in a hook; a task has job.profile"),
}


class Step(NamedTuple):
    """A task, phase or hook, with the supplied names that it asks for."""

    function: AsyncFunction
    wants: tuple[str, ...]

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
    if not inspect.iscoroutinefunction(function):
        raise InvalidInput(
            f"{owner} must be async: write `async def`, and await Playwright's calls."
        )
    wants, others = [], []
    for parameter in list(inspect.signature(function).parameters.values())[method:]:
        name = parameter.name
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise InvalidInput(f"In {owner}, make `{name}` a parameter that can be passed by name.")
        if name not in SUPPLIED:
            others.append(parameter)
        elif name in offered and _fits(parameter):
            wants.append(name)
        else:
            raise reserved(owner, name)
    return Step(function, tuple(wants)), others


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


def _fits(parameter: inspect.Parameter) -> bool:
    # By spelling, since the type may be imported only for type checkers.
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return True
    spelled = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    expected = rf"\b(?:{SUPPLIED[parameter.name][0]}|Any|object)\b"
    return "sync_api" not in spelled.replace("async_api", "") and bool(re.search(expected, spelled))
