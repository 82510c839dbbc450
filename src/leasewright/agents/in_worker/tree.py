"""The accessibility tree that an agent reads.

Playwright's own text of it gives every text as one line, joins the words around a `<br>`, and
leaves out a name of over 900 characters and an editor's own text. So its nodes are corrected from
the page, and written out here in the same form.
"""

from __future__ import annotations

import asyncio
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from leasewright.agents.in_worker import fields
from leasewright.agents.in_worker.fields import Box, Field
from leasewright.agents.in_worker.page_mask import masked, ordinary
from leasewright.browser.frames import ANSWER_SECONDS, ask_frames
from leasewright.model.masking import Mask
from leasewright.model.secrets import MASK
from leasewright.worker.page_tree import frame_at, read_tree
from leasewright.worker.shown_secrets import Secrets

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page

ABRIDGED = "… [ABRIDGED: call read for the whole value]"

_LONGEST_VALUE = 2_000
_UNREAD = "[NOT READ: this frame did not answer. Call snapshot to try again.]"
_FIELDS = {"textbox", "searchbox", "combobox", "spinbutton"}
_CONTROLS = {*_FIELDS, "checkbox", "radio", "switch", "slider", "listbox"}
_PROPERTIES = ("url", "baseURI", "placeholder", "value")
_NO_STATES = {"role", "name", "text", "children", "box", "is_value", *_PROPERTIES}
_PRINTED = re.compile(r"[^\s\u200b\u00ad\ufeff]")
_NEEDS_QUOTES = re.compile(
    r"""(?i)^[-\s&*\[\],?!>|@"'#%]|[{}`]|:(?: |$)| #|  | $|[^\S ]|[\x00-\x1f\x7f-\x9f]"""
    r"|^(?:[+.\d][\d.e]*|y|n|yes|no|true|false|on|off|null|~|)$"
)

Node = dict[str, Any]


class Tree(NamedTuple):
    text: str
    masked: bool
    """Whether anything in it was masked."""
    typed: set[str]
    """What the page's fields for passwords and one-time codes hold."""


async def tree_of(page: Page, secrets: Secrets, limit: float) -> Tree:
    """`limit` is for each step."""

    async def read(ms: float, unread: set[Frame]) -> tuple[list[Node], dict[Frame, Any]]:
        inner = {*page.frames} - {page.main_frame, *unread}
        # They are asked together, so that the page has little time to move in between.
        nodes, top, others = await asyncio.gather(
            page.aria_snapshot_json(mode="ai", boxes=True, timeout=ms),
            ask_frames([page.main_frame], fields.survey, limit),
            ask_frames(inner, fields.survey, 3 * ANSWER_SECONDS),
        )
        return nodes, top | others

    (nodes, surveys), found = await read_tree(page, secrets, read, limit)

    async def correct(nodes: list[Node], frame: Frame) -> None:
        survey, frames = _Survey(surveys.get(frame, [])), []
        for node in _walk(nodes, into_frames=False):
            if node["role"] != "iframe":
                survey.correct(node)
            elif "ref" in node and (found.unread or "children" in node):
                frames.append(node)
        await asyncio.gather(*map(enter, frames))

    async def enter(node: Node) -> None:
        frame = await frame_at(page, node["ref"])
        if frame and frame in found.searched:
            await correct(node.get("children", []), frame)
        else:
            node["children"] = [_UNREAD]

    await correct(nodes, page.main_frame)

    def finish() -> Tree:
        places = [place for node in _walk(nodes) for place in _texts(node)]
        before = [owner[key] for owner, key in places]
        _mask_fields(nodes, found.typed)
        texts = masked([owner[key] for owner, key in places], secrets, found)
        for (owner, key), text in zip(places, texts, strict=True):
            owner[key] = text
        return Tree("\n".join(_lines(nodes, "")), texts != before, found.typed)

    return await asyncio.to_thread(finish)


