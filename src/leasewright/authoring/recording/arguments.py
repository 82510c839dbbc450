"""Makes arguments of what was typed and uploaded, and writes them into the steps."""

import ast
import keyword
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote_plus

from leasewright.authoring.recording.addresses import Address, find
from leasewright.authoring.recording.steps import Step, edited, literal
from leasewright.model.records import Phase
from leasewright.tasks.flow import Flow
from leasewright.tasks.supply import SUPPLIED

# A function's parameter would hide what its steps use.
_TAKEN = {
    *SUPPLIED,
    *Phase,
    *dir(Flow),
    "self",
    "str",
    "list",
    "re",
    "expect",
    "quote",
    "respelled",
    "chooser",
}
_FINDERS = ("get_by_text", "get_by_role", "get_by_title", "get_by_alt_text", "filter")
_NO_NAME = re.compile(r"(?i)^textbox$|\b(upload|browse|choose file|drop)\b|e\.g\.|@|\d{3}")
_FILLER = re.compile(r"(?i)^(#?id_|(add|enter|type|write) (an? |the |your )?|your )|\(.*\)")
_NAMES_A_PAGE = ("id", "title", "page", "name")
_SHORTEST = 3
_UNMISTAKABLE = 8


class Argument(NamedTuple):
    name: str
    example: str | list[str]
    is_file: bool = False

    @property
    def type(self) -> str:
        return "list[File]" if isinstance(self.example, list) else "File" if self.is_file else "str"

    @property
    def field(self) -> str:
        """The example is no default, so that a row without this column is refused."""
        example = self.example
        code = (
            literal(example)
            if isinstance(example, str)
            else f"[{', '.join(map(literal, example))}]"
        )
        return f"Field(examples=[{code}])"


class Arguments:
    """`prefix` is what the code puts before an argument's name."""

    def __init__(self, steps: list[Step], prefix: str, result: str = "") -> None:
        """`result` is the address that the submission led to."""
        self._prefix = prefix
        self._order = {id(step): index for index, step in enumerate(steps)}
        self._by_step: dict[int, Argument] = {}
        for index, step in enumerate(steps):
            if files := [_shortest(each) for each in step.files]:
                example = files if len(files) > 1 else files[0]
                self._by_step[index] = Argument(self._name(step, "file"), example, True)
            elif step.method == "fill" and step.text:
                self._by_step[index] = Argument(self._name(step, "text"), step.text)
            elif step.method == "goto" and (page := self._page_in(step, result)):
                self._by_step[index] = Argument(self._name(step, "name"), page)

    def _page_in(self, goto: Step, result: str) -> str | None:
        """The name of the page to write, if it came in an address. Jobs would overwrite it."""
        query = Address(goto.text or "").query
        names = (unquote_plus(query[key]) for key in _NAMES_A_PAGE if key in query)
        new = (name for name in names if name.casefold() not in map(str.casefold, self.names))
        return next(filter(Address(result).is_named_after, new), None)

    @property
    def all(self) -> list[Argument]:
        return list(self._by_step.values())

    @property
    def names(self) -> dict[str, str]:
        """Of each typed text, the first argument that has it."""
        return {str(each.example): each.name for each in reversed(self.all) if not each.is_file}

    @property
    def texts(self) -> dict[str, str]:
        """The code for each typed text."""
        return {text: self._prefix + name for text, name in self.names.items()}

    def of(self, step: Step) -> str | None:
        argument = self._by_step.get(self._order[id(step)])
        return argument and self._prefix + argument.name

    def code(self, step: Step, receipt: str | None = None) -> str:
        """The step, with arguments in the place of its input and of earlier input that it names."""
        if not (call := step.call):
            return step.code
        known = self.known(step, receipt)
        changes: dict[ast.expr, str | None] = {}
        for node in (nodes := list(ast.walk(call))):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                changes |= _changes(node, node.func.attr, known)
        if (own := self.of(step)) and step.method in ("fill", "set_input_files"):
            subject = edited(step.code, changes.get, list(ast.walk(call.func)))
            return f"{Step(subject).target}.{step.method}({own})"
        return edited(step.code, changes.get, nodes)

    def known(self, step: Step, receipt: str | None) -> dict[str, str]:
        """The code for each text that is another in each job, as far as this step."""
        known = {receipt: "receipt"} if receipt else {}
        for index, each in self._by_step.items():
            so_far = self._order[id(step)] + (step.method == "goto")
            if index < so_far and isinstance(each.example, str):
                text = Path(each.example).name if each.is_file else each.example
                if len(text := " ".join(text.split())) >= _SHORTEST:
                    known.setdefault(text, self._prefix + each.name + ".name" * each.is_file)
        return known

    def _name(self, step: Step, otherwise: str) -> str:
        names = [*step.action.names, step.label]
        split = (_words(name) for name in names if not _NO_NAME.search(name))
        name = "_".join(next((words for words in split if 0 < len(words) <= 3), [otherwise]))
        if name.startswith("model_"):
            # Pydantic keeps these for itself.
            name = f"the_{name}"
        elif keyword.iskeyword(name) or name in _TAKEN or re.fullmatch(r"(page|download)\d*", name):
            name += "_value"
        used = {each.name for each in self._by_step.values()}
        free = (f"{name}_{count}" if count > 1 else name for count in range(1, len(used) + 2))
        return next(each for each in free if each not in used)


