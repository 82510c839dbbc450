"""Makes an answer one that a client passes on whole and unchanged, in parts if need be."""

import bisect
import json
import math
import re
import secrets
from typing import Annotated, Any

from pydantic import Field

from leasewright.agents.schemas import EXACT
from leasewright.agents.tool import Answer, Call, Effect, Tool, ToolArguments, typed_tool
from leasewright.errors import NotFound
from leasewright.model.values import quoted

# Codex and Gemini CLI cut the middle out of more than 40,000 bytes, and Claude Code takes 25,000
# tokens, which dense text reaches sooner.
ANSWER_BYTES = 32_000
# Claude Code cuts an error at about 11,000 characters.
ERROR_BYTES = 10_000
# Claude Desktop takes 1 MB in all. The answer beside a picture may double when it is escaped.
IMAGE_BYTES = 900_000

GET_PART = "get_part"

_ROOM = ANSWER_BYTES - 1_000  # The rest is for the words that lead to the next part.
_ERROR_END_BYTES = ERROR_BYTES * 2 // 5
_ANSWERS_KEPT = 50
_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_AS_TEXT = "Numbers that JavaScript cannot hold exactly are given as strings."
_REPLACED = "Characters that are not valid Unicode are given as U+FFFD."


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def size_of(value: Any) -> int:
    """The most bytes that a client shows its model for it, as text or as structured content."""
    return len(as_json(value).encode())


def valid_text(text: str) -> str:
    """Half of a surrogate pair cannot be written as UTF-8, and models' APIs refuse it."""
    return _HALF_A_PAIR.sub("\ufffd", text)


class _Part(ToolArguments):
    answer: str
    """The name that the first part gave."""
    part: Annotated[int, Field(ge=1)]


class Answers:
    """Keeps the parts of the latest long answers, and has the tool that gives them."""

    def __init__(self) -> None:
        self._kept: dict[str, list[Answer]] = {}
        described = "Read on in an answer that was too long for one call, and said so."
        self.tool: Tool = typed_tool(GET_PART, described, _Part, self._get_part, Effect.READS)

    def fit(self, answer: Answer) -> Answer:
        """The answer itself, or its first part."""
        changes: set[str] = set()
        answer = _portable(answer, changes)
        if changes:
            answer["note"] = " ".join(filter(None, [answer.get("note"), *sorted(changes)]))
        return answer if size_of(answer) <= ANSWER_BYTES else self._kept[self._keep(answer)][0]

    def fit_error(self, text: str) -> str:
        """A long one keeps both ends, since it begins with the cause and ends with what to do."""
        text = valid_text(text)
        if size_of(text) <= ERROR_BYTES:
            return text
        name = self._keep({"error": text})
        head = _fitting(text, 0, _ERROR_END_BYTES)
        tail = _fitting(text[: -_ERROR_END_BYTES - 1 : -1], 0, _ERROR_END_BYTES)[::-1]
        left_out = len(text) - len(head) - len(tail)
        how = f"{left_out:,} characters are left out here. For the whole text, {self._how(name, 1)}"
        return f"{head}\n[{how}]\n{tail}"

    def _keep(self, answer: Answer) -> str:
        # Not counted up, or a name from before a restart would give another answer.
        name, parts = f"a{secrets.token_hex(4)}", _split(answer)
        for number, part in enumerate(parts, 1):
            lead = {"part": f"{number} of {len(parts)}"}
            if number < len(parts):
                later = dict.fromkeys(field for each in parts[number:] for field in each)
                lead["more"] = (
                    f"This answer is not complete. Still to come: {', '.join(later)}. A field's "
                    f"pieces join in order. To read on, {self._how(name, number + 1)}"
                )
            parts[number - 1] = lead | part
        self._kept[name] = parts
        if len(self._kept) > _ANSWERS_KEPT:
            del self._kept[next(iter(self._kept))]
        return name

    def _how(self, name: str, part: int) -> str:
        return f"call {GET_PART} with answer {name} and part {part}."

    async def _get_part(self, wanted: _Part, call: Call) -> Answer:
        if (parts := self._kept.pop(wanted.answer, None)) is None:
            raise NotFound(
                f"This server does not have the answer {quoted(wanted.answer)} now. Call get_job "
                "or read the page again. Do not repeat an action for its answer."
            )
        self._kept[wanted.answer] = parts  # What is being read is forgotten last.
        if wanted.part > len(parts):
            raise NotFound(f"The last part of that answer is part {len(parts)}.")
        return parts[wanted.part - 1]


def _portable(value: Any, changes: set[str]) -> Any:
    """The value as JavaScript can hold it. What had to change is added to `changes`."""
    if isinstance(value, dict):
        return {_portable(k, changes): _portable(v, changes) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(each, changes) for each in value]
    if isinstance(value, str) and _HALF_A_PAIR.search(value):
        changes.add(_REPLACED)
        return valid_text(value)
    if (isinstance(value, int) and abs(value) > EXACT) or (
        isinstance(value, float) and not math.isfinite(value)
    ):
        changes.add(_AS_TEXT)
        return as_json(value)
    return value


def _split(answer: Answer) -> list[Answer]:
    """Short fields come first. `next_start` comes last, or the agent would skip what is between."""
    parts: list[Answer] = [{}]
    for name in sorted(answer, key=lambda name: (name == "next_start", size_of(answer[name]))):
        value = answer[name]
        if size_of(parts[-1] | {name: value}) <= _ROOM:
            parts[-1][name] = value
        elif _divides(name, value):
            _spread(parts, name, value)
        elif size_of({name: value}) <= _ROOM:
            parts.append({name: value})
        else:
            _spread(parts, f"{name}_json", as_json(value))
    return parts


def _divides(name: str, value: Any) -> bool:
    if isinstance(value, list) and value:
        return all(size_of({name: [each]}) <= _ROOM for each in value)
    return isinstance(value, str) and value != ""


def _spread(parts: list[Answer], name: str, value: str | list[Any]) -> None:
    done = 0
    while True:
        used = size_of(parts[-1] | {name: None}) - size_of(None)
        piece = _fitting(value, done, _ROOM - used)
        if isinstance(piece, str) and done + len(piece) < len(value):
            # At the end of a line if one is near, so that an element stays with its ref.
            piece = piece[: piece.rfind("\n", len(piece) // 2) + 1] or piece
        if piece:
            parts[-1][name] = piece
        if (done := done + len(piece)) == len(value):
            return
        parts.append({})


def _fitting(value: Any, start: int, room: int) -> Any:
    """The longest slice of a string or list, from `start`, that takes no more than `room` bytes."""
    ends = range(start + 1, min(len(value), start + room) + 1)
    length = bisect.bisect(ends, room, key=lambda end: size_of(value[start:end]))
    return value[start : start + length]
