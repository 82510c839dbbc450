"""Asks a question at the terminal, which is one more place from which it can be answered."""

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from leasewright.blobs.disk import disk_errors
from leasewright.cli import output
from leasewright.cli.questions import words
from leasewright.cli.standard_input import StandardInput
from leasewright.client.client import Client, settings_of
from leasewright.errors import (
    Conflict,
    InvalidInput,
    LeasewrightError,
    NotFound,
    StorageError,
    without_hint,
)
from leasewright.lease import asker
from leasewright.model.questions import QuestionRecord
from leasewright.system import console, processes

_LOOK_EVERY = 0.2


@contextlib.contextmanager
def at_the_terminal(client: Client) -> Iterator[None]:
    """Ask here whatever the code that runs in this block waits in place for, and nothing else."""
    prompt = Prompt(client)
    asked: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def ask_each() -> None:
        while (id := asked.get()) is not None:
            try:
                prompt.see_through(client.questions.get(id))
            except (LeasewrightError, OSError) as error:
                output.note(f"{error} Answer with: leasewright question answer {id}")

    thread = threading.Thread(target=ask_each, name="prompt", daemon=True)
    thread.start()
    listening = asker.listener.set(asked.put)
    try:
        yield
    finally:
        asker.listener.reset(listening)
        prompt.stopped.set()
        asked.put(None)
        thread.join()


class Prompt:
    """It takes lines from the keyboard or from a pipe, and only while a question is open."""

    def __init__(self, client: Client) -> None:
        self.stopped = threading.Event()
        self._client = client
        self._id = 0
        self._pipe = StandardInput(io.BufferedReader(_Pipe(self._wanted))) if sys.stdin else None

    def ask(self, question: QuestionRecord) -> QuestionRecord | None:
        """The question with our answer, unless it ended in another way or the input did."""
        with self._shown(question):
            return self._from_keyboard(question)

    def see_through(self, question: QuestionRecord) -> None:
        """Ask it, and if no answer comes from here, wait for one from elsewhere."""
        with self._shown(question):
            elsewhere = f"in the control room, or with: {words.how_to_answer(question)}"
            if console.has_keyboard():
                output.note(f"Answer here, {elsewhere}")
                answered = self._from_keyboard(question)
            else:
                output.note(f"Answer on standard input, {elsewhere}")
                answered = self._from_pipe(question)
            if not answered and self._wanted():
                output.note(f"No answer can come from here. Waiting for one {elsewhere}")
            while not answered and self._wanted():
                self.stopped.wait(_LOOK_EVERY)
        if not (ended := self._client.questions.get(question.id)).open:
            output.note(f"Question {ended.id} was {words.ending(ended)}")

    @contextlib.contextmanager
    def _shown(self, question: QuestionRecord) -> Iterator[None]:
        """Its files are not encrypted here, so they go when the prompt does."""
        self._id, settings = question.id, settings_of(self._client)
        with contextlib.ExitStack() as stack:
            try:
                folder = None
                if words.has_files(question):
                    settings.make_home()
                    with disk_errors(f"write to {(copies := settings.home / output.SCREENSHOTS)}"):
                        copies.mkdir(exist_ok=True)
                        made = TemporaryDirectory("", "question-", copies, True)
                    folder = Path(stack.enter_context(made))
                lines = [*words.lines(self._client, question, folder)]
            except (StorageError, NotFound) as trouble:
                lines = [*words.lines(self._client, question, None), str(trouble)]
            output.note("\n".join(lines))
            yield

    def _wanted(self) -> bool:
        with contextlib.suppress(StorageError):
            if not self._client.questions.get(self._id).open:
                return False
        return not self.stopped.is_set()

    def _from_keyboard(self, question: QuestionRecord) -> QuestionRecord | None:
        label = "Its number or its name" if words.is_numbered(question) else "Your choice"
        if not question.choices:
            label = "Your answer (not shown)" if question.secret else "Your answer"
        while True:
            try:
                line = console.read_line(f"{label}: ", self._wanted, hidden=question.secret)
                if line is None:
                    return None
                if line.strip():
                    return self._client.questions.answer(question.id, line)
            except (InvalidInput, StorageError) as error:
                output.note(without_hint(str(error), error.hint))
            except Conflict as error:
                output.note(error)
                return None

    def _from_pipe(self, question: QuestionRecord) -> QuestionRecord | None:
        """Once a question has not had its line, the next would be taken for the wrong one."""
        pipe, self._pipe = self._pipe, None
        try:
            if pipe and (line := pipe.line("Answer")):
                answered = self._client.questions.answer(question.id, line)
                self._pipe = pipe
                return answered
        except (InvalidInput, Conflict) as error:
            output.note(f"{without_hint(str(error), error.hint)} No more piped lines are read.")
        except (_Unwanted, OSError):
            pass
        return None


class _Unwanted(Exception):
    pass


class _Pipe(io.RawIOBase):
    """Standard input. A thread that waited in `sys.stdin` could not be called off."""

    def __init__(self, wanted: Callable[[], bool]) -> None:
        self._wanted = wanted

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not processes.is_readable(0, _LOOK_EVERY):
            if not self._wanted():
                raise _Unwanted
        data = os.read(0, len(buffer))
        buffer[: len(data)] = data
        return len(data)