def template(text: str, known: dict[str, str], *, address: bool = False) -> str | None:
    """Code for the text with each known one in it replaced, or None if it has none."""
    for part in sorted(known, key=len, reverse=True):
        typed = address and known[part] != "receipt"
        spellings = (quote(part, errors="replace"), quote_plus(part, errors="replace"))
        for spelling in [*spellings, part] if typed else [part]:
            if not (found := find(spelling, text)):
                continue
            if found[0] == text and not typed:
                return known[part]
            code = f"quote({known[part]}, safe='')" if typed else known[part]
            sides = text[: found.start()], text[found.end() :]
            before, after = (_inside(side, known, address) for side in sides)
            return f'f"{before}{{{code}}}{after}"'
    return None


def _inside(text: str, known: dict[str, str], address: bool) -> str:
    """As a piece of an f-string."""
    if code := template(text, known, address=address):
        return code[2:-1] if code.startswith('f"') else f"{{{code}}}"
    return literal(text)[1:-1].replace("{", "{{").replace("}", "}}")


def _changes(call: ast.Call, method: str, known: dict[str, str]) -> dict[ast.expr, str | None]:
    named = {each.arg: each.value for each in call.keywords}
    node = named.get("name") or named.get("has_text") or next(iter(call.args), None)
    if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
        return {}
    if method == "goto":
        return {node: template(text, known, address=True)}
    if method == "locator" or method.endswith(("_text", "_value")) or method in _FINDERS:
        role = getattr(call.args[0], "value", "") if method == "get_by_role" else None
        if role and "name" not in named:
            return {}
        if method == "locator" and text.startswith("a[href"):
            return {node: template(text, {k: v for k, v in known.items() if v == "receipt"})}
        names_a_thing = role in (None, "link", "option", "cell", "row")
        sure = {
            part: code
            for part, code in known.items()
            if _is_meant(part, code == "receipt", method == "locator", names_a_thing)
        }
        # The recorder cuts a long text short.
        whole = (sure[part] for part in sure if len(text) >= 20 and part.startswith(text))
        code = template(text, sure) or next(whole, None)
        if code is None and role == "option":
            # A suggestion for the last text, of which the person typed only a part.
            code = next((sure[p] for p in reversed(sure) if p.casefold() in text.casefold()), None)
        if code is None and method in _FINDERS:
            return {node: _respelled(text, sure)}
        if code == "receipt":
            code = "str(receipt)"
        # Or else "Post 1" would find "Post 10".
        exact = text in sure and method.startswith("get_by") and "exact" not in named
        return {node: f"{code}, exact=True" if exact else code}
    return {}


def _is_meant(part: str, is_receipt: bool, in_selector: bool, names_a_thing: bool) -> bool:
    """A short text may be in a selector or in a button's words by chance."""
    if in_selector:
        return is_receipt and len(part) >= _UNMISTAKABLE
    return len(part) >= (_SHORTEST if is_receipt or names_a_thing else _UNMISTAKABLE)


def _respelled(text: str, known: dict[str, str]) -> str | None:
    """Code for a text that has a known one as the site spells it, such as red_fox for Red fox."""
    for part, code in known.items():
        words = r"[\W_]+".join(re.findall(r"[^\W_]+", part))
        if words and (found := re.search(rf"(?i)(?<![^\W_]){words}(?![^\W_])", text)):
            around = {"before": text[: found.start()], "after": text[found.end() :]}
            given = "".join(f", {side}={literal(each)}" for side, each in around.items() if each)
            return f"respelled({code}{given})"
    return None


def _words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    words = re.findall(r"[^\W_]+", _FILLER.sub("", spaced).lower())
    return words if "_".join(words).isidentifier() else []


def _shortest(path: str) -> str:
    file = Path(path)
    return file.relative_to(Path.cwd()).as_posix() if file.is_relative_to(Path.cwd()) else path
