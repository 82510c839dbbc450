"""Finds what a page has in the place of a control that a job looked for in vain.

A new name often shares no word with the old one, so role, place and form count as much as words.
"""

import bisect
import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from leasewright.model.page_outline import FIELDS, PRESSED, Control, Outline, controls_of
from leasewright.model.records import Evidence, Failure, Phase
from leasewright.model.selectors import Wanted, wanted_by, words
from leasewright.model.values import clip

_MOST = 8
_MOST_ALERTS = 2
_MOST_WORDS = 12
_ALIKE = (
    {"textbox", "searchbox", "combobox", "spinbutton"},
    {"combobox", "listbox", "radio"},
    {"checkbox", "switch", "radio"},
    {"slider", "spinbutton"},
    PRESSED,
)
# The points for each trait. The right role is worth 3, and the very same words 6.
_ANY_CONTROL = {"aside": -2.0, "covered": -1.5, "in_form": 1.5}
_A_FIELD = _ANY_CONTROL | {"used": -3.0, "filled": -0.7, "readonly": -1.0, "disabled": -1.0}
_A_BUTTON = _ANY_CONTROL | {
    "submits": 0.7,
    "default": 0.8,
    "primary": 1.0,
    "minor": -1.0,
    "icon": -1.0,
    "used": -1.5,
}
_A_SUBMISSION = _A_BUTTON | {"default": 1.8}
_A_LINK = _ANY_CONTROL | {"aside": -1.0, "download": 1.0, "primary": 1.0, "in_form": 0.5}
_A_RESULT = _ANY_CONTROL | {"download": 3.0, "primary": 1.0, "in_form": 0.0}


class _Match(NamedTuple):
    control: Control
    role: float
    words: float
    score: float
    stands_in: bool
    """There is more for it than that it has the right role."""


def page_has(failure: Failure, evidence: Evidence | None) -> list[str]:
    """The failure's own list. One of release 1.1 has none, so its stored tree is ranked."""
    if failure.page_has or not (failure.selector and evidence):
        return failure.page_has
    outline = Outline(tuple(controls_of(evidence.tree, {})))
    return likeliest(wanted_by(failure.selector), failure.phase, outline)


def likeliest(wanted: Wanted, phase: Phase, outline: Outline) -> list[str]:
    """The likeliest control first, unless the page says why there is none."""
    matches = sorted(_matches(wanted, phase, outline.controls), key=lambda each: -each.score)
    before, after = _reasons(wanted, outline, matches)
    names = [_spell(each.control) for each in matches[: 50 * _MOST]]
    return [*dict.fromkeys([*before, *names[:1], *after, *names[1:]])][:_MOST]


def _matches(wanted: Wanted, phase: Phase, controls: Sequence[Control]) -> Iterator[_Match]:
    around, exact = words(wanted.around), words(wanted.name)
    fits = [(each, _role_fit(wanted, each)) for each in controls]
    name = _Words(wanted, controls, [each for each, fit in fits if fit >= 1])
    rivals = [each for each, fit in fits if fit >= 1 and not each.traits & {"aside", "used"}]
    rings = sorted({each.placed.steps for each in rivals} - {-1})
    following = sorted(
        {each.placed.offset for each in rivals if each.placed.box and each.placed.offset >= 0}
    )
    turn = {offset: index for index, offset in enumerate(following)}
    typed = any(map(_was_typed_in, controls))
    for each, fit in fits:
        (said, telling), traits = name.likeness(each), each.traits
        # A word in common with a menu's entry, or with another kind of control, is often chance.
        elsewhere = "aside" in traits and wanted.role != "link"
        if said < 1 and (elsewhere or (fit < 1 and not wanted.by_text)):
            said, telling = said * 0.6, telling * 0.3
        same = bool(exact) and each.name_words == exact
        if not (fit or (said >= 0.5 and (wanted.by_text or each.role in FIELDS | PRESSED))):
            continue
        if each.role in FIELDS or each.placed.kind == "file":
            weights, next_up = _A_FIELD, 1.5
        elif phase in (Phase.POLL, Phase.COLLECT):
            weights, next_up = _A_RESULT, 0.3
        elif wanted.role == "link":
            weights, next_up = _A_LINK, 0.5
        else:
            weights, next_up = _A_SUBMISSION if phase is Phase.SUBMIT else _A_BUTTON, 0.5
        # Every form has its default button, the one for searching too.
        if "aside" in traits or (typed and "in_form" not in traits):
            traits -= {"submits", "default"}
        form = sum(weights.get(trait, 0) for trait in traits)
        steps = -1 if "aside" in traits else each.placed.steps
        near = 1 / (1 + bisect.bisect_left(rings, steps)) if steps >= 0 else 0
        place = near + next_up / (1 + turn.get(each.placed.offset, math.inf))
        scope = len(around & each.around_words) / len(around) if around else 0
        scope += wanted.in_frame and "in_frame" in traits
        kind = bool(wanted.kind) and wanted.kind == each.placed.kind
        # The very control is there, and something keeps the job from using it.
        there = same * (6 if fit >= 1 else 3 * (fit > 0 and "aside" not in traits))
        score = 3 * fit + 6 * telling + there + form + place + 2.5 * scope + 1.5 * kind
        stands_in = said >= 0.5 or (
            fit > 0 and bool(wanted.role or wanted.pressed) and form + near >= 1.5
        )
        yield _Match(each, fit, said, score, stands_in)


