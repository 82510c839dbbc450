"""Finds what was typed into password fields, and takes it out of the recorded steps."""

from __future__ import annotations

import ast
import json
import re
from typing import TYPE_CHECKING
from urllib.parse import quote, quote_plus

from leasewright.authoring.recording.script import Statement

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext

# A step does not say what kind of field it fills, so the page has to.
_WATCH = """(() => {
  const report = window.__leasewrightTyped, hidden = new WeakSet(), ids = new WeakMap();
  const onEvent = event => {
    const field = event.composedPath()[0];
    if (field.type === "password" || /-password/.test(field.autocomplete)) hidden.add(field);
    if (event.type !== "input") return;
    if (!ids.has(field)) ids.set(field, Math.random());
    const text = field.isContentEditable ? field.innerText : field.value;
    if (text) report(ids.get(field), String(text), hidden.has(field));
  };
  const listen = () => ["focusin", "input"].forEach(type => addEventListener(type, onEvent, true));
  listen();
  new MutationObserver(changes => {
    // "Show password" makes it a text field.
    for (const change of changes) if (change.oldValue === "password") hidden.add(change.target);
    // document.open() removes listeners.
    listen();
  }).observe(document, {
    subtree: true, childList: true, attributeFilter: ["type"], attributeOldValue: true,
  });
})()"""
# A shorter one, such as "admin", is likely to be part of an address or a label by chance.
_UNMISTAKABLE = 8
_FIELD_VALUE = re.compile(
    r'^( *- \'?textbox(?: "(?:[^"\\\n]|\\.)*")?[^:\n]*)'
    r"(?:: .*|(:\n *- /placeholder: .*)\n *- text: .*)",
    re.MULTILINE,
)


class Typing:
    """Every value that a field has had. The recorder may keep any of them, even half a word."""

    def __init__(self) -> None:
        self.plain: set[str] = set()
        self.hidden: set[str] = set()
        self.passwords: dict[float, str] = {}
        """The last value of each password field."""

    async def watch(self, context: BrowserContext) -> None:
        await context.expose_function("__leasewrightTyped", lambda *typed: self.note(*typed))
        await context.add_init_script(_WATCH)

    def note(self, field: float, text: object, hidden: bool) -> None:
        if isinstance(text, str) and text:
            (self.hidden if hidden else self.plain).add(text)
            if hidden:
                self.passwords[field] = text


class Secrets:
    """Gives each password in the steps the name of a secret, and writes that in its place."""

    def __init__(self, steps: list[Statement], typing: Typing) -> None:
        self._hidden = typing.hidden
        # The user name "ada" is also how the password "ada1815" began.
        certain = (typing.hidden - typing.plain) | set(typing.passwords.values())
        fills = [(field, str(text.value)) for step in steps for field, text in step.calls("fill")]
        last = {field: text for field, text in fills if text in certain}
        self._names: dict[str, str] = {}
        for text in [*last.values(), *typing.passwords.values()]:
            count = len(self._names)
            self._names.setdefault(text, f"password_{count + 1}" if count else "password")
        self._fields = {field: self._names[text] for field, text in last.items()}
        self._spellings = {
            spelling: name
            for text, name in self._names.items()
            if len(text) >= _UNMISTAKABLE
            for spelling in (text, quote(text, "", errors="replace"), _in_form(text))
        }
        self.used: list[str] = []

    def hide(self, step: Statement) -> str:
        """The step's text without the passwords. It is empty if nothing else is left."""
        if not step.understood:
            return self._mask(step.text)
        for field, key in step.calls("press"):
            # A character that is typed with Alt or AltGr is also recorded as a key press.
            if field in self._fields and re.fullmatch(r"(.*\+)?.", str(key.value)):
                return ""
        code: dict[ast.expr, str] = {}
        for field, text in step.calls("fill", "to_have_value"):
            name = self._fields.get(re.sub(r"^expect\((.*)\)$", r"\1", field))
            if name := (name if text.value in self._hidden else None) or self._name_of(text):
                code[text] = self._call(name)
        for _, text in step.calls("to_match_aria_snapshot"):
            if self._hidden:
                # It shows a password field's value, partly as a pattern, and not its kind.
                bare = _FIELD_VALUE.sub(r"\1\2", str(text.value))
                code[text] = self._within(bare) or json.dumps(bare, ensure_ascii=False)
        return step.edited(lambda node: code.get(node) or self._within(getattr(node, "value", "")))

    def _name_of(self, text: ast.Constant) -> str | None:
        return self._names.get(str(text.value))

    def _within(self, text: object) -> str | None:
        """Code for a text that has a password in it, such as an address."""
        if not isinstance(text, str) or not any(each in text for each in self._spellings):
            return None
        longest_first = sorted(self._spellings, key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", text)
        return " + ".join(
            self._call(self._spellings[part]) if part in self._spellings else repr(part)
            for part in parts
            if part
        )

    def _mask(self, code: str) -> str:
        whole = (json.dumps(text, ensure_ascii=False) for text in self._hidden)
        for text in sorted([*whole, *self._spellings], key=len, reverse=True):
            code = code.replace(text, "...")
        return code

    def _call(self, name: str) -> str:
        if name not in self.used:
            self.used.append(name)
        return f'job.profile.secret("{name}")'


def _in_form(text: str) -> str:
    """As a browser spells it in the address that a form goes to."""
    return quote_plus(text, "*", errors="replace").replace("~", "%7E")
