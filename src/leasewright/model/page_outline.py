"""A page's controls and notices, from its accessibility tree and what the page says of its layout.

A tree that was stored has no layout, and gives only roles, names and landmarks.
"""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from leasewright.model.selectors import words
from leasewright.model.values import clip

FIELDS = frozenset(
    {"textbox", "searchbox", "combobox", "listbox", "spinbutton", "slider", "file"}
    | {"checkbox", "radio", "switch"}
)
PRESSED = frozenset(
    {"button", "link", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "treeitem"}
)
_LANDMARKS = {"navigation", "banner", "contentinfo", "complementary", "search", "toolbar"}
_LINE = re.compile(
    r"""( *)- ('?)(/?\w+)(?: ("(?:[^"\\]|\\.)*"))?((?: \[[^\]]*\])*)\2(?::(?: (.*))?)?"""
)
_MOST_LINES = 50_000
_MOST_OF_A_ROLE = 500
_LONGEST_NAME = 150


class Placed(NamedTuple):
    """What the page says of one control. It is for ranking, and only `id` is ever shown."""

    box: str = ""
    kind: str = ""
    """Its tag, or the type of an `input`."""
    id: str = ""
    marks: str = ""
    """Its attributes, where an old name often outlives the old label."""
    around: str = ""
    """Those of the elements that it is inside."""
    steps: int = -1
    """From where the job last acted, up to the element that holds both. It is -1 if unknown."""
    offset: int = 0
    """How many elements it comes after that place, or after the top of the page."""
    traits: frozenset[str] = frozenset()
    """Of its place, such as `aside` or `in_form`, its form, such as `submits`, and its state."""


class Notices(NamedTuple):
    """What one frame says that may explain why a control is gone."""

    alerts: tuple[str, ...] = ()
    dialog: str | None = None
    """The title or text of one that covers the page."""
    heading: str = ""
    refused: bool = False
    """It came with an error's status, or asks for a password."""
    brief: bool = False
    """It has a few sentences at most, no field, table or picture, and is not meant to be cited."""
    explains: bool = False
    """It has a sentence besides its heading."""
    address: str = ""
    hidden: tuple[str, ...] = ()
    """The names of the buttons and links that it has and does not show."""
    inner: bool = False
    """It is not the main frame of the job's own tab."""


class Control(NamedTuple):
    role: str
    """Text that can be clicked has the role `text` and the trait `clickable`."""
    name: str
    traits: frozenset[str]
    placed: Placed
    name_words: frozenset[str]
    mark_words: frozenset[str]
    around_words: frozenset[str]


class Outline(NamedTuple):
    controls: tuple[Control, ...] = ()
    notices: tuple[Notices, ...] = ()


@dataclass
class _Node:
    indent: int
    role: str
    name: str
    states: str
    text: str
    outer: "tuple[_Node, ...]"
    inner: "list[_Node]" = field(default_factory=list)

    def said(self, depth: int = 6) -> str:
        """Playwright leaves out a name that only repeats what is inside."""
        if self.name or self.role in FIELDS or self.role.startswith("/") or not depth:
            return self.name
        return self.text or " ".join(filter(None, (n.said(depth - 1) for n in self.inner[:10])))


def controls_of(tree: str, placed: Mapping[str, Placed]) -> Iterator[Control]:
    """`placed` is by the `[at=…]` of a line. Every name comes from the tree, which is masked."""
    seen = Counter[str]()
    for node in _nodes(tree):
        at = re.search(r"\[at=(\w+)\]", node.states)
        place = placed.get(at[1]) if at else None
        # A label is clicked only for the field that is inside it.
        wraps = any(each.role in FIELDS | PRESSED for each in node.inner[:10])
        clickable = "[cursor=pointer]" in node.states and not wraps
        role = "text" if node.role in ("generic", "paragraph", "listitem") else node.role
        if role.startswith("/") or (role == "text" and not (node.text or clickable)):
            continue
        if any(each.role in PRESSED for each in node.outer[-3:]) and role not in PRESSED:
            continue
        if place is None or role not in FIELDS | PRESSED:
            seen[role] += 1
            if seen[role] > _MOST_OF_A_ROLE:
                continue
        roles = {each.role for each in node.outer}
        traits = {
            "disabled": "[disabled]" in node.states,
            "clickable": clickable,
            "in_frame": "iframe" in roles,
            # The page knows better, since the job may have been typing in that very place.
            "aside": place is None and not roles.isdisjoint(_LANDMARKS),
        }
        more = " ".join(each.text for each in node.inner[:3] if each.role.startswith("/"))
        around = " ".join(f"{each.role} {each.name[:_LONGEST_NAME]}" for each in node.outer[-12:])
        known = {name for name, has in traits.items() if has}
        yield control(role, node.said(), place or Placed(marks=more[:200]), known, around)


def control(role: str, name: str, place: Placed, traits: set[str], around: str = "") -> Control:
    name = clip(name, _LONGEST_NAME)
    known = words(name), words(place.marks), words(f"{around} {place.around}")
    return Control(role, name, place.traits | traits, place, *known)


def _nodes(tree: str) -> list[_Node]:
    nodes: list[_Node] = []
    outer: list[_Node] = []
    for line in tree.split("\n", _MOST_LINES)[:_MOST_LINES]:
        if not (found := _LINE.fullmatch(line)):
            continue
        indent, quote, role, name, states, text = found.groups("")
        while outer and outer[-1].indent >= len(indent):
            outer.pop()
        name = _plain(name.replace("''", "'") if quote else name)
        node = _Node(len(indent), role, name, states, _plain(text), tuple(outer))
        if outer:
            outer[-1].inner.append(node)
        outer.append(node)
        nodes.append(node)
    return nodes


def _plain(text: str) -> str:
    if text.startswith('"'):
        with contextlib.suppress(ValueError):
            return str(json.loads(text))
    return text
