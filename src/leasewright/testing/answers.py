"""The answers that a test gives beforehand, given as a person would give them."""

import asyncio
import contextlib
import inspect
import os
from collections.abc import Container, Iterator
from decimal import Decimal
from enum import Enum
from itertools import chain, repeat
from pathlib import PurePath
from typing import Any

from leasewright.client.client import Client, backend_of
from leasewright.errors import Conflict, InvalidInput
from leasewright.model import limits
from leasewright.model.questions import Choice, QuestionRecord
from leasewright.model.values import quoted
from leasewright.worker.foreground.hastened import end_wait

_LOOK_EVERY = 0.05


class Answers:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._given: list[tuple[str, Iterator[Any]]] = []

    def add(self, part: str, values: tuple[Any, ...]) -> None:
        if not isinstance(part, str) or not values:
            raise InvalidInput('Give a part of the question and its answer: answer("Which", "red")')
        self._given.insert(0, (part.casefold(), chain(values, repeat(values[-1]))))

    async def attend(self, work: asyncio.Task[None]) -> None:
        """Until the work is done, leave no code waiting in place: with no answer, it times out."""
        while not (await asyncio.wait([work], timeout=_LOOK_EVERY))[0]:
            for question in await asyncio.to_thread(self._client.questions.list, expiring=True):
                if not await self._answer(question):
                    await asyncio.to_thread(end_wait, backend_of(self._client).db, question.id)

    async def release(self, tasks: Container[str], job: int | None, seen: set[int]) -> bool:
        """Answer the jobs that have let go, and return whether any can now go on."""
        released = False
        for question in self._client.questions.list(
            job=job, expiring=False, limit=limits.PAGE_SIZE
        ):
            if question.task in tasks and question.id not in seen:
                seen.add(question.id)
                released |= await self._answer(question)
        return released

    async def _answer(self, question: QuestionRecord) -> bool:
        text = question.text.casefold()
        value = next((next(values) for part, values in self._given if part in text), None)
        if callable(value):
            value = await asyncio.to_thread(value, question)
            value = await value if inspect.isawaitable(value) else value
        if value is None:
            return False
        try:
            # Its job may have been crashed or cancelled meanwhile.
            with contextlib.suppress(Conflict):
                given = _spelled(question, value)
                await asyncio.to_thread(self._client.questions.answer, question.id, **given)
        except InvalidInput as error:
            why = str(error).removesuffix(error.hint).strip()
            raise AssertionError(
                f"The test's answer does not fit the question {quoted(question.text)}. {why}"
            ) from None
        return True


def _spelled(question: QuestionRecord, value: Any) -> dict[str, Any]:
    if isinstance(value, Choice) and value in question.choices:
        return {"choice": question.choices.index(value) + 1}
    if isinstance(value, os.PathLike):
        return {"value": getattr(value, "name", None) or PurePath(value).name}
    value = value.value if isinstance(value, Enum) else value
    return {"value": str(value) if isinstance(value, Decimal | bool) else value}
