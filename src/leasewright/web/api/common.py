"""What the routes share."""

import asyncio
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import EnumType
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from leasewright.client.client import Client
from leasewright.model import declared
from leasewright.model.limits import JOB_ID
from leasewright.model.values import header_key
from leasewright.web import limits

T = TypeVar("T")

_LOOK_EVERY = 0.25


async def _client(request: Request) -> Client:
    client: Client = request.state.client
    return client


TheClient = Annotated[Client, Depends(_client)]
JobId = Annotated[int, Path(ge=0, le=JOB_ID)]
QuestionId = Annotated[int, Path(ge=0, le=JOB_ID)]
Cursor = Annotated[int | None, Query(ge=0, le=JOB_ID)]
Limit = Annotated[int, Query(ge=1, le=limits.PAGE_SIZE)]
Amount = int | float | str
Budget = Amount | list[str] | dict[str, Amount | None]
LeaseWait = Annotated[
    float, Query(ge=0, le=limits.WAIT_SECONDS, description="Seconds to wait for the lease.")
]


class Body(BaseModel):
    """A misspelt field is an error, and `true` is not a number."""

    model_config = ConfigDict(extra="forbid", strict=True)


B = TypeVar("B", bound=Body)


def with_fields(declaration: type) -> Callable[[type[B]], type[B]]:
    """Give a body each field of the declaration. One that is left out is None."""
    added: dict[str, Any] = {
        name: (option.plain | None, Field(default=None, description=option.help))
        for name, option in declared.fields(declaration).items()
    }
    return lambda body: create_model(
        body.__name__, __base__=body, __doc__=body.__doc__, __module__=body.__module__, **added
    )


def from_query(declaration: type, *validators: Any) -> Any:
    """A dependency with a query parameter for each field. It gives those that have a value."""

    async def gather(**given: Any) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value is not None}

    def annotation(option: declared.Option) -> Any:
        # A choice is taken in any letter case.
        folding = (
            [BeforeValidator(lambda text: text and header_key(text))]
            if isinstance(option.plain, EnumType)
            else []
        )
        return Annotated[option.plain | None, Query(description=option.help), *folding, *validators]

    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=annotation(option),
        )
        for name, option in declared.fields(declaration).items()
    ]
    gather.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Depends(gather)


@dataclass
class Page(Generic[T]):
    items: list[T]
    next: str | None
    """The URL of the next page, from its path on, or null on the last page."""


def next_page(request: Request, **cursor: object) -> str:
    url = request.url.include_query_params(**cursor)
    return f"{url.path}?{url.query}"


@dataclass
class Changed:
    jobs: int


async def look_until(
    request: Request, look: Callable[[], T], done: Callable[[T], bool], timeout: float
) -> T:
    """What was last seen, once it is done, the time is up, or nobody waits for it any more."""
    deadline = time.monotonic() + timeout
    while True:
        started = time.monotonic()
        found = await asyncio.to_thread(look)
        now = time.monotonic()
        given_up = request.app.state.stopping.is_set() or await request.is_disconnected()
        if done(found) or now >= deadline or given_up:
            return found
        await asyncio.sleep(min(deadline - now, max(_LOOK_EVERY, now - started)))
