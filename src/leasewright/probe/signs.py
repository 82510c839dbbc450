"""How the flow probe tells whose input a job ended up with.

Each set of arguments first runs alone, twice. A place in the outcome becomes a sign if, in all
four runs, it showed the job's own value of an argument and never the other's, or if it was the
same for one set both times and different for the other. Ids and times do neither.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from leasewright.model.work import each_file
from leasewright.probe.tab import Inconclusive

OTHER = {"A": "B", "B": "A"}

_LONGEST_TEXT = 1024 * 1024
# A shorter value turns up inside other text by chance.
_SHORTEST_PART = 3


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What one of the flow probe's jobs was given, and what it came back with."""

    args: Mapping[str, Any]
    workspace: str
    receipt: Any
    result: Any
    artifacts: Mapping[str, Path]


Judge = Callable[[Outcome], bool]
Alone = list[tuple[str, Outcome]]


class Referee(Protocol):
    basis: list[str]
    doubts: list[str]

    def objection(self, job: str, outcome: Outcome) -> str | None:
        """Why this is not the outcome of that job's own input."""


class UsersJudge:
    def __init__(self, judge: Judge, alone: Alone) -> None:
        self._judge = judge
        self.basis = ["Your judge decided whether each job kept its input."]
        self.doubts = [
            f"Your judge refused job {job} when it ran alone."
            for job, outcome in alone
            if self.objection(job, outcome)
        ]
        (_, a), (_, b) = alone
        if not self.objection("B", replace(a, args=b.args, workspace=b.workspace)):
            self.doubts.append("Your judge accepted job A's outcome for job B's arguments.")

    def objection(self, job: str, outcome: Outcome) -> str | None:
        try:
            kept = self._judge(outcome)
        except Exception as error:  # The report must still list what was submitted.
            raise Inconclusive(f"Your judge raised {type(error).__name__}.") from None
        return None if kept else "your judge refused its outcome"


class Signs:
    def __init__(self, alone: Alone) -> None:
        args = {job: outcome.args for job, outcome in alone}
        names = list({**args["A"], **args["B"]})
        self._forms = {
            name: {job: set(_forms(given.get(name))) for job, given in args.items()}
            for name in names
        }
        varied = [name for name in names if self._forms[name]["A"] != self._forms[name]["B"]]
        runs = [(job, _places(outcome)) for job, outcome in alone]
        self._echoes: list[tuple[str, str]] = []
        self._steady: dict[str, dict[str, str | None]] = {}
        for place in {place: None for _, found in runs for place in found}:
            self._echoes += [
                (place, name)
                for name in varied
                if all(self._whose(name, found.get(place)) == {job} for job, found in runs)
            ]
            values = {job: found.get(place) for job, found in runs}
            repeats = all(values[job] == found.get(place) for job, found in runs)
            if repeats and values["A"] != values["B"]:
                self._steady[place] = values

        self.basis = [f"The {place} shows the argument {name}." for place, name in self._echoes]
        opaque = [place for place in self._steady if place not in dict(self._echoes)]
        self.basis += [f"The {place} repeats for each set of arguments." for place in opaque]
        if same := [name for name in names if name not in varied]:
            self.basis.append(f"Not tested, being the same for both jobs: {', '.join(same)}.")
        shown = {name for _, name in self._echoes}
        self.doubts = [
            f"Nothing in the receipt, result or artifacts follows the argument {name}. Have "
            "collect read it back from the site, give both jobs the same value, or supply a judge."
            for name in varied
            if name not in shown and not opaque
        ]

    def objection(self, job: str, outcome: Outcome) -> str | None:
        found, other = _places(outcome), OTHER[job]
        for place, name in self._echoes:
            whose = self._whose(name, found.get(place))
            if other in whose:
                return f"its {place} shows job {other}'s {name}"
            if job not in whose:
                return f"its {place} no longer shows its {name}"
        for place, values in self._steady.items():
            if found.get(place) == values[other]:
                return f"its {place} is job {other}'s"
            if found.get(place) != values[job]:
                return f"its {place} is not what it was when the job ran alone"
        return None

    def _whose(self, name: str, text: str | None) -> set[str]:
        forms = self._forms[name]
        return {
            job
            for job in forms
            for form in forms[job] - forms[OTHER[job]]
            if form == text or (len(form) >= _SHORTEST_PART and form in (text or ""))
        }


def differ(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    return any(set(_forms(first.get(n))) != set(_forms(second.get(n))) for n in {*first, *second})


def _forms(value: Any) -> Iterator[str]:
    """The ways in which an argument may come back."""
    for each in each_file({"": value}):
        if isinstance(each, Path):
            yield from (each.stem, _content(each))
        else:
            yield from (text for _, text in _leaves("", each))


def _places(outcome: Outcome) -> dict[str, str]:
    places = dict([*_leaves("receipt", outcome.receipt), *_leaves("result", outcome.result)])
    # By position: a name is often made from the arguments, and says nothing of the site.
    for number, path in enumerate(outcome.artifacts.values(), 1):
        places[f"artifact {number}"] = _content(path)
    return places


def _leaves(place: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list | tuple):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(f"{place}[{key!r}]", child)
    elif value is not None:
        yield place, str(value)


def _content(path: Path) -> str:
    """A small text file's text, or else the file's SHA-256."""
    if path.stat().st_size <= _LONGEST_TEXT:
        try:
            return path.read_text(encoding="utf-8")
        except UnicodeDecodeError:
            pass
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
