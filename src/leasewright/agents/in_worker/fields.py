"""The exact text of fields and other elements, which Playwright's tree gives as one line."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

from leasewright.errors import InvalidInput

if TYPE_CHECKING:
    from playwright.async_api import ElementHandle, Frame, Locator

# Chromium lays a text area out again for each line that is inserted: 2,500 lines take 8 s.
_MOST_LINES_INSERTED = 100

# `innerText` would leave out shadow trees, change the case, and double an editor's blank lines.
_DESCRIBE = r"""
const children = node => node.shadowRoot?.childNodes
    ?? (node.localName === "slot" && node.assignedNodes().length
        ? node.assignedNodes() : node.childNodes);
const unshown = /^(input|textarea|select|iframe|script|style|noscript)$/;
function textOf(root) {
    const pieces = [];
    let gap = "", inLine = false, endsInBreak = false;
    const put = text => { pieces.push(gap, text); gap = ""; inLine = true; endsInBreak = false; };
    const endLine = () => { pieces.push("\n"); gap = ""; inLine = false; endsInBreak = true; };
    function visit(element) {
        const style = getComputedStyle(element), collapse = style.whiteSpaceCollapse;
        if (style.display === "none" || unshown.test(element.localName)) return;
        if (element.localName === "br") return endLine();
        const isCell = style.display === "table-cell";
        const isBlock = !isCell && !/^(inline|contents|ruby|math)/.test(style.display);
        if (isBlock && inLine) endLine();
        if (isCell && element.previousElementSibling) { gap = ""; put("\t"); inLine = false; }
        const isFolded = element.localName === "details" && !element.open;
        for (const child of children(element)) {
            if (isFolded && child.localName !== "summary") continue;
            if (child.nodeType === 1) visit(child);
            if (child.nodeType !== 3 || style.visibility !== "visible") continue;
            const text = collapse === "collapse" ? child.data.replaceAll("\n", " ") : child.data;
            text.split("\n").forEach((line, index) => {
                if (index) endLine();
                if (!/^(collapse|preserve-breaks)$/.test(collapse)) return line && put(line);
                line.split(/[ \t\r\f]+/).forEach((word, index) => {
                    if (index && inLine) gap = " ";
                    if (word) put(word);
                });
            });
        }
        if (isBlock && inLine) endLine();
    }
    visit(root);
    // The last break only ends the last line, except where it is part of a file's text.
    const isFile = !root.isContentEditable && root.textContent.endsWith("\n")
        && getComputedStyle(root).whiteSpaceCollapse === "preserve";
    if (endsInBreak && !isFile) pieces.pop();
    return pieces.join("");
}
function isSecret(element) {
    for (let each = element; each; each = each.parentElement ?? each.getRootNode().host)
        if (each.localName !== "form"
            && /(password|one-time-code)(?![\w-])/i.test(each.getAttribute("autocomplete") ?? ""))
            return true;
    return element.type === "password";
}
function describe(element) {
    const tag = element.localName, {type} = element;
    if (tag === "select") {
        const chosen = [...element.selectedOptions];
        const text = chosen.map(each => each.value).join("\n");
        return {kind: "select", text, labels: chosen.map(each => each.label)};
    }
    if (tag === "input" && type === "file")
        return {kind: "file", text: [...element.files].map(each => each.name).join("\n")};
    if (tag === "input" && (type === "checkbox" || type === "radio"))
        return {kind: "choice", text: element.value, checked: element.checked};
    if (tag === "input" || tag === "textarea") {
        const limited = /^(text|textarea|search|url|tel|email|password)$/.test(type);
        return {
            kind: tag,
            text: element.value,
            secret: isSecret(element),
            longest: limited && element.maxLength >= 0 ? element.maxLength : null,
        };
    }
    const kind = tag === "iframe" || tag === "frame" ? "frame"
        : element.isContentEditable ? "editor" : "text";
    return {kind, text: textOf(element)};
}
"""
_READ = """(element, followLabel) => {
    DESCRIBE
    if (followLabel && !element.matches("input, textarea, select") && !element.isContentEditable)
        element = element.closest("label")?.control ?? element;
    const field = describe(element);
    const rich = "a, b, strong, i, em, u, s, img, ul, ol, table, h1, h2, h3, h4, blockquote";
    field.formatted = field.kind === "editor" && !!element.querySelector(rich);
    field.windowed = !!(element.closest(".CodeMirror, .monaco-editor, .ace_editor")
        ?? element.closest(".cm-editor")?.querySelector(".cm-gap"));
    return JSON.stringify(field);
}""".replace("DESCRIBE", _DESCRIBE)
_SURVEY = r"""() => {
    DESCRIBE
    const found = new Set();
    function search(root) {
        const walker = document.createTreeWalker(root, 5);
        for (let node; node = walker.nextNode();) {
            const parent = node.parentElement;
            if (node.nodeType === 3) {
                if (parent && !found.has(parent) && /\n|\t|  /.test(node.data) && node.data.trim()
                    && getComputedStyle(parent).whiteSpaceCollapse !== "collapse")
                    found.add(parent).add(parent.closest("pre"));
                continue;
            }
            if (node.localName === "br") found.add(parent);
            if (node.localName === "pre") found.add(node).add(node.querySelector("code"));
            if (node.localName === "input" || node.localName === "textarea") found.add(node);
            if (node.isContentEditable && !parent?.isContentEditable) found.add(node);
            if (node.shadowRoot) search(node.shadowRoot);
        }
    }
    search(document);
    return JSON.stringify([...found].flatMap(element => {
        const box = element?.getBoundingClientRect();
        if (!box?.width || !box.height) return [];
        const field = describe(element);
        if (field.kind === "editor" && element.parentElement?.isContentEditable)
            field.kind = "text";
        return [[[box.x, box.y, box.width, box.height].map(Math.round), field]];
    }));
}""".replace("DESCRIBE", _DESCRIBE)
# The last letter is inserted as typing does it, so that the page hears of the change.
_FILL_THE_REST = """(element, [most, last]) => {
    element = element.closest("label")?.control ?? element;
    element.focus();
    element.setRangeText(most, 0, element.value.length, "end");
    document.execCommand("insertText", false, last);
}"""

Box = tuple[int, int, int, int]
"""Left, top, width and height, in its frame."""


class Field(NamedTuple):
    kind: str
    """One of input, textarea, editor, select, choice, file, frame and text."""
    text: str
    secret: bool = False
    """Whether it is for a password or a one-time code."""
    longest: int | None = None
    """Its `maxlength`, which counts a character outside the BMP as two."""
    labels: list[str] | None = None
    checked: bool | None = None
    formatted: bool = False
    windowed: bool = False
    """Whether it is of a code editor that keeps only the lines in sight on the page."""

    @property
    def takes_text(self) -> bool:
        return self.kind in ("input", "textarea", "editor")


async def read(element: ElementHandle, *, follow_label: bool = False) -> Field:
    return Field(**json.loads(await element.evaluate(_READ, follow_label)))


async def survey(frame: Frame) -> list[tuple[Box, Field]]:
    """Its fields, and the elements whose lines or spaces mean something."""
    found = json.loads(await frame.evaluate(_SURVEY))
    return [(tuple(box), Field(**field)) for box, field in found]


async def fill(target: Locator, field: Field, text: str, timeout_ms: float) -> None:
    """It refuses a text that the browser is certain to change."""
    if field.kind == "input" and "\n" in text:
        raise InvalidInput(
            "Nothing was typed: the text has a line break, and this field takes one line. "
            "To press Enter, give submit."
        )
    length = len(text.encode("utf-16-le", "surrogatepass")) // 2
    if field.longest is not None and length > field.longest:
        raise InvalidInput(
            f"Nothing was typed: the field takes {field.longest:,} characters, "
            f"and the text has {length:,}."
        )
    if field.kind == "textarea" and text.count("\n") > _MOST_LINES_INSERTED:
        await target.fill(text[0], timeout=timeout_ms)
        await target.evaluate(_FILL_THE_REST, [text[:-1], text[-1]], timeout=timeout_ms)
    else:
        await target.fill(text, timeout=timeout_ms)
