"""Lists what jobs and hooks ask, gives the files to look at, and takes the answers."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from leasewright.client.client import Client, backend_of
from leasewright.errors import Forbidden, NotFound
from leasewright.model.access import Role
from leasewright.model.questions import QuestionRecord
from leasewright.model.values import check_name, quoted
from leasewright.store.views import questions
from leasewright.web.api.artifacts import BYTES, PNG, Delivery, file_headers
from leasewright.web.api.common import Body, Cursor, Limit, Page, QuestionId, TheClient, next_page
from leasewright.web.permissions import allows_question, lacks_role

router = APIRouter(prefix="/questions", tags=["questions"])


class GivenAnswer(Body):
    """Give one of the two."""

    value: str | int | float | None = Field(
        default=None, description="What was asked for, or the text of a choice."
    )
    choice: int | None = Field(default=None, description="The number of a choice, from 1.")


def _refuse_if_secret(request: Request, client: Client, id: int) -> None:
    caller = request.state.caller
    if not allows_question(caller, request.scope["route"].name, client.questions.get(id)):
        raise Forbidden(f"Question {id} asks for a secret. {lacks_role(caller, Role.ADMIN)}")


@router.get("")
def list_questions(
    request: Request,
    client: TheClient,
    job: Cursor = None,
    batch: str | None = None,
    task: str | None = None,
    profile: str | None = None,
    expiring: Annotated[bool | None, Query(description="Whether code waits in place.")] = None,
    ended: Annotated[bool, Query(description="Also those that are no longer open.")] = False,
    after: Cursor = None,
    limit: Limit = 100,
) -> Page[QuestionRecord]:
    """The open ones, oldest first."""
    named = {"batch": batch, "task": task, "profile": profile}
    found, last = backend_of(client).db.read_indexed(
        questions.page,
        job=job,
        **{kind: check_name(kind, name) for kind, name in named.items() if name is not None},
        expiring=expiring,
        ended=ended,
        after=after or 0,
        limit=limit,
    )
    return Page(found, None if last is None else next_page(request, after=last))


@router.get("/{question}")
def get_question(client: TheClient, question: QuestionId) -> QuestionRecord:
    """Whether it is open or not. A secret's answer is never given."""
    return client.questions.get(question)


@router.post("/{question}/answer")
def answer_question(
    request: Request, client: TheClient, question: QuestionId, answer: GivenAnswer
) -> QuestionRecord:
    """The first answer counts. A later one gets 409, which says who gave the first.

    Only an admin may answer a `secret` question.
    """
    _refuse_if_secret(request, client, question)
    return client.questions.answer(question, answer.value, choice=answer.choice)


@router.get(
    "/{question}/files/{sha256}", response_class=Response, responses={200: BYTES, 206: BYTES}
)
def get_question_file(
    client: TheClient,
    question: QuestionId,
    sha256: str,
    delivery: Delivery,
    name: Annotated[str | None, Query(description="If several have these contents.")] = None,
) -> Response:
    """A choice's file, or one that is shown. It is served as an artifact is."""
    asked = client.questions.get(question)
    for file in (*(choice.file for choice in asked.choices), *asked.show):
        if file and file.sha256 == sha256 and name in (None, file.name):
            return delivery.send(file, partial(client.questions.stream, question, sha256))
    what = quoted(sha256) if name is None else f"{quoted(name)} with that digest"
    raise NotFound(f"Question {question} has no file {what}. Its record lists what it has.")


@router.get("/{question}/picture", response_class=Response, responses={200: PNG})
def get_question_picture(request: Request, client: TheClient, question: QuestionId) -> Response:
    """The tab that waits for the answer. That of a `secret` question is only for an admin."""
    _refuse_if_secret(request, client, question)
    headers = file_headers(f"question-{question}.png", inline=True)
    return Response(client.questions.picture(question), 200, headers, "image/png")
