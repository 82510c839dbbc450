"""Reads what a selector asks for, as Playwright spells it in an error or inside a locator."""

import ast
import contextlib
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

_LONGEST = 1_000
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_PIECE = re.compile(rf"(?:{_QUOTED}|\[(?:{_QUOTED}|[^\]\"'])*\]|[^\s>+~,])+")
_STEP = re.compile(rf"(?:{_QUOTED}|[^>]|(?<!>)>(?!>))+")
_ENGINE = re.compile(r"(?:internal:)?([\w-]+)=(.*)", re.DOTALL)
_VALUE = rf"({_QUOTED}|/.+/|[^\]\s]+)"
_TEXT_IN_CSS = re.compile(
    r"(?:text(?:-is|-matches)?\(|(?:text\(\)|space\(\.?\)|\.)\s*[=,]"
    rf"|\b(?:value|title|label|placeholder|alt)[*^$~]?=)\s*({_QUOTED}|[^\]\s)]+)"
)
_SYNTAX = re.compile(r"[\w-]+\s*[*^$~]?=|[\w-]+\(|:[\w-]+|^[a-z]+\d?")
_TAG_ROLES = {
    "a": "link",
    "button": "button",
    "submit": "button",
    "checkbox": "checkbox",
    "radio": "radio",
    "file": "file",
    "select": "combobox",
    "input": "textbox",
    "textarea": "textbox",
    "img": "img",
    **dict.fromkeys(("h1", "h2", "h3"), "heading"),
}
_ACTION_ROLES = {
    **dict.fromkeys(("fill", "type", "press_sequentially", "clear", "input_value"), "textbox"),
    **dict.fromkeys(("check", "uncheck", "set_checked"), "checkbox"),
    "select_option": "combobox",
    "set_input_files": "file",
}
# These scripts put no space between words.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:(?![{_UNSPACED}])[^\W_]|[\u0900-\u0dff])+)")


class Wanted(NamedTuple):
    role: str = ""
    """As stated, or as the tag or the action implies. A field for a file has the role `file`."""
    name: str = ""
    """What a person would read on the control."""
    marks: str = ""
    """Its ids, classes and other attributes."""
    kind: str = ""
    """Its tag, or the type of an `input`."""
    around: str = ""
    """What is said of the elements that it is inside."""
    in_frame: bool = False
    by_text: bool = False
    """It may be any text on the page."""
    pressed: bool = False
    """The job meant to click it, and not only to wait for it or read it."""


def wanted_by(selector: str, action: str = "") -> Wanted:
    """`action` is the method that waited for it, such as `fill`."""
    wanted = Wanted()
    for engine, body in _steps(selector[:_LONGEST]):
        if engine == "control":
            wanted = wanted._replace(in_frame=True)
        elif engine == "has-text":
            wanted = wanted._replace(name=_unquoted(body))
        elif found := _target(engine, body):
            # In `button >> text=Save`, the text is the button's own.
            if found.by_text and wanted.role in ("button", "link"):
                found = found._replace(role=wanted.role, by_text=False)
            around = (wanted.around, wanted.kind or wanted.role, wanted.name, wanted.marks)
            wanted = found._replace(around=" ".join(around), in_frame=wanted.in_frame)
    wanted = wanted._replace(pressed=action in ("click", "dblclick", "tap", "press"))
    vague = wanted.role in ("", "field") or wanted.kind == "input"
    return wanted._replace(role=_ACTION_ROLES.get(action, wanted.role)) if vague else wanted