class _Survey:
    """A node is known by its box, since a page's scripts cannot see its ref."""

    def __init__(self, found: list[tuple[Box, Field]]) -> None:
        self._by_size: dict[tuple[int, int], dict[Box, Field]] = defaultdict(dict)
        for box, field in found:
            same_size = self._by_size[box[2:]]
            if field.takes_text or box not in same_size:
                same_size[box] = field

    def correct(self, node: Node) -> None:
        if not (place := node.get("box")):
            return
        box = place["x"], place["y"], place["width"], place["height"]
        if not (same_size := self._by_size.get(box[2:])):
            return
        field = same_size.get(box)
        if field and field.kind == "editor" and node["role"] in (*_FIELDS, "generic"):
            node["editable"] = node["is_value"] = True
            if field.text:
                node["value" if "children" in node else "text"] = field.text
            return
        # The page may have moved. A wrong guess does no harm, since only spaces are taken from it.
        field = field or same_size[min(same_size, key=lambda it: math.dist(it, box))]
        if field.kind in ("input", "textarea"):
            if field.text and _printed(field.text) == _printed(node.get("text", "")):
                node["text"], node["is_value"] = field.text, True
        else:
            _respace(node, field.text)


def _respace(node: Node, exact: str) -> None:
    """Give each of its texts the spaces and line breaks that it has in `exact`."""
    if exact == " ".join(exact.split()):
        return
    places = [it.start() for it in _PRINTED.finditer(exact)]
    letters, done = _printed(exact), 0
    for owner, key in _texts(node):
        if key in _PROPERTIES or not (wanted := _printed(owner[key])):
            continue
        if wanted == letters:
            owner[key] = exact
        elif key != "name" and (at := letters.find(wanted, done)) >= 0:
            done = at + len(wanted)
            owner[key] = exact[places[at] : places[done - 1] + 1]
    if node.get("name") == node.get("text") == exact:
        del node["text"]


def _printed(text: str) -> str:
    return "".join(_PRINTED.findall(text))


def _mask_fields(nodes: list[Any], typed: set[str]) -> bool:
    """Mask what password fields hold, and say whether there was any.

    An ordinary word is masked only there, and in the names that a browser makes of it: those of
    what is around the field, and of the controls beside it, whose label may have it inside.
    """
    here = [each for each in nodes if isinstance(each, dict)]
    values, mask, any_held = {*map(_printed, typed)}, Mask.of(ordinary(typed)), False
    for node in here if typed else ():
        is_field = node["role"] in _FIELDS or "is_value" in node
        if is_field and "text" in node and _printed(node["text"]) in values:
            node["text"], any_held = MASK, True
        elif _mask_fields(node.get("children", []), typed):
            any_held = True
            if "name" in node:
                node["name"] = mask.text(node["name"])
    for node in here if any_held else ():
        if node["role"] in _CONTROLS and "name" in node and node.get("text") != MASK:
            node["name"] = mask.text(node["name"])
    return any_held


def _walk(nodes: list[Any], *, into_frames: bool = True) -> Iterator[Node]:
    for node in nodes:
        if isinstance(node, dict):
            yield node
            if into_frames or node["role"] != "iframe":
                yield from _walk(node.get("children", []), into_frames=into_frames)


def _texts(node: Node) -> list[tuple[Any, Any]]:
    """Where it has a text of the site's, as a container and a key."""
    children = node.get("children", [])
    own = [(node, key) for key in ("name", "text", *_PROPERTIES) if key in node]
    return [*own, *((children, at) for at, each in enumerate(children) if isinstance(each, str))]


def _lines(nodes: list[Any], indent: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str) or node["role"] == "text":
            yield f"{indent}- text: {_scalar(node if isinstance(node, str) else node['text'])}"
            continue
        for key in ("text", "value") if node.get("is_value") else ():
            if len(node.get(key, "")) > _LONGEST_VALUE:
                node[key] = node[key][:_LONGEST_VALUE] + ABRIDGED
        words = [node["role"], *([_quoted(node["name"])] if node.get("name") else ())]
        for key, state in node.items():
            if key not in _NO_STATES:
                name = "aria-hidden" if key == "ariaHidden" else key
                words.append(f"[{name}]" if state is True else f"[{name}={state}]")
        head = f"{indent}- {' '.join(words)}"
        inside = [f"{indent}  - /{key}: {_scalar(node[key])}" for key in _PROPERTIES if key in node]
        if "text" in node and not inside:
            yield f"{head}: {_scalar(node['text'])}"
            continue
        children = [node["text"]] if "text" in node else node.get("children", [])
        yield head + ":" * bool(inside or children)
        yield from inside
        yield from _lines(children, indent + "  ")


def _scalar(text: str) -> str:
    return _quoted(text) if _NEEDS_QUOTES.search(text) else text


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
