"""A set of options is declared once, as a `TypedDict` whose fields are each marked by an `Option`.

    class Paging(TypedDict, total=False):
        limit: Annotated[int, Option("At most this many.", "N", check=_limit)]

Python takes it as `**paging: Unpack[Paging]`, and the other faces are made from `fields(Paging)`.
Help and completion load a declaration, so its module must import nothing slow.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, get_args


class Option(NamedTuple):
    """What the faces need to know about one field."""

    help: str
    metavar: str | None = None
    check: Callable[[Any], Any] | None = None
    """Raises `InvalidInput`, or returns the value in the form that is used from then on."""
    plain: Any = None
    """Its type on the command line and in JSON, if Python takes more than they can spell."""
    flag: str | None = None
    """Its spelling on the command line. By default it has hyphens, and a switch has `--no-` too."""
    typed: Any = None
    """Its type on the command line, if that cannot spell the plain one either."""
    panel: str | None = None
    """The heading that it stands under in a command's help."""


@cache
def fields(declaration: type) -> Mapping[str, Option]:
    """Each field's `Option`, in order, with `plain` filled in."""
    found = {}
    for name, annotation in declaration.__annotations__.items():
        kind, option, *_ = get_args(annotation)
        found[name] = option._replace(plain=option.plain or kind)
    return found


def checked(declaration: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values that are not None, each as its check returns it.

    An unknown name is a `TypeError`, as it is for a function that spells out its keywords.
    """
    known, values = fields(declaration), {}
    for name, value in given.items():
        if name not in known:
            raise TypeError(
                f"Got an unexpected keyword argument {name!r}. "
                f"{declaration.__name__} has: {', '.join(known)}."
            )
        if value is not None:
            check = known[name].check
            values[name] = check(value) if check else value
    return values