def _was_typed_in(control: Control) -> bool:
    return control.role in FIELDS and "used" in control.traits


def _role_fit(wanted: Wanted, control: Control) -> float:
    """From 0 to 1."""
    role = "file" if control.placed.kind == "file" else control.role
    pressed = control.role in PRESSED or (role == "text" and "clickable" in control.traits)
    if role == wanted.role or (wanted.role == "field" and role in FIELDS):
        return 1
    if not wanted.role:
        return 1 if role in ("button", "link") else 0.6 if pressed else 0.3 * (role in FIELDS)
    if wanted.role in ("document", "application"):  # An editor, which a button may open.
        return 1 if role in FIELDS else 0.6 * pressed
    if wanted.role == "field":  # A label may also be a button's `aria-label`.
        return 0.3 * pressed
    if wanted.role in PRESSED and pressed:
        return 0.4
    return 0.5 * any(role in each and wanted.role in each for each in _ALIKE)


class _Words:
    """The wanted words, and the forms in which the page has them."""

    def __init__(self, wanted: Wanted, controls: Sequence[Control], rivals: list[Control]) -> None:
        known = [each.name_words | each.mark_words for each in rivals]
        vocabulary = {word for each in controls for word in each.name_words | each.mark_words}
        # Ids begin with such as `id` or `js`.
        marks = {word for word in words(wanted.marks) if len(word) > 2}
        self._letters = _letters(wanted.name)
        self._forms: list[tuple[set[str], int]] = []
        for word in sorted(words(wanted.name) | marks)[:_MOST_WORDS]:
            forms = {each for each in vocabulary if each[:4] == word[:4] and _akin(word, each)}
            self._forms.append((forms, sum(not forms.isdisjoint(each) for each in known)))
        self._all = set[str]().union(*(forms for forms, _ in self._forms))

    def likeness(self, control: Control) -> tuple[float, float]:
        """From 0 to 1: how alike the words are, and how far that sets it apart from the others."""
        if self._letters and self._letters == _letters(control.name):  # As Login and Log in.
            return 1, 1
        named, marked = control.name_words & self._all, control.mark_words & self._all
        if not (named or marked):
            return 0, 0
        # A word or two of a long name may be chance.
        in_name = 0.5 + 0.5 * len(named) / max(len(control.name_words), 1)
        found = [
            (in_name if forms & named else 0.8 * bool(forms & marked), having)
            for forms, having in self._forms
        ]
        alike = sum(share for share, _ in found) / len(found)
        telling = sum(share / max(having, 1) for share, having in found)
        if not self._letters:  # Ids that share only a part are often those of neighbours.
            telling *= sum(share > 0 for share, _ in found) / len(found)
        return alike, telling / sum(1 if forms else 0.5 for forms, _ in self._forms)


def _akin(one: str, other: str) -> bool:
    """Whether they are one word, perhaps with different endings."""
    stem = max(math.ceil(0.65 * max(len(one), len(other))), 4)
    return one[:stem] == other[:stem]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _reasons(
    wanted: Wanted, outline: Outline, matches: list[_Match]
) -> tuple[list[str], list[str]]:
    """What to say before the likeliest control, and just after it."""
    best = matches[0] if matches else None
    traits = best.control.traits if best else frozenset()
    named = best is not None and best.words >= 0.5
    found = best is not None and best.stands_in
    own = [each for each in outline.notices if wanted.in_frame or not each.inner]
    before, after = list[str](), list[str]()

    # A job that has typed in the dialog, or looked in it, opened it on purpose.
    typed = [each for each in outline.controls if _was_typed_in(each)]
    typed_there = any("in_cover" in each.traits for each in typed)
    if not ("in_cover" in traits and (named or typed_there or "dialog" in wanted.around)):
        before += [_line("dialog", each.dialog) for each in own if each.dialog is not None]

    alerts = [_line("alert", text) for each in outline.notices for text in each.alerts]
    (after if found else before).extend(alerts[:_MOST_ALERTS])

    # A page that may only be read can still have the field.
    if "readonly" in traits:
        named = found = False
    unusable = {"aside", "readonly"}
    rivals = [each for each in matches if each.role >= 1 and not each.control.traits & unusable]
    links = {each.name_words for each in outline.controls if each.role == "link"}
    for page in own:
        title = words(page.heading)
        # An ordinary page is called what its address, or a link to it, calls it.
        ordinary = title <= words(unquote(page.address)) or title in links
        if not title or named:
            continue
        if page.refused and not (found and typed):
            before.append(_line("heading", page.heading))
        elif page.brief and not (found or ordinary) and (page.explains or not rivals):
            (after if rivals else before).append(_line("heading", page.heading))

    letters = _letters(wanted.name)
    hidden = (_letters(name) for each in outline.notices for name in each.hidden)
    if letters and not (best and best.words >= 1) and letters in hidden:
        role = wanted.role if wanted.role in PRESSED else "text"
        (after if found else before).append(f"{_line(role, wanted.name)} [hidden]")
    return before, after


def _spell(control: Control) -> str:
    """As in the tree. One that has no name is told from the others by its id."""
    line = _line(control.role, control.name)
    if not control.name and control.placed.id:
        line += f" #{control.placed.id}"
    states = (state for state in ("disabled", "readonly") if state in control.traits)
    return line + "".join(f" [{state}]" for state in states)


def _line(role: str, name: str) -> str:
    return f"{role} {json.dumps(clip(name), ensure_ascii=False)}" if name else role
