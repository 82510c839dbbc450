"""What a tool is, and what every tool is given."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from leasewright.agents.names import is_tool_name
from leasewright.errors import InvalidInput

Answer = dict[str, Any]


class Effect(Enum):
    READS = auto()
    OWN_TAB = auto()
    """It changes something, but nothing that the site or the user would miss."""
    ACTS = auto()
    """It may spend money, or do what cannot be undone."""


@dataclass
class Call:
    arguments: dict[str, Any]
    agent: str
    """What the client calls itself."""
    status: str = field(default="Working.", init=False)
    """For the next report of progress."""
    arrived_at: float = field(default_factory=time.monotonic, init=False)
    """By `time.monotonic`. Its `--wait` counts from here."""
    so_far: Answer = field(default_factory=dict, init=False)
    """The answer if its time runs out now."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[Call], Awaitable[Answer]]
    effect: Effect
    repeatable: bool
    """A second call with the same arguments does no more than the first."""
    title: str | None = None
    """The real name of its task."""

    @property
    def names(self) -> list[str]:
        """A program may also call it by its task's name, if no other tool could ever have that."""
        return (
            [self.name, self.title] if self.title and not is_tool_name(self.title) else [self.name]
        )


class ToolArguments(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def of(cls, call: Call) -> Self:
        try:
            return cls.model_validate(call.arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise InvalidInput(f"Bad arguments. {'; '.join(problems)}.") from None


A = TypeVar("A", bound=ToolArguments)


def typed_tool(
    name: str,
    description: str,
    arguments: type[A],
    run: Callable[[A, Call], Awaitable[Answer]],
    effect: Effect,
    *,
    repeatable: bool = False,
) -> Tool:
    return Tool(
        name,
        description,
        arguments.model_json_schema(),
        lambda call: run(arguments.of(call), call),
        effect,
        repeatable or effect is Effect.READS,
    )
