"""How the flow probe tells whose input a job ended up with.

Each set of arguments first runs alone, twice. A place in the outcome becomes a sign if, in all
four runs, it showed the job's own value of an argument and never the other's, or if it was the
same for one set both times and different for the other. Ids and times do neither.

A value counts only if no other argument holds it too. Where several arguments differ and a sign
does not show which it follows, one more run changes a single argument to find out.

Where arguments hold `{workspace}`, each run's own workspace is read as one stand-in, so that runs
can be compared. A place that shows it in every run is a sign too.
"""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from leasewright.model.record_marks import shows
from leasewright.model.work import each_file
from leasewright.probe.tab import Inconclusive
from leasewright.probe.template import STAND_IN, WORKSPACE

OTHER = {"A": "B", "B": "A"}

_LONGEST_TEXT = 1024 * 1024
# A shorter value turns up inside other text by chance.
_SHORTEST_PART = 3
_ACCENT = re.compile("[\u0300-\u036f]")


@shows("workspace", counted=["artifacts"])
@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What one of the flow probe's jobs was given, and what it came back with.

    In `args`, `{workspace}` has become the job's workspace.
    """

    args: Mapping[str, Any]
    workspace: str
    receipt: Any
    result: Any
    artifacts: Mapping[str, Path]


Judge = Callable[[Outcome], bool]
Alone = list[tuple[str, Outcome]]


class JudgeVerifier:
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

    def objection(self, job: str, outcome: Outcome, beside: str = "") -> str | None:
        try:
            kept = self._judge(outcome)
        except Exception as error:  # The report must still list what was submitted.
            raise Inconclusive(f"Your judge raised {type(error).__name__}.") from None
        return None if kept else "your judge refused its outcome"


class TraceVerifier:
    def __init__(
        self, alone: Alone, args: Mapping[str, Mapping[str, Any]], flow_read_workspace: bool
    ) -> None:
        """`args` are those of each job, with the stand-in for a workspace."""
        names = list({**args["A"], **args["B"]})
        self._holders = [
            n for n in names if any(_marked_forms(given.get(n)) for given in args.values())
        ]
        varied = differences(args["A"], args["B"])
        self._forms = {
            name: {job: set(_forms(given.get(name))) for job, given in args.items()}
            for name in varied
        }
        own = {
            name: {job: _own_forms(name, given, varied) for job, given in args.items()}
            for name in varied
        }
        runs = [(job, self._places(outcome)) for job, outcome in alone]
        self._echoes: list[tuple[str, str]] = []
        self._ambiguous: list[tuple[str, str]] = []
        """Places that show an argument's value, which another argument holds too."""
        self._steady: dict[str, dict[str, str | None]] = {}
        for place in {place: None for _, found in runs for place in found}:
            for name in varied:
                if all(_whose(self._forms[name], found.get(place)) == {j} for j, found in runs):
                    sure = all(_whose(own[name], found.get(place)) == {j} for j, found in runs)
                    (self._echoes if sure else self._ambiguous).append((place, name))
            values = {job: found.get(place) for job, found in runs}
            repeats = all(values[job] == found.get(place) for job, found in runs)
            if repeats and values["A"] != values["B"]:
                self._steady[place] = values
        workspaces = [outcome.workspace for _, outcome in alone]
        self._marked = {
            place: any(each in found[place].lower() for _, found in runs for each in workspaces)
            for place in runs[0][1]
            if all(STAND_IN in found.get(place, "") for _, found in runs)
        }
        """The places that show the job's workspace, and whether they list other jobs' too."""
        traced = self._trace_workspace(runs, args, flow_read_workspace)

        self.basis = [f"The {place} shows the argument {name}." for place, name in self._echoes]
        opaque = [place for place in self._steady if place not in dict(self._echoes)]
        self.basis += [
            f"The {place} repeats for each set of arguments."
            for place in opaque
            if place not in traced.values()
        ]
        self.basis += [
            f"The {place} shows the workspace in the argument {name}."
            for name, place in traced.items()
        ]
        shown = {name for _, name in self._echoes} | traced.keys()
        self.echoed = {n for n in shown if any(map(_is_telling, _forms(args["A"].get(n))))}
        """The arguments that came back, and not by chance."""
        by_elimination = len(varied) == 1 and bool(opaque)
        self.unseen = [name for name in varied if name not in shown and not by_elimination]
        if not (varied or traced):
            self.unseen = list(self._holders)
        if same := [name for name in names if name not in {*varied, *traced, *self.unseen}]:
            self.basis.append(f"Not tested, being the same for both jobs: {', '.join(same)}.")
        # A place that is one argument's value and nothing more can follow no other.
        explained = {form for name in shown for form in _forms(args["A"].get(name))}
        worth_a_run = any(values["A"] not in explained for values in self._steady.values())
        unsure = {name for _, name in self._ambiguous}
        self.to_vary = [name for name in self.unseen if worth_a_run or name in unsure]
        """The arguments for which to run job A with job B's value."""

    def _trace_workspace(
        self,
        runs: list[tuple[str, dict[str, str]]],
        args: Mapping[str, Mapping[str, Any]],
        flow_read_workspace: bool,
    ) -> dict[str, str]:
        """By argument, a place to which nothing else can have brought the workspace."""
        only_source = len(self._holders) == 1 and not flow_read_workspace

        def brought(name: str, given: Mapping[str, Any], text: str) -> bool:
            forms = _own_forms(name, given, self._holders) & _marked_forms(given.get(name))
            more = [form for form in forms if not flow_read_workspace or _slug(form) != STAND_IN]
            return only_source or any(_shows(text, form) for form in more)

        echoed = {name for _, name in self._echoes}
        return {
            name: place
            for name in self._holders
            for place in reversed(self._marked)
            if name not in echoed
            and all(brought(name, args[job], found[place]) for job, found in runs)
        }

    def _places(self, outcome: Outcome) -> dict[str, str]:
        places = dict([*_leaves("receipt", outcome.receipt), *_leaves("result", outcome.result)])
        # By position: a name is often made from the arguments, and says nothing of the site.
        for number, path in enumerate(outcome.artifacts.values(), 1):
            places[f"artifact {number}"] = _content(path)
        if not self._holders:
            return places
        own = re.compile(re.escape(outcome.workspace), re.IGNORECASE)
        return {place: own.sub(STAND_IN, text) for place, text in places.items()}

    @property
    def doubts(self) -> list[str]:
        unlike = f" With {WORKSPACE} no two runs are alike, so only text that comes back counts."
        return [
            f"Nothing in the receipt, result or artifacts follows the argument {name} alone. Have "
            "collect read it back from the site and give it a value that no other argument holds, "
            "give both jobs the same value, or supply a judge." + (unlike if self._holders else "")
            for name in self.unseen
        ]

    def note_varied(self, name: str, outcome: Outcome) -> None:
        found = self._places(outcome)
        shown = [
            place
            for place, which in self._ambiguous
            if which == name and _whose(self._forms[name], found.get(place)) == {"B"}
        ]
        self._echoes += [(place, name) for place in shown]
        moved = [place for place, was in self._steady.items() if found.get(place) != was["A"]]
        if shown or moved:
            self.unseen.remove(name)
            self.basis.append(f"The {(shown or moved)[0]} changes with the argument {name}.")

    def objection(self, job: str, outcome: Outcome, beside: str = "") -> str | None:
        """Why this does not come of that job's own input. `beside` is the other's workspace."""
        found, other = self._places(outcome), OTHER[job]
        for place, lists_others in self._marked.items():
            has_own = STAND_IN in (text := found.get(place, ""))
            if beside and beside in text.lower() and not (has_own and lists_others):
                return f"its {place} shows job {other}'s workspace"
            if not has_own:
                return f"its {place} no longer shows its workspace"
        for place, name in self._echoes:
            whose = _whose(self._forms[name], found.get(place))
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


