"""`client.questions`."""

from __future__ import annotations

import asyncio
import builtins
from collections.abc import AsyncIterator, Iterator

from leasewright.client.connection import Connection, threaded
from leasewright.client.notebook import Png
from leasewright.client.user import user_name
from leasewright.errors import Conflict
from leasewright.model import limits
from leasewright.model.job_options import TaskLike, task_name
from leasewright.model.questions import QuestionEnd, QuestionRecord, read_answer
from leasewright.model.record_marks import key_of
from leasewright.model.records import BatchLike, ProfileLike
from leasewright.model.references import JobLike, job_id
from leasewright.model.values import check_id, check_integer, check_name, quoted
from leasewright.store.changes import answers
from leasewright.store.db import turns
from leasewright.store.db.transaction import Tx
from leasewright.store.leases import renewal_notes
from leasewright.store.views import questions


class Questions:
    """This is `client.questions`. Jobs and hooks ask these with `job.ask` and `profile.ask`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(
        self,
        *,
        job: JobLike | None = None,
        batch: BatchLike | None = None,
        task: TaskLike | None = None,
        profile: ProfileLike | None = None,
        expiring: bool | None = None,
        ended: bool = False,
        after: int | QuestionRecord = 0,
        limit: int = 100,
    ) -> builtins.list[QuestionRecord]:
        """Return the open questions whose id is above `after`, oldest first.

        `expiring` chooses those for which code waits in place, or the others. With `ended`,
        questions that are no longer open are returned too.
        """
        named = {"batch": batch, "task": task_name(task), "profile": profile}
        return self._connection.db.read_indexed(
            questions.listed,
            job=None if job is None else job_id(job),
            **{kind: check_name(kind, name) for kind, name in named.items() if name is not None},
            expiring=expiring,
            ended=ended,
            after=check_integer("after", key_of("question", after), 0, limits.JOB_ID),
            limit=check_integer("The limit", limit, 1, limits.PAGE_SIZE),
        )

    def get(self, id: int | QuestionRecord) -> QuestionRecord:
        """Return a question, whether or not it is still open."""
        return self._connection.db.read(questions.one, _checked(id))

    def answer(
        self,
        id: int | QuestionRecord,
        value: str | float | None = None,
        *,
        choice: int | None = None,
    ) -> QuestionRecord:
        """Give the text that was asked for, or a choice by its text or by its number from 1.

        The first answer counts. A later one raises `Conflict`, which says who gave the first.
        """
        return self._connection.db.write(_answer, _checked(id), value, choice, user_name())

    def stream(
        self, id: int | QuestionRecord, sha256: str, start: int = 0, end: int | None = None
    ) -> Iterator[bytes]:
        """Yield the bytes of the question's file that has this digest, from `start` up to `end`."""
        backend = self._connection.backend()
        file = backend.db.read(questions.file, _checked(id), sha256)
        return backend.blobs.stream(file.blob, start, end)

    def picture(self, id: int | QuestionRecord) -> bytes:
        """Return the PNG of the tab that waits for the answer. It goes when the question ends."""
        return Png(self._connection.db.read(questions.picture, _checked(id)))


class AsyncQuestions:
    """This has the methods of `Questions`, to be awaited."""

    def __init__(self, blocking: Questions) -> None:
        self._blocking = blocking

    list = threaded(Questions.list)
    get = threaded(Questions.get)
    answer = threaded(Questions.answer)
    picture = threaded(Questions.picture)

    async def stream(
        self, id: int | QuestionRecord, sha256: str, start: int = 0, end: int | None = None
    ) -> AsyncIterator[bytes]:
        """Yield the bytes of the question's file that has this digest, from `start` up to `end`."""
        chunks = await asyncio.to_thread(self._blocking.stream, id, sha256, start, end)
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            yield chunk


def _checked(id: object) -> int:
    return check_id("question", id)


def _answer(tx: Tx, id: int, value: object, choice: object, user: str) -> QuestionRecord:
    # Other answers, a cancel and a worker whose wait ends all come before this, or after it.
    turns.take(tx)
    renewal_notes.enter(tx)
    row = questions.stored(tx, id)
    question = questions.record(tx, row)
    if not question.open:
        raise Conflict(f"Question {id} {_why_closed(question)}. Your answer was not taken.")
    texts = [each.text for each in question.choices]
    answers.give(tx, row, read_answer(texts, value, choice), user)
    return questions.one(tx, id)


def _why_closed(question: QuestionRecord) -> str:
    if question.end is QuestionEnd.ANSWERED:
        given = "" if question.answer is None else f", with {quoted(question.answer)}"
        return f"has already been answered by {question.answered_by}{given}"
    if question.end is QuestionEnd.TIMED_OUT:
        return "was not answered in time"
    return "was withdrawn, since its job was cancelled or changed, or its worker has stopped"
