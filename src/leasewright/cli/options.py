"""What several commands share: options, and the way to the store."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from leasewright.client.client import Client
    from leasewright.tasks.app import App

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProfileName = Annotated[str, typer.Argument(metavar="NAME", help="The profile.")]
LeaseWait = Annotated[
    str, typer.Option("--timeout", metavar="TIME", help="How long to wait for the lease.")
]
LEASE_WAIT = "2m"
LogFormat = Annotated[
    Literal["text", "json"],
    typer.Option("--log-format", help="Log lines as text, or as one JSON object a line."),
]
Encoding = Annotated[
    str | None,
    typer.Option("--encoding", metavar="NAME", help="The file's encoding, if it is not UTF-8."),
]
Sheet = Annotated[
    str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of an Excel file.")
]
HiddenRows = Annotated[
    Literal["skip", "send"] | None,
    typer.Option("--hidden-rows", help="What to do with rows that are hidden or filtered out."),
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
