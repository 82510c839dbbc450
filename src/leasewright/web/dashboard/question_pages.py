"""The page on which a person goes through the open questions, one at a time."""

from bisect import bisect_right
from typing import Annotated

from fastapi import Depends, Request, Response

from leasewright.client.client import Client, backend_of
from leasewright.model.questions import QuestionRecord
from leasewright.model.values import check_name
from leasewright.store.views import attention, questions
from leasewright.web.api.common import Cursor, QuestionId, TheClient
from leasewright.web.dashboard.rendering import page_router, render

# These come with the page, hidden, so that their pictures are there before their turn.
_AHEAD = 3

router = page_router()


async def _wanted(batch: str = "", task: str = "", profile: str = "") -> dict[str, str]:
    given = {"batch": batch, "task": task, "profile": profile}
    return {kind: check_name(kind, name) for kind, name in given.items() if name}


_Wanted = Annotated[dict[str, str], Depends(_wanted)]


@router.get("/questions")
def questions_page(
    request: Request, client: TheClient, wanted: _Wanted, after: Cursor = None
) -> Response:
    return _page(request, client, wanted, after or 0, [])


@router.get("/questions/{question}")
def question_page(
    request: Request, client: TheClient, wanted: _Wanted, question: QuestionId
) -> Response:
    return _page(request, client, wanted, question, [client.questions.get(question)])


def _page(
    request: Request, client: Client, wanted: dict[str, str], at: int, named: list[QuestionRecord]
) -> Response:
    """After the last question come the first again, which were skipped."""
    read = backend_of(client).db.read
    ids = read(questions.open_ids, **wanted)
    place = bisect_right(ids, at)
    in_turn = [id for id in (*ids[place:], *ids[:place]) if not (named and id == at)]
    shown = [*named, *read(questions.some, in_turn[: _AHEAD + (not named)])]
    return render(
        request,
        "questions.html",
        shown=shown,
        arguments=read(questions.arguments, shown),
        left=len(ids),
        previous=max((id for id in ids if id < shown[0].id), default=None) if shown else None,
        urgent=read(attention.most_urgent),
        wanted=wanted,
    )
