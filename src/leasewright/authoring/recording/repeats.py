"""Leaves a job one press of the button that submits, where the person needed several.

A press that the site refused for a typing mistake would be taken with a row's input, and paid for.
"""

from dataclasses import replace
from urllib.parse import urlsplit

from leasewright.authoring.recording.addresses import Address
from leasewright.authoring.recording.steps import Step


def pressed_once(steps: list[Step], first: int, last: int) -> dict[int, Step]:
    """The steps to keep, by their index. Those from `first` to `last` are all kept."""
    kept = dict(enumerate(steps))
    kept[last] = _single(steps[last])
    for index in range(first):
        if _is_first_try(steps, index, last):
            del kept[index]
            _drop_corrected(kept, index, last)
    for index, step in enumerate(steps[last + 1 :], last + 1):
        if same_button(step, steps[last]) and _same_form(step, steps[last]):
            del kept[index]
            if index == last + 1:
                # The answer to the first press came after the second.
                kept[last] = replace(
                    kept[last],
                    visits=kept[last].visits + step.visits,
                    download=kept[last].download or step.download,
                    popup=kept[last].popup or step.popup,
                )
    return kept


def same_button(one: Step, other: Step) -> bool:
    """Enter in a field counts as the button whose work it does."""
    if not (one.is_button and other.is_button):
        return False
    if (one.target, one.text) == (other.target, other.text):
        return True
    if "press" not in (one.method, other.method):
        return 0 != one.action.element == other.action.element
    sent = [{(write.method, write.url) for write in each.own_writes} for each in (one, other)]
    if one.action.button and other.action.button:
        return one.action.button == other.action.button
    return bool(sent[0]) and sent[0] == sent[1] and not any(w.routine for w in one.own_writes)


def _is_first_try(steps: list[Step], index: int, last: int) -> bool:
    step = steps[index]
    if not (same_button(step, steps[last]) and _same_form(step, steps[last])):
        return False
    # New input after a success is a second order, as in a conversation.
    return not (_made_something(step) and any(each.is_input for each in steps[index:last]))


def _same_form(one: Step, other: Step) -> bool:
    """The pages of a longer form may all have a Next button."""
    here, there = (urlsplit(each.action.url).path for each in (one, other))
    # A refused form comes back at the address that it was sent to.
    posts = [write for write in one.own_writes + other.own_writes if write.navigates]
    sent_to = {urlsplit(write.url).path for write in posts}
    refused = not all(write.redirected for write in posts)
    return one.action.fields == other.action.fields and (
        here == there or (refused and bool({here, there} & sent_to))
    )


def _made_something(step: Step) -> bool:
    before = Address(step.action.url)
    return any(write.ids and not write.refused for write in step.own_writes) or any(
        Address(visit.url).news(before) for visit in step.visits
    )


def _drop_corrected(kept: dict[int, Step], tried: int, last: int) -> None:
    """A field that was filled again after the try is filled once."""
    again = [at for at, step in kept.items() if tried < at < last and step.is_input]
    for index in [at for at, step in kept.items() if at < tried and step.is_input]:
        if later := next((at for at in again if kept[at].has_field_of(kept[index])), None):
            kept[later] = replace(kept[later], code=kept[later].code_on(kept.pop(index).target))


def _single(step: Step) -> Step:
    """A double click sends some forms twice."""
    if step.method != "dblclick" and "click_count=" not in step.code.removeprefix(step.target):
        return step
    writes = {(write.method, write.url, write.refused): write for write in step.writes}
    taken = [write for write in writes.values() if not write.refused]
    return replace(step, code=f"{step.target}.click()", writes=taken or step.writes)
