"""Finds what a page has in the place of a control that a job looked for in vain."""

import difflib
import re

_CONTROL = re.compile(
    r"^\s*- '?((?:button|link|textbox|searchbox|combobox|checkbox|radio|switch|slider|spinbutton"
    r'|tab|menuitem|option|heading) "(?:[^"\\\n]|\\.)*"(?: \[disabled\])?)',
    re.MULTILINE,
)
_MOST = 8


def likeliest(selector: str | None, tree: str) -> list[str]:
    """The controls of an accessibility tree whose role and name are most like the selector."""

    def likeness(control: str) -> tuple[bool, float]:
        matcher.set_seq1(control.lower())
        return control.partition(" ")[0] in wanted, matcher.ratio()

    wanted = (selector or "").lower()
    matcher = difflib.SequenceMatcher(b=wanted)
    controls = dict.fromkeys(each[:200] for each in _CONTROL.findall(tree)) if wanted else {}
    # A page has many of these, and they seldom take the place of another kind of control.
    unlikely = tuple(role for role in ("option", "heading") if role not in wanted)
    likely = (each for each in controls if not each.startswith(unlikely))
    return sorted(likely, key=likeness, reverse=True)[:_MOST]
