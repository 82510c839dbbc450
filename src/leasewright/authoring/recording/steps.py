"""A recorded step, with what it caused. It holds no password."""

import ast
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from leasewright.authoring.recording.activity import Action, Visit, Write

HISTORY = ("go_back", "go_forward")
PROMPT = 3000
"""A write that begins this many milliseconds after all before it may be a timer's."""


@dataclass
class Step:
    code: str
    """One call, or a comment if the recorder's statement was not understood."""
    dialog: bool = False
    popup: str | None = None
    """The name of the tab that it opened."""
    download: bool = False
    secret: bool = False
    """Whether it has a password's secret in it."""
    action: Action = field(default_factory=lambda: Action("", 0))
    writes: list[Write] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    shows: list[str] = field(default_factory=list)
    """The typed texts that the page showed once after it, and not before."""
    button_went: bool = False
    """Whether the page had no such button afterwards."""

    @property
    def call(self) -> ast.Call | None:
        return _parsed(self.code)[0]

    @property
    def method(self) -> str:
        return getattr(getattr(self.call, "func", None), "attr", "")

    @property
    def target(self) -> str:
        """The code of the locator or the tab that it acts on."""
        return _parsed(self.code)[1]

    @property
    def tab(self) -> str:
        return self.target.partition(".")[0] or "page"

    @property
    def text(self) -> str | None:
        """What it types, presses or goes to."""
        match self.call:
            case ast.Call(args=[ast.Constant(str(text))]):
                return text
        return None

    @property
    def label(self) -> str:
        """The last of the texts by which it finds its element."""
        nodes = ast.walk(ast.parse(self.target))
        texts = [n for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        return str(max(texts, key=lambda node: node.col_offset).value) if texts else ""

    @property
    def files(self) -> list[str]:
        """Those that it uploads, each by its path if that is known."""
        if self.action.files or self.method != "set_input_files" or not self.call:
            return self.action.files
        names = [ast.literal_eval(each) for each in self.call.args[:1] if not self.secret]
        return next((each if isinstance(each, list) else [each] for each in names), [])

    @property
    def is_input(self) -> bool:
        return bool(self.files) or self.method == "fill"

    @property
    def is_button(self) -> bool:
        """Whether it may send a form. Tab only leaves a field, which the site may then save."""
        if self.method == "press":
            return self.text not in ("Tab", "Shift+Tab")
        return self.method in ("click", "dblclick")

    @property
    def posts_form(self) -> bool:
        return any(write.navigates for write in self.own_writes)

    @property
    def is_assertion(self) -> bool:
        return self.method.startswith(("to_", "not_to_"))

    @property
    def was_refused(self) -> bool:
        return bool(own := self.own_writes) and all(write.refused for write in own)

    def has_field_of(self, other: "Step") -> bool:
        return self.target == other.target or 0 != self.action.element == other.action.element

    def code_on(self, target: str) -> str:
        """With an earlier locator, since a later one may find a field by what has been typed."""
        return target + self.code.removeprefix(self.target)

    @property
    def own_writes(self) -> list[Write]:
        """Without those of the next page, and those that came long after it."""
        loaded = next((visit.at for visit in self.visits if visit.loads), float("inf"))
        own, busy = [], max(self.action.at, self.action.ended)
        for write in self.writes:
            if write.at < loaded and (self.dialog or write.at < busy + PROMPT):
                own.append(write)
                busy = max(busy, write.answered)
        return own


@dataclass
class Steps:
    steps: list[Step]
    secrets: list[str] = field(default_factory=list)
    """The names of those that the steps read."""
    gaps: list[str] = field(default_factory=list)
    """What the person did and no step does. Each is a sentence."""
    wrote_elsewhere: bool = False
    """Whether something that is no step sent a write."""


@lru_cache(maxsize=8192)
def _parsed(code: str) -> tuple[ast.Call | None, str]:
    """A step's call, and the code of what that acts on."""
    match ast.parse(code).body:
        case [ast.Expr(ast.Call(ast.Attribute(subject)) as call)]:
            target = ast.get_source_segment(code, subject) or ""
            return call, re.sub(r"^expect\((.*)\)$", r"\1", target)
    return None, ""


def literal(text: str) -> str:
    # A text that was cut short may end in half a character, which no file can hold.
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def edited(code: str, change: Callable[[ast.expr], str | None], nodes: list[ast.AST]) -> str:
    """The code, with what `change` gives in the place of each name or constant of the nodes."""
    lines = code.encode().split(b"\n")
    leaves = [node for node in nodes if isinstance(node, ast.Name | ast.Constant)]
    for node in sorted(leaves, key=lambda node: -node.col_offset):
        if (new := change(node)) is not None:
            line = lines[node.lineno - 1]
            before, after = line[: node.col_offset], line[node.end_col_offset :]
            lines[node.lineno - 1] = before + new.encode() + after
    return b"\n".join(lines).decode()