def words(text: str) -> frozenset[str]:
    """Of prose in any script, and of names such as `saveButton` and `do[save]`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text)).casefold()
    found = set[str]()
    for run, word in _WORD.findall(text):
        found.update([word] if word else (run[at : at + 2] for at in range(max(len(run) - 1, 1))))
    return frozenset(found)


def _steps(selector: str) -> Iterator[tuple[str, str]]:
    """Each as Playwright's engine and what that is given."""
    chain = [selector]
    with contextlib.suppress(Exception):
        chain = [*_calls(ast.parse(selector, mode="eval").body)] or chain
    for step in (step.strip() for each in chain for step in _STEP.findall(each)):
        if found := _ENGINE.fullmatch(step):
            engine, body = found[1], found[2]
        else:
            engine, body = "text" if step.startswith(('"', "'")) else "css", step
        if engine not in ("css", "xpath"):
            yield engine, body
        elif engine == "xpath" or body.startswith(("/", "(")):
            parts = re.findall(rf"(?:\[(?:{_QUOTED}|[^\]\"'])*\]|[^/\[()])+", body)
            yield from (("css", part) for part in parts)
        else:
            yield from (("css", piece) for piece in _PIECE.findall(body))


def _calls(node: ast.expr) -> Iterator[str]:
    """A chain of Python calls, in the spelling of selectors."""

    def text(value: ast.expr) -> str:
        if isinstance(value, ast.Call):  # It is `re.compile`.
            return f"/{text(value.args[0])[1:-1]}/"
        return '"{}"'.format(str(ast.literal_eval(value)).replace('"', '\\"'))

    if isinstance(node, ast.Attribute):
        yield from _calls(node.value)
        if node.attr == "content_frame":
            yield "control=enter-frame"
    elif isinstance(node, ast.Call):
        yield from _calls(node.func)
        method = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
        given = {each.arg: each.value for each in node.keywords}
        if method == "get_by_role":
            name = f"[name={text(given['name'])}]" if "name" in given else ""
            yield f"role={ast.literal_eval(node.args[0])}{name}"
        elif method.startswith("get_by_"):
            yield f"{method.removeprefix('get_by_').replace('_', '')}={text(node.args[0])}"
        elif method.endswith("locator"):
            yield str(ast.literal_eval(node.args[0]))
        if method == "frame_locator":
            yield "control=enter-frame"
        if "has_text" in given:
            yield f"has-text={text(given['has_text'])}"


def _target(engine: str, body: str) -> Wanted | None:
    """None for a step that only narrows the one before, as `nth` does."""
    if engine in ("attr", "testid") and (pair := re.match(rf"\[([\w-]+)={_VALUE}", body)):
        engine, body = pair[1] if engine == "attr" else engine, pair[2]
    if engine == "role":
        named = re.search(rf"\[name\s*=\s*{_VALUE}", body)
        return Wanted(body.partition("[")[0], _unquoted(named[1]) if named else "")
    if engine in ("label", "placeholder"):
        return Wanted("field" if engine == "label" else "textbox", _unquoted(body))
    if engine in ("text", "title", "alt", "alttext"):
        return Wanted(name=_unquoted(body), by_text=True)
    if engine in ("testid", "id", "data-testid", "data-test-id", "data-test"):
        return Wanted(marks=_unquoted(body))
    if engine != "css":
        return None
    stated: dict[str, str] = dict(re.findall(r"\b(type|role)=\W?(\w+)", body))
    tag: str = re.split(r"\W", body)[0]
    kind = stated.get("type", tag)
    role = stated.get("role") or _TAG_ROLES.get(kind) or _TAG_ROLES.get(tag, "")
    name = " ".join(map(_unquoted, _TEXT_IN_CSS.findall(body)))
    rest = re.sub(r"\b(?:type|role)=\W?\w+", "", _TEXT_IN_CSS.sub(" ", body))
    return Wanted(role, name, _SYNTAX.sub(" ", rest), kind)


def _unquoted(body: str) -> str:
    body = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), body)
    if pattern := re.fullmatch(r"/(.+)/\w*", body):
        return re.sub(r"\\[a-zA-Z]|[\\^$*+?.|()]", " ", pattern[1]).strip()
    quoted = re.match(_QUOTED, body)
    return re.sub(r"\\(.)", r"\1", quoted[0][1:-1]) if quoted else body
