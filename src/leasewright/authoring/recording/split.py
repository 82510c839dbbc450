"""Chooses the steps that submit, and so those of each phase."""

import re
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from leasewright.authoring.recording.activity import SOCKET
from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.repeats import pressed_once, same_button
from leasewright.authoring.recording.steps import HISTORY, Step
from leasewright.errors import InvalidInput

_PAYS = re.compile(r"(?i)\b(buy|pay|purchase|generate|render)\b")
_MAY_PAY = re.compile(rf"{_PAYS.pattern}|\b(order|create|send|publish|post|submit|run|book)\b")
_LEADS_ON = re.compile(
    r"(?i)\b(continue|next|proceed|p?review|show|view|open|edit|search|find|upload|add to)\b"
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
    """The steps of each phase."""

    configure: list[Step]
    enter: list[Step]
    submit: list[Step]
    collect: list[Step]
    phases: dict[int, str]
    """By the index of each recorded step. One that is left out has none."""


def likelihoods(steps: list[Step]) -> list[Likelihood]:
    sign_in = _sign_in(steps)
    return [
        min(_likelihood(step), Likelihood.LOW)
        if step.download or index == sign_in
        else _likelihood(step)
        for index, step in enumerate(steps)
    ]


def _sign_in(steps: list[Step]) -> int | None:
    """The button that sends a password and at most a name. A longer form does more than sign in."""
    inputs: list[Step] = []
    for index, step in enumerate(steps):
        inputs += [step] * step.is_input
        passwords = sum(each.secret for each in inputs)
        if passwords and step.is_button and step.own_writes:
            signs_in = passwords == 1 and len(inputs) <= 2 and not _PAYS.search(step.label)
            return index if signs_in else None
    return None


def _likelihood(step: Step) -> Likelihood:
    if step.method in ("goto", *HISTORY, "close", ""):
        return Likelihood.NONE
    if own := step.own_writes:
        if step.files or not step.is_button:
            return Likelihood.FAIR if step.files else Likelihood.LOW
        sure = any(each.ids or not (each.routine or each.method == SOCKET) for each in own)
        return Likelihood.HIGH if sure else Likelihood.FAIR
    if all(write.routine for write in step.writes):
        return Likelihood.NONE
    loads = any(visit.loads for visit in step.visits)
    return Likelihood.LOW if loads or not step.is_button else Likelihood.FAIR


def choose(recorded: list[Step], wanted: str | None = None) -> Split | None:
    """`wanted` is "4", "4-6" or "none", and counts from 1. None is for a plain task."""
    if wanted is not None:
        if wanted.strip().lower() == "none":
            return None
        first, last = _read_range(wanted, recorded)
    elif any(found := likelihoods(recorded)):
        first = last = _last_to_submit(recorded, found)
    else:
        return None
    kept = pressed_once(recorded, first, last)
    indexes, steps = list(kept), list(kept.values())
    first, last, found = indexes.index(first), indexes.index(last), likelihoods(steps)
    if wanted is None:
        first = next((at for at in range(last) if _may_spend(steps, found, at, last)), last)
    submit = _with_its_tabs(steps, first, last)
    shared = (at for at in range(submit) if found[at] and _may_be_shared(steps[at]))
    enter = _with_its_tabs(steps, next(shared, submit), last)
    collect = last + 1
    if not steps[last].visits and all(write.method == SOCKET for write in steps[last].writes):
        # With no other sign of success, the person's own assertions are what `submit` waits for.
        collect += len(list(takewhile(lambda step: step.is_assertion, steps[collect:])))
    parts = steps[:enter], steps[enter:submit], steps[submit:collect], steps[collect:]
    phases = [phase for phase, part in zip(Split._fields, parts, strict=False) for _ in part]
    return Split(*parts, dict(zip(indexes, phases, strict=True)))


def _last_to_submit(steps: list[Step], found: list[Likelihood]) -> int:
    """The last of the likeliest, or a later button that sends new input or says that it spends."""

    def rank(index: int) -> tuple[int, bool, int]:
        return found[index], not steps[index].was_refused, index

    last = max(range(len(steps)), key=rank)
    for index, step in enumerate(steps[last + 1 :], last + 1):
        if step.is_button and step.own_writes and not step.was_refused:
            has_input = any(each.is_input for each in steps[last:index])
            if has_input or _MAY_PAY.search(step.label):
                last = index
    return last


def _read_range(wanted: str, steps: list[Step]) -> tuple[int, int]:
    if numbers := re.fullmatch(r"\s*(\d{1,6})(?:\s*-\s*(\d{1,6}))?\s*", wanted):
        first, last = int(numbers[1]) - 1, int(numbers[2] or numbers[1]) - 1
        if 0 <= first <= last < len(steps) and steps[last].call:
            return first, last
    raise InvalidInput(
        f"--submit takes the number of a step, from 1 to {len(steps)}, or a range such as 2-3, "
        "or none."
    )


def _may_spend(steps: list[Step], found: list[Likelihood], index: int, last: int) -> bool:
    """Whether an earlier step may be a submission too, which must then never be repeated."""
    step = steps[index]
    if step.files or not step.is_button:
        return found[index] > found[last]
    inputs = [at for at in range(last) if steps[at].is_input]
    after_input = not inputs or index > inputs[-1]
    if same_button(step, steps[last]) or (found[index] and _PAYS.search(step.label)):
        return True
    if found[index] is not Likelihood.HIGH:
        # Its write may have come late, or look like those that the page sends anyway.
        named = bool(_MAY_PAY.search(step.label)) and not step.action.link
        wrote = found[index] is Likelihood.FAIR
        return (after_input and (named or wrote)) or (named and wrote and index > inputs[0])
    if any(each.download for each in steps[index:last]):
        return True
    if inputs and index < inputs[0]:
        # It opens a new draft.
        return False
    if _MAY_PAY.search(step.label) or not step.posts_form:
        return True
    # Only its words tell a form's next page from the page after a purchase.
    before = Address(step.action.url)
    made = any(Address(visit.url).news(before) for visit in step.visits)
    return made or not _LEADS_ON.search(step.action.button or step.label)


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
