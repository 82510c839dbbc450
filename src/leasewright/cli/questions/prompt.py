"""Asks a command's questions at its terminal, or takes their answers from a pipe."""

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from leasewright.cli import output
from leasewright.cli.standard_input import StandardInput
from leasewright.client.client import Client
from leasewright.client.prompt.keyboard import LOOK_EVERY, Prompt
from leasewright.client.questions import Questions
from leasewright.errors import Conflict, InvalidInput, without_hint
from leasewright.lease import asker
from leasewright.model.questions import QuestionRecord
from leasewright.system import processes


@contextlib.contextmanager
def at_the_terminal(client: Client) -> Iterator[None]:
    """Ask here whatever the code that runs in this block waits in place for, and nothing else."""
    prompt = _CommandPrompt(client.questions)
    asked: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def ask_each() -> None:
        while (id := asked.get()) is not None:
            prompt.see_through(id)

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


class _CommandPrompt(Prompt):
    def __init__(self, questions: Questions) -> None:
        super().__init__(questions)
        self._pipe = StandardInput(io.BufferedReader(_Pipe(self._wanted))) if sys.stdin else None

    def _from_here(self, question: QuestionRecord, elsewhere: str) -> QuestionRecord | None:
        if self._has_keyboard():
            return super()._from_here(question, elsewhere)
        output.note(f"Answer on standard input, {elsewhere}")
        return self._from_pipe(question)

    def _from_pipe(self, question: QuestionRecord) -> QuestionRecord | None:
        """Once a question has not had its line, the next would be taken for the wrong one."""
        pipe, self._pipe = self._pipe, None
        try:
            if pipe and (line := pipe.line("Answer")):
                answered = self._questions.answer(question.id, line)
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
        while not processes.is_readable(0, LOOK_EVERY):
            if not self._wanted():
                raise _Unwanted
        data = os.read(0, len(buffer))
        buffer[: len(data)] = data
        return len(data)
