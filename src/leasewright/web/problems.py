"""Errors as HTTP answers. Each is `{"error": CODE, "detail": MESSAGE}`."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from leasewright.errors import (
    Conflict,
    Forbidden,
    Hint,
    InvalidInput,
    LeasewrightError,
    NotFound,
    TimedOut,
    hint_of,
    message_of,
    with_hint,
)
from leasewright.model.complaints import plain
from leasewright.model.values import clip

log = logging.getLogger("leasewright.serve")

_CODES = {
    400: "invalid_input",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    416: "bad_range",
    422: "invalid_input",
    500: "internal_error",
    503: "unavailable",
}
# A change that timed out found the lease in use, which is a conflict and not the server's fault.
_STATUSES = {InvalidInput: 422, Forbidden: 403, NotFound: 404, Conflict: 409, TimedOut: 409}
_MOST_COMPLAINTS = 10


class Problem(BaseModel):
    error: str
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused. Nothing was changed."},
    503: {"model": Problem, "description": "The database or the blob store cannot be used."},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    body = {"error": _CODES.get(status, "error"), "detail": clip(detail)}
    return JSONResponse(body, status, headers)


def status_of(error: LeasewrightError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)


def for_a_page(error: BaseException) -> str:
    """A page has buttons, so it shows no command."""
    return with_hint(message_of(error), Hint.of(hint_of(error)).page)


def _is_a_pages(request: Request) -> bool:
    return "x-leasewright-page" in request.headers


def _field_of(place: Sequence[Any]) -> str:
    """As a form labels it. The first part is the request's, such as `body`."""
    return clip(str(place[:2][-1]), 40).replace("_", " ").capitalize()


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(LeasewrightError)
    async def ours(request: Request, error: LeasewrightError) -> JSONResponse:
        if (status := status_of(error)) == 503:
            log.error("%s", error)
        return problem(status, for_a_page(error) if _is_a_pages(request) else str(error))

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        # Places and rules only: a value may be a proxy's password.
        errors = error.errors()[:_MOST_COMPLAINTS]
        complaints = [
            f"{'.'.join(clip(str(part), 40) for part in each['loc'])}: {each['msg']}"
            for each in errors
        ]
        if _is_a_pages(request):
            # A field that takes several types has a complaint for each.
            first = {_field_of(each["loc"]): plain(each) for each in reversed(errors)}
            complaints = [f"{field}: {words}" for field, words in reversed(first.items())]
        return problem(422, "; ".join(complaints) + ".")

    @app.exception_handler(HTTPException)
    async def http(_: Request, error: HTTPException) -> JSONResponse:
        if isinstance(error.__cause__, UnicodeError):
            return problem(400, "The body cannot be read as text. Send it as UTF-8.")
        return problem(error.status_code, error.detail, error.headers)
