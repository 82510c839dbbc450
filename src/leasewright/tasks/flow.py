"""`Flow`, for work that must not be submitted twice, and `File`, for its inputs."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema

from leasewright.errors import InvalidInput


def not_a_file() -> InvalidInput:
    hint = "Send it with --file NAME=PATH, or as a pathlib.Path."
    return InvalidInput("this is a file, and was given as text", hint=hint)


def _must_be_uploaded(value: object) -> Path:
    if isinstance(value, list) and value and all(isinstance(each, Path) for each in value):
        raise ValueError(f"it takes one file, and was given a list of {len(value)}")
    # Text would name a file on the worker, which is not the sender's to read.
    if not isinstance(value, Path):
        raise not_a_file()
    return value


File = Annotated[
    Path,
    BeforeValidator(_must_be_uploaded),
    WithJsonSchema({"type": "string", "format": "binary"}),
]
"""This marks an input file. On the worker it is a `Path` to a copy with the original name."""


class Flow(BaseModel):
    """A flow is work that is submitted once, awaited and collected. Its fields are its arguments.

    Define `submit`, and any of the other phases, with `def` or `async def`. Each takes what it
    needs of `page`, `request` and `job` by name; `poll` and `collect` may also take `receipt`.

    - `configure`: fill in the job's own workspace. No lock; safe to repeat.
    - `enter`: step into what all tabs share. Lock held; safe to repeat.
    - `submit`: do it, and return the receipt once the site confirms. Lock held; runs once.
    - `poll`: return whether the result is ready.
    - `collect`: download it. What this returns is the job's result.
    - `recover`: after a crash in `submit`, return the receipt or raise `NotSubmitted`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", protected_namespaces=())

    def __setattr__(self, name: str, value: Any) -> None:
        raise InvalidInput(
            f"Cannot set {name}: a flow is frozen, because its next phase may run on another "
            "machine. Put what later phases need in the receipt."
        )
