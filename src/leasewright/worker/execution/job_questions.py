"""`job.ask`: what is offered, whether it was asked before, and whether the job may let go."""

import asyncio
import hashlib
import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn

from leasewright.errors import InvalidInput
from leasewright.lease.asker import check_wait
from leasewright.model import limits
from leasewright.model.questions import Answer, NewQuestion, Offer, check_text
from leasewright.model.records import Cause, Phase
from leasewright.model.references import StoredFile
from leasewright.model.secrets import MASK
from leasewright.model.values import clip, quoted, safe_file_name
from leasewright.store.runs import asking
from leasewright.tasks.job import stored_form
from leasewright.worker.evidence import Failed
from leasewright.worker.execution.executor import PhaseExecutor
from leasewright.worker.execution.locks import Locks

_MOST_IN_VAIN = 2
_KEEP_PAGE = "Pass keep_page=True to wait where it is"
_MOVE_IT = f"{_KEEP_PAGE}, or ask in a follow-up job of its own."


class Asked(BaseException):
    """It ends the phase of a job that lets go of everything until it has its answer."""

    def __init__(self, question: NewQuestion) -> None:
        self.question = question


class JobQuestions:
    def __init__(self, run: PhaseExecutor, locks: Locks | None = None) -> None:
        """Only a stored job can take `locks` by itself."""
        self.given: list[tuple[Any, str]] = []
        """What `ask` has returned, each with what tells it from the other possible answers."""
        self._run, self._locks = run, locks
        self._in_turn = asyncio.Lock()
        self._alike: Counter[tuple[object, str]] = Counter()

    async def ask(
        self, question: str, choices: Any, show: Any, keep_page: bool, wait: object
    ) -> Any:
        run, text, seconds = self._run, check_text(question), check_wait(wait)
        values = [] if choices is None else _listed("choices", choices, limits.CHOICES)
        if choices is not None and not values:
            raise InvalidInput("job.ask has nothing to choose from: its choices are empty.")
        shown = [show] if isinstance(show, os.PathLike) else _listed("show", show, limits.CHOICES)
        if not keep_page:
            self._refuse_to_let_go()
        async with self._in_turn:
            new = await asyncio.to_thread(self._prepare, text, values, shown)
            if keep_page or run.asker.job is None:
                answer = await run.asker.wait_for(new, seconds)
                place = answer.choice
            else:
                answer, place = await self._kept(
                    new._replace(marks=self._marks(text, new)), seconds
                )
        value = answer.text if place is None else values[place]
        is_file = place is not None and new.choices[place].file
        self.given.append((value, f"#{answer.choice}" if is_file else answer.text))
        return value

    async def _kept(self, new: NewQuestion, wait: float) -> tuple[Answer, int | None]:
        """The answer from an earlier run, with its place among the choices as they are now."""
        run, job = self._run, self._run.asker.job
        known = await run.held.writer.write(asking.recall, job, new.marks, job=job)
        if (answer := known.answer) is not None:
            at = answer.choice
            return answer, None if at is None else _place(known.offers[at], at, new.choices)
        if known.in_vain >= _MOST_IN_VAIN:
            self._refuse(
                "had another question, choices or files on each of the job's last runs, so no "
                f"answer can count. {_KEEP_PAGE}, or make them in an earlier job."
            )
        if known.in_vain:
            run.warn("It asks again, since its question, choices or files have changed.")
        self._refuse_to_repeat()
        # A person who runs the job by hand is there, and no worker would take it up again.
        if not run.held.resources.attended:
            await run.asker.end_phase(Asked(new))
        answer = await run.asker.wait_for(new, wait)
        return answer, answer.choice

    def _refuse_to_let_go(self) -> None:
        run = self._run
        locked = self._locks and self._locks.held_by(run.job.id)
        if locked or run.phase in (Phase.ENTER, Phase.SUBMIT):
            where = "inside a lock" if run.phase is Phase.RUN else f"in {run.phase}"
            self._refuse(f"was called {where}. {_KEEP_PAGE}, or ask before that.")
        if run.options.keep_page and run.receipt is not None:
            self._refuse(f"would close the tab that has the job's result. {_MOVE_IT}")
        if run.spec.flags.once:
            self._refuse(f"would start a task again that has only one attempt. {_MOVE_IT}")

    def _refuse_to_repeat(self) -> None:
        """A flow marks the step that pays. In a plain task, any write or lock may be that step."""
        run, write = self._run, self._run.outages.write
        had_lock = self._locks and self._locks.was_held_by(run.job.id)
        if run.phase is Phase.RUN and (write or had_lock):
            what = f"send {write}" if write else "do what it did inside job.lock"
            self._refuse(
                f"would run the task again from its start, and so {what} a second time. "
                f"{_KEEP_PAGE}, or ask before that step, or in a follow-up job of its own."
            )

    def _refuse(self, why: str) -> NoReturn:
        raise Failed(Cause.INVALID_QUESTION, f"job.ask {why}")

    def _prepare(self, text: str, values: list[Any], shown: list[Any]) -> NewQuestion:
        if not all(isinstance(each, os.PathLike) for each in shown):
            raise InvalidInput(
                "job.ask shows files: a Path, or what job.save or job.download gave."
            )
        choices = [*map(self._offer, values)]
        return NewQuestion(clip(self._run.held.redact(text)), choices, [*map(self._file, shown)])

    def _offer(self, value: Any) -> Offer:
        if isinstance(value, os.PathLike):
            return Offer((file := self._file(value)).name, file)
        if not isinstance(value, str | int | float | Decimal | Enum):
            raise InvalidInput(f"A choice is a text, a number or a file, not {quoted(value)}.")
        text = str(value.value if isinstance(value, Enum) else value)
        if not 0 < len(text.strip()) <= limits.MESSAGE_LENGTH:
            raise InvalidInput(f"A choice must have 1 to {limits.MESSAGE_LENGTH:,} characters.")
        return Offer(clip(self._run.held.redact(text)))

    def _file(self, value: Any) -> StoredFile:
        if isinstance(stored := stored_form(value), StoredFile):
            return stored
        if not (path := Path(value)).is_file():
            raise InvalidInput(f"job.ask was given {path}, which is not a file.")
        name = safe_file_name(self._run.mask.name(path.name, MASK))
        return self._run.held.resources.backend.store_file(path, name)

    def _marks(self, text: str, new: NewQuestion) -> list[str]:
        """An answer counts only for what the person saw, in whatever order that is offered."""
        run = self._run
        kinds = [[each.file.sha256 if each.file else each.text for each in new.choices]]
        if run.receipt is not None:
            # A submission's results stay what they are, even if each download is stamped anew.
            kinds.append([each.text for each in new.choices])
        marks = []
        for kind, choices in enumerate(kinds):
            facts = [kind, run.phase, text, sorted(choices), sorted(f.sha256 for f in new.show)]
            # Each call of a phase has its own deadline, and counts its questions from the start.
            self._alike[alike := (run.deadline, json.dumps(facts))] += 1
            digest = hashlib.sha256(f"{alike[1]}{self._alike[alike]}".encode()).hexdigest()
            marks.append(run.held.resources.backend.cipher.keyed(digest))
        return marks


def _listed(name: str, given: Any, most: int) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set | frozenset) or not isinstance(
        given, Iterable
    ):
        raise InvalidInput(f"job.ask takes a list as {name}, not {quoted(given)}.")
    if len(found := [*itertools.islice(given, most + 1)]) > most:
        raise InvalidInput(f"job.ask takes up to {most} as {name}.")
    return found


def _place(chosen: Offer, at: int, offers: Sequence[Offer]) -> int:
    """Of the offer that is most like the chosen one. Its contents count first."""

    def likeness(place: int) -> tuple[bool, ...]:
        file, was = offers[place].file, chosen.file
        same_bytes = bool(file and was and file.sha256 == was.sha256)
        return same_bytes, offers[place].text == chosen.text, place == at

    return max(range(len(offers)), key=likeness)
