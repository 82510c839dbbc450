"""Templates, static files, and errors shown as pages."""

import hashlib
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from leasewright.errors import InvalidInput, LeasewrightError, without_hint
from leasewright.model.complaints import plain
from leasewright.model.values import clip, count
from leasewright.web import spelling
from leasewright.web.api.artifacts import preview_type
from leasewright.web.permissions import allows, allows_question
from leasewright.web.problems import for_a_page, status_of

PAGE = 50
"""How many rows a list shows at once."""
SUGGESTIONS = 200

_HERE = Path(__file__).parent
STATIC = {file.name: file.read_bytes() for file in sorted((_HERE / "static").glob("*.*"))}
# Part of each static file's address, so that a browser may keep the file for ever.
_EDITION = hashlib.sha256(b"".join(STATIC.values())).hexdigest()[:10]


def link(path: str, **query: object) -> str:
    given = urlencode({name: each for name, each in query.items() if each not in (None, "")})
    return f"{path}?{given}" if given else path


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    link=link, preview_type=preview_type, static=lambda name: f"/static/{name}?v={_EDITION}"
)
_templates.filters.update(
    allowance=spelling.allowance,
    amount=spelling.amount,
    amounts=spelling.amounts,
    choice_keys=spelling.choice_keys,
    clip=clip,
    counted=count,
    number="{:,}".format,
    duration=spelling.duration,
    ending=spelling.ending,
    from_now=spelling.from_now,
    in_order=spelling.in_order,
    pairs=spelling.pairs,
    sentence=spelling.sentence,
    size=spelling.size,
    told=spelling.told,
    value=spelling.value,
    without_hint=without_hint,
    words=spelling.words,
)


def render(request: Request, template: str, /, status: int = 200, **facts: Any) -> Response:
    """A template asks `may(route)` or `may_for(route, question)` before it offers that route."""
    caller = request.state.caller
    facts |= {"path": request.url.path, "caller": caller, "may": partial(allows, caller)}
    facts["may_for"] = partial(allows_question, caller)
    page = _templates.get_template(template).render(**facts)
    return HTMLResponse(page.encode(errors="replace"), status, {"Cache-Control": "no-store"})


class PageRoute(APIRoute):
    """Answers a person's mistake with a page, where the API would answer with JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                status, problem = 400, f"The address has a bad {first['loc'][-1]}: {plain(first)}."
            except LeasewrightError as error:
                status = 400 if isinstance(error, InvalidInput) else status_of(error)
                problem = for_a_page(error)
            return render(request, "problem.html", status, code=status, problem=problem)

        return handle_or_explain


def page_router() -> APIRouter:
    return APIRouter(include_in_schema=False, route_class=PageRoute)


class Slice(NamedTuple):
    """One page of a list that is read whole."""

    shown: Sequence[Any]
    skip: int
    next_skip: int | None
    total: int


def sliced(whole: Sequence[Any], skip: int | None, size: int = PAGE) -> Slice:
    end = (skip := skip or 0) + size
    return Slice(whole[skip:end], skip, end if end < len(whole) else None, len(whole))
