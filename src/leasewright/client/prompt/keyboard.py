"""`Prompt`: one more place from which a question can be answered."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from leasewright.blobs.disk import disk_errors
from leasewright.client.prompt import SCREENSHOTS, note, text
from leasewright.client.questions import Questions
from leasewright.client.waiting.asking import how_to_answer
from leasewright.errors import (
    Conflict,
    InvalidInput,
    LeasewrightError,
    NotFound,
    StorageError,
    without_hint,
)
from leasewright.model.questions import QuestionRecord
from leasewright.system import console

LOOK_EVERY = 0.2


class Prompt:
    """It takes lines from the keyboard, and only while a question is open."""

    def __init__(self, questions: Questions) -> None:
        self.stopped = threading.Event()
        self._questions = questions
        self._id = 0

    def ask(self, question: QuestionRecord) -> QuestionRecord | None:
        """The question with our answer, unless it ended in another way or the input did."""
        with self._shown(question):
            return self._from_keyboard(question)

    def see_through(self, id: int) -> None:
        """Ask it, and if no answer comes from here, wait for one from elsewhere."""
        try:
            with self._shown(question := self._questions.get(id)):
                elsewhere = f"in the control room, or with: {how_to_answer(question)}"
                answered = self._from_here(question, elsewhere)
                if not answered and self._wanted():
                    note(f"No answer can come from here. Waiting for one {elsewhere}")
                while not answered and self._wanted():
                    self.stopped.wait(LOOK_EVERY)
            if not (ended := self._questions.get(id)).open:
                note(f"Question {id} was {text.ending(ended)}")
        except (LeasewrightError, OSError) as error:
            note(f"{error} Answer with: leasewright question answer {id}")

    def _from_here(self, question: QuestionRecord, elsewhere: str) -> QuestionRecord | None:
        if not self._has_keyboard():
            return None
        note(f"Answer here, {elsewhere}")
        return self._from_keyboard(question)

    def _has_keyboard(self) -> bool:
        return console.has_keyboard()

    def _read_line(self, label: str, hidden: bool) -> str | None:
        return console.read_line(label, self._wanted, hidden=hidden)

    @contextlib.contextmanager
    def _shown(self, question: QuestionRecord) -> Iterator[None]:
        """Its files are not encrypted here, so they go when the prompt does."""
        self._id, settings = question.id, self._questions._connection.settings
        with contextlib.ExitStack() as stack:
            try:
                folder = None
                if text.has_files(question):
                    settings.make_home()
                    with disk_errors(f"write to {(copies := settings.home / SCREENSHOTS)}"):
                        copies.mkdir(exist_ok=True)
                        made = TemporaryDirectory("", "question-", copies, True)
                    folder = Path(stack.enter_context(made))
                lines = [*text.lines(self._questions, question, folder)]
            except (StorageError, NotFound) as trouble:
                lines = [*text.lines(self._questions, question, None), str(trouble)]
            note("\n".join(lines))
            yield

    def _wanted(self) -> bool:
        with contextlib.suppress(StorageError):
            if not self._questions.get(self._id).open:
                return False
        return not self.stopped.is_set()

    def _from_keyboard(self, question: QuestionRecord) -> QuestionRecord | None:
        label = "Its number or its name" if text.is_numbered(question) else "Your choice"
        if not question.choices:
            label = "Your answer (not shown)" if question.secret else "Your answer"
        while True:
            try:
                line = self._read_line(f"{label}: ", question.secret)
                if line is None:
                    return None
                if line.strip():
                    return self._questions.answer(question.id, line)
            except (InvalidInput, StorageError) as error:
                note(without_hint(str(error), error.hint))
            except Conflict as error:
                note(error)
                return None
