"""Chooses the steps that submit, and so those of each phase."""

import re
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from leasewright.authoring.recording.activity import SOCKET
from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.steps import BUTTONS, Step
from leasewright.errors import InvalidInput

_SPENDS = re.compile(
    r"(?i)\b(buy|pay|order|purchase|generate|render|create|send|publish|post|submit|run|book)\b"
)


class Likelihood(IntEnum):
    """That a step is the submission."""

    NONE = 0
    LOW = 1
    """Typing that is saved, a sign-in, a download, or what the next page sent."""
    FAIR = 2
    """An upload, or a button whose write may have been sent anyway."""
    HIGH = 3


class Split(NamedTuple):
    """Where each phase begins among the steps. `configure` begins at the first."""

    enter: int
    submit: int
    collect: int


def likelihoods(steps: list[Step]) -> list[Likelihood]:
    found, signing_in = [], False
    for step in steps:
        signing_in |= step.secret and step.method == "fill"
        likelihood = _likelihood(step)
        if step.download or signing_in:
            likelihood = min(likelihood, Likelihood.LOW)
        signing_in &= not (step.method in BUTTONS and step.own_writes)
        found.append(likelihood)
    return found


def _likelihood(step: Step) -> Likelihood:
    if step.method in ("goto", "close", ""):
        return Likelihood.NONE
    if own := step.own_writes:
        if step.files or step.method not in BUTTONS:
            return Likelihood.FAIR if step.files else Likelihood.LOW
        sure = any(each.ids or not (each.routine or each.method == SOCKET) for each in own)
        return Likelihood.HIGH if sure else Likelihood.FAIR
    if all(write.routine for write in step.writes):
        return Likelihood.NONE
    loads = any(visit.loads for visit in step.visits)
    return Likelihood.LOW if loads or step.method not in BUTTONS else Likelihood.FAIR


def choose(steps: list[Step], wanted: str | None = None) -> Split | None:
    """`wanted` is "4", "4-6" or "none", and counts from 1. None is for a plain task."""
    found = likelihoods(steps)
    if wanted is not None:
        if wanted.strip().lower() == "none":
            return None
        first, last = _read_range(wanted, steps)
    elif not any(found):
        return None
    else:
        last = max(range(len(steps)), key=lambda index: (found[index], index))
        earlier = (index for index in range(last) if found[index] is Likelihood.HIGH)
        first = next((index for index in earlier if _may_spend(steps, index, last)), last)
    first = _with_its_tabs(steps, first, last)
    shared = (index for index in range(first) if found[index] and _may_be_shared(steps[index]))
    enter = _with_its_tabs(steps, next(shared, first), last)
    checks = takewhile(lambda step: "to_" in step.method, steps[last + 1 :])
    # With no other sign of success, the person's own assertions are what `submit` waits for.
    silent = not steps[last].visits and all(w.method == SOCKET for w in steps[last].writes)
    return Split(enter, first, last + 1 + silent * len(list(checks)))


def _read_range(wanted: str, steps: list[Step]) -> tuple[int, int]:
    if numbers := re.fullmatch(r"\s*(\d{1,6})(?:\s*-\s*(\d{1,6}))?\s*", wanted):
        first, last = int(numbers[1]) - 1, int(numbers[2] or numbers[1]) - 1
        if 0 <= first <= last < len(steps) and steps[last].call:
            return first, last
    raise InvalidInput(
        f"--submit takes the number of a step, from 1 to {len(steps)}, or a range such as 2-3, "
        "or none."
    )


def _may_spend(steps: list[Step], index: int, last: int) -> bool:
    """Whether an earlier button may be a submission too, which must then never be repeated.

    One that comes before all input, or only leads to the form's next page, is taken not to be.
    """
    step = steps[index]
    inputs = [at for at in range(last) if steps[at].is_input]
    if any(each.download for each in steps[index:last]):
        return True
    if inputs and index < inputs[0]:
        return False
    if _SPENDS.search(step.label) or not all(write.navigates for write in step.own_writes):
        return True
    before = Address(step.action.url)
    return any(Address(visit.url).news(before) for visit in step.visits)


def _may_be_shared(step: Step) -> bool:
    """What the site keeps, other tabs may overwrite, unless it gave this one a name for it."""
    return any(not (write.ids or write.names_file) for write in step.own_writes)


def _with_its_tabs(steps: list[Step], start: int, last: int) -> int:
    """A phase is given only the job's own tab, so it must itself open the others that it uses."""
    tabs = {step.tab for step in steps[start : last + 1]} - {"page"}
    for index in reversed(range(start)):
        if steps[index].popup in tabs or steps[index].tab in tabs:
            return _with_its_tabs(steps, index, last)
    return start