Verifier = JudgeVerifier | TraceVerifier


def _whose(forms: Mapping[str, set[str]], text: str | None) -> set[str]:
    return {
        job
        for job in forms
        for form in forms[job] - forms[OTHER[job]]
        if text is not None and _shows(text, form)
    }


def _shows(text: str, form: str) -> bool:
    if form == text or (_is_telling(form) and form in text):
        return True
    # A workspace rules out chance, so the rest may be spelled as a site spells it in an address.
    return STAND_IN in form and STAND_IN in text and _slug(form) in _slug(text)


def _is_telling(form: str) -> bool:
    return len(form) >= _SHORTEST_PART


def _slug(text: str, gap: str = "") -> str:
    """Its words, with no case or accents."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", unquote(text)))
    return gap.join(re.findall(r"[^\W_]+", bare.casefold()))


def _marked_forms(value: Any) -> set[str]:
    return {form for form in _forms(value) if STAND_IN in form}


def names_in_receipt(a: Outcome, b: Outcome) -> list[str]:
    """The arguments that are the same text for both jobs, and that `a`'s receipt shows."""
    texts = [_slug(text, " ") for _, text in _leaves("", a.receipt)]

    def is_shown(value: str) -> bool:
        words = _slug(value, " ")
        if "://" in value:  # The site's own address begins any receipt.
            return words in texts
        return _is_telling(words) and any(f" {words} " in f" {text} " for text in texts)

    shared = {name: value for name, value in a.args.items() if value == b.args.get(name)}
    return [name for name, value in shared.items() if isinstance(value, str) and is_shown(value)]


def differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[str]:
    names = {**first, **second}
    return [n for n in names if set(_forms(first.get(n))) != set(_forms(second.get(n)))]


def _own_forms(name: str, args: Mapping[str, Any], varied: list[str]) -> set[str]:
    """The forms of this argument that no other could have put into an outcome."""
    others = [form.casefold() for n in varied if n != name for form in _forms(args.get(n))]

    def is_shared(form: str) -> bool:
        return any(_shows(other, form) for other in others)

    return {form for form in _forms(args.get(name)) if not is_shared(form.casefold().strip())}


def _forms(value: Any) -> Iterator[str]:
    """The ways in which an argument may come back."""
    for each in each_file({"": value}):
        if isinstance(each, Path):
            yield from (each.stem, _content(each))
        else:
            yield from (text for _, text in _leaves("", each))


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
