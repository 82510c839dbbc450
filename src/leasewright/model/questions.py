"""What a job or a hook asks a person, and what counts as an answer to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from leasewright.errors import InvalidInput
from leasewright.model import limits
from leasewright.model.record_marks import shows, stands_for
from leasewright.model.records import Artifact
from leasewright.model.references import StoredFile
from leasewright.model.values import clip, count, quoted

DEFAULT_WAIT = "10m"

_NUMBER = re.compile(r"[0-9]{1,9}")


class QuestionEnd(StrEnum):
    """This says why a question is no longer open."""

    ANSWERED = "answered"
    TIMED_OUT = "timed_out"
    WITHDRAWN = "withdrawn"
    """Its job was cancelled or changed, or the worker that waited for the answer has gone."""


@shows("text")
@dataclass(frozen=True, slots=True, kw_only=True)
class Choice:
    """This is one of the answers that a question offers."""

    text: str
    """For a file, this is its name."""
    file: Artifact | None = None


@stands_for("question", "id")
@shows("id", "open", "text", if_set=["job", "profile"], counted=["choices"])
@dataclass(frozen=True, slots=True, kw_only=True)
class QuestionRecord:
    """This is a question of `job.ask` or `profile.ask`, as it was when it was read."""

    id: int
    text: str
    choices: list[Choice]
    """If there are none, the answer is typed."""
    show: list[Artifact]
    """These files are to be looked at."""
    picture: bool
    """This is true if `questions.picture` has a picture of the tab that waits."""
    secret: bool
    """It comes from `profile.ask`, so its answer is never shown."""
    profile: str
    job: int | None
    task: str | None
    batch: str | None
    row: int | None
    asked_at: datetime
    expires_at: datetime | None
    """Code waits in place for the answer until then. Without this, the question keeps."""
    restored: bool
    """The store was restored since its job was sent, so an earlier answer may have been lost."""
    end: QuestionEnd | None
    answer: str | None
    """This is what was typed, or the text of the choice."""
    answered_by: str | None

    @property
    def open(self) -> bool:
        """This is true while it can be answered."""
        return self.end is None


class Offer(NamedTuple):
    """A choice as it is stored."""

    text: str
    file: StoredFile | None = None


class NewQuestion(NamedTuple):
    """Its texts have been masked."""

    text: str
    choices: Sequence[Offer] = ()
    show: Sequence[StoredFile] = ()
    marks: Sequence[str] = ()
    """A later `ask` of the job that has one of these is the same, and gets this one's answer."""
    secret: bool = False
    picture: bytes | None = None
    holds_up: Sequence[int] = ()
    """The running jobs that wait for the hook which asks it."""


class Answer(NamedTuple):
    text: str
    choice: int | None = None
    """Its place among the choices, from 0."""


def check_text(question: object) -> str:
    if not isinstance(question, str) or not question.strip():
        raise InvalidInput(f"A question must be some text, not {quoted(question)}.")
    if len(question) > limits.MESSAGE_LENGTH:
        raise InvalidInput(
            f"A question may have up to {limits.MESSAGE_LENGTH:,} characters. Save a longer text "
            "as a file, and give that to `show`."
        )
    return question.strip()


def has_numbers(choices: Sequence[str]) -> bool:
    """Whether a typed number could mean a choice's text as well as its place."""
    return any(_NUMBER.fullmatch(each.strip()) for each in choices)


def read_answer(choices: Sequence[str], value: object, number: object) -> Answer:
    """From what a person gave. No error repeats a typed answer, which may be a secret."""
    if (value is None) == (number is None):
        raise InvalidInput("Give either an answer or the number of a choice.")
    if number is not None:
        return _numbered(choices, number)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidInput(f"An answer must be text, not {type(value).__name__}.")
    text = str(value).replace("\r\n", "\n").strip()
    if choices:
        return _named(choices, text)
    if not 0 < len(text) <= limits.ANSWER_LENGTH:
        raise InvalidInput(f"An answer must have 1 to {limits.ANSWER_LENGTH:,} characters.")
    if clip(text, limits.ANSWER_LENGTH) != text:
        raise InvalidInput("The answer has a character that is not text.")
    return Answer(text)


def _numbered(choices: Sequence[str], number: object) -> Answer:
    if not choices:
        raise InvalidInput("This question has no choices. Type its answer.")
    if type(number) is not int or not 1 <= number <= len(choices):
        raise InvalidInput(f"There is no such choice. They are numbered from 1 to {len(choices)}.")
    return Answer(choices[number - 1], number - 1)


def _named(choices: Sequence[str], text: str) -> Answer:
    for spelled in (str.strip, lambda each: " ".join(each.casefold().split())):
        fitting = [at for at, each in enumerate(choices) if spelled(each) == spelled(text)]
        if len(fitting) == 1:
            return _numbered(choices, fitting[0] + 1)
        if fitting:
            raise InvalidInput(
                f"{count(len(fitting), 'choice')} are called {quoted(text)}.",
                hint="Give the number of one with --choice.",
            )
    if _NUMBER.fullmatch(text) and not has_numbers(choices):
        return _numbered(choices, int(text))
    raise InvalidInput(
        f"{quoted(text)} is not a choice. They are: {clip(', '.join(map(quoted, choices)), 500)}."
    )
