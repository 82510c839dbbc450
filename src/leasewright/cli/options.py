"""What several commands share: options, and the way to the store."""

import contextlib
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from enum import EnumType
from typing import TYPE_CHECKING, Annotated, Any, Literal, is_typeddict

import typer

from leasewright.model.declared import Option, fields

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.tasks.app import App

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProfileName = Annotated[str, typer.Argument(metavar="NAME", help="The profile.")]
LeaseWait = Annotated[
    str, typer.Option("--timeout", metavar="TIME", help="How long to wait for the lease.")
]
LEASE_WAIT = "2m"
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")]
LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option("--log-format", help="Log lines as text, or as one JSON object a line."),
]


def group(help: str, *, completion: bool = False) -> typer.Typer:
    # Plain help starts faster, and cannot take a user's text in an error for markup.
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=completion,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command an option for each field of a parameter such as `wanted: JobFilter`.

    That parameter gets the options that were given. A list repeats, and a boolean has `--no-`.
    """
    parameters, declared = [], {}
    for name, each in inspect.signature(command).parameters.items():
        if is_typeddict(each.annotation):
            declared[name] = fields(each.annotation)
            parameters += [_parameter(*field) for field in declared[name].items()]
        else:
            parameters.append(each.replace(kind=each.KEYWORD_ONLY))

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        gathered = {
            name: {key: value for key in keys if (value := given.pop(key)) is not None}
            for name, keys in declared.items()
        }
        command(**given, **gathered)

    # Typer reads both.
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering


def flag_of(name: str, option: Option) -> str:
    return option.flag or f"--{name.replace('_', '-')}"


def _parameter(name: str, option: Option) -> inspect.Parameter:
    flag = flag_of(name, option)
    if option.plain in (bool, bool | None) and not option.flag:
        flag += f"/--no-{flag[2:]}"
    shown = typer.Option(
        flag,
        metavar=option.metavar,
        help=option.help,
        rich_help_panel=option.panel,
        case_sensitive=not isinstance(option.plain, EnumType),
    )
    annotation: Any = Annotated[(option.typed or option.plain) | None, shown]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """For imports. What they load stays for good, so no collection looks at it, now or later."""
    before = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before:
            gc.freeze()
        gc.enable()


def connect() -> "Client":
    with loading():
        from leasewright.client.client import Client

    return Client()


def load(reference: str) -> "App":
    from leasewright.tasks.loading import load_app

    # Whatever the task file prints must not end up in the command's result.
    with contextlib.redirect_stdout(sys.stderr):
        return load_app(reference)


def seconds(option: str, text: str) -> float:
    from leasewright.model.values import check_seconds

    return check_seconds(option, text)
